"""Making protected patterns hold through links, and warning of those that match nothing. Everything here blocks."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from quintet_actors.state.checkpoint import Contract

from ..files.patterns import Glob

MAX_SEARCHED = 20_000  # entries per pattern: a warning is not worth a walk through a huge tree
_PLAIN_START = re.compile(r"[^*?[{]*(?=/|$)|")


def through_links(contract: Contract, earlier: Contract, root: Path) -> tuple[Contract, tuple[str, ...]]:
    """The contract with its patterns also from where their links lead, and warnings of the idle ones that are new."""
    forms = {glob: (glob, *_past_links(glob, root)) for glob in contract.protect}
    warnings = tuple(
        f"The protected pattern {glob!r} matches nothing in {root}, so it only keeps such a file from being added."
        for glob in contract.protect
        if glob not in earlier.protect and not any(_may_match(Glob(form, str(root)), root) for form in forms[glob])
    )
    return evolve(contract, protect=tuple(dict.fromkeys(form for each in forms.values() for form in each))), warnings


def _past_links(glob: str, root: Path) -> Iterator[str]:
    """The same pattern from where its plain start really is. Snapshots follow no link."""
    start = _PLAIN_START.findall(glob)[0]
    for path in dict.fromkeys([root / start, root / start.lstrip("/")]):
        if (real := Path(os.path.realpath(path))) != path and real.is_relative_to(root):
            yield f"./{real.relative_to(root)}{glob.removeprefix(start)}"


def _may_match(glob: Glob, root: Path) -> bool:
    folders, searched = deque([""]), 0
    while folders:
        folder = folders.popleft()
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                path, searched = folder + entry.name, searched + 1
                if entry.is_dir(follow_symlinks=False):
                    path += "/"
                if searched > MAX_SEARCHED or glob.covers(path):
                    return True
                if path.endswith("/") and entry.name != ".git" and glob.may_reach(path):
                    folders.append(path)
    return False
