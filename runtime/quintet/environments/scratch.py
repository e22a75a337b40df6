"""Temporary folders, and the files that go into and come out of that of an observed check."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from quintet_actors.errors import WorkspaceError

from ..files import disk
from ..util import process_tree
from ..util.processes import Processes

MAX_REPORT_BYTES = 256 << 20  # of all reports together: about a million tests


@asynccontextmanager
async def open_scratch(processes: Processes) -> AsyncIterator[Path]:
    """A new, empty folder. Leaving removes it."""
    try:
        folder = await processes.in_thread(lambda: os.path.realpath(tempfile.mkdtemp(prefix=processes.scratch_prefix)))
    except OSError as error:
        raise WorkspaceError(f"Cannot make a temporary folder: {error}") from None
    try:
        yield Path(folder)
    finally:
        with trio.CancelScope(shield=True):
            await processes.in_thread(partial(process_tree.remove, folder))


def fill(folder: Path, files: Mapping[str, bytes]) -> None:
    """It blocks."""
    try:
        (folder / "reports").mkdir()
        for name, data in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o700 if data.startswith(b"#!") else 0o600)
    except OSError as error:
        raise WorkspaceError(f"Cannot write to a temporary folder: {error}") from None


def reports_in(folder: Path) -> list[bytes]:
    """The plain files in `reports/`, by name. The check's code could write there, so no link is followed. It blocks."""
    reports, room = [], MAX_REPORT_BYTES
    for name in sorted(next(os.walk(folder / "reports"), ("", [], []))[2]):
        with suppress(OSError), disk.open_file(str(folder), f"reports/{name}") as file:
            reports.append(data := file.read(room))
            room -= len(data)
    return reports
