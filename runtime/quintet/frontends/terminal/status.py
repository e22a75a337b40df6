"""Where a run stands: its phase, turn, context and cost, and what it is doing now."""

import time

from attrs import define, field
from rich.text import Text

from quintet import Ask, Event, Result, events

from ...util.labels import dollars, duration
from ..shared.sanitize import one_line
from ..shared.transcript import CallEnded, CallPrinted, CallStarted
from .calls import headline
from .render import line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧"
THOUGHT_CHARS = 200


@define
class StatusLine:
    phase: str = ""
    turn: int = 0
    context: float | None = None  # the share of the window in use
    cost: float | None = None
    _doing: str = ""  # empty between runs
    _thought: str = ""
    _began: float = 0
    _calls: dict[str, str] = field(factory=dict)  # those that are running
    _asks: set[str] = field(factory=set)

    def begin(self, doing: str) -> None:
        """Start the clock on an activity. An empty one means idle."""
        self._doing, self._began, self._calls, self._asks = doing, time.monotonic(), {}, set()

    def follow(self, event: Event, item: object) -> None:
        match item:
            case CallStarted():
                self._calls[item.call.id] = headline(item.call).plain
            case CallPrinted():
                pass
            case CallEnded():
                self._calls.pop(item.call.id, None)
            case events.PermissionResolved():
                self._asks.discard(item.request_id)
            case _ if isinstance(item, Ask):
                self._asks.add(item.request_id)
            case _ if event.parent_run_id is None:
                self._follow_own(event)
                self.phase, self.turn = event.phase, event.turn

    def _follow_own(self, event: Event) -> None:
        match payload := event.payload:
            case events.RunStarted():
                self.begin("Starting")
            case events.BudgetChecked():
                self._doing, self._thought = "Thinking", ""
                self.context = payload.prompt_tokens / payload.context_window
            case events.ReasoningDelta():
                self._thought = (self._thought + payload.text)[-THOUGHT_CHARS:]
            case events.TextDelta() | events.AssistantMessage():
                self._doing, self._thought = "Working", ""
            case events.ReplyRestarted():
                self._doing, self._thought = "Waiting to try again", ""
            case events.CheckStarted():
                self._doing = f"Checking {payload.target}"
            case events.CompactApplied() if self.context:
                self.context *= payload.tokens_after / max(payload.tokens_before, 1)
            case events.LedgerReconciled():
                self.cost = payload.usage.cost
            case Result():
                self.begin("")

    @property
    def figures(self) -> list[str]:
        return [
            *([self.phase, f"turn {self.turn}"] if self.turn else []),
            *([f"context {self.context:.0%}"] if self.context is not None else []),
            *([dollars(self.cost)] if self.cost is not None else []),
        ]

    def activity(self, *notes: str) -> Text | None:
        """What it is busy with, unless it is idle or waits for a person."""
        if not self._doing or self._asks:
            return None
        seconds = time.monotonic() - self._began
        doing = line(one_line(next(reversed(self._calls.values()), self._doing)))
        doing.truncate(36, overflow="ellipsis")
        thought = one_line(self._thought.rstrip().rpartition("\n")[2])
        details = " · ".join(filter(None, [duration(seconds), *notes, thought]))
        return line((_SPINNER[int(seconds * 10) % len(_SPINNER)], "cyan"), " ", doing.plain, (f"  {details}", "dim"))
