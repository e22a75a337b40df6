"""The real command on a pseudo-terminal, read through a terminal emulator. Only the model is scripted."""

import os
import select
import subprocess
import sys
import termios
import time

import pyte
import pytest

from quintet.frontends.terminal.keyboard import READING_SECONDS
from quintet.testing import call, finish, say
from tests.cli.kit import Server, until
from tests.support import BUGGY, CHECK, fix, plan, read, shell

# The pseudo-terminal becomes the process's own, so that Ctrl-C works as it does for a person.
START = "import os; os.login_tty(0); from quintet.frontends.cli import main; raise SystemExit(main())"
CTRL_C, ESC, DOWN, UP = "\x03", "\x1b", "\x1b[B", "\x1b[A"


class Person:
    def __init__(self, workspace, *words):
        self.fd, self.line = os.openpty()
        termios.tcsetwinsize(self.line, (200, 100))
        self.modes = termios.tcgetattr(self.fd)
        self.screen = pyte.Screen(100, 200)
        self.stream = pyte.ByteStream(self.screen)
        env = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1", "COLUMNS": ""}
        self.process = subprocess.Popen([sys.executable, "-c", START, *words], stdin=self.line, cwd=workspace, env=env)

    def look(self):
        while select.select([self.fd], [], [], 0.02)[0]:
            self.stream.feed(os.read(self.fd, 1 << 16))
        rows = ("".join(row[x].data for x in sorted(row)) for _, row in sorted(self.screen.buffer.items()))
        return " ".join(" ".join(rows).split())

    def sees(self, words, times=1):
        try:
            until(lambda: self.look().count(words) >= times, 30)
        except AssertionError:
            pytest.fail(f"{words!r} is not on the screen:\n" + "\n".join(self.screen.display).rstrip())

    def presses(self, keys):
        os.write(self.fd, keys.encode())

    def types(self, text, then=None):
        self.presses(text + "\r")
        if then:
            self.sees(then)

    def answers(self, question, text):
        self.sees(question)
        time.sleep(READING_SECONDS + 0.05)
        self.types(text)

    def exit_status(self):
        until(lambda: self.look() and self.process.poll() is not None)
        assert termios.tcgetattr(self.fd) == self.modes
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.line)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def start(workspace, server):
    people = []

    def start(*words):
        people.append(Person(workspace, *words, *server.flags, "--sandbox", "off"))
        return people[-1]

    yield start
    for person in people:
        person.close()


def test_a_person_approves_steers_undoes_interrupts_and_leaves(start, server, workspace):
    server.script = [plan(), plan({"kind": "workspace_changed"}), fix(), server.held(read("calc.py")), finish("Fixed.")]
    person = start("--ask", "write(calc.py)")
    person.sees("Say what you want done")
    person.types("/network", then="The network is on")
    person.types("/network", then="The network is off")
    person.types(f"/check {CHECK}", then="1 check")
    person.types("/plan Fix add().")
    person.answers("Go ahead with this plan?", "Add a check")
    person.sees("workspace_changed")
    person.answers("Go ahead with this plan?", "")
    person.sees("+ return a + b")
    assert (workspace / "calc.py").read_text() == BUGGY
    person.answers("Allow this?", "y")
    person.sees("execute · turn 4 · context")
    person.types("Mind the style.", then="Mind the style. ")
    person.types("/diff", then="/diff waits")
    server.released.set()
    person.sees("✓ VERIFIED")
    assert "Add a check" in server.seen()
    assert "Mind the style." in server.seen()
    person.sees("+ return a + b", times=2)

    person.types("/undo", then="Restored 2 files")
    assert (workspace / "calc.py").read_text() == BUGGY

    server.script = [shell("touch made"), shell("sleep 50"), fix(), finish("Fixed again.")]
    person.types("Once more.")
    person.answers("Allow this?", UP)
    person.sees("$ sleep 50")
    person.answers("Allow this?", "1")
    person.sees("Run sleep 50")
    person.presses(CTRL_C)
    person.sees("INTERRUPTED")
    assert not (workspace / "made").exists()
    person.types("/resume")
    person.sees("+ return a + b", times=3)
    person.presses(ESC)
    person.sees("INTERRUPTED", times=2)
    assert "Allow this?" not in person.look()

    person.presses(CTRL_C)
    person.sees("Ctrl-C again to leave")
    person.presses(CTRL_C)
    assert person.exit_status() == 0
    assert "quintet --session" in person.look()


def test_commands_completion_and_history_control_the_session(start, server, workspace):
    (skill := workspace / ".agents/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Sweeps up.\n---\nSweep.")
    server.script = [say("First answer."), say("Second answer."), say("Third answer.")]
    person = start("--yes", "--deny", "shell(rm *)")
    person.sees("Say what you want done")
    person.types("!expr 40 + 2", then="│ 42")
    person.types("!rm calc.py", then="Permission denied")
    person.types("/skills", then="tidy Sweeps up.")
    person.types("/undoo", then="Did you mean /undo?")
    person.types("/model nobody:x", then="Unknown provider")
    person.types("/model openai:larger", then="Context window")
    person.presses("Two\x1b\rlines about @alc")
    person.sees("─ calc.py")
    person.presses("\t")
    person.sees("@calc.py")
    person.types("\r", then="First answer.")
    assert ("Two\\nlines about @calc.py" in server.seen(), '"42"' in server.seen()) == (True, True)
    person.sees("Unverified answer")
    person.types("/new")
    person.sees("Say what you want done", times=2)
    person.types(UP * 2, then="Second answer.")
    assert ("@calc.py" in server.seen(), "First answer." in server.seen()) == (True, False)
    person.types("/sessions")
    person.answers("Which session?", "1")
    person.sees("First answer.", times=2)
    person.types("Again", then="Third answer.")
    assert ("First answer." in server.seen(), server.requests[-1]["model"]) == (True, "larger")
    person.types("/exit")
    assert person.exit_status() == 0


def test_run_puts_its_asks_to_the_person_at_the_terminal(start, server, workspace):
    server.script = [call("ask_user", question="Which one?", options=["red", "blue"]), shell("touch made"), shell("ls")]
    person = start("run", "Paint it.")
    person.answers("2. blue", "2")
    person.answers("$ touch made", "y")
    person.sees("Allow this?", times=2)
    person.presses(CTRL_C)
    assert person.exit_status() == 130
    assert (workspace / "made").exists()
    assert "The user answered: blue" in server.seen()
    assert "To go on: quintet resume" in person.look()


def test_compact_takes_a_hint_and_shows_its_summary_or_its_failure(start, server):
    server.script, server.toolless = [say("Many words. " * 60 + "First."), say("Second.")], 400
    person = start("--yes")
    person.sees("Say what you want done")
    person.types("One.", then="Unverified")
    person.types("Two.")
    person.sees("Unverified", times=2)
    person.types("/compact", then="was not compacted")
    server.toolless = say("The gist.\nAnd its \x1b[2Jend.")
    person.types("/compact keep the names", then="Compacted the conversation")
    assert ("The gist." in person.look(), "keep the names" in server.seen()) == (True, True)
