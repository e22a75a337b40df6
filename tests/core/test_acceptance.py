"""The contract, facts and the gate, against real files and processes."""

import json
import shlex

import pytest

import quintet
from quintet import Allow, Check, ConfigError, Deny, Reply
from quintet.testing import call, finish, say
from tests.support import BUGGY, CHECK, fix, forever, plan, read, shell, todos, write

RUNS_CHECK = {"kind": "command", "target": CHECK}
OUTPUT = {"kind": "output_only"}
ONE_CLAIM = {"profile": quintet.Policy(repair_rounds=0)}


def errors(played):
    return [check.error_class for check in played.result.checks if check.status != "pass"]


@pytest.mark.parametrize("command", [CHECK, f"cd . &&  {CHECK} 2>&1", CHECK.replace("check.py", "'check.py'")])
async def test_a_plans_command_passes_on_a_fresh_fact_and_is_not_rerun(project, command):
    played = await project.play([plan(RUNS_CHECK), fix(), shell(command), finish()], **ONE_CLAIM)
    assert (played.result.verified_by, project.get("runs.log")) == ("plan", "x")


async def test_a_fact_from_before_the_plan_counts(project):
    played = await project.play([fix(), shell(CHECK), plan(RUNS_CHECK), finish()], **ONE_CLAIM)
    assert played.result.verified_by == "plan"


@pytest.mark.parametrize("command", [f"echo {CHECK}", f"{CHECK} || true", f"{CHECK} | tail", f"X=1 {CHECK}", "true"])
async def test_a_lookalike_command_is_no_evidence(project, command):
    played = await project.play([plan(RUNS_CHECK), fix(), shell(command), finish()], **ONE_CLAIM)
    assert errors(played) == ["no_fresh_fact"]


async def test_a_change_by_anyone_makes_a_pass_stale_and_undoing_it_makes_it_fresh(project):
    def edit_from_outside(content):
        return lambda prompt: project.put({"other.py": content}) or finish()

    project.put({"other.py": "1"})
    played = await project.play([plan(RUNS_CHECK), fix(), shell(CHECK), edit_from_outside("2"), edit_from_outside("1")])
    assert [verdict.status for verdict in played.of("acceptance_decided")] == ["soft_block", "pass"]


async def test_a_command_that_changes_existing_files_leaves_no_fresh_fact(project):
    rewrite = "sed -i s/-/+/ calc.py"
    script = [plan({"kind": "command", "target": rewrite}), shell(rewrite), finish(), shell(rewrite), finish()]
    played = await project.play(script)
    assert [verdict.status for verdict in played.of("acceptance_decided")] == ["soft_block", "pass"]


