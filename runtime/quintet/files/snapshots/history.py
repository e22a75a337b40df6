"""One workspace's snapshots and all that is done with them. Everything here blocks, so it runs in a thread or a worker.

A snapshot's id is "RUN.TREE": the run names the rules that its baseline froze, and the tree names the files.
"""

import json
import marshal
import math
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from attrs import asdict, evolve

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.environment import BEFORE_UNDO, Undone
from quintet_actors.state.facts import Change, ChangeKind

from .. import disk
from ..diffs import ABSENT, Side, unified
from ..disk import display
from ..ignore_rules import IgnoreRules, Scope
from ..patterns import Glob
from .object_store import IGNORED, ObjectStore, gone, run_of, split_entry, tree_of
from .restore import entry_at, restore
from .scan import BYTES_PER_STEP, Listing, Scan
from .unchanged import unchanged_folders

T = TypeVar("T")

# Beyond this a diff only names the files.
MAX_DIFF_CHARACTERS = 8 << 20
# A thread that makes many short system calls takes the interpreter's lock back before the event loop can get it.
STEPS_PER_PAUSE, PAUSE_SECONDS = 400, 0.00005


class TooHeavy(Exception):
    """The job has outgrown its allowance. Nothing of it has taken effect."""


class Snapshots:
    def __init__(self, root: str, directory: Path, skip: Sequence[str], protect: Sequence[str]) -> None:
        self.root, self.directory, self.skip, self.protect = root, directory, skip, protect
        self.may_fork = False
        self._objects: ObjectStore | None = None
        self._listed_for = ""  # the run by whose rules the listings were made
        self._allowance = math.inf
        self._scopes: dict[str, Scope] = {}

    @property
    def is_open(self) -> bool:
        return self._objects is not None

    @property
    def objects(self) -> ObjectStore:
        """Opened on first use, so that a run that only searches stores nothing."""
        self._objects = self._objects or ObjectStore(self.directory)
        return self._objects

    @cached_property
    def _listings(self) -> dict[str, Listing]:
        """What an earlier walk found, so that a new run or process need not read every file again."""
        for (size,) in self.objects.rows("SELECT length(data) FROM listings"):
            self.spend(size // 100)
        stored = [marshal.loads(data) for (data,) in self.objects.rows("SELECT data FROM listings")]
        return {folder: Listing(*fields) for listings in stored for folder, fields in listings.items()}

    @property
    def files_listed(self) -> int:
        return sum(len(listing.names) + 1 for listing in self._listings.values()) if self._listed_for else 0

    def close(self) -> None:
        objects, self._objects = self._objects, None
        if objects:
            objects.close()

    def do(self, job: Callable[..., T], arguments: Sequence[Any], allowance: float = math.inf) -> T:
        """Call `job(self, *arguments)` as one transaction."""
        self._allowance = allowance
        try:
            result = job(self, *arguments)
            if self.is_open:
                self.objects.db.commit()
            return result
        except BaseException as error:
            if self.is_open:
                self.objects.db.rollback()
                vars(self).pop("_listings", None)  # they may vouch for contents that were not stored
                self._listed_for = ""
            if isinstance(error, OSError | sqlite3.Error | zlib.error):
                raise WorkspaceError(display(f"Cannot snapshot {self.root} into {self.directory}: {error}")) from None
            raise

    def spend(self, steps: int) -> None:
        before, self._allowance = self._allowance, self._allowance - steps
        if self._allowance < 0:
            raise TooHeavy
        if before % STEPS_PER_PAUSE < steps:  # never without a limit, which is how the child process works
            time.sleep(PAUSE_SECONDS)

    def baseline(self) -> str:
        rules, known = IgnoreRules(list(self.protect), list(self.skip)), self._listings
        scan = Scan(self.root, self.objects, known, self.spend, gather=True)
        tree, run = scan.run(Scope.above(self.root, rules), {}), os.urandom(8).hex()
        stored = (self.objects.put(json.dumps(value).encode()) for value in (asdict(rules), scan.modes))
        self.objects.rows("INSERT INTO runs VALUES (?, ?, ?)", run, *stored)
        self._listings, self._listed_for = scan.listings, run
        if scan.listings != known:
            self.save_listings()
        return f"{run}.{tree}"

    def save_listings(self) -> None:
        if self._listed_for:
            plain = {folder: tuple(listing) for folder, listing in self._listings.items()}
            self.objects.rows("REPLACE INTO listings (rowid, data) VALUES (1, ?)", marshal.dumps(plain))

    def snapshot(self, baseline: str, running: bool = False) -> str:
        """While the run is `running`, this also notes how it has left the unseen files that it saved."""
        run = run_of(baseline)
        scan = Scan(self.root, self.objects, self._listings, self.spend, gather=False)
        unchanged = unchanged_folders(self.root, self._listings) if self.may_fork and self._listed_for == run else {}
        tree = scan.run(self.scope(run), unchanged)
        self._listings, self._listed_for = scan.listings, run
        for path, *_ in self._unseen(run) if running else ():
            self._note_unseen(run, path)
        return f"{run}.{tree}"

    def changes(self, before: str, after: str) -> list[Change]:
        globs = [Glob(text, self.root) for text in self.protect]
        return sorted((_change(*step, globs) for step in self._steps(before, after)), key=lambda change: change.path)

    def diff(self, before: str, after: str, only: Collection[str] | None, errors: str = "replace") -> str:
        parts, size = [], 0
        for path, old, new in self._steps(before, after):
            if only is None or display(path) in only:
                load = size < MAX_DIFF_CHARACTERS
                parts.append(unified(path, self._side(old, load), self._side(new, load), errors))
                size += len(parts[-1])
        return "".join(parts)

    def write(self, baseline: str | None, path: str, data: bytes) -> None:
        """Replace a file. Its contents are stored first, so that undo can bring back even one that is ignored."""
        run = run_of(baseline or "")
        entry = run and entry_at(self.root, path, self.objects)
        if unseen := run and not self.scope(run).sees(path):
            self.objects.rows("INSERT OR IGNORE INTO unseen VALUES (?, ?, ?, ?)", run, os.fsencode(path), entry, entry)
            self.objects.db.commit()
        with disk.reported("write", path):
            disk.put(self.root, path, data)
        if unseen:
            self._note_unseen(run, path)

    def resume(self, last: str) -> None:
        """Note what has changed since a run's `last` snapshot as someone else's work, which undo must leave."""
        run = run_of(last)
        self.objects.rows("INSERT INTO pauses VALUES (?, ?, ?)", run, last, self.snapshot(last))
        for path, _, left in self._unseen(run):
            if (entry := entry_at(self.root, path, self.objects)) != left:
                self.objects.rows("REPLACE INTO unseen VALUES (?, ?, ?, ?)", run, os.fsencode(path), entry, entry)

    def undo(self, baseline: str, final: str) -> Undone:
        now = self.snapshot(baseline)
        steps = [*self._own_steps(baseline, final), *self._unseen(run_of(baseline))]
        touched = {path for path, *_ in self._steps(baseline, now)}
        if any(path in touched for path, *_ in steps):  # else an earlier undo's checkpoint would be lost
            self.save_checkpoint(BEFORE_UNDO, now)
        return self._restore(baseline, steps)

    def revert(self, wanted: str, now: str, paths: Collection[str]) -> Undone:
        """Take these paths from one snapshot back to another."""
        return self._restore(wanted, [step for step in self._steps(wanted, now) if display(step[0]) in paths])

    def save_checkpoint(self, name: str, snapshot: str) -> None:
        self.objects.rows("REPLACE INTO checkpoints VALUES (?, ?)", name, snapshot)

    def checkpoints(self) -> dict[str, str]:
        return dict(self.objects.rows("SELECT name, snapshot FROM checkpoints"))

    def _restore(self, snapshot: str, steps: list[tuple[str, str, str]]) -> Undone:
        folders = self.folders(run_of(snapshot))
        self.objects.db.commit()  # what is about to be overwritten is safe first
        return restore(self.root, self.objects, steps, folders)

    def _steps(self, before: str, after: str) -> Iterator[tuple[str, str, str]]:
        for step in self.objects.differences(tree_of(before), tree_of(after)):
            self.spend(4)
            if not any(f"{step[0]}/".startswith(f"{path}/") for path in self.skip):
                yield step

    def _own_steps(self, baseline: str, final: str) -> list[tuple[str, str, str]]:
        """What a run changed while it ran. A file that others changed in a pause goes back no further than that."""
        pauses = self.objects.rows("SELECT stopped, resumed FROM pauses WHERE run = ? ORDER BY rowid", run_of(baseline))
        marks = [baseline, *chain.from_iterable(pauses), final]
        steps: dict[str, tuple[str, str]] = {}
        for start, end in zip(marks[::2], marks[1::2], strict=True):
            for path, old, new in self._steps(start, end):
                first, left = steps.get(path, (old, old))
                steps[path] = first if left == old else old, new
        return [(path, old, new) for path, (old, new) in steps.items() if old != new]

    def _unseen(self, run: str) -> list[tuple[str, str, str]]:
        rows = self.objects.rows("SELECT path, before, after FROM unseen WHERE run = ?", run)
        return [(os.fsdecode(path), before, after) for path, before, after in rows]

    def _note_unseen(self, run: str, path: str) -> None:
        query = "UPDATE unseen SET after = ? WHERE after != ? AND run = ? AND path = ?"
        entry = entry_at(self.root, path, self.objects)
        self.objects.rows(query, entry, entry, run, os.fsencode(path))

    def _side(self, entry: str, load: bool) -> Side:
        if not entry:
            return ABSENT
        mode, digest = split_entry(entry)
        data = self.objects.get(digest) if load else None
        self.spend(16 * len(data or b"") // BYTES_PER_STEP)  # matching lines is slower than reading them
        return Side(mode, data)

    def scope(self, run: str) -> Scope:
        """The ignore rules that a run's baseline froze."""
        if run not in self._scopes:
            rules = IgnoreRules(**self._of_run(run, "rules"))
            self._scopes[run] = Scope.above(self.root, evolve(rules, skip=sorted({*rules.skip, *self.skip})))
        return self._scopes[run]

    def folders(self, run: str) -> dict[str, int]:
        """The modes of the folders that were there at a run's baseline."""
        return dict(self._of_run(run, "folders"))

    def _of_run(self, run: str, column: str) -> Any:
        for (digest,) in self.objects.rows(f"SELECT {column} FROM runs WHERE run = ?", run):
            return json.loads(self.objects.need(digest))
        raise gone()


def _kind(old: str, new: str) -> ChangeKind:
    return ChangeKind.MODIFIED if old and new else ChangeKind.ADDED if new else ChangeKind.DELETED


def _change(path: str, old: str, new: str, globs: Sequence[Glob]) -> Change:
    return Change(
        path=display(path),
        kind=_kind(old, new),
        ignored=(new or old).endswith(IGNORED),
        protected_by=tuple(glob.text for glob in globs if glob.covers(path)),
    )
