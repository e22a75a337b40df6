"""Which of a workspace's files are as a model left them, and what was there before. It blocks.

A row is found by a path and its entry, so it holds for as long as the file has that content: through undo and redo,
and in any session. The user's own edit gives the file another entry, which has no row.
"""

import json
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from quintet_actors.errors import SnapshotGone, WorkspaceError
from quintet_actors.state.yardstick import Edit, Version

from ...util.variables import find_program
from ..patterns import Glob
from ..placement import Placement
from ..repository import ask_git, head_commit
from . import installed
from .entries import PLACE, plain, status_at
from .history import Snapshots
from .journal import Edit as JournalEdit
from .journal import Kind
from .object_store import UNCHECKED, ObjectStore, Trees, digest_of, run_of, split_entry, tree_of
from .patched import Patches, last_install
from .scan import BYTES_PER_STEP

Step = tuple[str, str, str]  # a path, with its entries before and after
# The marks: HEAD when a model last acted; whether one has since a run last ended; the installed files at a baseline.
_HEAD, _ACTED, _INSTALLED = "head", "acted", "installed"
_FIRST_HEAD = "head before {}"  # HEAD when a run began
_MAX_PATHS = 200  # on one command line
_LEFT_TO_JOBS = "left to jobs"  # the last snapshot of a run whose jobs lived on
JOBS_ENDED = "jobs-ended"  # a file whose time is when they had all ended
_BEGAN, _LAST_RUN = "began {}", "last run"  # the time of a run's baseline; the latest baseline
_INSTALLS = "installs {}"  # a run's node_modules, and when each install in them ended
_IGNORED = "ignored"
_NOT_KEPT = f"100644-{digest_of(b'a file that was never read')}{UNCHECKED}"
_PACKAGES = "packages"  # the mark that lists the installed ones, as of the last baseline
_PATCHED = "patched at "  # and the file's time, since an installer that writes the same content ends the patch
_LIKE_YARDSTICK = re.compile(r"test|spec|check|verif|config|makefile|\.(toml|json|ini|cfg|pth|sh)$", re.IGNORECASE)
# Other ignored files, such as databases and logs, decide no check, and may be large.
_MAY_STEER = re.compile(r"\.(py|pth|[cm]?[jt]sx?|sh|mk|ini|cfg|toml|json|ya?ml)$|rc$|[mM]akefile$|test|spec")


def note(snapshots: Snapshots, steps: Iterable[Step]) -> None:
    """A model has acted, and made these changes."""
    _add(snapshots, steps, "")
    if not snapshots.is_copy:
        snapshots.objects.set_mark(_ACTED, True)
        snapshots.objects.set_mark(_HEAD, head_commit(Path(snapshots.root)))


def adopt_commits(snapshots: Snapshots) -> None:
    """What was committed since a model last acted is the user's."""
    objects, root = snapshots.objects, Path(snapshots.root)
    if snapshots.is_copy or snapshots.journal.records(f"acting_from IS NOT NULL AND kind = '{Kind.RUN}'"):
        return
    if (left := objects.mark(_HEAD)) is None or (head := head_commit(root)) == left:
        return
    if head and objects.rows("SELECT 1 FROM provenance LIMIT 1"):
        query = ("diff-tree", "--relative", left, head) if left else ("ls-tree", head)
        names = ask_git(find_program("git", root), {}, root, query[0], "-r", "-z", "--name-only", *query[1:])
        for path in names.split("\0"):
            objects.rows("UPDATE provenance SET finished = entry, trusted = entry WHERE path = ?", os.fsencode(path))
    objects.set_mark(_HEAD, head)


def last_commit(snapshots: Snapshots, run: str, paths: Sequence[str]) -> str:
    """The latest commit to any of these files since a run began, if there is one."""
    root, first = Path(snapshots.root), snapshots.objects.mark(_FIRST_HEAD.format(run))
    if not (first and paths) or head_commit(root) == first:
        return ""
    query = ("--literal-pathspecs", "rev-list", "-1", "--abbrev-commit", f"{first}..HEAD", "--", *paths[:_MAX_PATHS])
    with suppress(WorkspaceError):
        return ask_git(find_program("git", root), {}, root, *query).strip()
    return ""