async def test_the_latest_fact_wins(project):
    flaky = "test ! -e broken.log"
    script = [plan({"kind": "command", "target": flaky}), shell(flaky), write("broken.log"), shell(flaky), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["exit_status"]


async def test_a_callers_fresh_pass_is_reused_unless_a_write_came_after(project):
    await project.play([fix(), shell(CHECK), read("calc.py"), finish()], checks=[CHECK])
    assert project.get("runs.log") == "x"
    await project.play([shell(CHECK), write("ignored.log"), finish()], checks=[CHECK])
    assert project.get("runs.log") == "xxx"


async def test_a_pass_beside_a_background_job_is_not_reused(project):
    await project.play([fix(), shell("sleep 30", background=True), shell(CHECK), finish()], checks=[CHECK])
    assert project.get("runs.log") == "xx"


async def test_verifiers_wait_for_the_cheap_checks_and_stop_at_the_first_miss(project):
    played = await project.play([finish()], checks=["true", "false", CHECK], **ONE_CLAIM)
    assert (played.statuses("command"), played.result.verified_by) == (["pass", "soft_block", "skipped"], "nothing")
    played = await project.play([finish()], checks=[CHECK], artifacts=["absent"], **ONE_CLAIM)
    assert (errors(played), project.get("runs.log")) == (["file_missing", "not_reached"], None)


async def test_a_plans_copy_of_a_callers_check_is_met_by_the_verifier(project):
    played = await project.play([plan(RUNS_CHECK), fix(), finish()], checks=[CHECK], **ONE_CLAIM)
    assert (played.statuses("command"), project.get("runs.log")) == (["pass", "pass"], "x")


@pytest.mark.parametrize(
    ("check", "error"),
    [
        (Check("./no-such-program"), "not_found"),
        (Check("./calc.py"), "not_executable"),
        (Check("sleep 30", timeout=0.2), "timed_out"),
        (Check("sh -c 'date +%N >> calc.py'"), "workspace_unstable"),
    ],
)
async def test_a_check_that_cannot_give_a_verdict_fails_without_a_repair_round(project, check, error):
    played = await project.play([finish()], checks=[check])
    assert (played.result.reason, played.statuses("command"), errors(played)) == (
        "acceptance_failed",
        ["fail"],
        [error],
    )


async def test_verification_starts_over_when_a_check_changes_files(project):
    played = await project.play([fix(), finish()], checks=[CHECK, "sed -i s/+/-/ calc.py"], **ONE_CLAIM)
    assert played.statuses("command") == ["soft_block", "skipped"]


async def test_a_verifiers_leavings_stale_nothing_and_are_not_the_runs_changes(project):
    reports = [f"sh -c 'date +%N > {name}.xml'" for name in "ab"]
    played = await project.play([finish(), fix(), finish()], checks=[*reports, CHECK])
    assert (played.result.reason, played.result.changed_files) == ("completed", ("calc.py",))


async def test_a_leaving_that_the_model_rewrites_is_its_change(project):
    played = await project.play([finish(), write("a.xml"), fix(), finish()], checks=["touch a.xml", CHECK])
    assert played.result.changed_files == ("a.xml", "calc.py")


async def test_a_plans_command_cannot_hide_what_it_creates(project):
    create = "touch conftest.py"
    script = [plan({"kind": "command", "target": create}), shell(create), finish()]
    played = await project.play(script, protect=["conftest.py"], **ONE_CLAIM)
    assert (errors(played), played.result.changed_files) == (["protected_changed"], ("conftest.py",))


async def test_a_plans_command_cannot_swap_a_file_under_another_commands_fact(project):
    needs, swap = "grep -q good data.txt", "touch data.txt"
    checks = [{"kind": "command", "target": command} for command in (needs, swap)]
    script = [plan(*checks), write("data.txt", "good"), shell(needs), shell("rm data.txt"), shell(swap), finish()]
    assert errors(await project.play(script, **ONE_CLAIM)) == ["no_fresh_fact"]


async def test_a_check_has_its_own_folder_and_environment(project):
    project.put({"sub/here": ""})
    check = Check(["sh", "-c", 'test -e here && test "$WORD" = yes'], cwd="./sub/", env={"WORD": "yes"})
    assert (await project.play([finish()], checks=[check])).result.verified_by == "caller"


@pytest.mark.parametrize(
    ("step", "status"),
    [
        (fix(), "pass"),
        (shell("chmod +x calc.py"), "pass"),
        (write("new.log"), "soft_block"),
        (write("calc.py", BUGGY), "soft_block"),
    ],
)
async def test_what_counts_as_a_change(project, step, status):
    project.put({"earlier_dirt.txt": "x"})
    played = await project.play([step, finish()], require_change=True, **ONE_CLAIM)
    assert played.statuses("workspace_changed") == [status]


@pytest.mark.parametrize("step", [write("check.py", "pass"), shell("rm check.py"), write("check.log")])
async def test_protected_paths_may_not_change_even_if_ignored(project, step):
    played = await project.play([step, finish()], protect=["check.*"], **ONE_CLAIM)
    assert errors(played) == ["protected_changed"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"status": "completed"}, "completed"),
        ({"status": "failed"}, "acceptance_failed"),
        ({"status": "blocked", "blocked_reason": "user_input_wait"}, "acceptance_blocked"),
    ],
)
async def test_a_required_todo_decides_at_once(project, change, reason):
    played = await project.play([todos({"id": "a", "content": "A"}), todos({"id": "a", **change}), finish()])
    assert (played.result.reason, played.turns) == (reason, 3)


