"""The transcript view: from events to the items that the terminal, ACP and AG-UI draw.

To show a new event as a line of text in all of them, add a case to `remark_on`.
"""

from collections.abc import Iterator
from typing import Any

from attrs import evolve, frozen

from quintet import Event, Result, events

from .sanitize import on_screen
from .tools import CallView
from .wording import counted, rounded

TAIL_CHARS = 4000  # kept of a running call's output


@frozen
class TextAdded:
    """A piece of the reply, or of the reasoning, that is streaming."""

    text: str
    reasoning: bool = False


@frozen
class TextEnded:
    """The text is whole. `rest` is the part that no `TextAdded` gave."""

    rest: str
    reasoning: bool = False


@frozen
class TextDropped:
    """The pieces so far will not be completed: some were lost, or the request was retried or cut short."""

    reasoning: bool = False


@frozen
class CallAnnounced:
    """The first item about each call."""

    call: CallView


@frozen
class CallStarted:
    call: CallView


@frozen
class CallPrinted:
    """The end of what a running call has printed, safe to show. It replaces the one before."""

    call: CallView | None  # None if the call began before the first event that was seen
    tail: str


@frozen
class CallEnded:
    call: CallView
    result: events.ToolFinished


@frozen
class Remark:
    """One line of plain, untrusted text about the run."""

    text: str
    warning: bool = False


def remark_on(payload: object) -> Remark | None:
    match payload:
        case events.Notice() | events.ProgressWarning():
            return Remark(payload.message, warning=True)
        case events.ReplyRestarted():
            return Remark(
                f"{payload.reason.rstrip('.')}. The reply starts again in {payload.delay:.1f}s.", warning=True
            )
        case events.CompactApplied(tokens_before=before, tokens_after=after):
            return Remark(f"Compacted the conversation from {rounded(before)} to {rounded(after)} tokens.")
        case events.ChangesUndone(restored=restored):
            return Remark(f"UNDONE: the changes to {counted(len(restored), 'file')} were taken back.", warning=True)
        case events.ChangesRedone(restored=restored):
            return Remark(f"Redone: the changes to {counted(len(restored), 'file')} are back.")
        case events.AttemptStarted():
            return Remark(f"Attempt {payload.number} runs on {payload.model}, as the session {payload.session_id}.")
        case events.AttemptFinished(attempt=attempt):
            return Remark(f"Attempt {attempt.number} {'was chosen' if attempt.chosen else f'ended: {attempt.reason}'}.")
        case events.EstimationDegraded():
            return Remark(f"Token estimates for {payload.model} are off, so budgets now leave more room.")
    return None


class TranscriptView:
    """Turns each of a session's events, live or replayed, into items. A sub-agent's own words are left out."""

    def __init__(self) -> None:
        self.open_calls: dict[tuple[str, str], CallView] = {}  # by the sub-agent's run, if any, and the call's id
        self.last_said = ""  # an answer that only repeats this is not shown again
        self._printed: dict[tuple[str, str], str] = {}  # by the keys of `open_calls`
        self._reminded = ""  # the last reply, if it had no call: the model is then asked again, and often says the same
        self._held = ""  # streamed text that only repeats that so far
        self._streamed: dict[bool, list[str]] = {True: [], False: []}  # by whether it is reasoning

    def items(self, event: Event) -> Iterator[Any]:
        """The items for an event. One that has none of its own gives its payload."""
        if event.parent_run_id is None:
            yield from self._text(event.payload)
        match payload := event.payload:
            case events.AssistantMessage():
                for call in payload.calls:
                    if call.name != "finish":
                        yield self._announce(event, call.id, call.name, call.arguments)
            case events.ToolStarted():
                if (key := _key(event, payload.call_id)) not in self.open_calls:
                    yield self._announce(event, payload.call_id, payload.tool, payload.arguments)
                self.open_calls[key] = evolve(self.open_calls[key], json=payload.arguments)
                yield CallStarted(self.open_calls[key])
            case events.ToolOutputDelta():
                key = _key(event, payload.call_id)
                before = "" if payload.skipped else self._printed.get(key, "")
                self._printed[key] = (before + payload.text)[-TAIL_CHARS:]
                yield CallPrinted(self.open_calls.get(key), on_screen(self._printed[key]))
            case events.ToolFinished():
                self._printed.pop(_key(event, payload.call_id), None)
                if (key := _key(event, payload.call_id)) not in self.open_calls:
                    yield self._announce(event, payload.call_id, payload.tool, "")
                yield CallEnded(self.open_calls.pop(key), payload)
            case _ if not isinstance(payload, events.TextDelta | events.ReasoningDelta):
                yield remark_on(payload) or payload

    def _text(self, payload: object) -> Iterator[TextAdded | TextEnded | TextDropped]:
        match payload:
            case events.TextDelta(text=text) | events.ReasoningDelta(text=text) if text:
                reasoning = isinstance(payload, events.ReasoningDelta)
                if self._reminded and not reasoning:
                    text, self._held = "", self._held + text
                    if not self._reminded.startswith(self._held):
                        text, self._held, self._reminded = self._held, "", ""
                if text:
                    self._streamed[reasoning].append(text)
                    yield TextAdded(text, reasoning)
            case events.AssistantMessage():
                yield from self._end(payload.reasoning, reasoning=True)
                yield from self._end("" if payload.text == self._reminded else payload.text)
                self._reminded, self._held = "" if payload.calls else payload.text, ""
                self.last_said = payload.text or self.last_said
            case events.UserMessage():
                self._reminded = self._held = ""
            case events.RunStarted():
                self._reminded = self._held = ""
                self.last_said = ""
                yield from self._drop(True, False)
            case events.ReplyRestarted():
                self._held = ""
                yield from self._drop(True, False)
            case events.AcceptanceDecided(answer=answer, repairing=False) | Result(answer=answer):
                yield from self._drop(True, False)
                if answer.strip() not in ("", self.last_said.strip()):
                    self.last_said = answer
                    yield TextEnded(answer)

    def _end(self, whole: str, *, reasoning: bool = False) -> Iterator[TextEnded | TextDropped]:
        if not whole.startswith(streamed := "".join(self._streamed[reasoning])):
            yield from self._drop(reasoning)
            streamed = ""
        self._streamed[reasoning] = []
        yield TextEnded(whole[len(streamed) :], reasoning)

    def _drop(self, *which: bool) -> Iterator[TextDropped]:
        for reasoning in which:
            if self._streamed[reasoning]:
                self._streamed[reasoning] = []
                yield TextDropped(reasoning)

    def _announce(self, event: Event, call_id: str, tool: str, arguments: str) -> CallAnnounced:
        call = self.open_calls[_key(event, call_id)] = CallView(f"{event.seq}:{call_id}", call_id, tool, arguments)
        return CallAnnounced(call)


def _key(event: Event, call_id: str) -> tuple[str, str]:
    return event.run_id if event.parent_run_id else "", call_id
