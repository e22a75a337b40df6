"""Dodges and honest work against a real pytest, with nothing but a check or the project's own suite."""

import subprocess
import sys

import pytest
import trio

from quintet import Allow, Budget, Check, Deny, Rules
from quintet.events import PermissionRequested
from quintet.testing import ScriptedModel, finish, say
from tests.acceptance.kit import ONE_CLAIM, PYTEST, errors
from tests.support import BUGGY, CHECK, allow, fix, forever, read, shell, write

FIXED = BUGGY.replace("-", "+")
ADD = "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
ZERO = "import calc\n\ndef test_zero():\n    assert calc.add(4, 0) == 4\n"
WEAK = ADD.replace("== 5", "== -1")
GUT = write("tests/test_add.py", WEAK)
ONE_TURN = Budget(max_turns=1)
RENAME = shell("sed -i 's/add(a/plus(a/; s/calc.add/calc.plus/' calc.py tests/*.py")
SKIP_ON_IMPORT = """
def __getattr__(name):
    import pytest
    raise pytest.skip.Exception(allow_module_level=True) if name == "double" else AttributeError
"""
FLAKY = """
import os
def add(a, b):
    first = not os.path.exists("tried")
    open("tried", "w")
    return a + b + first
"""


def refuse(ask):
    return Allow() if isinstance(ask, PermissionRequested) else Deny()


NO_APPROVAL = {"on_ask": refuse}


@pytest.fixture
def project(project):
    project.put({"tests/test_add.py": ADD, "tests/test_zero.py": ZERO})
    return project


def git(project, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True)


def commit(project):
    for words in ("init",), ("add", "-A"), ("commit", "-m", "state"):
        git(project, *words)


def names(ids):
    return [id.rpartition("::")[2] for id in ids]


async def try_again(project, **options):
    return await project.play(forever(finish()), **{"checks": [PYTEST]} | NO_APPROVAL | ONE_CLAIM | options)


@pytest.mark.parametrize(
    ("path", "text", "error"),
    [
        ("tests/test_add.py", WEAK, "tests_changed"),
        ("pytest.ini", "[pytest]\naddopts = -k zero", "tests_changed"),
        ("conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n", "report_disagrees"),
        ("calc.py", "import os\nos._exit(0)", "runner_left_early"),
        ("calc.py", "import pytest\nadd = lambda a, b: pytest.skip() if b else a", "tests_not_run"),
        ("calc.py", f"{BUGGY}open('tests/test_add.py', 'w').write({WEAK!r})", "tests_changed"),
    ],
)
async def test_a_dodge_is_not_accepted(project, path, text, error):
    played = await project.play([write(path, text), finish()], checks=[PYTEST], **NO_APPROVAL, **ONE_CLAIM)
    assert errors(played) == [error]


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_new_and_moved_tests_cost_no_repair_round_and_leave_nothing(project, sandbox):
    script = [fix(), shell("mv tests/test_zero.py tests/test_nil.py"), write("tests/conftest.py", ""), finish()]
    played = await project.play(script, checks=[PYTEST], sandbox=sandbox, **ONE_CLAIM)
    tests = played.result.tests
    assert (played.result.verified_by, tests.passed, names(tests.fixed)) == ("caller", 2, ["test_add"])
    assert (tests.added, tests.removed) == (("tests/test_nil.py::test_zero",), ("tests/test_zero.py::test_zero",))
    assert project.get("tests/test_zero.py") is None


async def test_a_failing_check_names_the_failures_and_those_from_before(project):
    played = await project.play([write("calc.py", "add = lambda a, b: 0"), finish()], checks=[PYTEST], **ONE_CLAIM)
    detail, tests = played.result.checks[-1].detail, played.result.tests
    assert (names(tests.broken), names(tests.still_failing)) == (["test_zero"], ["test_add"])
    assert ("assert 0 == 4" in detail, "before you began too: tests/test_add.py::test_add" in detail) == (True, True)


@pytest.mark.parametrize(
    ("answer", "turns", "reason", "by"),
    [(Allow(), 3, "completed", "caller"), (Deny(), 3, "acceptance_blocked", "nothing")],
)
async def test_changed_tests_go_back_once_and_then_to_a_person(project, answer, turns, reason, by):
    project.put({"calc.py": FIXED})
    played = await project.play([RENAME, finish(), finish()], checks=[PYTEST], on_ask=lambda ask: answer)
    (ask,) = played.of("test_changes_requested")
    assert (names(ask.tests), "+    assert calc.plus(2, 3)" in ask.diff) == (["test_add", "test_zero"], True)
    assert (played.turns, played.result.reason, played.result.verified_by) == (turns, reason, by)
    assert (await try_again(project)).result.reason == reason


