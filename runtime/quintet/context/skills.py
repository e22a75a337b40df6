"""Skills in the Agent Skills format: folders with a SKILL.md, listed at the start and read on demand."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import frozen

from quintet_actors.ports.files import FileReader
from quintet_actors.text import well_formed

from ..files.reader import USER_FILES
from ..util.threads import in_thread
from .files import Readable, Unusable, encoding_warnings, read_text, resolve_inside, spellings

WORKSPACE_FOLDERS = (".agents/skills", ".claude/skills")
HOME_FOLDER = "~/.agents/skills"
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
    reader: FileReader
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


async def load_skills(workspace: FileReader | None, readable: Readable = bool, *, user_files: bool = False) -> Skills:
    """The workspace's skills, then the user's if wanted. Of two with one name the first counts."""
    return await in_thread(lambda: _load(workspace, readable, user_files))


def _load(workspace: FileReader | None, readable: Readable, user_files: bool) -> Skills:
    skills: dict[str, Skill] = {}
    warnings = []
    for path, reader in _skill_files(workspace, user_files):
        shown = str(path if reader is USER_FILES else path.relative_to(reader.root))
        if len(skills) == MAX_SKILLS:
            warnings.append(f"Only {MAX_SKILLS} skills are loaded: {shown} and those after it were skipped.")
            break
        try:
            skill = _read(reader, path, readable)
        except Unusable as reason:
            warnings.append(f"The skill {shown} was skipped: it {reason}.")
            continue
        warnings += encoding_warnings(shown, skill.description + skill.body)
        first = skills.setdefault(skill.name.lower(), skill)
        if first.folder.name != skill.folder.name:  # the same folder name in another place is an override
            warnings.append(f"The skill {shown} was skipped: {first.folder} has the name {skill.name} too.")
    return Skills(tuple(skills.values()), tuple(map(well_formed, warnings)))


def _skill_files(workspace: FileReader | None, user_files: bool) -> Iterator[tuple[Path, FileReader]]:
    """Each SKILL.md, with the reader that finds it."""
    sources = [(Path(workspace.root, name), workspace) for name in WORKSPACE_FOLDERS] if workspace else []
    sources += [(Path(os.path.expanduser(HOME_FOLDER)), USER_FILES)] if user_files else []
    for parent, reader in sources:
        for folder in reader.entries(str(parent))[0]:
            for path in spellings(reader, parent / folder, "SKILL.md")[:1]:
                yield path, reader


def _read(reader: FileReader, path: Path, readable: Readable) -> Skill:
    root, in_workspace = Path(reader.root), reader is not USER_FILES
    folder = resolve_inside(reader, root, path.parent)
    real = resolve_inside(reader, root, path, readable if in_workspace else bool)
    text, cut = read_text(reader, real, MAX_SKILL_BYTES)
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
        reader=reader,
        folder=folder,
        readable=lambda file: readable((folder.relative_to(root if in_workspace else folder) / file).as_posix()),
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
