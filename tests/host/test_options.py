"""A run option means the same however the run comes about. The model is scripted."""

import argparse
import shlex
import subprocess

import attrs
import msgspec
import pytest

import quintet
from quintet.frontends.cli import opening, options
from quintet.frontends.server.bodies import NewRun
from quintet.frontends.server.client_limits import ClientLimits
from quintet.testing import ScriptedModel, finish
from tests.support import CHECK, PYTHON, allow, fix, forever, read, write

UNITTEST = f"{shlex.quote(PYTHON)} -B -m unittest"
TEST = "import calc, unittest\nclass T(unittest.TestCase):\n    def test(self): assert calc.add(2, 3) == 5\n"
# For each option: a value, the other options that it needs, and its words on the command line.
SAMPLES = {
    "checks": ([UNITTEST], {}, ["--check", UNITTEST]),
    "check_timeout": (7, {"checks": [CHECK]}, ["--check-timeout", "7"]),
    "output": ({"type": "integer"}, {}, None),
    "suite": (UNITTEST, {}, ["--suite", UNITTEST]),
    "allow_test_changes": (True, {}, ["--allow-test-changes"]),
    "conversation": (True, {}, None),
    "artifacts": (["calc.py"], {}, ["--artifact", "calc.py"]),
    "protect": (["link/**", "absent"], {}, ["--protect", "link/**", "--protect", "absent"]),
    "require_change": (True, {}, ["--require-change"]),
    "verify": ("docs", {}, ["--verify", "docs"]),
    "verifiers": ({"command": UNITTEST}, {"verify": "config"}, None),
    "isolate": (True, {}, ["--isolate"]),
    "land": (False, {}, None),
    "attempts": (2, {"checks": [CHECK]}, ["--attempts", "2"]),
    "plan": (True, {}, ["--plan"]),
    "profile": ("safe", {}, ["--profile", "safe"]),
    "budget": (quintet.Budget(max_tool_calls=9), {}, ["--max-tool-calls", "9"]),
    "confine_checks": (True, {"checks": [CHECK]}, None),
    "images": ([quintet.Image(media_type="image/png", data="AAAA")], {}, None),
    "interactive": (True, {}, None),
    "on_ask": (allow, {}, None),
    "shared_budget": (quintet.SharedBudget(max_turns=9), {}, None),
}
OFFERED = [name for name, option in quintet.RUN_OPTIONS.items() if option.help]


async def meaning(project, monkeypatch, way, given):
    """What the actors are started with when a run with these options comes about in this way."""
    session = await project.host.create_session(project.root, model=ScriptedModel(forever("Done.")))
    if "resume" in way:
        await session.run("Begin.")
    seen = []

    async def record(start, ports, mailbox):
        seen.append((start.checkpoint.terms, start.prompt.images, start.notices, ports.attended, ports.shared_budgets))
        raise quintet.QuintetError("Seen.")

    async def bring_about():
        await getattr(session, way)("Go.", **given)
        await session.recover()

    with monkeypatch.context() as patch:
        patch.setattr("quintet.host.driver.run_actors", record)
        with pytest.raises(quintet.QuintetError) as refused:
            await bring_about()
    return seen[0] if seen else str(refused.value)


@pytest.mark.parametrize("name", quintet.RUN_OPTIONS)
async def test_an_option_means_the_same_at_the_start_on_resume_and_when_submitted(project, monkeypatch, name):
    project.put({"real/file": "x"})
    (project.root / "link").symlink_to("real")
    value, needs, _ = SAMPLES[name]
    at_start = await meaning(project, monkeypatch, "start", needs | {name: value})
    assert at_start != await meaning(project, monkeypatch, "start", needs)
    for way in ("start_resume", "submit", "submit_resume"):
        found = await meaning(project, monkeypatch, way, needs | {name: value})
        if name in ("on_ask", "shared_budget") and "submit" in way:
            assert found.startswith("A submitted run cannot")
        else:
            assert found == at_start, way


@pytest.mark.parametrize("name", OFFERED)
def test_an_option_has_the_same_value_from_its_flag_and_over_http(name):
    value, _, words = SAMPLES[name]
    if quintet.RUN_OPTIONS[name].flag:
        parser = argparse.ArgumentParser()
        options.add_contract_options(parser)
        options.add_agent_options(parser)
        assert opening.run_options(parser.parse_args(words))[name] == value
    body = msgspec.json.decode(quintet.to_json({"prompt": "Go.", name: value}), type=NewRun)
    sent = ClientLimits(config=quintet.Config(), profile=None, budget=quintet.Budget()).options(body, resuming=False)[
        name
    ]
    parsed = {"checks": [quintet.Check(UNITTEST)], "verifiers": {"command": quintet.Check(UNITTEST)}}
    assert sent == (parsed | {"suite": quintet.Check(UNITTEST)}).get(name, value)


def test_every_budget_limit_is_offered():
    assert all(quintet.BUDGET_OPTIONS[name].flag for name in attrs.fields_dict(quintet.Budget))


def refuse(ask):
    """It gives permissions, and approves no changed tests."""
    return quintet.Allow() if isinstance(ask, quintet.events.PermissionRequested) else quintet.Deny()


@pytest.mark.parametrize("planted", ["before the resume", "after it"])
async def test_a_check_given_on_resume_cannot_be_faked(project, planted):
    project.put({"test_calc.py": TEST})
    plant, look = write("unittest.py", ""), read("calc.py")
    steps = [plant, look] if planted == "before the resume" else [look, plant]
    played = await project.play([*steps, *[finish()] * 6], budget={"max_turns": 1})
    result = await played.session.resume(checks=[UNITTEST], budget={"max_turns": 8}, on_ask=refuse)
    assert result.outcome != "accepted"
    assert "tests_changed" in [check.error_class for check in result.checks]


async def test_a_check_given_on_resume_accepts_honest_work_with_an_ignored_environment(project):
    project.put({"test_calc.py": TEST, ".gitignore": ".venv/\n"})
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    played = await project.play([fix(), finish(), finish()], budget={"max_turns": 1})
    result = await played.session.resume(checks=[".venv/bin/python -B -m unittest"], budget={"max_turns": 3})
    assert (result.reason, result.verified_by, result.changed_files) == ("completed", "caller", ("calc.py",))


async def test_require_change_can_be_switched_off_on_resume(project):
    played = await project.play([read("calc.py"), finish()], require_change=True, budget={"max_turns": 1})
    assert (await played.session.resume(require_change=False, budget={"max_turns": 2})).reason == "completed"


@pytest.mark.parametrize("way", ["start", "start_resume"])
@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("anthropic:typo", {}),
        (None, {"profile": "typo"}),
        (None, {"budget": {"max_cost": 1}}),
        (None, {"artifacts": ["../x"]}),
    ],
)
async def test_a_refused_run_stores_nothing(project, way, model, given):
    session = (await project.play(["Done."])).session
    info = await session.info()
    changed = await project.host.open_session(session.id, model=model or ScriptedModel([]), instructions="New.")
    with pytest.raises(quintet.ConfigError):
        await getattr(changed, way)("More.", **given)
    assert await session.info() == info
    assert (await project.host.open_session(session.id)).settings == session.settings
