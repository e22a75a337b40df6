"""`load_skill`: a skill's instructions, and the files that come with it."""

import os
from itertools import islice
from pathlib import Path

from quintet_actors.errors import ToolError
from quintet_actors.events import SkillActivated
from quintet_actors.ports.tool import Effect, ToolContext
from quintet_actors.state.transcript import User
from quintet_actors.text import well_formed

from ..context.files import Readable, Unusable, read_text, resolve_inside
from ..context.skills import MAX_SKILL_BYTES, Skill, Skills
from ..util.threads import in_thread
from .define import define

# Enough to show what a skill brings; its instructions name the files that matter.
MAX_LISTED_FILES = 40


@define(lambda arguments: Effect.READ if arguments.file else Effect.NOTE)
async def load_skill(name: str, file: str | None = None, *, context: ToolContext) -> str:
    """Load a listed skill's instructions, or with `file` one of its bundled files."""
    skills = context.use(Skills)
    if (skill := skills.find(name)) is None:
        known = ", ".join(skill.name for skill in skills.all if skill.listed) or "none"
        raise ToolError(f"There is no skill named {name!r}. The skills are: {known}.")
    if file:
        return await in_thread(lambda: _read(skill, file))
    if (key := f"skill:{skill.name}") in context.kept:
        return f"The skill {skill.name} is loaded already; its instructions are above."
    context.notes.append(User(text=await in_thread(lambda: _note(skill)), keep=key))
    context.events.append(SkillActivated(name=skill.name))
    return f"Loaded the skill {skill.name}; its instructions follow."


def _read(skill: Skill, file: str) -> str:
    try:
        text, cut = read_text(resolve_inside(skill.folder, skill.folder / file, skill.readable), MAX_SKILL_BYTES)
    except (Unusable, ValueError) as reason:
        raise ToolError(well_formed(f"The file {file} of the skill {skill.name} {reason}.")) from None
    return f"{text}\n[... truncated at {MAX_SKILL_BYTES:,} bytes ...]" if cut else text


def _note(skill: Skill) -> str:
    text = f"## Skill: {skill.name}\n\n{skill.body}"
    if files := _bundled(skill.folder, skill.readable):
        text += f"\n\nIts files are in {skill.folder}, and load_skill reads them with `file`: {', '.join(files)}"
    return well_formed(text)


def _bundled(folder: Path, readable: Readable) -> list[str]:
    found: list[str] = []
    for parent, folders, names in islice(os.walk(folder), MAX_LISTED_FILES):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
        paths = (os.path.relpath(os.path.join(parent, name), folder) for name in sorted(names) if name[0] != ".")
        found += islice((path for path in paths if path.lower() != "skill.md" and readable(path)), MAX_LISTED_FILES)
    return found if len(found) <= MAX_LISTED_FILES else [*found[:MAX_LISTED_FILES], "and more"]
