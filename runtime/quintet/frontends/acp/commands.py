"""The slash commands that an editor offers: /diff, /undo and /redo."""

import re

from acp import schema

from quintet import Session

from ..shared import changes
from ..shared.sanitize import exact
from .markdown import fenced, literal

_COMMAND = re.compile(r"/(diff|undo|redo)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_DESCRIPTIONS = {
    "diff": "Show what the last runs changed",
    "undo": "Take back what the last runs changed",
    "redo": "Take back the last undo",
}


def offered() -> schema.AvailableCommandsUpdate:
    def described(name: str) -> schema.AvailableCommand:
        hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=changes.HINTS[name]))
        return schema.AvailableCommand(name=name, description=_DESCRIPTIONS[name], input=hint)

    commands = list(map(described, _DESCRIPTIONS))
    return schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands)


async def answer(session: Session, prompt: str) -> str | None:
    """Carry out a command, and give its Markdown. None for any other prompt."""
    if not (found := _COMMAND.fullmatch(prompt.strip())):
        return None
    name, words = found[1].lower(), found[2] or ""
    if len(words.split()) > 1 and not changes.is_choice(words):  # a sentence about a route of that name
        return None
    runs, dry_run = changes.choice_of(name, words)
    if name == "diff":
        diff = await session.diff(runs)
        return fenced(exact(diff), "diff") if diff else changes.NO_CHANGES
    undone = await (session.undo(runs, dry_run=dry_run) if name == "undo" else session.redo(dry_run=dry_run))
    lists = zip(changes.headings(undone, dry_run), (undone.restored, undone.skipped), strict=True)
    parts = [f"{heading}\n\n{fenced(exact(chr(10).join(paths)))}" for heading, paths in lists if paths]
    parts += map(literal, filter(None, (changes.committed(undone), changes.saved(undone))))
    return "\n\n".join(parts).strip() or changes.nothing_to(name)
