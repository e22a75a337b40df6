"""Completion of slash commands and @paths, and the history of prompts."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice

import platformdirs
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from ..shared.sanitize import exact

OFFERED = 50
_MENTION = re.compile(r"(?<!\S)@(\S*)$")


class Suggestions(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands
        self.paths: Callable[[], Sequence[str]] = tuple  # it may block

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/") and " " not in typed:
            for name, summary in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=summary)
        elif mention := _MENTION.search(document.current_line_before_cursor):
            for path in islice(self._matching(mention[1].lower()), OFFERED):
                name = exact(path).replace("\n", "\\n")
                yield Completion(f'"{name}"' if " " in name else name, -len(mention[1]), display=name)

    def _matching(self, part: str) -> Iterable[str]:
        """Paths that start with it, then names that do, then whatever holds it."""
        holding = [path for path in self.paths() if part in path.lower()]
        starting = (path for path in holding if path.lower().startswith(part))
        named = (path for path in holding if os.path.basename(path.rstrip("/")).lower().startswith(part))
        return dict.fromkeys(chain(starting, named, holding))


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError):  # a full disk is no reason to lose the prompt itself
            super().store_string(string)


def open_history() -> History:
    """The history of prompts, private to the user. If it cannot be stored, it lasts for this conversation."""
    try:
        path = platformdirs.user_state_path("quintet", ensure_exists=True) / "history"
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError:
        return InMemoryHistory()
    return _History(path)
