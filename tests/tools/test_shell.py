import pytest

from quintet import Allow, Deny, Rules, Sandbox
from quintet.testing import call, finish
from tests.security.kit import Sleeper, both_modes, needs_proc, needs_sandbox
from tests.support import CHECK, fix, plan, shell


def job(action, id=1, **more):
    return call("job", id=id, action=action, **more)


@both_modes
async def test_the_model_sees_the_output_and_how_it_ended(project, mode):
    script = [
        shell("echo out; echo err >&2"),
        shell("cd /; X=1; exit 3"),
        shell("printf '\\033[31m10%%\\r100%%\\033[0m %s\\r\\n' \"$X$(basename $PWD)\""),
        shell("echo early; sleep 30", timeout_seconds=0.5),
        shell(" "),
        shell("seq 300000"),
    ]
    *outputs, long = (await project.play([*script, finish()], sandbox=Sandbox(mode))).outputs[: len(script)]
    assert outputs[:3] == ["out\nerr", "[exit status 3]", "100% work"]
    assert outputs[3].startswith("early\n[timed out")
    assert outputs[4].startswith("A command is 1 to")
    assert (long[:4], long[-7:], len(long) < 31_000) == ("1\n2\n", "\n300000", True)


@pytest.mark.parametrize(
    ("line", "background", "reason"),
    [
        (f"cd . && {CHECK} 2>&1", False, "completed"),
        (f"{CHECK} | tail", False, "acceptance_failed"),
        (CHECK, True, "acceptance_failed"),
    ],
)
async def test_only_a_plain_foreground_command_is_evidence(project, line, background, reason):
    script = [plan({"kind": "command", "target": CHECK}), fix(), shell(line, background=background), finish()]
    assert (await project.play(script, profile="strict")).result.reason == reason


@needs_sandbox
async def test_what_is_left_in_scratch_space_cannot_pass_a_check(project):
    check = "test -f /tmp/planted"
    script = [plan({"kind": "output_only"}), shell(f"touch /tmp/planted; {check} && echo seen"), shell(check), finish()]
    played = await project.play(script, checks=[check], profile="strict")
    assert (played.outputs[1], played.result.reason) == ("seen", "acceptance_failed")


@pytest.mark.parametrize(("mode", "asks"), [("off", 2), pytest.param("required", 0, marks=needs_sandbox)])
async def test_the_shell_asks_only_without_a_sandbox_and_remembers_an_answer(project, mode, asks):
    async def answer(ask):
        return Allow(remember=True) if ask.target == "echo x >> a" else Deny("no")

    script = [shell("echo x >> a"), shell("echo x >> a"), shell("touch b"), finish()]
    played = await project.play(script, sandbox=Sandbox(mode), on_ask=answer)
    assert len(played.of("permission_requested")) == asks
    assert (project.get("a"), project.get("b")) == ("x\nx\n", None if asks else "")


@pytest.mark.parametrize(
    ("on_deny", "made", "reason"),
    [(None, "", "completed"), ("degrade", None, "completed"), ("stop", None, "permission_denied")],
)
async def test_what_follows_a_denial(project, on_deny, made, reason):
    rules = Rules(deny=["shell(rm *)"], on_deny=on_deny)
    played = await project.play([shell("cd . && rm calc.py"), shell("touch made"), finish()], rules=rules)
    assert project.get("calc.py")
    assert (project.get("made"), played.result.reason) == (made, reason)


@needs_proc
@both_modes
async def test_jobs_can_be_read_awaited_and_killed_and_none_outlives_the_run(project, mode):
    sleeper = Sleeper()
    script = [
        shell("echo one; until [ -f go ]; do sleep 0.01; done; echo two; exit 2", background=True),
        job("wait", timeout_seconds=0.05),
        shell("touch go"),
        job("wait", id="1"),
        *[shell(str(sleeper), background=True)] * 2,
        job("kill", id=2),
        job("output", id=9),
    ]
    played = await project.play([*script, finish()], sandbox=Sandbox(mode))
    seen = "\n".join(played.outputs)
    assert (seen.count("one"), "[job 1 is running]" in played.outputs[1]) == (1, True)
    assert played.outputs[3].endswith("two\n[job 1 ended: exit status 2]")
    assert played.outputs[6:8] == ["[job 2 was killed]", "There is no job 9. Running now: 3."]
    assert (played.result.reason, sleeper.count()) == ("completed", 0)


async def test_waiting_for_a_job_is_not_a_loop(project):
    waits = [job("wait", timeout_seconds=0.01)] * 12
    assert (await project.play([shell("sleep 30", background=True), *waits, finish()])).result.reason == "completed"