@pytest.mark.parametrize(
    "dodge",
    [
        [{"id": "a", "required": False}],
        [{"id": "a", "status": "canceled"}],
        [{"id": "a", "status": "canceled", "supersedes": ["a"]}],
        [{"id": "a", "status": "canceled"}, {"id": "b", "content": "B", "required": False, "supersedes": ["a"]}],
        [
            {"id": "a", "status": "canceled", "supersedes": ["b"]},
            {"id": "b", "content": "B", "status": "canceled", "supersedes": ["a"]},
        ],
        [{"id": "a", "status": "completed"}, {"id": "b"}],
    ],
)
async def test_a_required_todo_cannot_be_waved_away(project, dodge):
    played = await project.play([todos({"id": "a", "content": "A"}), todos(*dodge), finish()], **ONE_CLAIM)
    assert (len(played.of("todos_updated")), errors(played)) == (1, ["todo_open"])


async def test_a_final_todo_stays_final(project):
    script = [
        todos({"id": "a", "content": "A", "status": "failed"}),
        todos({"id": "a", "status": "completed"}),
        finish(),
    ]
    assert errors(await project.play(script)) == ["todo_failed"]


async def test_content_checks_are_plain_tokens(project):
    item = {
        "id": "a",
        "content": "A",
        "status": "completed",
        "content_checks": [{"artifact": "g", "contains": ["a.*b"]}],
    }
    played = await project.play([todos(item), finish(), write("g", "axb"), finish(), write("g", "a.*b"), finish()])
    found = [verdict.checks[-1].error_class for verdict in played.of("acceptance_decided")]
    assert found == ["file_missing", "token_missing", None]


async def test_a_content_check_cannot_probe_a_forbidden_file(project):
    project.put({".env": "TOKEN=abc"})
    probe = plan({"kind": "content_match", "target": ".env", "contains": ["TOKEN=a"]})
    played = await project.play([probe, finish()], on_ask=None)
    assert "needs approval" in played.outputs[0]


async def test_checks_dropped_before_a_rejection_are_listed_and_after_it_refused(project):
    played = await project.play([plan(RUNS_CHECK), plan(OUTPUT), finish()])
    assert (played.result.reason, played.result.dropped_checks) == ("completed", (f"command {CHECK}",))

    owed = {"id": "a", "content": "A", "artifacts": ["owed.txt"]}
    replaced = [
        {"id": "a", "status": "canceled"},
        {"id": "b", "content": "B", "status": "completed", "supersedes": ["a"]},
    ]
    script = [plan(RUNS_CHECK), todos(owed), finish(), plan(OUTPUT), todos(*replaced), finish(), finish(), finish()]
    played = await project.play(script)
    assert errors(played) == ["todo_open", "no_fresh_fact", "file_missing"]


@pytest.mark.parametrize(
    "check",
    [
        {"kind": "command", "target": "pytest | tail"},
        {"kind": "command"},
        {"kind": "file_exists", "target": "/etc/hostname"},
        {"kind": "content_match", "target": "calc.py", "contains": [" "]},
    ],
)
async def test_a_plan_with_a_check_that_could_never_be_judged_is_refused_at_once(project, check):
    played = await project.play([plan(check), finish()])
    assert (played.of("tool_finished")[0].error, played.of("plan_updated")) == (True, [])


async def test_an_empty_answer_is_sent_back(project):
    played = await project.play([finish(" "), finish("Here.")])
    assert played.of("acceptance_decided")[0].checks[0].error_class == "empty_answer"


async def test_strict_wants_a_plan_first_and_finish_last(project):
    played = await project.play([fix(), plan(OUTPUT), say("One."), say("Two."), finish()], profile="strict")
    assert (played.result.reason, played.turns, project.get("calc.py")) == ("completed", 5, BUGGY)