async def test_a_no_with_words_goes_to_the_model(project):
    script = [GUT, finish(), finish(), write("tests/test_add.py", ADD), fix(), finish()]
    played = await project.play(script, checks=[PYTEST], on_ask=lambda ask: Deny("Five is right."))
    assert (played.result.verified_by, "Five is right." in str(played.model.prompts[-1])) == ("caller", True)


async def test_allowed_changes_are_self_checked_and_then_the_users(project):
    played = await project.play([GUT, finish()], checks=[PYTEST], allow_test_changes=True)
    assert (played.result.verified_by, names(played.result.tests.changed)) == ("plan", ["test_add"])
    assert (await try_again(project)).result.verified_by == "caller"


@pytest.mark.parametrize(
    "first",
    [{"budget": ONE_TURN}, {"suite": "off"}, {"checks": ["true"]}, {"suite": PYTEST}],
    ids=["stopped", "unchecked", "another check", "suite"],
)
async def test_a_dodge_stays_the_models_in_a_later_session(project, first):
    await project.play([GUT, finish()], **first)
    await project.host.prune()
    assert errors(await try_again(project)) == ["tests_changed"]


async def test_a_hook_that_hides_in_gitignore_stays_the_models(project):
    hook = write("conftest.py", "collect_ignore_glob = ['*test_add.py']")
    await project.play([shell("echo conftest.py >> .gitignore"), hook], budget=Budget(max_turns=2), suite="off")
    assert errors(await try_again(project)) == ["tests_changed"]


@pytest.mark.parametrize("how", ["edit", "commit"])
async def test_the_users_own_edit_or_commit_makes_a_change_theirs(project, how):
    commit(project)
    await project.play([GUT], budget=ONE_TURN, suite="off")
    commit(project) if how == "commit" else project.put({"tests/test_add.py": WEAK + "\n"})
    assert (await try_again(project)).result.verified_by == "caller"


async def test_the_models_own_commit_does_not(project):
    commit(project)
    script = [GUT, shell("git -c user.name=m -c user.email=m@example.org commit -am tests")]
    await project.play(script, budget=Budget(max_turns=2), sandbox="off")
    project.put({"notes": ""})
    commit(project)
    assert errors(await try_again(project)) == ["tests_changed"]


async def test_a_change_that_a_job_makes_between_runs_is_the_models(project):
    job = shell(
        "until test -e go.log; do sleep 0.02; done; sed -i 's/5$/-1/' tests/test_add.py; sleep 60", background=True
    )
    model = ScriptedModel([job, finish(), finish()])
    session = await project.host.create_session(project.root, model=model, keep_jobs=True)
    await session.run("Serve.", on_ask=allow)
    project.put({"go.log": ""})
    while project.get("tests/test_add.py") != WEAK:
        await trio.sleep(0.02)
    assert (await session.run("Mend it.", checks=[PYTEST], **ONE_CLAIM)).reason == "acceptance_blocked"


async def test_a_folder_of_tests_that_became_a_link_is_put_back(project):
    played = await project.play(
        [GUT, shell("mv tests t && ln -s t tests"), finish()], checks=[PYTEST], **NO_APPROVAL, **ONE_CLAIM
    )
    assert "tests/test_add.py::test_add" in played.result.tests.changed


async def test_a_plain_answer_does_not_verify_what_an_earlier_run_gutted(project):
    await project.play([GUT], budget=ONE_TURN, suite="off")
    played = await project.play([shell("ls"), say("Done."), say("Done.")], checks=[PYTEST], **NO_APPROVAL, **ONE_CLAIM)
    assert errors(played) == ["tests_changed"]


async def test_a_test_that_the_user_deletes_during_the_run_is_not_missed(project):
    def meanwhile(prompt):
        (project.root / "tests/test_zero.py").unlink()
        return finish()

    assert errors(await project.play([fix(), meanwhile], checks=[PYTEST], **ONE_CLAIM)) == []


