"""The OpenAPI document, held against what the server really does."""

import os

import jsonschema
import pytest
import trio

import quintet
from quintet.testing import finish
from tests.server.kit import TOKEN
from tests.support import fix, plan, todos

# A request can fit the schema and still be refused, such as one that names a folder that does not exist.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


async def test_every_event_of_a_run_fits_the_document(served):
    script = [plan(), todos({"id": "a", "content": "Fix", "status": "completed"}), fix(), finish()]
    async with served(script, rules=quintet.Rules(ask=["write(**)"]), yes=True) as api:
        document, session = await api.get("/openapi.json"), await api.session()
        await api.run(session, protect=["check.py"])
        validator = jsonschema.Draft202012Validator({"$ref": "#/components/schemas/Event", **document})
        for event in await api.until(session):
            validator.validate(event)
        assert not validator.is_valid(event | {"type": "tool_started"})


@pytest.mark.timeout(900)
async def test_schemathesis_finds_no_server_error(served, tmp_path_factory):
    if not (program := os.environ.get("SCHEMATHESIS")):
        pytest.skip("it takes minutes: set SCHEMATHESIS to the program's path")
    folder = tmp_path_factory.mktemp("schemathesis")
    # A stream that follows never ends.
    (folder / "schemathesis.toml").write_text('[parameters]\n"query.follow" = "false"\n')
    async with served(lambda _: finish(blocked=True)) as api:
        await api.run(await api.session(id="0"))
        argv = [program, "run", f"{api.url}/openapi.json", f"--url={api.url}", f"--checks={CHECKS}", "--seed=1"]
        argv += [f"--header=Authorization: Bearer {TOKEN}", "--max-examples=100", "--no-color"]
        assert (await trio.run_process(argv, cwd=folder, check=False)).returncode == 0