def begin(snapshots: Snapshots, baseline: str, placement: Placement) -> None:
    """At a baseline: record the installed runners, and forget the files that have become the user's."""
    objects = snapshots.objects
    adopt_commits(snapshots)
    if not snapshots.is_copy and (head := head_commit(Path(snapshots.root))):
        objects.set_mark(_FIRST_HEAD.format(run_of(baseline)), head)
    listing = _note_installed(snapshots, placement, acted=bool(objects.mark(_ACTED)))
    objects.set_mark(_INSTALLED, installed.dump(listing))
    if objects.mark(_ACTED) and (last := objects.mark(_LAST_RUN)):
        note_patches(snapshots, last, placement)
    objects.set_mark(_LAST_RUN, baseline)
    patches = Patches(placement, snapshots.spend)
    objects.set_mark(_PACKAGES, json.dumps(sorted(patches.packages())))
    objects.set_mark(_BEGAN.format(run_of(baseline)), patches.mark())
    if folders := patches.node_folders():
        objects.set_mark(_INSTALLS.format(run_of(baseline)), json.dumps([folders, []]))
    live = {
        os.fsencode(path) for path, entry, *row in _matching(snapshots, baseline, placement) if {*row[:2]} != {entry}
    }
    for (path,) in objects.rows("SELECT DISTINCT path FROM provenance"):
        if path not in live:
            objects.rows("DELETE FROM provenance WHERE path = ?", path)


def edits(snapshots: Snapshots, baseline: str | None, now: str | None, placement: Placement) -> list[Edit]:
    """See `Files.edits`."""
    if not snapshots.exists:
        return []
    objects, journal = snapshots.objects, snapshots.journal
    if not snapshots.is_copy:
        note_jobs(snapshots, last_time=False)
    adopt_commits(snapshots)
    if baseline or objects.mark(_ACTED):
        _note_installed(snapshots, placement, acted=True)
    record = journal.find(run_of(baseline)) if baseline else None
    steps = journal.net(journal.edits_of([record])) if record else []
    _add(snapshots, steps, "")  # the baseline of another run, beside a private copy, may have dropped them
    own, rows = {step.path for step in steps}, {path: row for path, *row in _matching(snapshots, now, placement)}
    globs = [Glob(text, snapshots.root) for text in snapshots.protect]
    return [
        Edit(
            path=path,
            now=_version(entry),
            finished=_version(finished),
            trusted=_version(trusted),
            own=path in own,
            ignored=kind == _IGNORED,
            installed=kind == _INSTALLED or kind.startswith(_PATCHED),
            patched=kind.startswith(_PATCHED),
            protected_by=tuple(glob.text for glob in globs if glob.covers(path)),
        )
        for path, (entry, finished, trusted, kind) in sorted(rows.items())
        if path in own or not entry == finished == trusted
    ]


def note_install(snapshots: Snapshots, run: str, steps: Iterable[Step]) -> None:
    """After a call: remember when an installer finished, since the next one overwrites its receipt."""
    folders, times = _installs(snapshots.objects, run)
    if folders := sorted({*folders, *(path for path, *_ in steps if path.endswith("node_modules"))}):
        times = sorted({*times, last_install(snapshots.root, folders)})
        snapshots.objects.set_mark(_INSTALLS.format(run), json.dumps([folders, times]))


def _installs(objects: ObjectStore, run: str) -> tuple[list[str], list[int]]:
    folders, times = json.loads(objects.mark(_INSTALLS.format(run)) or "[[], []]")
    return folders, times


def note_patches(snapshots: Snapshots, baseline: str, placement: Placement) -> bool:
    """See `Files.note_patches`."""
    return any(_note_patches(snapshots, baseline, placement).values())


