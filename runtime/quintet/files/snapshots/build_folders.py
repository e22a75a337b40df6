"""Keeping what people put by hand in ignored build folders, which no walk enters. It blocks.

A few hundred of their files are stored when a run first writes, and those that are gone at its end are its removals.
"""

import marshal
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .entries import entry_at, status_at
from .history import Snapshots
from .journal import Edit, Record
from .keeping import BUILD_FOLDERS, REMADE_FILES
from .object_store import UNCHECKED, ObjectStore
from .scan import BYTES_PER_STEP, COARSE_TICK_NS, mark_of

MAX_FILES, MAX_BYTES = 500, 32 << 20  # of all such folders together
MAX_LOOKED_AT = 5000
_KEPT, _KEPT_FOR = "build folders", "build folders kept for"  # the marks: a `_Kept`, and a run's id until it ends


class _Kept(NamedTuple):
    record: int
    files: dict[str, tuple[int | None, str]]  # by path, the mark and the entry
    whole: dict[str, bool]  # by folder, whether all its files are there


def keep(snapshots: Snapshots, record: Record, run_id: str) -> None:
    """Store each folder whole if it fits, and else the files at its top. Nothing happens if this run has done so."""
    objects = snapshots.objects
    if objects.mark(_KEPT_FOR) == run_id:
        return
    note_removals(snapshots)
    known, kept = _load(objects).files, _Kept(record.number, {}, {})
    settled, room, looks = time.time_ns() - COARSE_TICK_NS, MAX_BYTES, MAX_LOOKED_AT
    places = [
        folder + name
        for folder, listing in snapshots.listings.items()
        for name, entry in listing.places.items()
        if entry
    ]
    for folder in sorted((path for path in places if os.path.basename(path) in BUILD_FOLDERS), key=len):
        count = MAX_FILES - len(kept.files)
        seen = dict(islice(_entries(snapshots, folder), limit := min(looks, 2 * count + 10)))
        snapshots.spend(len(seen))
        looks -= len(seen)
        found = {path: status for path, status in seen.items() if status}
        fits = len(seen) < limit and len(found) <= count and sum(each.st_size for each in found.values()) <= room
        for path in sorted(found, key=lambda path: found[path].st_size):
            size, mark = found[path].st_size, mark_of(found[path])
            if (fits or os.path.dirname(path) == folder) and size <= room and len(kept.files) < MAX_FILES:
                room -= size
                if known.get(path, (None,))[0] != mark:
                    snapshots.spend(4 + size // BYTES_PER_STEP)
                    entry = entry_at(snapshots.root, path, objects)
                    known[path] = mark if found[path].st_ctime_ns < settled else None, entry
                kept.files[path] = known[path]
        kept.whole[folder] = fits
    objects.set_mark(_KEPT, marshal.dumps(tuple(kept)))
    objects.set_mark(_KEPT_FOR, run_id)


def _entries(snapshots: Snapshots, top: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """All in a folder, its top first. Only the files that may be hand-made have a status."""
    for folder in (waiting := [top]):
        with suppress(OSError), os.scandir(f"{snapshots.root}/{folder}") as items:
            for item in items:
                if (path := f"{folder}/{item.name}") in snapshots.skip:
                    continue
                if is_folder := item.is_dir(follow_symlinks=False):
                    waiting.append(path)
                passed = is_folder or item.name.endswith(REMADE_FILES)
                yield path, None if passed else item.stat(follow_symlinks=False)


def note_removals(snapshots: Snapshots) -> dict[str, str]:
    """Put the kept files that are gone in the journal, unless that is done. Gives the folder of each."""
    objects, journal, removed = snapshots.objects, snapshots.journal, dict[str, str]()
    if objects.mark(_KEPT_FOR) is None:
        return {}
    objects.set_mark(_KEPT_FOR, None)
    kept = _load(objects)
    for record in journal.records("number = ?", kept.record) if kept.files else ():
        edits = {edit.path: edit for edit in journal.net(journal.edits_of([record]))}
        arrived = {edit.after for edit in edits.values() if edit.of_folder}
        for folder, whole in kept.whole.items():
            if (place := edits.get(folder)) and place.before in arrived - {""}:  # it was moved
                continue
            paths = [path for path in kept.files if path.startswith(f"{folder}/") and path not in edits]
            gone = [path for path in paths if kept.files[path][1] and status_at(snapshots.root, path) is None]
            journal.add(record, [Edit(path, kept.files[path][1] + UNCHECKED, "") for path in gone])
            removed |= dict.fromkeys(gone, folder)
            if whole and place and place.of_folder:  # the edits of its files say it all
                objects.rows("DELETE FROM edits WHERE record = ? AND path = ?", record.number, os.fsencode(folder))
    return removed


def entries(objects: ObjectStore) -> list[str]:
    """The entries whose contents must be kept."""
    return [entry for _, entry in _load(objects).files.values()]


def _load(objects: ObjectStore) -> _Kept:
    return _Kept(*marshal.loads(data)) if (data := objects.mark(_KEPT)) else _Kept(0, {}, {})
