"""Putting stored files back on disk. It blocks."""

import errno
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from attrs import Factory, define

from .. import disk
from .drafts import MAX_DRAFTS, Drafts
from .entries import entries_at, plain
from .journal import Edit
from .object_store import ObjectStore, split_entry

SAVED = "saved"  # a folder beside the store, for versions that an undo could not put back, and removed repositories


def is_restorable(objects: ObjectStore, entry: str) -> bool:
    return not entry or objects.has(split_entry(entry)[1])


def _turn(edit: Edit) -> tuple[bool, bool, str]:
    """Removals go first, since a file may stand where a folder belongs. A folder goes after files, and comes before."""
    return bool(edit.after), edit.of_folder != bool(edit.after), edit.path


@define
class Restore:
    """Makes edits in those files that are still as each edit expects. Nothing is replaced that is not stored."""

    root: str
    objects: ObjectStore
    folders: Mapping[str, int]  # those that should exist, with their modes
    dry_run: bool = False
    done: list[str] = Factory(list)
    skipped: list[str] = Factory(list)

    def run(self, edits: Sequence[Edit]) -> None:
        """OSError if the disk fills up."""
        edits = [Edit(path, plain(before), plain(after)) for path, before, after in edits]
        moves = self.moves(edits)
        last_copies = self._last_copies(edits, moves)
        rest = sorted(set(edits) - set(moves.values()), key=_turn)
        drafts = Drafts(self.root, self.objects)
        for share in (rest[at : at + MAX_DRAFTS] for at in range(0, len(rest), MAX_DRAFTS)):
            with drafts.ahead({} if self.dry_run else {path: wanted for path, _, wanted in share if wanted}):
                self._make_each(share, moves, last_copies, drafts)

    def _make_each(self, edits: list[Edit], moves: Mapping[str, Edit], last_copies: set[str], drafts: Drafts) -> None:
        for edit in edits:
            source = moves.get(edit.path)
            paths = [edit.path, source.path] if source else [edit.path]
            try:
                if (outcome := self._make(edit, source, last_copies, drafts)) is not None:
                    (self.done if outcome else self.skipped).extend(paths)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                self.skipped += paths

    def _last_copies(self, edits: Sequence[Edit], moves: Mapping[str, Edit]) -> set[str]:
        """The files that may be all that is left of one which cannot come back: they have its contents or its name."""
        removals = [edit for edit in edits if edit.before and not edit.after]
        signs = {edit.before for edit in edits} | {os.path.basename(edit.path) for edit in removals}
        missing = set()
        for path, expected, wanted in edits:
            its_signs = {wanted} if expected else {wanted, os.path.basename(path)}
            if wanted and path not in moves and its_signs & signs and not self._can_return(path, expected, wanted):
                missing |= its_signs
        by_name = {edit.path for edit in removals if os.path.basename(edit.path) in missing}
        return by_name | {edit.path for edit in edits if edit.before in missing}

    def _can_return(self, path: str, expected: str, wanted: str) -> bool:
        with suppress(OSError):
            now = entries_at(self.root, path)
            return wanted in now or (expected in now and is_restorable(self.objects, wanted))
        return False

    def _lost(self, edits: Iterable[Edit]) -> list[Edit]:
        return [edit for edit in edits if not edit.before and not is_restorable(self.objects, edit.after)]

    def moves(self, edits: Sequence[Edit]) -> dict[str, Edit]:
        """For what is not stored but was only moved, the removal of its new path, by its old path."""
        lost, removals = self._lost(edits), dict[str, Edit]()
        for edit in edits if lost else ():
            with suppress(OSError):
                if not edit.after and plain(edit.before) in (now := entries_at(self.root, edit.path)):
                    removals |= dict.fromkeys(now, edit)
        return {edit.path: source for edit in lost if (source := removals.pop(plain(edit.after), None))}

    def _make(self, edit: Edit, source: Edit | None, last_copies: set[str], drafts: Drafts) -> bool | None:
        """None if there is nothing to do."""
        path, expected, wanted = edit
        now = entries_at(self.root, path)
        if edit.of_folder and not source:
            return self._make_folder(edit, is_there=len(now) > 1)
        if wanted in now:
            return None
        if expected not in now or not (source or is_restorable(self.objects, wanted)):
            return False
        if not is_restorable(self.objects, expected) or path in last_copies:
            return False
        if self.dry_run:
            return True
        if wanted and not expected:
            self._make_room(path)
        if source:
            with disk.parent_of(self.root, source.path) as old, disk.parent_of(self.root, path) as new:
                os.rename(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])
            self._remove_empty_folders(source.path)
        elif wanted:
            drafts.put(path, wanted)
        else:
            with disk.parent_of(self.root, path) as (folder, name):
                os.unlink(name, dir_fd=folder)
            self._remove_empty_folders(path)
        return True

    def _make_folder(self, edit: Edit, is_there: bool) -> bool | None:
        """A folder whose files are not stored. New packages may stay, but a repository goes when all its files have."""
        path, aside = edit.path, self.objects.directory / SAVED / split_entry(edit.before or edit.after)[1]
        if bool(edit.after) == is_there or not (edit.after or path.endswith("/.git")):
            return None
        if edit.after and not aside.exists():
            return False
        if self.dry_run:
            return True
        if edit.after:
            self._make_room(path)
        with disk.parent_of(self.root, path) as (folder, name):
            if edit.after:
                os.rename(aside, name, dst_dir_fd=folder)
                return True
            if os.listdir(folder) != [name]:
                return False
            aside.parent.mkdir(exist_ok=True)
            os.rename(name, aside, src_dir_fd=folder)
        self._remove_empty_folders(path)
        return True

    def _remove_empty_folders(self, path: str) -> None:
        with suppress(OSError):  # the first folder that is not empty ends it
            while (path := os.path.dirname(path)) and path + "/" not in self.folders:
                with disk.parent_of(self.root, path) as (folder, name):
                    os.rmdir(name, dir_fd=folder)

    def _make_room(self, path: str) -> None:
        """Bring back missing parents with their modes, and clear away empty folders that stand at the path itself."""
        for way in disk.folders_above(path):
            with disk.parent_of(self.root, way) as (folder, name), suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
                if mode := self.folders.get(way + "/"):
                    os.chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=folder)
        with disk.parent_of(self.root, path) as (folder, name), suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                for inner, *_ in os.fwalk(name, topdown=False, dir_fd=folder):
                    os.rmdir(inner, dir_fd=folder)
