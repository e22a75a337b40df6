"""A scripted model that does the work, among tools that change files as they go."""

import itertools
import os

import pytest

from quintet import Check
from quintet.testing import finish
from tests.acceptance.kit import ONE_CLAIM, PYTEST, SUITE, errors, runs
from tests.support import CHECK, PYTHON, fix, forever, plan, read, shell, write

COVERAGE = "sh -c 'echo x >> coverage.xml'"


async def test_a_test_runners_caches_do_not_break_a_protected_folder(project):
    project.put(SUITE)
    script = [shell(f"{PYTEST.command} tests | tail"), fix(), finish()]
    played = await project.play(script, checks=[PYTEST], protect=["tests"], **ONE_CLAIM)
    assert (played.result.verified_by, played.result.changed_files) == ("caller", ("calc.py",))


async def test_a_report_that_an_earlier_run_left_is_still_the_checks_own(project):
    project.put({"coverage.xml": ""})
    played = await project.play([shell(COVERAGE), finish(), fix(), finish()], checks=[COVERAGE], require_change=True)
    assert [verdict.status for verdict in played.of("acceptance_decided")] == ["soft_block", "pass"]
    assert played.result.changed_files == ("calc.py",)


async def test_a_report_that_the_model_made_first_does_not_unsettle_the_checks(project):
    script = [plan(runs(CHECK)), fix(), shell(f"{COVERAGE} | tail"), shell(CHECK), finish()]
    played = await project.play(script, checks=[COVERAGE], **ONE_CLAIM)
    assert (played.result.verified_by, played.result.changed_files) == ("caller", ("calc.py", "coverage.xml"))


@pytest.mark.parametrize(("path", "found"), [("tests/run.log", []), ("tests/coverage.xml", ["protected_changed"])])
async def test_a_check_may_rewrite_a_protected_report_only_if_it_is_ignored(project, path, found):
    project.put({path: ""})
    played = await project.play([finish()], checks=[f"sh -c 'echo x >> {path}'"], protect=["tests"], **ONE_CLAIM)
    assert errors(played) == found


async def test_an_unstable_workspace_names_the_files_that_kept_changing(project):
    project.put({"stamp.txt": ""})
    played = await project.play([fix(), finish()], checks=["sh -c 'date +%N > stamp.txt'"])
    detail = played.result.checks[-1].detail
    assert (errors(played), "stamp.txt" in detail, "calc.py" in detail) == (["workspace_unstable"], True, False)


@pytest.mark.parametrize("log", ["nohup.out", "requests.txt"])
@pytest.mark.parametrize("own", [False, True])
async def test_a_log_that_the_users_server_appends_to_makes_no_result_stale(project, log, own):
    def serving(reply):
        return lambda prompt: project.put({log: project.get(log) + "GET /\n"}) or reply

    project.put({log: ""})
    check = f"sh -c 'echo GET >> {log}'"  # as if the server had written while it ran
    script = map(serving, [plan(*[runs(check)] * own), fix(), shell(check), finish()])
    assert errors(await project.play(script, checks=[] if own else [check], **ONE_CLAIM)) == []


async def test_ignored_output_under_a_protected_folder_is_no_change(project):
    project.put({".gitignore": "out\n", "tests/out/old.json": "", "tests/t.sh": "date +%N | tee tests/out/$1.json"})
    script = [shell("sh tests/t.sh new"), shell("sh tests/t.sh old | cat"), finish()]
    played = await project.play(script, checks=["sh tests/t.sh old"], protect=["tests"], **ONE_CLAIM)
    assert (errors(played), "rotected" in "".join(played.outputs)) == ([], False)


async def test_a_formatter_that_fails_when_it_changes_something_gets_its_second_go(project):
    formatter = """sh -c '! grep -q " + " calc.py || { sed -i "s/ + /+/" calc.py; false; }'"""
    played = await project.play([fix(), finish()], checks=[CHECK, formatter], **ONE_CLAIM)
    assert (played.result.verified_by, project.get("runs.log")) == ("caller", "xx")


async def test_a_generator_may_bring_its_output_up_to_date(project):
    project.put({"generated.py": "old"})
    played = await project.play([fix(), finish()], checks=["cp calc.py generated.py", CHECK], **ONE_CLAIM)
    assert (played.result.verified_by, played.result.changed_files) == ("caller", ("calc.py", "generated.py"))


@pytest.mark.parametrize(
    ("check", "exists"), [("tool", True), *itertools.product(["bin/tool", f"{PYTHON} -m tool"], [False, True])]
)
async def test_a_checks_program_may_be_the_work_itself(project, check, exists):
    if exists:
        project.put({"bin/tool": "#!/bin/sh\nexit 1", "tool.py": "1 / 0"})
        (project.root / "bin/tool").chmod(0o755)
    script = [shell("mkdir -p bin; echo '#!/bin/sh' > bin/tool; chmod +x bin/tool; echo > tool.py"), finish()]
    played = await project.play(script, checks=[check], env={"PATH": f"{project.root}/bin:{os.defpath}"}, **ONE_CLAIM)
    assert played.result.verified_by == "caller"


async def test_an_artifact_may_be_a_folder_or_an_empty_marker(project):
    script = [write("site/en/index.html"), write("py.typed", ""), finish()]
    assert errors(await project.play(script, artifacts=["site/", "py.typed"], **ONE_CLAIM)) == []


async def test_a_resume_can_give_slow_checks_more_time(project):
    checks = ["sleep 0.2", Check("true", timeout=7)]
    played = await project.play(forever(finish()), checks=checks, check_timeout=0.05)
    run = await played.session.start_resume(check_timeout=30)
    async with run.events() as events:
        (terms,) = [event.payload.terms async for event in events if event.type == "run_started"]
    assert (errors(played), [each.check.timeout for each in terms.contract.verifiers]) == (["timed_out"], [30, 7])
    assert (await run.result()).reason == "completed"


async def test_the_same_call_with_a_new_picture_each_time_is_no_cycle(project):
    def screenshot(number):
        def look(prompt):
            project.put({"screen.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1" + bytes([number]) + b"IEND"})
            return read("screen.png")

        return look

    played = await project.play([*map(screenshot, range(6)), finish()])
    assert (played.of("tool_finished")[0].error, played.result.reason) == (False, "completed")


async def test_the_safe_profile_asks_before_edits_and_commands_but_not_before_reads_and_checks(project):
    played = await project.play([read("calc.py"), fix(), shell("true"), finish()], checks=[CHECK], profile="safe")
    assert [ask.tool for ask in played.of("permission_requested")] == ["edit_file", "shell"]


async def test_a_check_that_reached_no_test_at_the_start_is_named_and_its_tests_are_not_called_new(project):
    project.put(SUITE)
    check = Check(["sh", "-c", f"cat ready && {PYTEST.command}"], env=PYTEST.env)
    played = await project.play([fix(), write("ready"), finish()], checks=[check], **ONE_CLAIM)
    assert (played.result.verified_by, played.result.tests.passed, played.result.tests.added) == ("caller", 1, ())
    assert any("no test on the starting files (cat: ready" in notice.message for notice in played.of("notice"))
