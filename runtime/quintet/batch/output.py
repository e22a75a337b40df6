"""A batch's output folder, which is also its record of what is finished. Everything here blocks."""

import fcntl
import hashlib
import os
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from quintet_actors.errors import ConfigError
from quintet_actors.state.result import Result, StopReason

from ..util.codec import converter, to_json
from .progress import TaskResult

RESULTS, PREDICTIONS, REPORT = OWN_NAMES = ("results.jsonl", "predictions.jsonl", "report.html")
PATCH, TRAJECTORY, SETUP_LOG = "patch.diff", "trajectory.json", "setup.log"
# The next try of the batch goes on with a task that ended so. At its own cost limit, a task stops again for free.
_UNFINISHED = frozenset({StopReason.FATAL_ERROR, StopReason.USER_INTERRUPT, StopReason.BUDGET_COST})


def is_finished(result: Result) -> bool:
    return result.reason not in _UNFINISHED


class OutputFolder:
    """The output folder, locked until `close`. `name` tells this batch's sessions and checkouts from any other's."""

    def __init__(self, path: Path) -> None:
        self.path, self._writing = path, threading.Lock()
        mark = path / ".batch"
        if not mark.exists() and (found := next((name for name in OWN_NAMES if (path / name).exists()), None)):
            raise ConfigError(f"{path / found} is not a batch's, and would be overwritten. Name another folder.")
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._mark = open(mark, "a+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"Cannot write to {path}: {error.strerror}.") from None
        try:
            fcntl.flock(self._mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise ConfigError(f"Another batch is writing to {path}.") from None
        self.is_new = not self._mark.tell()
        if self.is_new:
            self._mark.write(secrets.token_hex().encode())
            os.fsync(self._mark.fileno())
        self.name = hashlib.sha256(mark.read_bytes().strip()).hexdigest()[:12]

    def close(self) -> None:
        self._mark.close()

    def rows(self) -> Iterator[TaskResult]:
        """The stored results. A last line that a crash cut short is no result."""
        with suppress(FileNotFoundError), open(self.path / RESULTS, "rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if text := line.decode("utf-8-sig").strip():
                        row = msgspec.json.decode(text)
                        result = converter().structure(row, Result)
                        yield TaskResult(id=row["id"], model=row["model"], seconds=row["seconds"], result=result)
                except (ValueError, KeyError, TypeError):
                    if line.endswith(b"\n"):
                        raise ConfigError(f"{file.name}, line {number}: it is not a result. Delete the line.") from None

    def keep(self, ids: set[str]) -> None:
        """Drop the results of all other tasks, and bring the predictions into step."""
        self.replace(RESULTS, (row.line() for row in self.rows() if row.id in ids))
        self.replace(PREDICTIONS, (_prediction(row, self.patch_of(row.id)) for row in self.rows()))

    def add(self, row: TaskResult) -> None:
        """Record a task's end. Once its line is in the results it is finished, so that comes last."""
        prediction = _prediction(row, self.patch_of(row.id))
        with self._writing:
            for name, line in (PREDICTIONS, prediction), (RESULTS, row.line()):
                with open(self.path / name, "ab") as file:
                    file.write(line)
                    file.flush()
                    os.fsync(file.fileno())

    def patch_of(self, task_id: str, limit: int = -1) -> bytes:
        with suppress(FileNotFoundError), open(self.path / task_id / PATCH, "rb") as file:
            return file.read(limit)
        return b""

    def replace(self, name: str, parts: Iterable[bytes]) -> None:
        """Write a file whole, or not at all."""
        (path := self.path / name).parent.mkdir(exist_ok=True)
        with open(draft := path.with_name(f".{path.name}.new"), "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _prediction(row: TaskResult, patch: bytes) -> bytes:
    fields = {"instance_id": row.id, "model_name_or_path": row.model, "model_patch": patch.decode(errors="replace")}
    return to_json(fields) + b"\n"
