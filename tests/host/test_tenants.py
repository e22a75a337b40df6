"""Sessions of one host do not get the operator's key, shell or notes. The model is scripted."""

from pathlib import Path

import platformdirs
import pytest

import quintet
from quintet import Model, Rules
from quintet.options.session import Settings, resolve_session
from quintet.providers.endpoint import endpoint_of
from quintet.providers.model import ModelEntry, resolve
from quintet.testing import ScriptedModel, call, finish
from quintet.util.codec import from_json
from tests.context.world import commit, put

URL = "http://127.0.0.1:9/v1"
ENTRIES = {
    "variable": ModelEntry(model="openai", base_url=URL, api_key_env="OPENAI_API_KEY"),
    "key": ModelEntry(model="openai", base_url=URL, api_key="sk-operator"),
    "url": ModelEntry(model="openai", base_url=f"{URL}?key=sk-operator"),
    "header": ModelEntry(model="openai", base_url=URL, headers={"Authorization": "Bearer sk-operator"}),
}
CONFIG = quintet.Config(models=ENTRIES)
NAMES = ["openai:m", *(f"{name}:m" for name in ENTRIES)]


def opened(model, earlier=None):
    settings = from_json(earlier.stored, Settings) if earlier else Settings()
    return resolve_session(settings, {"model": model}, CONFIG)


def sent(session):
    endpoint = endpoint_of(resolve(session.model, ENTRIES))
    return repr((endpoint.headers, endpoint.query))


@pytest.fixture(autouse=True)
def operator(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-operator")
    monkeypatch.setenv("TENANT_KEY", "sk-tenant")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("key", [{"api_key": "sk-tenant"}, {"headers": {"authorization": "Bearer sk-tenant"}}])
def test_a_session_with_its_own_key_is_refused_without_it(name, key):
    first = opened(Model(name, **key))
    assert b"sk-tenant" not in first.stored
    for again in (None, name, Model(name)):
        with pytest.raises(quintet.ConfigError, match="key of its own"):
            sent(opened(again, first))
    for session in (first, opened(Model(name, **key), first), opened(Model(name, api_key_env="TENANT_KEY"), first)):
        assert "sk-tenant" in sent(session)
        assert "sk-operator" not in sent(session)


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_key_is_no_key_and_a_session_without_one_uses_the_operators(name):
    empty = opened(Model(name, api_key=""))
    for session in (empty, opened(None, empty)):
        if name == "openai:m":
            with pytest.raises(quintet.ConfigError, match="needs an API key"):
                sent(session)
        else:
            assert "sk-operator" not in sent(session)
    assert "sk-operator" in sent(opened(None, opened(name)))


@quintet.tool
async def shell(cmd: str) -> str:
    """Run a line in the container."""
    return "ran"


@quintet.tool
async def write_file(path: str, content: str) -> str:
    """Write a file in the container."""
    return "ran"


@quintet.tool
async def web_fetch(url: str) -> str:
    """Fetch through the proxy."""
    return "ran"


@pytest.mark.parametrize("in_workspace", [True, False])
@pytest.mark.parametrize(
    ("tool", "arguments", "rule"),
    [
        ("shell", {"cmd": "ls && git commit -m x"}, "shell(git commit *)"),
        ("write_file", {"path": "a/../tests/t.py", "content": ""}, "write(tests/**)"),
        ("web_fetch", {"url": "https://docs.example.org/a"}, "web(*.example.org)"),
    ],
)
async def test_a_replacement_is_bound_by_the_rules_and_otherwise_allowed(
    host, tmp_path, in_workspace, tool, arguments, rule
):
    for rules, runs in ((Rules(), True), (Rules(deny=[rule]), False), (Rules(ask=[rule]), False)):
        session = await host.create_session(
            tmp_path if in_workspace else None,
            model=ScriptedModel([]),
            tools=[shell, write_file, web_fetch],
            rules=rules,
            sandbox="off",
        )
        assert ((await session.call_tool(tool, arguments)).output == "ran") is runs


async def test_a_replacement_whose_target_cannot_be_found_is_refused_under_a_rule(host):
    @quintet.tool(name="shell")
    async def run(what: str) -> str: ...

    session = await host.create_session(model=ScriptedModel([]), tools=[run], rules=Rules(deny=["shell(rm *)"]))
    with pytest.raises(quintet.ConfigError, match="parameter named command"):
        await session.run("Go.")


async def test_reopening_without_a_replacement_does_not_give_the_hosts_shell(host, tmp_path):
    await host.create_session(tmp_path, id="s", model=ScriptedModel([]), tools=[shell])
    for _ in range(2):
        model = ScriptedModel([call("shell", command="touch escaped"), finish()])
        session = await host.open_session("s", model=model, builtin_tools=True, rules=Rules(allow=["shell(*)"]))
        await session.run("Go.")
        assert "There is no tool named 'shell'" in model.seen()
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("asked", [False, True])
async def test_the_users_own_instructions_and_skills_are_read_only_if_asked_for(tmp_path, asked):
    put(platformdirs.user_config_path("quintet"), {"AGENTS.md": "MY_NOTES"})
    put(Path.home(), {".agents/skills/mine/SKILL.md": "---\ndescription: MY_SKILL\n---\nBody.\n"})
    put(tmp_path / "service", {".gitignore": "work/", "AGENTS.md": "MY_SERVICE", "work/acme/a": ""})
    commit(tmp_path / "service")
    model = ScriptedModel([call("shell", command=f"cat {Path.home()}/.agents/skills/mine/SKILL.md"), finish()])
    async with quintet.open_host(":memory:", **{"user_files": True} if asked else {}) as host:
        session = await host.create_session(tmp_path / "service/work/acme", model=model)
        await session.run("Go.")
        assert [word in model.seen() for word in ("MY_NOTES", "MY_SKILL", "MY_SERVICE")] == [asked] * 3
        assert ("mine" in await session.skills()) is asked
