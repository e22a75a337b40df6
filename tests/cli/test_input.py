"""What comes in beside a prompt, and what is taken for one."""

import os
import sys

import pytest

from quintet import events
from quintet.frontends.cli import piped_input
from quintet.frontends.cli.conversation import is_prompt
from quintet.testing import call, say
from tests.terminal.test_rendering import message, told


@pytest.fixture
def pipe(monkeypatch):
    read, write = os.pipe()
    with open(read, "rb") as stdin, open(write, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


def prompt_of(cli):
    cli.server.script = [say("Hi.")]
    done = cli("run", "Review this.", "--json", *cli.server.flags)
    return done.lines[0]["payload"]["prompt"], done.err


def test_piped_input_is_attached(cli, pipe):
    with pipe:
        pipe.write(b"-old\r\n+new\r\n")
    assert prompt_of(cli) == ("Review this.\n\n<stdin>\n-old\n+new\n</stdin>", "")


def test_an_idle_pipe_is_given_up_with_a_notice(cli, pipe, monkeypatch):
    monkeypatch.setattr(piped_input, "IDLE_SECONDS", 0.05)
    prompt, notice = prompt_of(cli)
    assert (prompt, "</dev/null" in notice) == ("Review this.", True)


def test_a_sentence_is_a_prompt_however_it_starts():
    prompts = ["/new shows a blank form", "/new crashes", "/undo is broken here", "![shot](a.png) why?", "/etc/hosts"]
    commands = ["/new", "/undo --runs 2", "/model openai:x http://localhost", "/plan fix the bug", "!ls", "/"]
    assert [typed for typed in prompts + commands if is_prompt(typed)] == prompts


@pytest.mark.parametrize(("second", "times"), [("All fixed.", 1), ("All fixed. Also tidied.", 2)])
def test_an_answer_that_is_repeated_after_the_reminder_is_shown_once(second, times):
    deltas = [events.TextDelta(text=part) for part in (second[:4], second[4:])]
    assert told(message("All fixed."), *deltas, message(second)).count("All fixed.") == times


def test_the_advice_on_an_unanswered_question_names_no_permission_flag(cli):
    cli.server.script = [call("ask_user", question="Which?"), call("finish", summary="No.", blocked=True)]
    shown = cli("run", "Go.", *cli.server.flags).out
    assert ("in a terminal" in shown, "--yes" in shown) == (True, False)
