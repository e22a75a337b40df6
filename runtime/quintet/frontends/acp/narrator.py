"""From events to the protocol's session updates. A replay takes the same path as a live run."""

from collections.abc import Iterator, Sequence
from typing import Any

from acp import schema

from quintet import Event, Result, Status, Todo, TodoStatus, events

from .calls import Calls, CallUpdate, said
from .markdown import closing_fence, literal, show_checks, show_result

Chunk = schema.AgentMessageChunk | schema.AgentThoughtChunk | schema.UserMessageChunk
Update = Chunk | CallUpdate | schema.AgentPlanUpdate | schema.UsageUpdate

# The protocol knows three states. An entry in another says so in its text.
_STATES: dict[TodoStatus, Any] = {
    TodoStatus.PENDING: "pending",
    TodoStatus.IN_PROGRESS: "in_progress",
    TodoStatus.COMPLETED: "completed",
}


class _Stream:
    """Text that arrives in deltas, some of which may be lost or voided, and then whole."""

    def __init__(self, kind: type[Chunk]) -> None:
        self._kind = kind
        self._sent: list[str] = []
        self._gap = ""  # editors run neighbouring chunks together

    def add(self, text: str) -> Iterator[Chunk]:
        if text:
            yield self._kind(content=schema.TextContentBlock(text=text if self._sent else self._gap + text))
            self._sent.append(text)

    def end(self, whole: str = "") -> Iterator[Chunk]:
        """Send what is missing. What is sent next starts a paragraph, outside any code block left open."""
        sent = "".join(self._sent)
        if not whole.startswith(sent):
            self._break(sent)
            sent = ""
        yield from self.add(whole[len(sent) :])
        self._break(whole)

    def _break(self, text: str) -> None:
        if self._sent:
            self._sent, self._gap = [], closing_fence(text) + "\n\n"

    def say(self, paragraph: str) -> Iterator[Chunk]:
        yield from self.end()
        yield from self.end(paragraph)


class Narrator:
    def __init__(self, workspace: str, *, replay: bool) -> None:
        self.calls, self._replay = Calls(workspace), replay
        self._guards: tuple[str, ...] = ()
        self._text, self._thought = _Stream(schema.AgentMessageChunk), _Stream(schema.AgentThoughtChunk)
        self._answer = ""  # the model's last words that were shown
        self._judging: str | None = None  # the id of the card for the checks of a claim
        self._listed: str | None = None  # the type of the event that the editor's plan is from

    def tell(self, event: Event) -> Iterator[Update]:
        """Of a sub-agent, only the tool calls are shown."""
        if event.parent_run_id is None:
            yield from self._words(event.payload)
            yield from self._progress(event)
            yield from self._checks(event)
        match event.payload:
            case events.AssistantMessage(calls=calls):
                for call in calls:
                    if call.name != "finish":
                        yield from self.calls.announce(event, call.id, call.name, call.arguments)
            case events.ToolStarted():
                yield from self.calls.start(event)
            case events.ToolFinished():
                yield from self.calls.finish(event)

    def abandon(self) -> Iterator[Update]:
        """Close the cards that a crash left open."""
        yield from self.calls.abandon()
        yield from self._cut_checks()

    def _words(self, payload: object) -> Iterator[Update]:
        match payload:
            case events.TextDelta(text=text):
                yield from self._text.add(text)
            case events.ReasoningDelta(text=text):
                yield from self._thought.add(text)
            case events.AssistantMessage(text=text, reasoning=reasoning):
                yield from self._thought.end(reasoning)
                yield from self._text.end(text)
                self._answer = text or self._answer
            case events.RunStarted(prompt=text) if self._replay:
                yield from self._user(text)
            case events.UserMessage(text=text):
                yield from self._user(text)
            case events.AcceptanceDecided(answer=answer, repairing=False):
                yield from self._give(answer)
            case Result(answer=answer):
                yield from self._give(answer)
                yield from self._text.say(show_result(payload, self._guards))
            case events.ReplyRestarted(reason=reason):
                yield from self._thought.end()
                yield from self._text.say(f"> The model's reply starts again: {literal(reason)}")
            case events.Notice(message=message) | events.ProgressWarning(message=message):
                yield from self._text.say(f"> {literal(message)}")
            case events.CompactApplied(tokens_before=before, tokens_after=after):
                yield from self._text.say(f"> The conversation was compacted from {before:,} to {after:,} tokens.")

    def _user(self, text: str) -> Iterator[Update]:
        if text:
            self._text, self._answer = _Stream(schema.AgentMessageChunk), ""
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=text))

    def _give(self, answer: str) -> Iterator[Update]:
        if answer.strip() != self._answer.strip():
            self._answer = answer
            yield from self._text.say(answer)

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
                yield self._judge(event, title=f"Checking: {literal(target)}", status="in_progress")
            case events.AcceptanceDecided() as decided if self._judging or decided.repairing:
                yield self._judge(event, **_findings(decided, self._guards))
                self._judging = None
            case events.RunStarted(terms=terms):
                self._guards = terms.contract.guards
                yield from self._cut_checks()
            case Result():
                yield from self._cut_checks()

    def _cut_checks(self) -> Iterator[Update]:
        card, self._judging = self._judging, None
        if card:
            yield schema.ToolCallProgress(tool_call_id=card, title="The checks were cut short", status="failed")

    def _judge(self, event: Event, **fields: Any) -> CallUpdate:
        if self._judging:
            return schema.ToolCallProgress(tool_call_id=self._judging, **fields)
        self._judging = f"{event.seq}:checks"
        return schema.ToolCallStart(tool_call_id=self._judging, kind="other", **fields)


def _findings(decided: events.AcceptanceDecided, guards: Sequence[str]) -> dict[str, Any]:
    content = [said(paragraph) for paragraph in show_checks(decided.checks, guards)]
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
