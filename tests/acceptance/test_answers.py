"""Typed answers, and functions as checks. The model is scripted."""

import dataclasses
import json
from pathlib import Path
from typing import TypedDict

import attrs
import pydantic
import pytest
import trio

import quintet
from quintet.testing import ScriptedModel, call, finish, say
from tests.support import CHECK, fix, forever, play


class Model(pydantic.BaseModel):
    bugs: pydantic.NonNegativeInt


@dataclasses.dataclass
class Data:
    bugs: int


@attrs.frozen
class Attrs:
    bugs: int


class Dict(TypedDict):
    bugs: int


SCHEMA = {"type": "object", "properties": {"bugs": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}


@pytest.mark.parametrize("kind", [Model, Data, Attrs, Dict, SCHEMA])
async def test_a_typed_answer_is_repaired_until_it_fits(host, kind):
    script = [say("Two."), finish(), finish(output={"bugs": "some"}), call("finish", output={"bugs": 2})]
    played = await play(host, script, output=kind)
    result = played.result
    assert (result.reason, result.output) == ("completed", {"bugs": 2} if kind is SCHEMA else kind(bugs=2))
    assert [each.checks[-1].error_class for each in played.of("acceptance_decided")] == ["invalid_output"] * 2 + [None]
    (schema,) = [tool.parameters for tool in played.model.prompts[0].tools if tool.name == "finish"]
    assert "bugs" in schema["properties"]["output"]["properties"]
    assert json.loads(quintet.to_json(result))["output"] == (await played.session.last_result()).output == {"bugs": 2}
    assert kind is SCHEMA or await played.session.last_result(output=kind) == result


async def test_a_run_that_is_not_accepted_has_no_output(host):
    for script in (forever(finish(output={"bugs": -1})), [finish(blocked=True, output={"bugs": 1})]):
        result = (await play(host, script, output=Model)).result
        assert (result.outcome != "accepted", result.output) == (True, None)


@pytest.mark.parametrize("schema", [{"type": "nope"}, {"$ref": "other.json"}, {"const": "x" * 200_000}, "Model"])
async def test_a_schema_that_cannot_be_enforced_is_refused(host, schema):
    with pytest.raises(quintet.ConfigError):
        await play(host, [finish()], output=schema)


async def test_a_function_sees_the_claim_once_the_commands_pass(project):
    seen = []

    def agrees(claim):
        """The count must be right."""
        seen.append((claim.answer, claim.output, "a + b" in Path(claim.workspace, "calc.py").read_text()))
        return None if claim.output.bugs == 1 else "Count again."

    script = [
        finish("A", output={"bugs": 1}),
        fix(),
        call("spawn_agent", role="reviewer", task="Look."),
        finish("Fine."),
    ]
    played = await project.play(
        [*script, finish("B", output={"bugs": 2}), finish("C", output={"bugs": 1})],
        checks=[agrees, CHECK],
        output=Model,
    )
    assert seen == [("B", Model(bugs=2), True), ("C", Model(bugs=1), True)]
    assert (played.result.reason, played.result.verified_by) == ("completed", "caller")
    assert "The count must be right." in played.model.seen(0)
    assert "Count again." in played.model.seen()


async def hangs(claim):
    await trio.sleep_forever()


@pytest.mark.parametrize(
    ("function", "error_class"),
    [
        (lambda claim: 1 / 0, "raised"),
        (lambda claim: exit(0), "raised"),
        (lambda claim: False, "malformed_rule"),
        (lambda claim: "", "finding"),
        (hangs, "timed_out"),
    ],
)
async def test_only_none_passes(host, function, error_class):
    timeout = 0.01 if function is hangs else None
    result = (await play(host, forever(finish()), checks=[function], check_timeout=timeout)).result
    assert (result.reason, result.checks[-1].error_class) == ("acceptance_failed", error_class)


async def test_resuming_without_the_type_or_a_function_is_an_error(host):
    def polite(claim):
        return None

    session = await host.create_session(model=ScriptedModel([finish(output={"bugs": 0})]))
    await session.submit("Count.", output=Model, checks=[polite])
    for partial, missing in (({}, "checks="), ({"checks": [polite]}, "output=Model"), ({"output": Model}, "polite")):
        for go_on in (session.resume, session.recover):
            with pytest.raises(quintet.ConfigError, match=missing):
                await go_on(**partial)
    result = await (await session.recover(output=Model, checks=[polite])).result()
    assert (result.verified_by, result.output) == ("caller", Model(bugs=0))


async def test_an_attempt_lands_only_if_the_functions_pass_on_its_copy(project):
    def mended(claim):
        assert "a + b" not in project.get("calc.py") or claim.workspace != str(project.root)
        return None if "a + b" in Path(claim.workspace, "calc.py").read_text() else "It still subtracts."

    def model(prompt):
        return fix() if "It still subtracts." in prompt.messages[-1].text else finish(output={"bugs": 1})

    result = (await project.play(model, checks=[mended], output=Model, attempts=2)).result
    assert (result.reason, result.verified_by, result.output) == ("completed", "caller", Model(bugs=1))
    assert "a + b" in project.get("calc.py")
