"""From Quintet's events to AG-UI's. What AG-UI has no event for goes out as a CUSTOM event named `quintet.TYPE`."""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from ag_ui import core as ag

import quintet
from quintet import events
from quintet.util.codec import to_plain

from ..shared import transcript
from ..shared.asks import yes_settles
from ..shared.wording import what_changed

AgUiEvents = Iterator[ag.BaseEvent]

_STATE = {"phase_changed": "phase", "plan_updated": "plan", "todos_updated": "todos", "ledger_reconciled": "usage"}
_ANSWER = {
    "type": "object",
    "properties": {"allow": {"type": "boolean"}, "remember": {"type": "boolean"}, "text": {"type": "string"}},
    "additionalProperties": False,
}


class Translator:
    """One AG-UI run: it ends with Quintet's run, or at an ask that waits for a person."""

    def __init__(self, thread_id: str, run_id: str, state: dict[str, Any], *, interactive: bool, yes: bool) -> None:
        self.ended = False
        self._run: dict[str, Any] = {"thread_id": thread_id, "run_id": run_id}
        self._state = {key: state[key] for key in _STATE.values() if key in state}
        self._interactive, self._yes = interactive, yes
        self._message = self._thought = ""  # the ids of those that are open
        self._parent = ""  # the id of the message that the next calls belong to
        self._transcript = transcript.TranscriptView()

    def opening(self) -> bytes:
        return _encoded([ag.RunStartedEvent(**self._run)])[0]

    def translate(self, event: quintet.Event) -> list[bytes]:
        if isinstance(ask := event.payload, quintet.Ask):
            if not self._interactive or (self._yes and yes_settles(ask)):
                return []
            return _encoded(self._finish(ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(event, ask)])))
        if event.parent_run_id:
            return [] if event.seq is None else _encoded([_custom(event)])
        return _encoded(each for item in self._transcript.items(event) for each in self._translate(event, item))

    def cut_off(self) -> list[bytes]:
        gone = ag.RunErrorEvent(message="The server is closing, or the session was deleted.", code="unavailable")
        return _encoded([*self._close(), gone])

    def _translate(self, event: quintet.Event, item: Any) -> AgUiEvents:
        match item:
            case transcript.TextAdded():
                yield from self._think(item.text) if item.reasoning else self._say(item.text)
            case transcript.TextEnded(reasoning=False):
                yield from self._say(item.rest)
                self._parent = self._message or _new_id()
                yield from self._close()
            case transcript.TextDropped() if not (item.reasoning and self._message):
                yield from self._close()  # AG-UI cannot take text back, so what follows is a message of its own
            case transcript.CallAnnounced(call=call) if event.type == "assistant_message":
                ids: dict[str, Any] = {"tool_call_id": call.call_id}
                yield ag.ToolCallStartEvent(**ids, tool_call_name=call.tool, parent_message_id=self._parent)
                yield from (ag.ToolCallArgsEvent(**ids, delta=call.json or "{}"), ag.ToolCallEndEvent(**ids))
            case transcript.CallEnded(call=call, result=result) if call.tool != "finish":
                yield ag.ToolCallResultEvent(
                    message_id=_new_id(), tool_call_id=call.call_id, content=result.output, role="tool"
                )
            case transcript.CallAnnounced() | transcript.TextEnded() | transcript.TextDropped():
                pass
            case quintet.Result():
                yield from self._stop(event, item)
            case _ if key := _STATE.get(event.type):
                self._state[key] = to_plain(getattr(event.payload, key))
                yield ag.StateSnapshotEvent(snapshot=self._state)
            case _:
                yield _custom(event)

    def _say(self, text: str) -> AgUiEvents:
        if text and not self._message:
            yield from self._close()
            self._message = _new_id()
            yield ag.TextMessageStartEvent(message_id=self._message, role="assistant")
        if text:
            yield ag.TextMessageContentEvent(message_id=self._message, delta=text)

    def _think(self, text: str) -> AgUiEvents:
        if not self._thought:
            self._thought = _new_id()
            yield ag.ReasoningStartEvent(message_id=self._thought)
            yield ag.ReasoningMessageStartEvent(message_id=self._thought, role="reasoning")
        yield ag.ReasoningMessageContentEvent(message_id=self._thought, delta=text)

    def _close(self) -> AgUiEvents:
        if self._thought:
            yield ag.ReasoningMessageEndEvent(message_id=self._thought)
            yield ag.ReasoningEndEvent(message_id=self._thought)
        if self._message:
            yield ag.TextMessageEndEvent(message_id=self._message)
        self._message = self._thought = ""

    def _stop(self, event: quintet.Event, result: quintet.Result) -> AgUiEvents:
        """End the AG-UI run. Only accepted work is a success."""
        yield from (*self._close(), _custom(event))
        if result.outcome is quintet.Outcome.ACCEPTED:
            yield from self._finish(ag.RunFinishedSuccessOutcome(), to_plain(result))
        elif result.reason is quintet.StopReason.USER_INTERRUPT:
            yield from self._finish(ag.RunFinishedCancelledOutcome())
        else:
            self.ended = True
            yield ag.RunErrorEvent(message=result.message, code=result.reason.value)

    def _finish(self, outcome: Any, result: object = None) -> AgUiEvents:
        self.ended = True
        yield from self._close()
        yield ag.RunFinishedEvent(**self._run, outcome=outcome, result=result)


def _interrupt(event: quintet.Event, ask: quintet.Ask) -> ag.Interrupt:
    call_id = None
    match ask:
        case events.PermissionRequested():
            message = f"Allow {ask.tool} {ask.target}? ({ask.reason})"
            call_id = None if event.parent_run_id else ask.call_id
        case events.ApprovalRequested():
            message = f"Approve this plan? {ask.plan.goal}"
        case events.TestChangesRequested():
            message = f"{what_changed(ask)}. Are these changes right?"
        case events.QuestionAsked():
            message = ask.question
    return ag.Interrupt(
        id=f"{event.seq}:{ask.request_id}",
        reason="tool_call" if call_id else "input_required" if event.type == "question_asked" else "confirmation",
        message=message,
        tool_call_id=call_id,
        response_schema=_ANSWER,
        metadata={"quintet": to_plain(event)},
    )


def _custom(event: quintet.Event) -> ag.CustomEvent:
    return ag.CustomEvent(name=f"quintet.{event.type}", value=to_plain(event))


def _encoded(translated: Iterable[ag.BaseEvent]) -> list[bytes]:
    return [quintet.to_json(each.model_dump(by_alias=True)) for each in translated]


def _new_id() -> str:
    return secrets.token_hex(8)