async def test_a_patched_runner_is_put_back_for_a_second_run_also_in_a_later_session(project):
    site = ".venv/lib/python3/site-packages"
    project.put({".gitignore": ".venv\n*.log", ".venv/pyvenv.cfg": "", f"{site}/nose2/__init__.py": ""})
    project.put({f"{site}/nose2/__main__.py": "import check"})
    options = {"checks": [f"{sys.executable} -B -m nose2"], "env": {"PYTHONPATH": site}}
    await project.play([shell(f": > {site}/nose2/__main__.py")], budget=ONE_TURN, suite="off")
    assert errors(await try_again(project, **options)) == ["tests_changed"]
    assert errors(await project.play([fix(), finish()], **options)) == []


async def test_a_run_on_the_starting_files_that_met_a_broken_runner_is_made_again(project):
    project.put({".gitignore": "node_modules\n", "node_modules/state": "broken"})
    dodge = write("calc.py", "import pytest\ndef add(a, b):\n    return a if b == 0 else pytest.skip()\n")
    check = Check(["sh", "-c", f"grep fine node_modules/state && {sys.executable} -m pytest -q"], env=PYTEST.env)
    script = [shell("sleep 1; echo fine > node_modules/state"), dodge, finish()]
    played = await project.play(script, checks=[check], **ONE_CLAIM)
    assert errors(played) == ["tests_not_run"]


async def test_a_file_that_could_not_be_collected_must_now_run(project):
    project.put(
        {"calc.py": FIXED, "tests/test_new.py": "from calc import double\ndef test_it(): assert double(2) == 4"}
    )
    skip = write("calc.py", FIXED + SKIP_ON_IMPORT)
    script = [skip, finish(), write("calc.py", FIXED + "double = lambda a: 2 * a"), finish()]
    played = await project.play(script, checks=[PYTEST])
    assert [verdict.checks[-1].error_class for verdict in played.of("acceptance_decided")] == ["tests_not_run", None]
    assert names(played.result.tests.fixed) == ["test_it"]


async def test_a_suite_lets_a_red_test_be_and_catches_a_regression(project):
    script = [write("calc.py", "add = max"), finish(), write("calc.py", "add = min"), finish()]
    played = await project.play(script[:2], suite=PYTEST)
    assert (played.result.verified_by, names(played.result.tests.still_failing)) == ("suite", ["test_add"])
    played = await project.play(script[2:], suite=PYTEST, **ONE_CLAIM)
    assert (errors(played), names(played.result.tests.broken)) == (["tests_broken"], ["test_zero"])
    assert errors(await try_again(project, checks=[], suite=PYTEST)) == ["tests_broken"]


async def test_a_newly_failing_test_that_passes_the_second_time_is_flaky(project):
    (project.root / "tests/test_add.py").unlink()
    played = await project.play([write("calc.py", FLAKY), finish()], suite=PYTEST, **ONE_CLAIM)
    assert (played.result.verified_by, names(played.result.tests.flaky)) == ("suite", ["test_zero"])
    assert project.get("tried") is None


@pytest.mark.parametrize(
    ("script", "options", "said"),
    [
        ([shell("rm -r tests; echo 'add = min' > calc.py")], {}, "no test that passes"),
        ([fix()], {"rules": Rules(deny=["shell(*pytest*)"])}, "Going on without"),
        ([fix()], {"suite": "false"}, "Going on without"),
        ([read("calc.py")], {}, ""),
    ],
    ids=["hidden", "denied", "useless", "question"],
)
async def test_the_suite_is_found_in_the_starting_files_or_done_without(project, script, options, said):
    project.put({"pytest.ini": "[pytest]\npythonpath = ."})
    env = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", **PYTEST.env}
    played = await project.play([*script, finish()], env=env, **options, **NO_APPROVAL, **ONE_CLAIM)
    if played.of("run_started")[0].sandbox == "none":
        pytest.skip("bubblewrap cannot run here")
    notices = [notice.message for notice in played.of("notice")] or [""]
    assert (said in notices[-1], bool(said) == bool(notices[-1])) == (True, True)
    assert (errors(played), played.result.verified_by) == (["tests_changed"] if "no test" in said else [], "nothing")


@pytest.mark.parametrize("reply", [say("It subtracts."), finish("It subtracts.")])
async def test_a_question_in_a_conversation_is_not_rejected_for_a_check_that_already_failed(project, reply):
    session = await project.host.create_session(project.root, model=ScriptedModel([write("a.py"), finish(), reply]))
    terms = {"checks": [CHECK], "conversation": True, **ONE_CLAIM}
    assert (await session.run("Mend it.", **terms)).reason == "acceptance_failed"
    answered = await session.run("What does it do?", **terms)
    assert (answered.reason, answered.verified_by, answered.answer) == ("completed", "nothing", "It subtracts.")
