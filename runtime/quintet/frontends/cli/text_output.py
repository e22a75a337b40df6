"""Output for a person, outside a conversation: what is finished scrolls by, above a few lines that are redrawn."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence

from rich.console import RenderableType
from rich.text import Text

from quintet import Answer, Ask, ErrorClass, Event, Result, StopReason, events

from ..shared.sanitize import exact
from ..shared.wording import LIMIT_FLAGS
from ..terminal.asks import Question, question_for
from ..terminal.event_view import EventView, remark
from ..terminal.listings import short_path
from ..terminal.render import CommandHint, Renderer, words
from .stdio import OutputStream


def put_question(stream: OutputStream, ask: Ask) -> Question[Answer]:
    question = question_for(ask)
    stream.put(Text(), question.subject or "", Text(), question.menu())
    return question


def kept_flags(arguments: Namespace) -> str:
    """The options that a later command needs in order to find the same session, snapshots and model."""
    given = ((name, getattr(arguments, name.replace("-", "_"), None)) for name in ("store", "data-dir", "config"))
    # A store's URL may hold a password.
    return "".join(
        f" --{name} {'URL' if '://' in value else exact(shlex.quote(value))}" for name, value in given if value
    )


class Redrawing:
    """Output in which what is finished scrolls by, above some lines that each write replaces."""

    def __init__(self, stream: OutputStream) -> None:
        self._stream, self.renderer = stream, Renderer(stream)
        self._moving = 0  # how many lines those are

    def write(self, finished: str, moving: Callable[[], Iterable[RenderableType]] | None = None) -> None:
        erase, lines = f"\r\x1b[{self._moving}A\x1b[J" if self._moving else "", []
        if moving and self.renderer.can_redraw:
            columns, rows = self.renderer.size
            lines = self.renderer.text(moving(), columns).splitlines(keepends=True)[-max(rows - 2, 1) :]
        self._moving = len(lines)
        self._stream.write(erase + finished + "".join(lines))


class TextOutput:
    def __init__(self, stream: OutputStream, arguments: Namespace, *, replay: bool) -> None:
        self._arguments, self._replay = arguments, replay
        self._screen, self._view = Redrawing(stream), EventView()
        self.moves = self._screen.renderer.can_redraw
        self._asks: dict[str, Ask] = {}
        self._unanswered: list[Ask] = []
        self._stored = not getattr(arguments, "scratch", False)

    def show(self, batch: Sequence[Event]) -> None:
        if parts := [part for event in batch for part in self._render(event)]:
            self._screen.write(self._screen.renderer.text(parts), None if self._replay else self._moving)

    def _render(self, event: Event) -> list[RenderableType]:
        parts, payload = self._view.render(event), event.payload
        if isinstance(payload, Ask):
            self._asks[payload.request_id] = payload
        elif isinstance(payload, events.PermissionResolved):
            if (ask := self._asks.pop(payload.request_id, None)) and payload.unanswered:
                self._unanswered.append(ask)
        elif isinstance(payload, events.RunStarted) and not event.parent_run_id and self._stored:
            gap = [Text()] if self._replay and event.seq != 1 else []
            parts = [*gap, _heading(event, payload), *parts]
        elif isinstance(payload, Result) and not self._replay and self._stored:
            parts += self._view.spaced(*self._advice(payload))
        return parts

    def tick(self) -> None:
        self._screen.write("", self._moving)

    def make_way_for(self, ask: Ask) -> None:
        """Take what moves off the screen, until the next tick."""
        self._view.asked = ask
        self._screen.write("")

    def _moving(self) -> list[RenderableType]:
        activity = self._view.status.activity(*self._view.status.figures)
        return [*self._view.unfinished(), Text(), activity] if activity else []

    def _advice(self, result: Result) -> list[RenderableType]:
        advice: list[RenderableType] = []
        if any(check.error_class is ErrorClass.TESTS_CHANGED for check in result.checks):
            advice.append(remark("Review the changed tests. Resume in a terminal to approve them, or commit them."))
        elif self._unanswered and result.reason is not StopReason.USER_INTERRUPT:
            advice += map(remark, dict.fromkeys(map(_advice_on, self._unanswered)))
        session = result.session_id + kept_flags(self._arguments)
        if result.reason is not StopReason.COMPLETED:
            more = " --yes" if self._arguments.yes else ""
            if flag := LIMIT_FLAGS.get(result.reason):
                more += f" {flag} N"
            elif result.reason is StopReason.NO_PROGRESS:
                advice.append(remark("Steer it with further words, or give it more room with --profile."))
            advice.append(CommandHint("To go on: ", f"quintet resume {session}{more}"))
        elif result.changed_files:
            advice.append(CommandHint("To review: ", f"quintet diff {session}"))
        return advice


def _advice_on(unanswered: Ask) -> str:
    if not isinstance(unanswered, events.PermissionRequested):
        return "Nobody could answer a question or approve a plan. Resume in a terminal, or with further words."
    if unanswered.kind == "network":
        return 'A command was denied the network, as nobody could answer. --allow "network(COMMAND)" gives it.'
    if unanswered.needs_person:
        return "An ask that only a person can answer was denied. Resume in a terminal."
    return "An ask went unanswered, as nobody was there. --allow RULE or --yes gives permission."


def _heading(event: Event, started: events.RunStarted) -> RenderableType:
    sandbox = "no sandbox" if started.sandbox == "none" else "sandboxed"
    return words(
        " · ".join([f"session {event.session_id}", started.model, short_path(started.workspace), sandbox]), "dim"
    )