def _note_patches(snapshots: Snapshots, baseline: str, placement: Placement) -> dict[str, bool]:
    """The patched files that no snapshot sees, and whether each needed a row. Those of the runners have theirs."""
    objects, run = snapshots.objects, run_of(baseline)
    if (began := objects.mark(_BEGAN.format(run))) is None:
        return {}
    patches, packages = Patches(placement, snapshots.spend), set(json.loads(objects.mark(_PACKAGES) or "[]"))
    if not (found := set(patches.since(began, packages, _installs(objects, run)[1]))):
        return {}
    runners = installed.scan(placement, objects, installed.load(objects.mark(_INSTALLED)), snapshots.spend)
    with suppress(SnapshotGone):
        found = {path for path in found if not snapshots.scope(run).sees(path)}
    for path in found - runners.keys():
        _add(snapshots, [(path, "", installed.entry_in(placement, path, objects))], f"{_PATCHED}{patches.time(path)}")
    return {path: path not in runners for path in found}


def _journal_patches(snapshots: Snapshots, baseline: str, placement: Placement) -> None:
    """Make a command's patches the run's edits, so that its result and its undo name them."""
    journal, found = snapshots.journal, _note_patches(snapshots, baseline, placement)
    for record in journal.records("name = ? AND kind != ?", run_of(baseline), Kind.COPY.value) if found else ():
        paths = sorted(found.keys() - {edit.path for edit in journal.edits_of([record], undone_too=True)})
        entries = {path: installed.entry_in(placement, path, snapshots.objects) for path in paths}
        journal.add(record, [JournalEdit(path, _NOT_KEPT, now + UNCHECKED) for path, now in entries.items() if now])


def sign_off(snapshots: Snapshots, finished: Sequence[Edit], trusted: Sequence[Edit]) -> None:
    for column, signed in ("finished", [*finished, *trusted]), ("trusted", trusted):
        for edit in signed:
            query = f"UPDATE provenance SET {column} = entry WHERE path = ? AND entry = ?"
            snapshots.objects.rows(query, os.fsencode(edit.path), edit.now.id if edit.now else "")


def end(snapshots: Snapshots, baseline: str, placement: Placement, byproducts: Collection[str], has_jobs: bool) -> None:
    """A run has ended. What is installed from now on is the user's doing, unless a job of the model's lives on."""
    _note_installed(snapshots, placement, acted=True)
    _journal_patches(snapshots, baseline, placement)
    snapshots.objects.set_mark(_ACTED, has_jobs)
    if has_jobs:
        (snapshots.directory / JOBS_ENDED).unlink(missing_ok=True)
        snapshots.objects.set_mark(_LEFT_TO_JOBS, snapshots.snapshot(baseline))
    for path in byproducts:
        snapshots.objects.rows("UPDATE provenance SET finished = entry WHERE path = ?", os.fsencode(path))


def note_jobs(snapshots: Snapshots, *, last_time: bool) -> None:
    """What has changed since a run left jobs behind, and while they lived, may be theirs. Undo still leaves it."""
    objects, ended = snapshots.objects, math.inf
    if (left := objects.mark(_LEFT_TO_JOBS)) is None:
        return
    with suppress(OSError):
        ended = (snapshots.directory / JOBS_ENDED).stat().st_mtime_ns
    now = None
    with suppress(SnapshotGone):
        now = snapshots.snapshot(left)
        for path, before, after in list(snapshots.differences(tree_of(left), tree_of(now))):
            if (status := status_at(snapshots.root, path)) is None or status.st_ctime_ns <= ended:
                _add(snapshots, [(path, before, after)], "")
                query = "UPDATE provenance SET finished = entry WHERE path = ? AND entry = ?"  # it is no run's work
                objects.rows(query, os.fsencode(path), plain(after))
    objects.set_mark(_LEFT_TO_JOBS, None if last_time or ended < math.inf else now)


