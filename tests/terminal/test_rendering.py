import io
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from quintet import Allow, Deny, Event, Phase, Reply, events
from quintet.frontends.terminal import markdown
from quintet.frontends.terminal.asks import question_for
from quintet.frontends.terminal.diffs import show_diff
from quintet.frontends.terminal.event_view import EventView
from quintet.frontends.terminal.marked_up import marked_up
from quintet.frontends.terminal.render import Renderer
from quintet.testing import call, finish, say, together
from tests.security.kit import git, repository
from tests.support import CHECK, fix, plan, read

REPLY = "# Title\n\nA List<T> and [red]x[/red].\n\n1. one\n\n   more\n\n```py\na = 1\n\nb = 2\n```\n\n~~~\nopen\n\nend"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def text(*parts, width=80, file=None):
    return Renderer(file or io.StringIO()).text(parts, width)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("ab 1,.;:'?!/()-", max_size=60))
def test_a_plain_sentence_looks_as_markdown_would_draw_it(rest):
    assert text(markdown.prose(f"A{rest}"), width=20) == text(marked_up(f"A{rest}"), width=20)


def event(payload):
    kind, now = events.TYPE_OF[type(payload)], datetime.now(UTC)
    return Event(
        type=kind, seq=None, session_id="s", run_id="r", turn=1, phase=Phase.PLAN, timestamp=now, payload=payload
    )


def told(*payloads):
    view = EventView()
    return text(*(part for payload in payloads for part in view.render(event(payload))))


def message(words):
    return events.AssistantMessage(text=words, reasoning="", calls=())


def permission(target, diff=""):
    return events.PermissionRequested(request_id="1", call_id="c", tool="shell", target=target, reason="why", diff=diff)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sets(st.integers(1, len(REPLY) - 1)))
def test_a_reply_reads_the_same_however_it_is_cut(cuts):
    ends = [0, *sorted(cuts), len(REPLY)]
    deltas = [events.TextDelta(text=REPLY[ends[at] : ends[at + 1]]) for at in range(len(cuts) + 1)]
    assert told(*deltas, message(REPLY)) == told(message(REPLY))


def test_markdown_loses_no_text():
    assert "A List<T> and [red]x[/red]." in told(message(REPLY))
    assert "deep" in told(message("- " * 30 + "deep"))
    assert told(message(f"|a|b|\n|-|-|\n|{'x' * 200}|y|")).count("x") == 200
    assert "here (http://a.example)" in told(message("[here](http://a.example)"))


def test_lost_and_voided_deltas_do_not_spoil_the_reply():
    assert "first" in told(events.TextDelta(text="second\n\nthird"), message("first\n\nsecond\n\nthird"))
    again = events.ReplyRestarted(reason="The stream broke", attempt=1, delay=1)
    shown = told(events.TextDelta(text="void"), again, events.TextDelta(text="real"), message("real"))
    assert ("void" in shown, shown.count("real")) == (False, 1)


@pytest.mark.parametrize("piece", ["word ", "a line\n", "a block\n\n"])
@pytest.mark.parametrize("opening", ["", "```py\n"])
def test_the_text_parsed_for_each_frame_does_not_grow_with_the_reply(opening, piece):
    blocks = markdown.Blocks()
    closed = [block for delta in [opening, *[piece] * 20_000] for block in blocks.feed(delta)]
    assert len(blocks.tail()) <= markdown.TAIL_CHARS + len(opening)
    assert blocks.tail().startswith(opening)
    assert "".join(closed) + blocks.open_block() == opening + piece * 20_000


def test_a_permission_prompt_hides_nothing():
    command = "echo  '" + "x y " * 100 + "'\r\x1b[8mrm\u202e a\u200b"
    rows = text(question_for(permission(command)).subject, width=41).splitlines()[1:]
    assert "".join(row[4:].ljust(37) for row in rows).rstrip() == command.encode("unicode_escape").decode()
    diff = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -0,0 +1,500 @@\n" + "".join(f"+++ {n}\n" for n in range(500))
    question = question_for(permission("f", diff))
    assert text(question.subject).count("+ ++ ") == 500
    assert "lines long" in question.title


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("Y\n", Allow()),
        ("2", Allow(remember=True)),
        ("no", Deny()),
        ("yes but later", Deny("yes but later")),
        (" ", None),
    ],
)
def test_only_a_plain_yes_allows(typed, answer):
    assert question_for(permission("ls")).answer_to(typed) == answer


def test_a_question_takes_a_number_or_any_words():
    question = question_for(events.QuestionAsked(request_id="1", question="Which?", options=("red", "blue")))
    assert [question.answer_to("2"), question.answer_to("green")] == [Reply("blue"), Reply("green")]


def test_diffs_are_coloured_unless_no_color_is_set(monkeypatch):
    diff = show_diff("diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -7 +7 @@\n-old\n+new\n")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert text(diff).splitlines() == ["a b", "   7 - old", "   7 + new"]
    assert "\x1b[32m" in text(diff, file=Terminal())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[3" not in text(diff, file=Terminal())


async def test_a_whole_run_fits_any_window_and_a_subagent_is_set_apart(project):
    agent = call("spawn_agent", role="researcher", task="Look")
    script = [
        together(say(REPLY + " 中文" * 30), plan()),
        agent,
        read("calc.py"),
        say("Its own words."),
        finish(),
        fix(),
    ]
    played = await project.play([*script, finish("Fixed.")], checks=[CHECK])
    view = EventView()
    parts = [part for each in played.events for part in view.render(each)]
    for width in 20, 40, 200:
        assert max(map(cell_len, text(*parts, width=width).splitlines())) <= width
    assert "↳ Read calc.py" in text(*parts)
    assert text(*parts).count("VERIFIED") == 1
    assert view.status.figures[:2] == ["verify", f"turn {played.result.usage.turns}"]
    assert view.status.activity() is None


async def test_the_git_tools_answers_are_put_in_words(project):
    repository(project.root, {"a": ""})
    commit = call("git", action="commit", paths=["calc.py"], message="Mend add")
    played = await project.play([fix(), call("git", action="status"), commit, call("git", action="log"), finish()])
    view = EventView()
    shown = text(*(part for each in played.events for part in view.render(each)))
    assert f"Committed 1 file as {git(project.root, 'rev-parse', 'HEAD')[:7]}" in shown
    assert "{" not in shown
