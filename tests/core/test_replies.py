"""Replies that are no answer."""

import json

import pytest

from quintet import Completion, Ending
from quintet.testing import finish, say
from quintet_actors.provider.written_calls import holds_call
from quintet_actors.state.ledger import Tokens
from tests.support import forever, play

CALL = json.dumps({"name": "edit_file", "arguments": {"path": "a.py"}})


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"I'll fix it.\n```json\n{json.dumps(json.loads(CALL), indent=2)}\n```",
        '{"arguments": {"path": "a.py"}, "name": "edit_file"}',
        '{"type": "function", "name": "edit_file", "parameters": {"path": "a.py"}}',
        '<tool_call>\n{"name": "made_up", "arguments": {}}\n</tool_call>',
        "Fixing it.\n<tool_call>\n<function=edit_file>\n<parameter=path>\na.py",
        "<tool_call>edit_file<arg_key>path</arg_key>",
        '```xml\n<invoke name="edit_file">\n```',
        "<edit_file>\n<path>a.py</path>\n</edit_file>",
        '[TOOL_CALLS]edit_file[ARGS]{"path": "a.py"}',
        '[edit_file(path="a.py")]',
        '<|channel|>commentary to=functions.edit_file <|message|>{"path": "a.py"}',
    ],
)
def test_a_call_written_as_text_is_recognised(text):
    assert holds_call(text, ["edit_file"])


@pytest.mark.parametrize(
    "text",
    [
        "I used edit_file(path=...) to mend it.",
        "The parser looks for a <tool_call> tag, then for `<function=edit_file>`.",
        'Their format is:\n```\n<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>\n```',
        '{"name": "Ada", "arguments": ["first", "second"]}',
        '{"name": "edit_file", "parameters": {"type": "object"}}',
        "<html>\n<body>edit_file</body>",
        '"arguments": {' * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_talk_about_calls_is_no_call(text):
    assert not holds_call(text, ["edit_file"])


async def test_a_call_written_as_text_is_sent_back_however_often_it_comes(project):
    played = await project.play([say(CALL), finish("Done.")])
    assert (played.result.answer, "tool call as text" in played.model.seen()) == ("Done.", True)
    played = await project.play(forever(say(CALL)))
    assert played.result.outcome == "incomplete"
    assert "tool support" in played.of("notice")[-1].message


@pytest.mark.parametrize(("ending", "calls"), [(Ending.REFUSED, 1), (Ending.FILTERED, 2)])
async def test_a_refusal_stops_the_run_with_its_reason_and_is_charged(host, ending, calls):
    reply = Completion(message=say("Well").message, ending=ending, why="Not that.", tokens=Tokens(input=500, output=1))
    played = await play(host, forever(reply))
    assert (played.result.reason, played.turns, played.result.usage.input_tokens) == ("fatal_error", calls, 500 * calls)
    assert played.result.message.endswith(": Not that.")
