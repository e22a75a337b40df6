"""The journal: every change to a file that Quintet made, in order, and who made it. The rest are the user's."""

import json
import os
import stat
import time
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from attrs import frozen

from ..merge import merge
from .entries import PLACE, plain
from .object_store import UNCHECKED, ObjectStore, split_entry


class Kind(StrEnum):
    RUN = "run"
    CALL = "call"  # one that the user made, such as a `!command`
    COPY = "copy"  # a run in a private copy, which changed nothing here
    UNDO = "undo"
    REDO = "redo"


@frozen
class Author:
    """Whose changes a record holds."""

    session: str = ""
    run_id: str = ""
    kind: Kind = Kind.RUN


class Edit(NamedTuple):
    """One file's change, from one entry to another."""

    path: str
    before: str
    after: str

    @property
    def unchecked(self) -> bool:
        return (self.after or self.before).endswith(UNCHECKED)

    @property
    def of_folder(self) -> bool:
        return (self.before or self.after).startswith(PLACE)

    def inverted(self) -> "Edit":
        return Edit(self.path, self.after, self.before)


class Record(NamedTuple):
    """A run with its resumes, a call, an undo or a redo."""

    number: int
    name: str  # a run's is that of its snapshots
    session: str
    kind: str
    run_ids: str  # spaced
    byproducts: str  # JSON
    acting_from: str | None  # while it may be changing files: the whole tree when last looked at
    acting_since: int


_RECORDS = f"SELECT {', '.join(Record._fields)} FROM records"


class Journal:
    def __init__(self, objects: ObjectStore) -> None:
        self._objects, self._rows = objects, objects.rows

    def find(self, name: str) -> Record | None:
        return next(iter(self.records("name = ?", name)), None)

    def records(self, condition: str, *values: object) -> list[Record]:
        return [Record(*row) for row in self._rows(f"{_RECORDS} WHERE {condition} ORDER BY number", *values)]

    def start(self, name: str, author: Author) -> Record:
        """The record of this name, made if there is none."""
        if (record := self.find(name)) is None:
            query = "INSERT INTO records (name, session, kind, run_ids, began) VALUES (?, ?, ?, ?, ?)"
            self._rows(query, name, author.session, author.kind.value, author.run_id, time.time())
        elif author.run_id and author.run_id not in record.run_ids.split():
            self._rows("UPDATE records SET run_ids = run_ids || ' ' || ? WHERE name = ?", author.run_id, name)
        else:
            return record
        return self.records("name = ?", name)[0]

    def set_acting(self, record: Record, tree: str | None) -> None:
        query = "UPDATE records SET acting_from = ?, acting_since = ? WHERE number = ?"
        self._rows(query, tree, time.time_ns(), record.number)

    def set_byproducts(self, record: Record, paths: Collection[str]) -> None:
        self._rows("UPDATE records SET byproducts = ? WHERE number = ?", json.dumps(sorted(paths)), record.number)

    def add(self, record: Record, edits: Iterable[Edit]) -> None:
        # Even with no rows, the statement would wait for the write lock.
        if rows := [(record.number, os.fsencode(path), before, after) for path, before, after in edits]:
            self._objects.db.executemany("INSERT INTO edits (record, path, before, after) VALUES (?, ?, ?, ?)", rows)

    @property
    def position(self) -> int:
        """Later edits have higher ids."""
        return int(self._rows("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'edits'")[0][0])

    def edits(self, condition: str, *values: object) -> list[Edit]:
        rows = self._rows(f"SELECT path, before, after FROM edits WHERE {condition} ORDER BY id", *values)
        return [Edit(os.fsdecode(path), before, after) for path, before, after in rows]

    def edits_of(self, records: Sequence[Record], *, undone_too: bool = False) -> list[Edit]:
        return self.edits(f"record IN ({numbers(records)}) AND (? OR undone_by IS NULL)", undone_too)

    def net(self, edits: Iterable[Edit], clashes: set[str] | None = None) -> list[Edit]:
        """One edit for each file. What the user did to it between two of these is on both of its sides.

        Where that replaces some of an earlier version, the path is added to `clashes`.
        """
        total: dict[str, Edit] = {}
        for edit in edits:
            if (last := total.get(edit.path)) and plain(last.after) == plain(edit.before):
                edit = edit._replace(before=last.before)
            elif last:
                before, clean = self._without(last, edit.before)
                edit = edit._replace(before=before)
                if not clean and clashes is not None:
                    clashes.add(edit.path)
            total[edit.path] = edit
        return sorted(edit for edit in total.values() if plain(edit.before) != plain(edit.after))

    def _without(self, edit: Edit, users: str) -> tuple[str, bool]:
        """The user's version of a file, less the edit that came before it, and whether all of that could be taken."""
        entries = edit.after, users, edit.before
        if all(entry and stat.S_ISREG(split_entry(entry)[0]) for entry in entries):
            base, mine, first = (self._objects.get(split_entry(entry)[1]) for entry in entries)
            if base is not None and mine is not None and first is not None:
                base_mode, my_mode, first_mode = (split_entry(entry)[0] for entry in entries)
                mode, (data, clean) = first_mode if my_mode == base_mode else my_mode, merge(base, mine, first)
                return f"{mode:o}-{self._objects.put(data)}{users[len(plain(users)) :]}", clean
        return users, plain(edit.before) in ("", plain(users))


def numbers(records: Iterable[Record]) -> str:
    return ", ".join(str(record.number) for record in records)
