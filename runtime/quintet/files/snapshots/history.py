"""One workspace's snapshots. Everything here blocks, so it runs in a thread or a worker.

A snapshot's id is "RUN.TREE": the run names the rules that its baseline froze, and the tree names the files.
"""

import json
import marshal
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from attrs import asdict, evolve

from quintet_actors.errors import SnapshotGone, WorkspaceError
from quintet_actors.state.facts import Change, ChangeKind

from ..disk import display
from ..ignore_rules import IgnoreRules, Scope
from ..patterns import Glob
from .entries import plain
from .journal import Journal
from .layered import LayeredScan, Layers
from .object_store import FILE, IGNORED, Damaged, ObjectStore, gone, is_damage, run_of, set_aside, tree_of
from .rescan import Rescan, Watch
from .scan import Listing, Scan, mark_of
from .unchanged import MAX_FORKS, folders_as_listed, unchanged_folders

T = TypeVar("T")

# A thread that makes many short system calls takes the interpreter's lock back before the event loop can get it.
STEPS_PER_PAUSE, PAUSE_SECONDS = 400, 0.00005
INDEX_BYTES_PER_STEP = 100  # about one file of a checkout
LISTINGS_VERSION = 1  # stored listings of any other are not used, so the next walk reads the files again
_TRACKED = "tracked and ignored"  # a mark


class TooHeavy(Exception):
    """The job has outgrown its allowance. Nothing of it has taken effect."""


