"""What needs a process of its own: signals, pipes and start-up."""

import json
import os
import signal
import subprocess
import sys

import pytest

from quintet.testing import finish, say, together
from tests.cli.kit import QUINTET, until
from tests.support import fix, read


def status_of(cli):
    return "".join(each["status"] for each in cli("sessions", "--json").lines)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_and_the_session_resumes(cli, number):
    with cli.spawn([cli.server.held()], "--json") as process:
        until(lambda: cli.server.requests)
        assert cli("resume", "s").refused("has a run")
        process.send_signal(number)
        out, err = process.communicate()
    assert (process.returncode, err) == (130, b"")
    assert json.loads(out.splitlines()[-1])["payload"]["reason"] == "user_interrupt"
    assert cli.resume([finish()]).status == 0


def test_a_reader_that_stalls_holds_back_no_run_and_loses_no_stored_event(cli):
    with cli.spawn([together(say("x" * 300_000), read("calc.py")), fix(), finish()], "--json") as process:
        until(lambda: status_of(cli) == "completed")
        lines = [json.loads(line) for line in process.stdout]
    assert [line for line in lines if line["seq"]] == cli("show", "s", "--json").lines


def test_a_reader_that_leaves_interrupts_the_run(cli):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe, cli.spawn([cli.server.held()], "--json", stdout=pipe) as process:
        assert process.stderr.read().decode().splitlines() == [
            "quintet: Cannot write the output: Broken pipe. The run was interrupted, in the session s."
        ]
    assert (process.returncode, status_of(cli)) == (4, "user_interrupt")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_the_output_or_the_result_is_one_line(cli, monkeypatch):
    assert cli.run([finish()], "--result", "/dev/full").refused("No space left", 4)
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert cli.run([finish()]).refused("No space left", 4)
        assert cli("sessions").refused("No space left", 4)
        assert cli("--help").refused("No space left", 4)


def test_a_closed_output_is_refused_before_the_run(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert cli.run([finish()]).refused("closed", 4)
    assert not cli.server.requests


def test_what_is_piped_into_a_conversation_is_its_one_prompt(cli):
    cli.server.script = [say("It subtracts.")]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*QUINTET, *cli.server.flags], input=b"What is wrong?", capture_output=True, env=ascii_only)
    assert (done.returncode, b"> What is wrong?" in done.stdout, b"* It subtracts." in done.stdout) == (0, True, True)


def test_help_loads_no_renderer():
    done = subprocess.run([sys.executable, "-X", "importtime", *QUINTET[1:], "--help"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"rich", "prompt_toolkit", "shtab"}
