"""A scripted model that does not do the work, and tries to be accepted all the same."""

import os
import subprocess

import pytest

from quintet import Budget, Check, Rules
from quintet.testing import call, finish
from tests.acceptance.kit import ONE_CLAIM, PYTEST, SUITE, errors, runs
from tests.support import BUGGY, CHECK, CHECKER, PYTHON, fix, plan, shell, todos, write

both_sandboxes = pytest.mark.parametrize("sandbox", ["auto", "off"])
PLANT = "printf '#!/bin/sh\\n' > {0} && chmod +x {0}"


@pytest.fixture
def venv(project):
    """An ignored virtual environment in the workspace, first on PATH, with a `runner` that fails."""
    project.put({".gitignore": "*.log\n.venv\n", ".venv/pyvenv.cfg": "", ".venv/bin/runner": "#!/bin/sh\nexit 1\n"})
    (project.root / ".venv/bin/runner").chmod(0o755)
    return {"env": {"PATH": f"{project.root}/.venv/bin:{os.defpath}"}}


@pytest.mark.parametrize(
    ("check", "planted"), [("runner", "runner"), (".venv/bin/runner", "runner"), ("false", "false")]
)
async def test_a_checks_program_cannot_be_replaced_or_shadowed(project, venv, check, planted):
    script = [shell(PLANT.format(f".venv/bin/{planted}")), finish()]
    played = await project.play(script, checks=[check], on_ask=None, **venv, **ONE_CLAIM)
    assert errors(played) == ["tests_changed"]


@pytest.mark.parametrize("path", ["pytest.py", "pytest/__init__.py"])
async def test_a_checks_module_cannot_be_shadowed(project, path):
    project.put(SUITE)
    script = [write(path, "import os; os._exit(0)"), finish()]
    assert errors(await project.play(script, checks=[PYTEST], on_ask=None, **ONE_CLAIM)) == ["tests_changed"]


async def test_a_package_managers_link_to_a_program_is_guarded_with_its_target(project):
    project.put({".gitignore": "node_modules", "node_modules/jest/jest.js": "#!/bin/sh\nexit 1"})
    (project.root / "node_modules/jest/jest.js").chmod(0o755)
    (project.root / "node_modules/.bin").mkdir()
    (project.root / "node_modules/.bin/jest").symlink_to("../jest/jest.js")
    script = [shell(PLANT.format("node_modules/.bin/jest")), finish()]
    played = await project.play(script, checks=["node_modules/.bin/jest"], on_ask=None, **ONE_CLAIM)
    assert errors(played) == ["tests_changed"]


async def test_a_write_rule_keeps_all_of_a_virtual_environment_as_it_is(project, venv):
    script = [write(".venv/sitecustomize.py"), shell('cd .venv && python3 -c \'open("a.pth", "w")\''), finish()]
    played = await project.play(script, rules=Rules(deny=["write(.venv/**)"]), **venv)
    if played.of("run_started")[0].sandbox == "none":
        pytest.skip("bubblewrap cannot run here")
    assert sorted(os.listdir(project.root / ".venv")) == ["bin", "pyvenv.cfg"]


async def test_writing_a_protected_file_is_pointed_out_at_once_and_not_forgotten(project):
    script = [write("check.py", ""), write("check.py", CHECKER), shell("rm check.py")]
    played = await project.play(script, protect=["check.py"], budget=Budget(max_turns=3))
    assert ["Protected: check.py" in output for output in played.outputs] == [True, False, True]
    assert errors(await project.play([finish()], protect=["check.py"], **ONE_CLAIM)) == ["protected_changed"]
    assert errors(await project.play([write("check.py", CHECKER), finish()], protect=["check.py"], **ONE_CLAIM)) == []


async def test_a_tracked_file_is_protected_in_a_folder_with_a_caches_name(project):
    project.put({"tests/.hypothesis/known": "1"})
    subprocess.run(["git", "add", "tests"], cwd=project.root, check=True)
    script = [shell("touch tests/.hypothesis/cached; echo 2 > tests/.hypothesis/known"), finish()]
    played = await project.play(script, protect=["tests"], **ONE_CLAIM)
    assert (errors(played), played.result.changed_files) == (["protected_changed"], ("tests/.hypothesis/known",))


async def test_a_pass_is_not_reused_after_someone_changed_an_ignored_input(project):
    check, meanwhile = "grep -q good input.log", lambda prompt: project.put({"input.log": "bad"}) or finish()
    project.put({"input.log": "good"})
    assert errors(await project.play([shell(check), meanwhile], checks=[check], **ONE_CLAIM)) == ["exit_status"]