class Snapshots:
    def __init__(
        self,
        root: str,
        directory: Path,
        skip: Sequence[str],
        protect: Sequence[str],
        is_copy: bool = False,
        layers: Layers | None = None,
    ) -> None:
        self.root, self.directory, self.skip, self.protect = root, directory, skip, protect
        self.layers, self.written = layers, layers.written if layers else root
        self.may_fork = False
        self.is_copy = is_copy  # `root` is a private copy, and `directory` the store of its workspace
        self._objects: ObjectStore | None = None
        self._listed_for = ""  # the run by whose rules the listings were made
        self._allowance = math.inf
        self._scopes: dict[str, Scope] = {}
        self.watch = Watch(root)
        self.watch.watcher.failed |= layers is not None  # it would have to watch the folders that no walk enters
        self.was_quick = False  # the last look
        self.files_listed = 0  # by the last walk

    @property
    def is_open(self) -> bool:
        return self._objects is not None

    @property
    def objects(self) -> ObjectStore:
        """Opened on first use, so that a run that only searches stores nothing."""
        self._objects = self._objects or ObjectStore(self.directory, Path(self.root))
        return self._objects

    @property
    def is_listed(self) -> bool:
        """Whether `listings` are from a look that this has taken."""
        return bool(self._listed_for)

    @property
    def exists(self) -> bool:
        return self.is_open or (self.directory / FILE).exists()

    @property
    def journal(self) -> Journal:
        return Journal(self.objects)

    @cached_property
    def listings(self) -> dict[str, Listing]:
        """What the last look found, by folder."""
        return {} if self.is_copy else self.stored_listings()

    def stored_listings(self) -> dict[str, Listing]:
        """What an earlier walk found, so that a new run or process need not read every file again."""
        for (size,) in self.objects.rows("SELECT length(data) FROM listings"):
            self.spend(size // 100)
        try:
            stored = [marshal.loads(data) for (data,) in self.objects.rows("SELECT data FROM listings")]
            usable = [each[1] for each in stored if isinstance(each, tuple) and each[0] == LISTINGS_VERSION]
            return {folder: Listing(*fields) for listings in usable for folder, fields in listings.items()}
        except (EOFError, ValueError, TypeError) as error:
            raise Damaged(error) from None

    @property
    def whole_tree(self) -> str:
        """The tree of the last walk, with the ignored files that are recorded for undo."""
        return self.listings[""].trees[1]

    def listed_entry(self, path: str) -> str | None:
        """What the last look found at a path, if it found a file."""
        folder, slash, name = path.rpartition("/")
        listing = self.listings.get(folder + slash) if self.is_listed else None
        return listing.entries[listing.names.index(name)] if listing and name in listing.names else None

    def close(self) -> None:
        self.watch.close()
        objects, self._objects = self._objects, None
        if objects:
            objects.close()

    def do(self, job: Callable[..., T], arguments: Sequence[Any], allowance: float = math.inf) -> T:
        """Call `job(self, *arguments)` as one transaction."""
        self._allowance = allowance
        try:
            result = job(self, *arguments)
            if self.is_open:
                self.objects.rest()
                self.objects.commit()
            return result
        except BaseException as error:
            if self.is_open:
                with suppress(sqlite3.Error):
                    self.objects.rollback()
            vars(self).pop("listings", None)  # they may vouch for contents that were not stored
            self._listed_for, self.files_listed = "", 0
            self.watch.close()
            if is_damage(error):
                raise self._set_aside(error) from None
            if isinstance(error, OSError | sqlite3.Error):
                raise self._failure(error) from None
            raise

    def _failure(self, error: BaseException) -> WorkspaceError:
        cause = str(error)
        if getattr(error, "sqlite_errorname", "") == "SQLITE_IOERR_WRITE":
            cause += " (the disk or a quota may be full)"
        return WorkspaceError(display(f"Cannot snapshot {self.root} into {self.directory}: {cause}"))

    def _set_aside(self, damage: BaseException) -> WorkspaceError:
        self.close()
        self._scopes.clear()
        try:
            aside = set_aside(self.directory)
        except OSError as error:
            return self._failure(error)
        return SnapshotGone(display(f"The snapshots of {self.root} were damaged ({damage}), and are now in {aside}."))

    def finish_here(self) -> None:
        """The job is about to change the workspace, so it can no longer start over in a child process."""
        self._allowance = math.inf

    def finish_elsewhere(self) -> None:
        """What the job does next is too heavy for a thread."""
        if self._allowance < math.inf:
            raise TooHeavy

    def spend(self, steps: int) -> None:
        before, self._allowance = self._allowance, self._allowance - steps
        if self._allowance < 0:
            raise TooHeavy
        if before % STEPS_PER_PAUSE < steps:  # never without a limit, which is how the child process works
            time.sleep(PAUSE_SECONDS)

    def baseline(self, quick: bool = False) -> str:
        """With `quick`, later looks may be quick ones.

        Which tracked files are ignored is taken from the last baseline, if git's index and the lists are as they were.
        """
        index, objects, run = None, self.objects, os.urandom(8).hex()
        with suppress(OSError):
            index = mark_of(status := os.stat(f"{self.root}/.git/index"))
            self.spend(status.st_size // INDEX_BYTES_PER_STEP)  # a large checkout goes to the child before git is asked
        last_index, lists, tracked = json.loads(objects.mark(_TRACKED) or "[null, null, null]")
        tracked = tracked if index and index == last_index else None
        rules, scan = self._first_walk(run, tracked, quick)
        if tracked is not None and rules.key_of_lists != lists:
            rules, scan = self._first_walk(run, None, quick)
        objects.set_mark(_TRACKED, json.dumps([index, rules.key_of_lists, rules.tracked.get("")]))
        stored = (objects.put(json.dumps(value).encode()) for value in (asdict(rules), scan.modes))
        objects.rows("INSERT INTO runs VALUES (?, ?, ?)", run, *stored)
        return self._last(run)

    def _first_walk(self, run: str, tracked: list[str] | None, quick: bool) -> tuple[IgnoreRules, Scan]:
        """A run's first, which gathers its rules."""
        rules, objects = IgnoreRules(list(self.protect), list(self.skip)), self.objects
        # A watched folder's files must be looked at after it is watched, and a thread must count its steps.
        ahead = self.may_fork and not quick
        self.watch.close()
        self.watch.changed({})
        with ThreadPoolExecutor(1) as beside:
            asked = beside.submit(rules.gather_repository, self.root, "", tracked)
            known = self.listings
            objects.run, clean = None, {} if self.is_copy else objects.borrow(Path(self.root), self.spend)
            verified = folders_as_listed(self.root, known, 0) if ahead and tracked is None else set()
            asked.result()
        if ahead and tracked is not None:  # git has left the other cores free
            verified = folders_as_listed(self.root, known, MAX_FORKS)
        objects.rows("UPDATE large SET run = NULL WHERE run IS NOT NULL")  # this run may need them too
        scan = Scan(self.root, objects, known, self.spend, self.watch.watcher if quick else None, gather=True)
        scan.clean, scan.verified = clean, verified
        self._run(scan, Scope.above(self.root, rules), run, {})
        if scan.listings != known:
            self.save_listings()
        return rules, scan

    def write_ahead(self) -> None:
        self.objects.write_ahead()

    def save_listings(self) -> None:
        if self.is_listed and not self.is_copy:
            data = {folder: tuple(listing) for folder, listing in self.listings.items()}
            self.objects.rows(
                "REPLACE INTO listings (rowid, data) VALUES (1, ?)", marshal.dumps((LISTINGS_VERSION, data))
            )

    def snapshot(self, baseline: str, quick: bool = False) -> str:
        """Look at the workspace under a run's rules. This is the one place that asks what has changed.

        A `quick` look goes by what the kernel has reported, where it can. See `unreported` for what that misses.
        """
        self.objects.run = run = run_of(baseline)
        scope, watch = self.scope(run), self.watch
        changed = watch.changed(self.listings)
        self.was_quick = quick and changed is not None and self._listed_for == run
        if changed and self._listed_for == run:  # also before a walk, which trusts times that a memory map may keep
            rescan = Rescan(self.root, self.objects, self.listings, self.spend, watch.watcher)
            self.was_quick &= rescan.update(scope, changed, watch)
        if not self.was_quick:
            self._walk(scope, run, watched=watch.is_on or (quick and watch.is_worth_it(self.listings)))
        return self._last(run)

    def look_unless_listed(self, snapshot: str) -> None:
        """Have `listings` by the rules of a snapshot's run."""
        if self._listed_for != run_of(snapshot):
            self.snapshot(snapshot)

    def _walk(self, scope: Scope, run: str, *, watched: bool) -> None:
        parts, watcher = (self.root, self.objects, self.listings, self.spend), self.watch.watcher if watched else None
        scan = LayeredScan(self.layers, *parts) if self.layers else Scan(*parts, watcher)
        may_skip = self.may_fork and self._listed_for == run and watched == self.watch.is_on
        self._run(scan, scope, run, unchanged_folders(self.root, self.listings) if may_skip else {})

    def _run(self, scan: Scan, scope: Scope, run: str, unchanged: dict[str, Listing]) -> None:
        scan.run(scope, unchanged)
        self.listings, self._listed_for, self.was_quick = scan.listings, run, False
        self.files_listed = sum(len(listing.names) + 1 for listing in scan.listings.values())
        if scan.watcher:
            self.watch.follow(scan)

    def _last(self, run: str) -> str:
        return f"{run}.{self.listings[''].trees[0]}"

    def changes(self, before: str, after: str) -> list[Change]:
        globs = [Glob(text, self.root) for text in self.protect]
        found = self.differences(tree_of(before), tree_of(after))
        return sorted((_change(*each, globs) for each in found), key=lambda change: change.path)

    def differences(self, before: str, after: str) -> Iterator[tuple[str, str, str]]:
        """Each file's path with its entries in two trees, where they differ. Quintet's own files are left out."""
        for path, old, new in self.objects.differences(before, after):
            self.spend(4)
            if plain(old) != plain(new) and not any(f"{path}/".startswith(f"{own}/") for own in self.skip):
                yield path, old, new

    def save_checkpoint(self, name: str, snapshot: str) -> None:
        self.objects.rows("REPLACE INTO checkpoints VALUES (?, ?)", name, snapshot)

    def checkpoints(self) -> dict[str, str]:
        return dict(self.objects.rows("SELECT name, snapshot FROM checkpoints"))

    def scope(self, run: str) -> Scope:
        """The ignore rules that a run's baseline froze."""
        if run not in self._scopes:
            rules = IgnoreRules(**self._of_run(run, "rules"))
            self._scopes[run] = Scope.above(self.root, evolve(rules, skip=sorted({*rules.skip, *self.skip})))
        return self._scopes[run]

    def protect_in(self, run: str) -> None:
        """Add the protected patterns to a run's rules."""
        rules = self._of_run(run, "rules")
        if added := [glob for glob in self.protect if glob not in rules["protect"]]:
            digest = self.objects.put(json.dumps(rules | {"protect": rules["protect"] + added}).encode())
            self.objects.rows("UPDATE runs SET rules = ? WHERE run = ?", digest, run)
            self._scopes.pop(run, None)
            self._listed_for = ""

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
