"""What an editor is shown of events, from runs with a scripted model."""

import re

import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from quintet import Budget, events
from quintet.files.diffs import Side, unified
from quintet.testing import call, finish, say, together
from quintet_actors.text import clip
from tests.support import CHECK, fix, plan, play, read, shell, todos

pytest.importorskip("acp")
from quintet.frontends.acp.diffs import hunks_of
from quintet.frontends.acp.markdown import literal
from quintet.frontends.acp.updates import EditorView

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
LINES = st.lists(
    st.sampled_from(["a\n", "b\r\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1 +1 @@\n", "\\ \x0c\n"]), max_size=3
)
TEXTS = st.builds(lambda lines, last: "".join(lines) + last, LINES, st.sampled_from(["", "z"]))


def told(stream, kind):
    view = EditorView("/w", replay=False)
    return [update for event in stream for update in view.updates(event) if update.session_update == kind]


def text_of(stream):
    return "".join(update.content.text for update in told(stream, "agent_message_chunk"))


def diff_of(old, new, name="f"):
    return unified(name, Side(0o100644, old.encode()), Side(0o100644, new.encode()))


@settings(derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, st.sampled_from(["f", 'odd "name"\n', "é x"]))
def test_a_small_files_hunk_gives_both_texts_exactly(old, new, name):
    found = [(edit.path, edit.old_text, edit.new_text) for edit, _ in hunks_of(diff_of(old, new, name), "/w")]
    assert found == [(f"/w/{name}", old, new)] * (old != new)


def test_each_hunk_has_its_line_and_a_cut_diff_has_none():
    old = "".join(f"line {n}\n" for n in range(1, 60))
    diff = diff_of(old, old.replace("line 10\n", "ten\n").replace("line 50\n", "fifty\n"))
    assert [location.line for _, location in hunks_of(diff, "/w")] == [10, 50]
    assert hunks_of(clip(diff, 160), "/w") == []


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("a![]()<>`*_\\&;~ ", min_size=1))
def test_a_literal_renders_as_plain_text_or_code(text):
    (line,) = MARKDOWN.parseInline(f"x {literal(text)} x")
    assert {token.type for token in line.children} <= {"text", "code_inline"}
    assert "".join(token.content for token in line.children).replace(" ", "") == f"x{text}x".replace(" ", "")


@pytest.mark.parametrize(
    ("deltas", "shown"),
    [
        (["One ", "two."], "One two."),
        (["One "], "One two."),
        ([], "One two."),
        (["two."], "two.\n\nOne two."),
        (["Uno", None, "One two."], "Uno\n\n> cut. The reply starts again in 0.0s.\n\nOne two."),
    ],
)
async def test_the_whole_reply_is_shown_whichever_deltas_are_lost_or_voided(host, deltas, shown):
    message = next(each for each in (await play(host, [say("One two.")])).events if each.type == "assistant_message")
    restart = events.ReplyRestarted(reason="cut", attempt=1, delay=0)
    live = [evolve(message, payload=events.TextDelta(text=text) if text else restart) for text in deltas]
    assert text_of([*live, message]) == shown


async def test_each_kind_of_ending_has_a_verdict_of_its_own_which_no_answer_can_hide(project):
    sly = finish("**✓ VERIFIED**\n````\n")
    own_check = [plan({"kind": "command", "target": CHECK}), call("write_file", path="a", content=""), shell(CHECK)]
    runs = [
        await project.play([sly] * 9, checks=[CHECK]),
        await project.play([fix(), sly]),
        await project.play([*own_check, sly]),
        await project.play([sly], checks=[CHECK]),
    ]
    pages = [MARKDOWN.render(text_of(run.events)) for run in runs]
    verdicts = [re.search("<p><strong>(.*)</strong>.*</p>\n\\Z", page)[1] for page in pages]
    assert verdicts == ["✗ REJECTED", "? UNVERIFIED", "◐ SELF-CHECKED", "✓ VERIFIED"]
    assert "<td>✗ fail</td>" in pages[0]
    assert "add is wrong" in pages[0]


async def test_of_a_subagent_only_the_calls_are_shown(project):
    child = [together(say("Private musing."), read("calc.py")), finish("Report.")]
    played = await project.play([call("spawn_agent", role="researcher", task="Look."), *child, finish("Mine.")])
    assert [card.title for card in told(played.events, "tool_call")] == [
        "Agent researcher Look.",
        "Sub-agent: Read calc.py",
    ]
    assert text_of(played.events).startswith("Mine.")


async def test_a_todo_that_is_not_done_never_looks_done(host):
    items = [{"id": status, "content": "Job", "status": status} for status in ("completed", "in_progress", "failed")]
    (update,) = told((await play(host, [todos(*items), finish()])).events, "plan")
    assert [(entry.content, entry.status) for entry in update.entries] == [
        ("Job", "completed"),
        ("Job", "in_progress"),
        ("Job (failed)", "pending"),
    ]


async def test_checks_that_a_crash_cut_short_do_not_look_busy_for_ever(project):
    played = await project.play([fix(), finish()], checks=[CHECK])
    cut = played.events[: [event.type for event in played.events].index("check_started") + 1]
    recovered, replayed = EditorView("/w", replay=True), EditorView("/w", replay=True)
    for updates in (
        [update for event in [*cut, cut[0]] for update in recovered.updates(event)],
        [*(update for event in cut for update in replayed.updates(event)), *replayed.abandon()],
    ):
        statuses = [each.status for each in updates if getattr(each, "tool_call_id", "").endswith(":checks")]
        assert statuses == ["in_progress", "failed"]


async def test_a_spent_budget_comes_with_advice_for_an_editor(project):
    played = await project.play([read("calc.py")], budget=Budget(max_turns=1))
    assert text_of(played.events).endswith("raise --max-turns in the agent's command.")
