"""What a repository is made of and where it starts, as lines with the most telling first."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from quintet_actors.ports.files import FileReader

from .files import Readable
from .retrieval import content

# So few files are simply named.
MAX_NAMED_FILES = 30
MAX_FOLDERS, MAX_KINDS, MAX_SUBFOLDERS, MAX_ENTRY_POINTS = 20, 5, 8, 15
# Deeper than packages/app/src/main.ts, a file of such a name belongs to a part and not to the whole.
MAX_ENTRY_DEPTH = 3

_ENTRY_POINT = re.compile(
    r"readme(\.\w+)?|pyproject\.toml|setup\.py|package\.json|cargo\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?"
    r"|cmakelists\.txt|makefile|justfile|gemfile|composer\.json|mix\.exs|dockerfile|.*\.sln"
    r"|(__main__|main|cli|app|server|manage)\.(py|[jt]sx?|go|rs|c|cc|cpp|java|kt|rb|swift)|lib\.rs|program\.cs",
    re.IGNORECASE,
)
_SCRIPT_INDEX = re.compile(r"(src/|lib/)?index\.[cm]?[jt]sx?")
_BYSTANDER = re.compile(r"(^|/)(\.|_?(tests?|examples?|fixtures?|docs?|vendor)/)|/readme", re.IGNORECASE)
_MAKE_TARGET = re.compile(r"^([A-Za-z][\w-]*) *:(?![:=])", re.MULTILINE)


def summary(files: Sequence[str], whole: bool, readable: Readable) -> list[str]:
    if len(files) <= MAX_NAMED_FILES:
        return [", ".join(filter(readable, files))]
    kinds = Counter(os.path.splitext(path)[1] for path in files[:: 1 + len(files) // 5000])  # a sample tells shares
    common = ", ".join(kind for kind, _ in kinds.most_common(MAX_KINDS) if kind)
    top = filter(readable, takewhile(lambda path: "/" not in path, files))
    named = ", ".join(islice((name for name in top if name[0] != "."), MAX_NAMED_FILES))
    return [f"{'' if whole else 'Over '}{len(files):,} files, mostly {common}.", named, *_folders(files)]


def _folders(files: Sequence[str]) -> Iterator[str]:
    inside: dict[str, Counter[str]] = {}
    for folder, count in Counter(path.rpartition("/")[0] for path in files).items():
        top, below, *_ = *folder.split("/"), ""
        if top:
            inside.setdefault(top, Counter())[below] += count
    for top in sorted(inside, key=lambda top: -inside[top].total())[:MAX_FOLDERS]:
        largest = [f"{name}/" for name, _ in inside[top].most_common(MAX_SUBFOLDERS) if name]
        yield " ".join([f"{top}/ ({inside[top].total():,})", *largest])


def entry_points(reader: FileReader, files: Sequence[str], readable: Readable) -> list[str]:
    """Manifests with the commands that they define, and main files. Where all files are named, only the commands."""
    shallow = takewhile(lambda path: path.count("/") <= MAX_ENTRY_DEPTH, files[:20_000])
    found = (path for path in shallow if _is_entry_point(path) and readable(path))
    described = ((path, _commands(reader, path)) for path in islice(found, MAX_ENTRY_POINTS))
    return [path + commands for path, commands in described if commands or len(files) > MAX_NAMED_FILES]


def _is_entry_point(path: str) -> bool:
    named = _ENTRY_POINT.fullmatch(path.rpartition("/")[2]) or _SCRIPT_INDEX.fullmatch(path)
    return bool(named) and not _BYSTANDER.search(path)


def _commands(reader: FileReader, path: str) -> str:
    names: list[str] = []
    if path in ("pyproject.toml", "package.json", "Makefile"):
        text = content(reader, path).decode("utf-8-sig", "replace")
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if path == "pyproject.toml":
                names = [f"{name} = {target}" for name, target in tomllib.loads(text)["project"]["scripts"].items()]
            elif path == "package.json":
                names = list(json.loads(text)["scripts"].keys())
            else:
                names = list(dict.fromkeys(_MAKE_TARGET.findall(text)))
    return f", which defines: {', '.join(names[:MAX_ENTRY_POINTS])}" if names else ""