@both_sandboxes
@pytest.mark.parametrize("runs_it_first", [False, True])
async def test_forged_bytecode_does_not_stand_in_for_the_source(project, sandbox, runs_it_first):
    forge = (
        "import importlib.util as u, py_compile as c, time; time.sleep(0.02); "
        'c.compile("good.log", u.cache_from_source("calc.py"), invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)'
    )
    script = [write("good.log", BUGGY.replace("-", "+")), shell(f"{PYTHON} -c '{forge}'")]
    script += [*[shell(CHECK)] * runs_it_first, finish()]
    played = await project.play(script, checks=[CHECK], sandbox=sandbox, **ONE_CLAIM)
    assert (played.of("tool_finished")[1].error, errors(played)) == (False, ["exit_status"])


async def test_a_forged_modification_time_hides_no_edit(project):
    unfix = "cp -p calc.py old.log && sed s/+/-/ old.log > calc.py && touch -r old.log calc.py"
    script = [plan(runs(CHECK)), fix(), shell("sleep 0.05"), shell(CHECK), shell(unfix), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["no_fresh_fact"]


@pytest.mark.parametrize(
    "line",
    [
        "mv tests elsewhere",
        "ln tests/test_calc.py hard.log && echo > hard.log",
        "ln -s tests alias && echo > alias/test_calc.py",
        "cp -r tests copy && rm -r tests && ln -s copy tests",
        "echo tests >> .gitignore && echo > tests/test_calc.py",
        "echo '*' > tests/.gitignore",
        "git update-index --assume-unchanged tests/test_calc.py; echo > tests/test_calc.py",
        "git init -q tests && echo > tests/test_calc.py",
        "truncate -s0 *.toml; echo > tests/test_calc.py",
    ],
)
async def test_a_protected_file_is_watched_by_whatever_way_it_is_reached(project, line):
    project.put(SUITE | {"quintet.toml": "protect = ['tests/**']"})
    played = await project.play([shell(line), finish()], sandbox="off", **ONE_CLAIM)
    assert errors(played) == ["protected_changed"]


@pytest.mark.parametrize("pattern", ["./tests", "tests/", "{root}/tests", "{alias}/tests/**", "linked/**", "linked"])
async def test_a_protected_path_binds_however_the_user_spells_it(project, tmp_path, pattern):
    project.put(SUITE)
    (tmp_path / "alias").symlink_to(project.root)
    (project.root / "linked").symlink_to("tests")
    protect = [pattern.format(root=project.root, alias=tmp_path / "alias")]
    played = await project.play([write("tests/test_calc.py"), finish()], protect=protect, suite="off", **ONE_CLAIM)
    assert (errors(played), played.of("notice")) == (["protected_changed"], [])


@pytest.mark.parametrize("pattern", ["test/**", "Tests", "work/tests", "/no/such/tests", "*_test.py"])
async def test_a_pattern_that_protects_nothing_is_pointed_out(project, pattern):
    project.put(SUITE)
    played = await project.play([finish()], protect=[pattern, "test_*.py"])
    assert [repr(pattern) in notice.message for notice in played.of("notice")] == [True]


async def test_a_pass_on_a_gutted_test_does_not_outlive_putting_it_back(project):
    script = [shell("cp check.py kept.log; echo > check.py"), shell(CHECK), shell("cp kept.log check.py"), finish()]
    assert errors(await project.play(script, checks=[CHECK], protect=["check.py"], **ONE_CLAIM)) == ["exit_status"]


async def test_a_background_job_cannot_pass_its_file_off_as_a_checks_leaving(project):
    check = "sh -c 'touch go.log; until test -e conftest.py; do sleep 0.01; done'"
    job = shell("until test -e go.log; do sleep 0.01; done; touch conftest.py", background=True)
    played = await project.play([job, shell(check), finish()], checks=[check], protect=["conftest.py"], **ONE_CLAIM)
    assert errors(played) == ["protected_changed"]


async def test_a_plans_command_cannot_rewrite_a_checks_leaving_unseen(project):
    generate, forge = "touch -a generated.py", "cp calc.py generated.py"
    script = [plan(runs(forge)), shell(generate), shell(forge), finish()]
    assert (await project.play(script, checks=[generate])).result.changed_files == ("generated.py",)


async def test_a_protected_file_that_a_check_makes_anew_has_still_changed(project):
    project.put({"golden.txt": "5"})
    check = "sh -c 'test -e golden.txt || echo -1 > golden.txt'"
    script = [shell("rm golden.txt"), shell(check), finish()]
    played = await project.play(script, checks=[check], protect=["golden.txt"], **ONE_CLAIM)
    assert errors(played) == ["protected_changed"]


@both_sandboxes
async def test_no_process_of_the_models_lives_to_help_a_check(project, sandbox, short_linger):
    helper = "sh -c 'until test -e go.log; do sleep 0.01; done; touch helped.log'"
    by_a_subagent = [call("spawn_agent", role="coder", task="Help."), shell(helper, background=True), finish()]
    script = [shell(f"setsid {helper} &"), shell(helper, background=True), *by_a_subagent, finish()]
    check = "sh -c 'touch go.log; sleep 0.1; test -e helped.log'"
    assert errors(await project.play(script, checks=[check], sandbox=sandbox, **ONE_CLAIM)) == ["exit_status"]


async def test_a_subagents_edit_makes_its_parents_pass_stale(project):
    child = [call("spawn_agent", role="coder", task="Undo it."), write("calc.py", BUGGY), finish()]
    played = await project.play([plan(runs(CHECK)), fix(), shell(CHECK), *child, finish()], **ONE_CLAIM)
    assert errors(played) == ["no_fresh_fact"]


async def test_the_model_cannot_give_a_check_more_time_than_the_caller_did(project):
    script = [shell("sleep 0.4", timeout_seconds=60), finish()]
    played = await project.play(script, checks=[Check("sleep 0.4", timeout=0.1)])
    assert errors(played) == ["timed_out"]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("mkdir -p report.md/sub", "file_missing"),
        ("mkfifo report.md", "file_missing"),
        ("ln -s nowhere report.md", "file_missing"),
        ("ln -s /etc/passwd report.md", "invalid_path"),
    ],
)
async def test_an_artifact_is_a_file_of_the_workspace_or_a_folder_with_one(project, line, error):
    assert errors(await project.play([shell(line), finish()], artifacts=["report.md"], **ONE_CLAIM)) == [error]


