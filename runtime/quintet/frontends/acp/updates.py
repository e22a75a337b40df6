"""From events to the protocol's session updates. A replay takes the same path as a live run."""

from collections.abc import Iterator, Sequence
from typing import Any

from acp import schema

from quintet import Ask, Event, Result, Status, Todo, TodoStatus, events

from ..shared import transcript
from .calls import card_for, close_card, open_card, paragraph
from .markdown import closing_fence, fenced, literal, show_checks, show_result

Chunk = schema.AgentMessageChunk | schema.AgentThoughtChunk | schema.UserMessageChunk
CallUpdate = schema.ToolCallStart | schema.ToolCallProgress
Update = Chunk | CallUpdate | schema.AgentPlanUpdate | schema.UsageUpdate

# The protocol knows three states. An entry in another says so in its text.
_STATES: dict[TodoStatus, Any] = {
    TodoStatus.PENDING: "pending",
    TodoStatus.IN_PROGRESS: "in_progress",
    TodoStatus.COMPLETED: "completed",
}


class _Paragraphs:
    """Chunks of one kind. Editors run neighbouring chunks together, so each paragraph starts with a gap."""

    def __init__(self, kind: type[Chunk]) -> None:
        self._kind, self._gap = kind, ""
        self._sent: list[str] = []

    def add(self, text: str) -> Iterator[Chunk]:
        if text:
            yield self._kind(content=schema.TextContentBlock(text=text if self._sent else self._gap + text))
            self._sent.append(text)

    def end(self, rest: str = "") -> Iterator[Chunk]:
        """What is sent after `rest` starts a paragraph, outside any code block left open."""
        yield from self.add(rest)
        if self._sent:
            self._sent, self._gap = [], closing_fence("".join(self._sent)) + "\n\n"


class EditorView:
    """The transcript as session updates. Of a sub-agent, only the tool calls are shown."""

    def __init__(self, workspace: str, *, replay: bool) -> None:
        self._workspace, self._replay, self._transcript = workspace, replay, transcript.TranscriptView()
        self._text, self._thought = _Paragraphs(schema.AgentMessageChunk), _Paragraphs(schema.AgentThoughtChunk)
        self._checks_card: str | None = None  # the id of the card for the checks of a claim
        self._listed: str | None = None  # the type of the event that the editor's plan is from

    def updates(self, event: Event) -> Iterator[Update]:
        for item in self._transcript.items(event):
            match item:
                case transcript.CallAnnounced():
                    yield open_card(item.call, self._workspace, in_subagent=bool(event.parent_run_id))
                case transcript.CallStarted():
                    yield schema.ToolCallProgress(tool_call_id=item.call.id, status="in_progress")
                case transcript.CallPrinted(call=call) if call:
                    yield schema.ToolCallProgress(tool_call_id=call.id, content=[paragraph(fenced(item.tail))])
                case transcript.CallEnded():
                    yield close_card(item.call, item.result, self._workspace)
                case _ if event.parent_run_id is None:
                    yield from self._words(item)
        if event.parent_run_id is None:
            yield from (*self._progress(event), *self._checks(event))

    def card_for(self, ask: Ask) -> schema.ToolCallUpdate:
        return card_for(ask, self._transcript.open_calls.items(), self._workspace)

    def abandon(self) -> Iterator[Update]:
        """Close the cards that a crash left open."""
        for call in self._transcript.open_calls.values():
            yield schema.ToolCallProgress(tool_call_id=call.id, status="failed")
        yield from self._cut_checks()

    def _words(self, item: object) -> Iterator[Update]:
        stream = self._thought if getattr(item, "reasoning", False) else self._text
        match item:
            case transcript.TextAdded():
                yield from stream.add(item.text)
            case transcript.TextEnded():
                yield from stream.end(item.rest)
            case transcript.TextDropped():
                yield from stream.end()
            case transcript.Remark():
                yield from (*stream.end(), *stream.end(f"> {literal(item.text)}"))
            case Result():
                yield from stream.end(show_result(item))
            case events.RunStarted() if not self._replay:
                pass  # the editor shows the prompt that it sent
            case events.RunStarted(prompt=text) | events.UserMessage(text=text) if text:
                self._text = _Paragraphs(schema.AgentMessageChunk)
                yield schema.UserMessageChunk(content=schema.TextContentBlock(text=text))

    def _progress(self, event: Event) -> Iterator[Update]:
        match event.payload:
            case events.BudgetChecked(prompt_tokens=used, context_window=size) if not self._replay:
                yield schema.UsageUpdate(used=used, size=size)
            case events.PlanUpdated(plan=plan) if self._listed != "todos_updated":
                self._listed = event.type
                yield _plan([Todo(id="", content=step) for step in plan.steps])
            case events.TodosUpdated(todos=todos):
                self._listed = event.type
                yield _plan(todos)
            case Result():
                if self._listed == "plan_updated":
                    yield _plan(())  # nothing ticks a plan's steps off, so they would stay pending for good
                self._listed = None

    def _checks(self, event: Event) -> Iterator[Update]:
        match event.payload:
            case events.CheckStarted(target=target):
                yield self._show_checks(event, title=f"Checking: {literal(target)}", status="in_progress")
            case events.AcceptanceDecided() as decided if self._checks_card or decided.repairing:
                yield self._show_checks(event, **_findings(decided))
                self._checks_card = None
            case events.RunStarted() | Result():
                yield from self._cut_checks()

    def _cut_checks(self) -> Iterator[Update]:
        card, self._checks_card = self._checks_card, None
        if card:
            yield schema.ToolCallProgress(tool_call_id=card, title="The checks were cut short", status="failed")

    def _show_checks(self, event: Event, **fields: Any) -> CallUpdate:
        if self._checks_card:
            return schema.ToolCallProgress(tool_call_id=self._checks_card, **fields)
        self._checks_card = f"{event.seq}:checks"
        return schema.ToolCallStart(tool_call_id=self._checks_card, kind="other", **fields)


def _findings(decided: events.AcceptanceDecided) -> dict[str, Any]:
    content = [paragraph(text) for text in show_checks(decided.checks)]
    if decided.status is Status.PASS:
        return {"title": "The checks passed", "status": "completed", "content": content}
    title = "Claim rejected: it goes back to the model" if decided.repairing else "The checks did not pass"
    return {"title": title, "status": "failed", "content": content}


def _plan(todos: Sequence[Todo]) -> schema.AgentPlanUpdate:
    entries = [
        schema.PlanEntry(
            content=literal(todo.content) + ("" if todo.status in _STATES else f" ({todo.status})"),
            priority="medium" if todo.required else "low",
            status=_STATES.get(todo.status, "pending"),
        )
        for todo in todos
        if todo.status is not TodoStatus.CANCELED
    ]
    return schema.AgentPlanUpdate(entries=entries)