def appended(snapshots: Snapshots, before: str, after: str, paths: Collection[str]) -> list[str]:
    """See `Files.appended`."""
    grown = []
    for path, *entries in snapshots.differences(tree_of(before), tree_of(after)):
        if path in paths and all(entries):
            old, new = (snapshots.objects.get(split_entry(entry)[1]) for entry in entries)
            snapshots.spend(len(new or b"") // BYTES_PER_STEP)
            if old is not None and new is not None and len(new) > len(old) and new.startswith(old):
                grown.append(path)
    return grown


def contents(snapshots: Snapshots, version: Version) -> bytes | None:
    return snapshots.objects.get(split_entry(version.id)[1])


def entries(objects: ObjectStore) -> list[str]:
    """The entries whose contents must be kept."""
    rows = objects.rows("SELECT finished, trusted FROM provenance WHERE entry != finished OR entry != trusted")
    runners = installed.load(objects.mark(_INSTALLED)).values()
    return [*(entry for row in rows for entry in row if entry), *(entry for _, entry in runners)]


def is_needed(objects: ObjectStore) -> bool:
    """Whether there is unfinished work, or a change that nobody vouched for to a file that looks like yardstick."""
    rows = objects.rows("SELECT path, entry != finished FROM provenance WHERE entry != finished OR entry != trusted")
    return any(unfinished or _LIKE_YARDSTICK.search(os.fsdecode(path)) for path, unfinished in rows)


def _add(snapshots: Snapshots, steps: Iterable[Step], kind: str) -> None:
    objects = snapshots.objects
    for path, before, after in steps:
        name, old, new, entry = os.fsencode(path), plain(before), plain(after), after or before
        if entry.endswith(UNCHECKED) and (entry.startswith(PLACE) or not _MAY_STEER.search(path)):
            continue
        snapshots.spend(4)
        earlier = objects.rows("SELECT finished, trusted FROM provenance WHERE path = ? AND entry = ?", name, old)
        flagged = _IGNORED if entry != plain(entry) else ""
        objects.rows(_ADD, name, new, *(earlier[0] if earlier else (old, old)), kind or flagged)


# A row that is there stands, so that work which was signed off in a private copy stays so when it lands.
_ADD = """
INSERT INTO provenance VALUES (?, ?, ?, ?, ?)
ON CONFLICT (path, entry) DO UPDATE SET kind = excluded.kind WHERE excluded.kind NOT IN ('', 'ignored')
"""


def _note_installed(snapshots: Snapshots, placement: Placement, *, acted: bool) -> installed.Listing:
    stored = snapshots.objects.mark(_INSTALLED)
    before = installed.load(stored)
    listing = installed.scan(placement, snapshots.objects, before, snapshots.spend)
    if acted and stored is not None:
        steps = [(path, before.get(path, (0, ""))[1], listing.get(path, (0, ""))[1]) for path in {*before, *listing}]
        _add(snapshots, [step for step in steps if step[1] != step[2]], _INSTALLED)
    return listing


def _matching(snapshots: Snapshots, snapshot: str | None, placement: Placement) -> Iterator[Sequence[str]]:
    """The rows that hold for the files as they are, which `snapshot` saves reading."""
    objects, patches = snapshots.objects, Patches(placement, snapshots.spend)
    trees = Trees(objects, tree_of(snapshot or ""))

    @cache
    def entry_now(path: str) -> str:
        snapshots.spend(4)
        return plain(trees.entry(path)) or installed.entry_in(placement, path, objects)

    for name, entry, *rest in objects.rows("SELECT path, entry, finished, trusted, kind FROM provenance"):
        patched_at = rest[-1].partition(_PATCHED)[2]
        if entry == entry_now(path := os.fsdecode(name)) and (not patched_at or int(patched_at) == patches.time(path)):
            yield path, entry, *rest


def _version(entry: str) -> Version | None:
    return Version(entry) if entry else None
