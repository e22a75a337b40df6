"""Skills in the Agent Skills format: folders with a SKILL.md, listed at the start and read on demand."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import frozen

from quintet_actors.text import well_formed

from ..util.threads import in_thread
from .files import Readable, Unusable, encoding_warnings, read_text, resolve_inside, spellings

WORKSPACE_PLACES = (".agents/skills", ".claude/skills")
HOME_PLACE = "~/.agents/skills"
# Every description is in every prompt.
MAX_SKILLS = 100
# The format's own limits.
MAX_NAME, MAX_DESCRIPTION = 64, 1024
# An active skill outlasts compaction. The format advises 5,000 tokens; this is about 12,000.
MAX_SKILL_BYTES = 48 * 1024
# Real front matter is a few lines, and YAML is slow to parse.
MAX_FRONT_MATTER = 8 * 1024

_FRONT_MATTER = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[^\S\n]*:(?:\s*[|>][+-]?$)?(.*(?:\n[ \t].*)*)", re.MULTILINE)


@frozen(kw_only=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path  # resolved
    readable: Readable  # for paths relative to `folder`
    listed: bool  # false when its author wants it used only on the user's word


@frozen
class Skills:
    """The skills that one run can load. False when there are none."""

    all: tuple[Skill, ...] = ()
    warnings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.all)

    @property
    def text(self) -> str:
        """The listing for the system prompt."""
        lines = [f"- {skill.name}: {skill.description}" for skill in self.all if skill.listed]
        return "\n".join(["When a task fits one of these skills, call load_skill first.", *lines]) if lines else ""

    def find(self, name: str) -> Skill | None:
        """The skill of that name, or else in a folder of that name, in any case."""
        names = {skill.folder.name.lower(): skill for skill in self.all}
        return (names | {skill.name.lower(): skill for skill in self.all}).get(name.strip().lower())


async def load_skills(root: Path | None, readable: Readable = bool) -> Skills:
    """The workspace's skills, then the user's. Of two with one name the first counts."""
    return await in_thread(lambda: _load(root and root.resolve(), readable))


def _load(root: Path | None, readable: Readable) -> Skills:
    skills: dict[str, Skill] = {}
    warnings = []
    for path, workspace in _skill_files(root):
        shown = str(path.relative_to(workspace) if workspace else path)
        if len(skills) == MAX_SKILLS:
            warnings.append(f"Only {MAX_SKILLS} skills are loaded: {shown} and those after it were skipped.")
            break
        try:
            skill = _read(path, workspace, readable)
        except Unusable as reason:
            warnings.append(f"The skill {shown} was skipped: it {reason}.")
            continue
        warnings += encoding_warnings(shown, skill.description + skill.body)
        first = skills.setdefault(skill.name.lower(), skill)
        if first.folder.name != skill.folder.name:  # the same folder name in another place is an override
            warnings.append(f"The skill {shown} was skipped: {first.folder} has the name {skill.name} too.")
    return Skills(tuple(skills.values()), tuple(map(well_formed, warnings)))


def _skill_files(root: Path | None) -> Iterator[tuple[Path, Path | None]]:
    """Each SKILL.md, with the workspace that it must stay inside."""
    places = [(root / place, root) for place in WORKSPACE_PLACES] if root else []
    for place, workspace in [*places, (Path(os.path.expanduser(HOME_PLACE)), None)]:
        for folder in sorted(next(os.walk(place), ("", [], []))[1]):
            for path in spellings(place / folder, "SKILL.md")[:1]:
                yield path, workspace


def _read(path: Path, workspace: Path | None, readable: Readable) -> Skill:
    if workspace:
        folder, real = resolve_inside(workspace, path.parent), resolve_inside(workspace, path, readable)
    else:
        folder, real = Path(os.path.realpath(path.parent)), Path(os.path.realpath(path))
    text, cut = read_text(real, MAX_SKILL_BYTES)
    if not (front := _FRONT_MATTER.match(text, endpos=MAX_FRONT_MATTER)):
        raise Unusable("must start with a name and a description between two lines of ---")
    fields = _fields(front[1])
    if not fields.get("description"):
        raise Unusable("has no description in its front matter")
    mark = f"\n[... truncated at {MAX_SKILL_BYTES:,} bytes; the rest is in {path.name} ...]" if cut else ""
    return Skill(
        name=(fields.get("name") or _one_line(path.parent.name))[:MAX_NAME],
        description=fields["description"][:MAX_DESCRIPTION],
        body=text[front.end() :].strip() + mark,
        folder=folder,
        readable=lambda file: readable((folder.relative_to(workspace or folder) / file).as_posix()),
        listed=fields.get("disable-model-invocation", "").lower() != "true",
    )


def _fields(front: str) -> dict[str, str]:
    """The front matter's text fields, each on one line."""
    import yaml

    try:
        data: Any = yaml.load(front, yaml.BaseLoader)  # which builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError, ValueError):
        data = None
    if not isinstance(data, dict):
        # `description: Use when: ...` is not YAML, yet people write it and other agents take it.
        data = {key: value.strip().strip("\"'") for key, value in _FIELD.findall(front)}
    return {key.lower(): _one_line(value) for key, value in data.items() if isinstance(value, str)}


def _one_line(text: str) -> str:
    return " ".join(well_formed(text).split())