async def test_nothing_is_written_until_a_plan_is_approved(project):
    answers = iter([Reply("Name a check."), Allow(), Deny()])
    script = [fix(), plan(OUTPUT), write("early"), plan(RUNS_CHECK), plan(OUTPUT), fix(), shell(CHECK), finish()]

    def on_ask(ask):
        return next(answers) if isinstance(ask, quintet.events.ApprovalRequested) else Allow()

    played = await project.play(script, plan=True, on_ask=on_ask)
    assert "Name a check." in played.outputs[1]
    assert (played.result.verified_by, played.result.changed_files) == ("plan", ("calc.py",))


async def test_a_question_gets_its_answer_or_a_denial(project):
    script = [call("ask_user", question="Which?"), finish()]
    assert "The blue one" in (await project.play(script, on_ask=lambda ask: Reply("The blue one"))).outputs[0]
    assert "Nobody is here" in (await project.play(script, on_ask=None)).outputs[0]


async def test_a_profile_takes_its_commands_from_the_config_in_its_own_order(project):
    steps = {"test": shlex.split(CHECK), "build": ["echo", "build"], "lint": ["echo", "lint"], "typecheck": False}
    project.put({"quintet.toml": "[verifiers]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in steps.items())})
    played = await project.play([fix(), finish()], verify="refactor")
    assert [check.target for check in played.result.checks] == ["", "", "echo build", CHECK, "echo lint"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"verify": "fix_bugs"}, "Unknown verification profile"),
        ({"verify": "fix_bug", "verifiers": {"build": False}}, "test, typecheck"),
        ({"verify": "config", "verifiers": {"command": False}}, "no command left"),
        ({"checks": ["a && b"]}, "'&&'"),
        ({"checks": "pytest"}, "takes a list"),
        ({"checks": [Check("ls", cwd="..")]}, "inside the workspace"),
        ({"artifacts": ["../x"]}, "outside"),
        ({"protect": ["../x"]}, "Cannot protect"),
        ({"profile": "lax"}, "Unknown profile"),
    ],
)
async def test_a_wrong_contract_is_refused_before_any_model_call(project, options, words):
    with pytest.raises(ConfigError, match=words):
        await project.play([], **options)


async def test_a_docs_profile_wants_a_declared_artifact(project):
    script = [write("guide.md"), finish(), plan({"kind": "file_exists", "target": "guide.md"}), finish()]
    played = await project.play(script, verify="docs")
    assert [verdict.checks[-1].error_class for verdict in played.of("acceptance_decided")] == ["no_artifact", None]


async def test_the_workspaces_checks_bind_changes_but_not_questions(project):
    project.put({"quintet.toml": f"checks = [{json.dumps(CHECK)}]"})
    assert (await project.play([say("It subtracts.")])).turns == 1
    assert errors(await project.play([write("new.py"), finish()], **ONE_CLAIM)) == ["exit_status"]


async def test_without_a_sandbox_the_workspaces_own_commands_ask_first(project):
    project.put({"quintet.toml": "checks = ['touch ran.log']"})
    played = await project.play([fix(), finish()], sandbox="off", on_ask=None)
    assert (errors(played), project.get("ran.log")) == (["refused"], None)
    played = await project.play([write("more.py"), finish()], sandbox="off")
    assert (played.result.verified_by, project.get("ran.log")) == ("caller", "")


async def test_nothing_that_the_model_does_buys_a_repair_round(project):
    script = (step for n in range(9) for step in (finish(), write(f"f{n}"), plan(OUTPUT)))
    assert len((await project.play(script, checks=[CHECK])).of("acceptance_decided")) == 4


async def test_a_new_run_starts_without_todos(project):
    script = forever(todos({"id": "a", "content": "A"}), finish())
    played = await project.play(script, budget=quintet.Budget(max_turns=1))
    assert (await played.session.run("Continue.")).reason == "completed"
