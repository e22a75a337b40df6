"""`load_skill`: a skill's instructions, and the files that come with it."""

from itertools import islice

from attrs import evolve

from quintet_actors.errors import ToolError
from quintet_actors.events import SkillActivated
from quintet_actors.ports.tool import Effect, Tool, ToolContext, ToolOutput
from quintet_actors.state.transcript import User
from quintet_actors.text import well_formed

from ..context.files import Unusable, is_folder, read_text, resolve_inside
from ..context.skills import MAX_SKILL_BYTES, Skill, Skills
from ..util.threads import in_thread
from .define import define

# Enough to show what a skill brings; its instructions name the files that matter.
MAX_LISTED_FILES = 40


def skill_loader(skills: Skills) -> Tool:
    """The `load_skill` tool for these skills."""
    return evolve(load_skill, run=lambda call, context: _load(skills, call.name, call.file, context))


@define(lambda call: Effect.READ if call.file else Effect.NOTE)
async def load_skill(name: str, file: str | None = None, *, context: ToolContext) -> ToolOutput:
    """Load a listed skill's instructions, or with `file` one of its bundled files."""
    return await _load(Skills(), name, file, context)


async def _load(skills: Skills, name: str, file: str | None, context: ToolContext) -> ToolOutput:
    if (skill := skills.find(name)) is None:
        known = ", ".join(skill.name for skill in skills.all if skill.listed) or "none"
        raise ToolError(f"There is no skill named {name!r}. The skills are: {known}.")
    if file:
        return ToolOutput(text=await in_thread(lambda: _read(skill, file)))
    if _key(skill) in context.kept:
        return ToolOutput(text=f"The skill {skill.name} is loaded already; its instructions are above.")
    context.notes.append(await in_thread(lambda: skill_note(skill)))
    context.events.append(SkillActivated(name=skill.name))
    return ToolOutput(text=f"Loaded the skill {skill.name}; its instructions follow.")


def _read(skill: Skill, file: str) -> str:
    try:
        path = resolve_inside(skill.reader, skill.folder, skill.folder / file, skill.readable)
        text, cut = read_text(skill.reader, path, MAX_SKILL_BYTES)
    except (Unusable, ValueError) as reason:
        raise ToolError(well_formed(f"The file {file} of the skill {skill.name} {reason}.")) from None
    return f"{text}\n[... truncated at {MAX_SKILL_BYTES:,} bytes ...]" if cut else text


def _key(skill: Skill) -> str:
    return f"skill:{skill.name}"


def skill_note(skill: Skill) -> User:
    """The note that gives the model a skill. It blocks."""
    text = f"## Skill: {skill.name}\n\n{skill.body}"
    if files := _bundled(skill):
        text += f"\n\nIts files are in {skill.folder}, and load_skill reads them with `file`: {', '.join(files)}"
    return User(text=well_formed(text), keep=_key(skill))


def _bundled(skill: Skill) -> list[str]:
    found: list[str] = []
    pending = [""]
    for _ in range(MAX_LISTED_FILES):
        if not pending:
            break
        folders, names = skill.reader.entries(str(skill.folder / (parent := pending.pop())))
        inner = (parent + name for name in reversed(folders) if not name.startswith((".", "__", "node_modules")))
        pending += (f"{path}/" for path in inner if is_folder(skill.reader, skill.folder / path))
        paths = (parent + name for name in names if name[0] != ".")
        found += islice(
            (path for path in paths if path.lower() != "skill.md" and skill.readable(path)), MAX_LISTED_FILES
        )
    return found if len(found) <= MAX_LISTED_FILES else [*found[:MAX_LISTED_FILES], "and more"]
