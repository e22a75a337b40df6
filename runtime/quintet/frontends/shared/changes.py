"""The words of `diff`, `undo` and `redo`, for the command line, the conversation and editors."""

import re
from typing import NamedTuple

from quintet import ConfigError, Undone

from .wording import counted

HINTS = {"diff": "[N | all]", "undo": "[N | all] [dry-run]", "redo": "[dry-run]"}
_WORDS = re.compile(r"(?:(?:--runs[ =])?(?P<runs>0*[1-9]\d{0,8})|(?:--)?(?P<all>all)|(?:--)?(?P<dry>dry-run))(?: |$)")
NO_CHANGES = "No run of this session has changed anything."


class RunChoice(NamedTuple):
    """What follows a slash command."""

    runs: int | None
    dry_run: bool


def is_choice(words: str) -> bool:
    return not _WORDS.sub("", " ".join(words.lower().split()))


def choice_of(command: str, words: str) -> RunChoice:
    """Read the words after a slash command. The command line's flags are understood too."""
    found = list(_WORDS.finditer(" ".join(words.lower().split())))
    counts = [each for each in found if not each["dry"]]
    dry_run = len(counts) < len(found)
    if not is_choice(words) or len(counts) > (command != "redo") or (dry_run and command == "diff"):
        raise ConfigError(f"Use /{command} {HINTS[command]}, where N counts runs.")
    runs = 1 if not counts else None if counts[0]["all"] else int(counts[0]["runs"])
    return RunChoice(runs, dry_run)


def nothing_to(command: str) -> str:
    return f"There is nothing to {command}."


def saved(undone: Undone) -> str:
    return undone.saved_in and f"The versions that could not be put back are in {undone.saved_in}"


def committed(undone: Undone) -> str:
    return undone.commit and f"Commits and branches stay: {undone.commit} still holds this work."


def headings(undone: Undone, dry_run: bool) -> tuple[str, str]:
    """The headings over the restored files and over the skipped."""
    restored, left = ("Would restore", "Would leave alone") if dry_run else ("Restored", "Left alone")
    return f"{restored} {counted(len(undone.restored), 'file')}:", f"{left}, since changed meanwhile or not kept:"
