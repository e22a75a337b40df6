"""The line that a person types on, and what each key does."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from attrs import define, field
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from .asks import Question

# An Enter that was already on its way when a question appeared is no answer to it.
READING_SECONDS = 0.4


class Key(Enum):
    INTERRUPT = auto()
    LEAVE = auto()


@define
class Asking:
    question: Question[Any]
    settle: Callable[[Any], None]
    chosen: int = 0
    since: float = field(factory=time.monotonic)


class Keyboard:
    def __init__(self, completer: Completer, history: History, send: Callable[[str | Key], None]) -> None:
        self.buffer = Buffer(history=history, completer=ThreadedCompleter(completer), complete_while_typing=True)
        self.buffer.on_text_insert += self._disarm
        self.asking: Asking | None = None
        self.armed = False  # another Ctrl-C leaves
        self._send = send

    def ask(self, question: Question[Any], settle: Callable[[Any], None]) -> None:
        """Show a question. Words being typed stay on the line, so that the rest of them cannot pass for a yes."""
        self.asking = Asking(question, settle)

    def bindings(self) -> KeyBindings:
        keys, typing = KeyBindings(), has_focus(self.buffer)
        blank = typing & Condition(lambda: not self.buffer.text)
        choosing = blank & Condition(lambda: bool(self.asking and self.asking.question.choices))
        keys.add("enter", filter=typing)(self._enter)
        keys.add("escape", "enter", filter=typing)(lambda _: self.buffer.insert_text("\n"))
        keys.add("c-j", filter=typing)(lambda _: self.buffer.insert_text("\n"))
        keys.add("c-c", filter=typing)(self._control_c)
        keys.add("c-d", filter=blank)(lambda _: self._send(Key.LEAVE))
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        keys.add("escape", filter=typing & ~has_completions)(lambda _: self._send(Key.INTERRUPT))
        keys.add("escape", filter=typing & has_completions)(lambda _: self.buffer.cancel_completion())
        keys.add("up", filter=choosing)(lambda _: self._choose(-1))
        keys.add("down", filter=choosing)(lambda _: self._choose(1))
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        buffer = self.buffer
        if buffer.complete_state and buffer.complete_state.current_completion and not buffer.text.startswith("/"):
            buffer.insert_text(" ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif self.asking:
            self._answer(self.asking)
        elif typed := buffer.text.strip():
            self.armed = False
            buffer.reset(append_to_history=True)
            self._send(typed)

    def _answer(self, asking: Asking) -> None:
        question, answer = asking.question, asking.question.answer_to(self.buffer.text)
        if answer is None and question.choices:
            answer = question.choices[asking.chosen].value
        if answer is not None and time.monotonic() - asking.since > READING_SECONDS:
            self.asking = None
            self.buffer.reset()
            asking.settle(answer)

    def _choose(self, step: int) -> None:
        if asking := self.asking:
            asking.chosen = (asking.chosen + step) % len(asking.question.choices)

    def _control_c(self, _: KeyPressEvent) -> None:
        self._send(Key.LEAVE if self.armed else Key.INTERRUPT)
        self.buffer.reset(append_to_history=True)
        self.armed = True

    def _disarm(self, _: Buffer) -> None:
        self.armed = False