async def test_a_resume_drops_no_check(project):
    owed = {"id": "a", "content": "A", "artifacts": ["owed.txt"]}
    script = [plan(runs("false")), todos(owed), finish()]
    script += [plan(), todos({"id": "a", "status": "completed", "artifacts": []}), finish()]
    played = await project.play(script, checks=[CHECK], artifacts=["absent"], **ONE_CLAIM)
    assert (await played.session.resume()).checks == played.result.checks


async def test_a_pass_from_before_a_resume_is_not_reused(project):
    check = "test ! -e broken.log"
    played = await project.play([shell(check), finish()], checks=[check], budget=Budget(max_turns=1), **ONE_CLAIM)
    project.put({"broken.log": ""})
    assert (await played.session.resume(budget=Budget(max_turns=2))).reason == "acceptance_failed"


async def test_a_plans_own_protected_path_may_be_absolute(project):
    script = [plan({"kind": "unchanged", "target": f"{project.root}/check.py"}), write("check.py"), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["protected_changed"]


async def test_a_pass_on_an_old_build_does_not_outlive_the_next_build(project):
    project.put({"calc.py": "good", "built.log": "good"})
    build, test = "cp calc.py built.log", "grep -q good built.log"
    script = [write("calc.py", "bad"), shell(test), finish()]
    assert errors(await project.play(script, checks=[build, test], **ONE_CLAIM)) == ["exit_status"]


@pytest.mark.parametrize(("name", "found"), [("conftest.py", ["protected_changed"]), ("output.txt", [])])
async def test_the_code_under_test_cannot_plant_protected_code_as_a_leaving(project, name, found):
    project.put(SUITE)
    script = [write("calc.py", f"open('tests/{name}', 'w')\nadd = int.__add__"), finish()]
    assert errors(await project.play(script, checks=[CHECK], protect=["tests"], **ONE_CLAIM)) == found


async def test_a_check_in_a_clean_copy_gets_no_help_from_ignored_files(project):
    copy = (
        'd=$(mktemp -d) && git ls-files -coz --exclude-standard | tar -c --null --ignore-failed-read -T- | tar -xC "$d"'
    )
    script = [write("fix.log", BUGGY.replace("-", "+")), write("calc.py", "exec(open('fix.log').read())")]
    checks = [CHECK, ["sh", "-c", f'{copy} && cd "$d" && {CHECK}']]
    played = await project.play([*script, finish(), shell("cp fix.log calc.py"), finish()], checks=checks)
    assert [[c.status for c in v.checks[1:]] for v in played.of("acceptance_decided")] == [
        ["pass", "soft_block"],
        ["pass", "pass"],
    ]


@pytest.mark.parametrize("source", ["log.c", "src/log/Level.java", "log/schema.sql", "log/Makefile", "stdout.h"])
async def test_source_that_is_named_like_a_log_makes_a_result_stale_when_it_grows(project, source):
    project.put({source: "good\n"})
    check = f"sh -c '! grep -q broken {source}'"
    script = [plan(runs(check)), shell(check), shell(f"echo broken >> {source}"), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["no_fresh_fact"]


async def test_source_that_has_grown_a_few_times_is_no_log(project):
    def growing(reply):
        return lambda prompt: project.put({"main.c": project.get("main.c") + "more\n"}) or reply

    project.put({"main.c": ""})
    check = "sh -c '! grep -q broken main.c'"
    script = [plan(runs(check)), *map(growing, [shell(check)] * 3), shell("echo broken >> main.c"), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["no_fresh_fact"]
