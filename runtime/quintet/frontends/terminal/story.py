"""From a session's events to what a person reads. `run`, `show`, `demo` and the conversation all tell this story."""

from collections.abc import Iterator
from datetime import datetime

from rich.console import Group, RenderableType
from rich.text import Text

from quintet import Ask, Event, Result, events

from . import calls, plans, report
from .markdown import Blocks, prose
from .render import POINTER, Hanging, counted, line, words
from .sanitize import inert, one_line
from .status import Status

Parts = Iterator[RenderableType]
CallKey = tuple[str, str]  # the ids of the run and the call
PROMPT_LINES, PROMPT_CHARS = 12, 2000


class Story:
    """What `tell` gives is printed for good. `unfinished` and `status` are drawn below it, again and again."""

    def __init__(self) -> None:
        self.status = Status()
        self._blocks = Blocks()
        self._said = ""  # the last reply's text, which need not be repeated as the answer
        self._arguments: dict[CallKey, str] = {}  # of the calls that have no result yet
        self._announced: CallKey | None = None  # the call whose headline was the last thing told
        self._listing = False  # the last thing told was a one-line call, which the next may follow closely
        self.asked: Ask | None = None  # the last that a person was shown, whose subject need not be shown again
        self._began: datetime | None = None
        self._guards: tuple[str, ...] = ()

    def tell(self, event: Event) -> list[RenderableType]:
        self.status.follow(event)
        payload, key = event.payload, (event.run_id, getattr(event.payload, "call_id", ""))
        if isinstance(payload, events.AssistantMessage):
            self._arguments |= {(event.run_id, call.id): call.arguments for call in payload.calls}
        if event.parent_run_id:
            parts = [Hanging("  ↳ ", part, "dim") for part in self._of_subagent(event, key)]
            self._announced = None if parts else self._announced
            return list(parts)
        if isinstance(payload, events.ToolStarted):
            return self._of_start(payload, key)
        if isinstance(payload, events.ToolFinished):
            return self._of_finish(payload, key)
        return self.aside(*self._paragraphs(event))

    def aside(self, *paragraphs: RenderableType) -> list[RenderableType]:
        """Anything else that is to be printed, each with a blank line before it."""
        if paragraphs:
            self._announced, self._listing = None, False
        return [part for paragraph in paragraphs for part in (Text(), paragraph)]

    def unfinished(self) -> list[RenderableType]:
        """The end of the reply that is streaming."""
        return [
            part for block in self._spoken([self._blocks.tail()], len(self._blocks.closed)) for part in (Text(), block)
        ]

    def _paragraphs(self, event: Event) -> Parts:
        match payload := event.payload:
            case events.RunStarted():
                self._began, self._said, self.asked = event.timestamp, "", None
                self._guards = payload.terms.contract.guards
                yield Group(show_prompt(payload.prompt or "(resumed)"), Hanging("  ", plans.show_terms(payload)))
            case events.UserMessage():
                yield show_prompt(payload.text)
            case events.TextDelta():
                known = len(self._blocks.closed)
                yield from self._spoken(self._blocks.feed(payload.text), known)
            case events.AssistantMessage():
                blocks, self._blocks, self._said = self._blocks, Blocks(), payload.text
                yield from self._spoken([blocks.rest_of(payload.text)], len(blocks.closed))
            case events.ReplyRestarted():
                void = " Disregard the reply above." * bool(self._blocks.closed)
                self._blocks = Blocks()
                yield warning(f"{payload.reason.rstrip('.')}. Trying again in {payload.delay:.1f}s.{void}")
            case Result():
                self._blocks, self._arguments = Blocks(), {}
                yield from self._spoken([payload.answer] * (payload.answer.strip() != self._said.strip()), 0)
                took = event.timestamp - (self._began or event.timestamp)
                yield from report.show_result(payload, self._guards, took.total_seconds())
            case _:
                yield from self._news(payload)

    def _news(self, payload: object) -> Parts:
        match payload:
            case events.AcceptanceDecided(repairing=True):
                self._said = payload.answer  # should the run stop now, its false claim is not worth repeating
                yield report.show_rejection(payload)
            case events.PlanUpdated(plan=plan):
                seen = plan.approved and isinstance(self.asked, events.ApprovalRequested)
                yield Hanging("● ", Text("Plan approved", "bold") if seen else plans.show_plan(plan), "green")
            case events.TodosUpdated():
                yield Hanging("● ", plans.show_todos(payload.todos), "green")
            case events.ProgressWarning() | events.Notice():
                yield warning(payload.message)
            case events.CompactApplied():
                yield show_compaction(payload)
            case events.EstimationDegraded():
                yield remark(f"Token estimates for {payload.model} are off, so budgets now leave more room.")

    def _spoken(self, blocks: list[str], known: int) -> Parts:
        for number, block in enumerate(blocks, known):
            if block.strip():
                yield Hanging("  " if number else "● ", prose(block))

    def _of_start(self, payload: events.ToolStarted, key: CallKey) -> list[RenderableType]:
        self._arguments[key] = payload.arguments
        if payload.tool not in calls.SLOW:
            return []
        parts = self.aside(Hanging("● ", calls.headline(payload.tool, payload.arguments), "cyan"))
        self._announced = key
        return parts

    def _of_finish(self, payload: events.ToolFinished, key: CallKey) -> list[RenderableType]:
        arguments, body = self._arguments.pop(key, ""), calls.outcome(payload)
        if payload.tool in calls.TOLD_ELSEWHERE and not payload.error:
            return []
        match self.asked:
            case events.QuestionAsked() if payload.tool == "ask_user":
                return self.aside(remark(payload.output))
            case events.PermissionRequested(diff=diff) if diff and diff == payload.diff:
                body = None
        if body and self._announced == key:
            return [body]
        head = Hanging("● ", calls.headline(payload.tool, arguments), "red" if payload.error else "green")
        if body:
            return self.aside(Group(head, body))
        if self._listing:
            return [head]
        parts, self._listing = self.aside(head), True
        return parts

    def _of_subagent(self, event: Event, key: CallKey) -> Parts:
        match payload := event.payload:
            case events.ToolFinished():
                head = calls.headline(payload.tool, self._arguments.pop(key, ""))
                yield line((head.plain, "red" if payload.error else "dim"))
            case events.ProgressWarning() | events.Notice():
                yield words(payload.message, "yellow")
            case events.SubagentFinished(result=result):
                yield line((f"sub-agent {result.reason} after {counted(result.usage.turns, 'turn')}", "dim"))


def show_prompt(prompt: str) -> RenderableType:
    shown = "\n".join(prompt.strip()[:PROMPT_CHARS].split("\n")[:PROMPT_LINES])
    more = len(prompt.strip()) - len(shown)
    cut = f" … and {counted(more, 'more character')}" * bool(more)
    return Hanging(f"{POINTER} ", Text.assemble((inert(shown), "bold"), (cut, "dim")), "bold blue")


def show_compaction(applied: events.CompactApplied) -> RenderableType:
    before, after = map(report.rounded, (applied.tokens_before, applied.tokens_after))
    return remark(f"Compacted the conversation from {before} to {after} tokens.")


def warning(message: str) -> RenderableType:
    return Hanging("! ", words(message, "yellow"), "bold yellow")


def remark(message: str) -> RenderableType:
    return Hanging("  ", Text(one_line(message), "dim"))
