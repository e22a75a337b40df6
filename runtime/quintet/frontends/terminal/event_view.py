"""The transcript as a terminal shows it, for `run`, `show`, `demo` and the conversation."""

from collections.abc import Iterator
from datetime import datetime

from rich.console import Group, NewLine, RenderableType
from rich.text import Text

from quintet import Ask, Event, Result, events

from ..shared.sanitize import one_line, readable
from ..shared.transcript import (
    CallEnded,
    CallPrinted,
    CallStarted,
    Remark,
    TextAdded,
    TextDropped,
    TextEnded,
    TranscriptView,
)
from ..shared.wording import counted
from . import calls, plans, report
from .markdown import Blocks, prose
from .render import POINTER, Hanging, line, words
from .status import StatusLine

PROMPT_LINES, PROMPT_CHARS = 12, 2000


class EventView:
    """What `render` gives is printed once. `unfinished` and `status` are redrawn below it."""

    def __init__(self) -> None:
        self.status = StatusLine()
        self.asked: Ask | None = None  # the last that a person was shown, whose subject need not be shown again
        self._transcript, self._blocks = TranscriptView(), Blocks()
        self._announced: str | None = None  # the call whose headline was the last thing printed
        self._listing = False  # the last thing printed was a one-line call, which the next may follow closely
        self.printed = ""  # the end of the output of the call that is running
        self._began: datetime | None = None

    def render(self, event: Event) -> list[RenderableType]:
        parts: list[RenderableType] = []
        for item in self._transcript.items(event):
            self.status.follow(event, item)
            if isinstance(item, CallEnded | Result):
                self.printed = ""
            if isinstance(item, CallPrinted):
                self.printed = item.tail
            elif event.parent_run_id:
                if part := _of_subagent(item):
                    parts.append(Hanging("  ↳ ", part, "dim"))
                    self._announced = None
            elif isinstance(item, CallEnded):
                parts += self._of_finished_call(item)
            elif isinstance(item, CallStarted) and calls.is_slow(item.call):
                parts += self.spaced(Hanging("● ", calls.headline(item.call), "cyan"))
                self._announced = item.call.id
            else:
                parts += self.spaced(*self._paragraphs(item, event.timestamp))
        return parts

    def spaced(self, *paragraphs: RenderableType) -> list[RenderableType]:
        """Paragraphs that are to be printed, each with a blank line before it."""
        if paragraphs:
            self._announced, self._listing, self.printed = None, False, ""
        return [part for paragraph in paragraphs for part in (NewLine(), paragraph)]

    def unfinished(self) -> list[RenderableType]:
        """The end of the reply that is streaming, or of a running command's output."""
        if self.printed:
            return [calls.excerpt("\n".join(self.printed.split("\n")[-calls.OUTPUT_LINES :]))]
        tail = list(_reply([self._blocks.tail()], self._blocks.closed))
        return [Text(), *tail] if tail else []

    def _paragraphs(self, item: object, now: datetime) -> Iterator[RenderableType]:
        match item:
            case TextAdded(reasoning=False):
                first = self._blocks.closed
                yield from _reply(self._blocks.feed(item.text), first)
            case TextEnded(reasoning=False):
                blocks, self._blocks = self._blocks, Blocks()
                yield from _reply([blocks.open_block() + item.rest], blocks.closed)
            case TextDropped(reasoning=False):
                if self._blocks.closed:
                    yield remark("The reply above is incomplete.")
                self._blocks = Blocks()
            case Remark():
                yield Hanging("! ", words(item.text, "yellow"), "bold yellow") if item.warning else remark(item.text)
            case events.RunStarted():
                self._began, self.asked = now, None
                yield Group(show_prompt(item.prompt or "(resumed)"), Hanging("  ", plans.show_terms(item)))
            case events.UserMessage():
                yield show_prompt(item.text)
            case events.AcceptanceDecided(repairing=True):
                self._transcript.last_said = item.answer  # should the run stop now, a false claim is not repeated
                yield report.show_rejection(item)
            case events.PlanUpdated(plan=plan):
                seen = plan.approved and isinstance(self.asked, events.ApprovalRequested)
                yield Hanging("● ", Text("Plan approved", "bold") if seen else plans.show_plan(plan), "green")
            case events.TodosUpdated():
                yield Hanging("● ", plans.show_todos(item.todos), "green")
            case Result():
                took = now - (self._began or now)
                yield from report.show_result(item, took.total_seconds())

    def _of_finished_call(self, item: CallEnded) -> list[RenderableType]:
        call, result, body = item.call, item.result, calls.outcome(item.call, item.result)
        if call.tool in calls.SHOWN_BY_OWN_EVENT and not result.error:
            return []
        match self.asked:
            case events.QuestionAsked() if call.tool == "ask_user":
                return self.spaced(remark(result.output))
            case events.PermissionRequested(diff=diff) if diff and diff == result.diff:
                body = None
        if body and self._announced == call.id:
            return [body]
        head = Hanging("● ", calls.headline(call), "red" if result.error else "green")
        if body:
            return self.spaced(Group(head, body))
        parts: list[RenderableType] = [head] if self._listing else self.spaced(head)
        self._listing = True
        return parts


def _reply(blocks: list[str], first: int) -> Iterator[RenderableType]:
    for number, block in enumerate(blocks, first):
        if block.strip():
            yield Hanging("  " if number else "● ", prose(block))


def _of_subagent(item: object) -> RenderableType | None:
    match item:
        case CallEnded():
            return line((calls.headline(item.call).plain, "red" if item.result.error else "dim"))
        case Remark(warning=True):
            return words(item.text, "yellow")
        case events.SubagentFinished(result=result):
            return line((f"sub-agent {result.reason} after {counted(result.usage.turns, 'turn')}", "dim"))
    return None


def show_prompt(prompt: str) -> RenderableType:
    shown = "\n".join(prompt.strip()[:PROMPT_CHARS].split("\n")[:PROMPT_LINES])
    more = len(prompt.strip()) - len(shown)
    cut = f" … and {counted(more, 'more character')}" if more else ""
    return Hanging(f"{POINTER} ", Text.assemble((readable(shown), "bold"), (cut, "dim")), "bold blue")


def remark(message: str) -> RenderableType:
    return Hanging("  ", Text(one_line(message), "dim"))
