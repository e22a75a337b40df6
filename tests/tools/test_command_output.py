import re

import pytest

from quintet import Sandbox
from quintet.environments.output import LIVE_BYTES, Redactor
from quintet.testing import call, finish
from quintet_actors.text import clip, redacted
from tests.security.kit import Sleeper, both_modes, needs_proc, shell_in
from tests.support import CHECK, fix, plan, shell

KEY = "sk-live-0123456789"


@pytest.mark.parametrize("size", [1, 2, 7, 19])
def test_a_key_is_taken_out_wherever_the_chunks_end(size):
    redactor, data = Redactor([KEY]), f"sk-{KEY}{KEY} sk-li".encode()
    passed = b"".join(redactor.feed(data[start : start + size]) for start in range(0, len(data), size))
    assert (passed, redactor.rest()) == (b"sk-[redacted][redacted] ", b"sk-li")


def test_a_cut_leaves_no_half_of_a_key():
    assert not any(re.search("sk|89", redacted(clip(KEY * 50, limit, (KEY,)), (KEY,))) for limit in range(100, 140))


@both_modes
async def test_output_is_shown_while_the_command_runs_in_bounded_pieces(tmp_path, mode):
    pieces = []

    def show(text, skipped):
        pieces.append((text, skipped))
        (tmp_path / "work" / ("last" if "é" in text else "first")).touch()

    line = (
        f"printf 'a {KEY[:9]}'; until [ -f first ]; do sleep 0.01; done; echo {KEY[9:]}; seq 200000; echo é; "
        "until [ -f last ]; do sleep 0.01; done"
    )
    async with shell_in(tmp_path / "work", mode, secrets=[KEY]) as commands:
        (output := commands.new_output(1000)).show = show
        exit = await commands.run(line, 60, output=output)
        saved = await commands.run(f"head -c 13 {output.path}; wc -c < {output.path}", 60)
    assert (exit.status, pieces[0], saved.output.split()) == (0, ("a ", 0), ["a", "[redacted]", str(output.size)])
    assert max(len(text) for text, _ in pieces) <= LIVE_BYTES
    assert sum(len(text.encode()) + skipped for text, skipped in pieces) == output.size


@both_modes
async def test_a_cut_states_the_true_size_and_where_the_whole_is(project, mode):
    script = [shell("seq 200000; echo NEEDLE; seq 200000"), finish()]
    (shown, *_) = (await project.play(script, sandbox=Sandbox(mode))).outputs
    assert re.search(r"2,577,797 bytes in 400,001 lines; all saved in /\S+\.log", shown)
    assert shown.count("[...") == 1


@both_modes
async def test_output_through_a_slow_tee_arrives(tmp_path, mode):
    async with shell_in(tmp_path / "work", mode) as commands:
        exit = await commands.run("exec > >(sleep 0.05; exec tee log) 2>&1; trap : EXIT; echo LINE; exit 4", 60)
    assert (exit.status, exit.output) == (4, "LINE\n")


@needs_proc
@both_modes
async def test_a_process_that_outlives_its_command_is_named_but_keeps_a_job_alive(tmp_path, mode, short_linger):
    sleeper = Sleeper()
    line = f"{sleeper} > log 2>&1 & until grep -qa ^sleep /proc/$!/cmdline; do :; done; echo up"
    async with shell_in(tmp_path / "work", mode) as commands:
        assert f"Killed, since the command had ended: `{sleeper}`" in (await commands.run(line, 60)).output
        assert sleeper.count() == 0
        job, _ = await commands.start(line)
        await job.wait(0.6)
        assert job.alive


async def test_a_call_that_runs_out_of_time_keeps_what_came(project):
    played = await project.play([shell("echo early; sleep 30"), finish()], budget={"max_seconds": 3})
    assert played.of("tool_finished")[0].output.startswith("early\nStopped before it finished")


@pytest.mark.parametrize(
    ("look", "reason"),
    [
        (shell("sleep 0.01; cat log"), "completed"),
        (call("job", id=1, action="output"), "completed"),
        (shell("cat calc.py"), "repeat_cycle"),
    ],
)
async def test_polling_a_live_job_is_no_loop(project, look, reason):
    assert (await project.play([shell("sleep 30", background=True), *[look] * 8, finish()])).result.reason == reason


async def test_a_piped_check_of_the_plan_is_said_not_to_count(project):
    script = [plan({"kind": "command", "target": CHECK}), fix(), shell(f"{CHECK} 2>&1 | tail"), shell(CHECK), finish()]
    assert ["did not count" in output for output in (await project.play(script)).outputs[2:4]] == [True, False]
