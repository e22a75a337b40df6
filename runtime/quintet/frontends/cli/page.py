"""Output for a person, outside a conversation: what is finished scrolls by, above a few lines that are redrawn."""

import shlex
from argparse import Namespace
from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from quintet import Answer, Ask, Event, Result, StopReason, events

from ..terminal.asks import Question, question_for
from ..terminal.listings import short_path
from ..terminal.render import Command, Ink, words
from ..terminal.sanitize import exact
from ..terminal.story import Story, remark
from .stdio import Outlet
from .watching import NOBODY

_LIMITS = {
    StopReason.BUDGET_HARD_TURN: " --max-turns N",
    StopReason.BUDGET_WALL_TIME: " --max-seconds N",
    StopReason.BUDGET_TOOL_CALLS: " --max-tool-calls N",
    StopReason.BUDGET_ESTIMATED_PROMPT: " --context-window N",
    StopReason.BUDGET_OBSERVED_TOKENS: " --max-tokens N",
    StopReason.BUDGET_COST: " --max-cost N",
}


def put_question(outlet: Outlet, ask: Ask) -> Question[Answer]:
    question = question_for(ask)
    outlet.put(Text(), question.subject or "", Text(), question.menu())
    return question


def kept_flags(arguments: Namespace) -> str:
    """The options that a later command needs in order to find the same session, snapshots and model."""
    given = ((name, getattr(arguments, name.replace("-", "_"), None)) for name in ("store", "data-dir", "config"))
    # A store's URL may hold a password.
    return "".join(
        f" --{name} {'URL' if '://' in value else exact(shlex.quote(value))}" for name, value in given if value
    )


class Page:
    def __init__(self, outlet: Outlet, arguments: Namespace, *, replay: bool) -> None:
        self._outlet, self._arguments, self._replay = outlet, arguments, replay
        self._ink, self._story = Ink(outlet), Story()
        self._moving = 0  # lines at the bottom that the next write replaces
        self._unanswered = False
        self._stored = not getattr(arguments, "scratch", False)

    def show(self, batch: Sequence[Event]) -> None:
        if parts := [part for event in batch for part in self._tell(event)]:
            self._write(self._ink.text(parts), redraw=not self._replay)

    def _tell(self, event: Event) -> list[RenderableType]:
        parts, payload = self._story.tell(event), event.payload
        if isinstance(payload, events.PermissionResolved):
            self._unanswered |= NOBODY in payload.text
        elif isinstance(payload, events.RunStarted) and not event.parent_run_id and self._stored:
            parts[:0] = [*[Text()] * (self._replay and event.seq != 1), _heading(event, payload)]
        elif isinstance(payload, Result) and not self._replay and self._stored:
            parts += self._story.aside(*self._advice(payload))
        return parts

    def tick(self) -> None:
        self._write("", redraw=True)

    def make_way_for(self, ask: Ask) -> None:
        """Take what moves off the screen, until the next tick."""
        self._story.asked = ask
        self._write("", redraw=False)

    def _write(self, finished: str, *, redraw: bool) -> None:
        erase = f"\r\x1b[{self._moving}A\x1b[J" if self._moving else ""
        moving = self._moving_lines() if redraw and self._ink.can_redraw else []
        self._moving = len(moving)
        self._outlet.write(erase + finished + "".join(moving))

    def _moving_lines(self) -> list[str]:
        status, (columns, rows) = self._story.status, self._ink.size
        if not (activity := status.activity(*status.figures)):
            return []
        lines = self._ink.text([*self._story.unfinished(), Text(), activity], columns).splitlines(keepends=True)
        return lines[-max(rows - 2, 1) :]

    def _advice(self, result: Result) -> list[RenderableType]:
        advice: list[RenderableType] = []
        if self._unanswered:
            advice.append(remark("An ask was denied, as nobody could answer. --allow RULE or --yes gives permission."))
        session = result.session_id + kept_flags(self._arguments)
        if result.reason is not StopReason.COMPLETED:
            more = " --yes" * bool(self._arguments.yes) + _LIMITS.get(result.reason, "")
            advice.append(Command("To go on: ", f"quintet resume {session}{more}"))
        elif result.changed_files:
            advice.append(Command("To review: ", f"quintet diff {session}"))
        return advice


def _heading(event: Event, started: events.RunStarted) -> RenderableType:
    sandbox = "no sandbox" if started.sandbox == "none" else "sandboxed"
    return words(
        " · ".join([f"session {event.session_id}", started.model, short_path(started.workspace), sandbox]), "dim"
    )
