"""Where a batch stands, and what it came to."""

from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from quintet_actors.state.result import Outcome, Result

from ..util.codec import to_json, to_plain


@frozen(kw_only=True)
class TaskResult:
    """How one task of a batch ended: a line of results.jsonl."""

    id: str
    model: str
    seconds: float
    result: Result

    def line(self) -> bytes:
        fields = to_plain(self.result)
        return to_json({"id": self.id, **fields, "model": self.model, "seconds": round(self.seconds, 2)}) + b"\n"


@frozen(kw_only=True)
class RunningTask:
    id: str
    doing: str  # "start" until its run has begun, then the run's phase
    turn: int
    seconds: float


@frozen(kw_only=True)
class BatchProgress:
    """Where a batch stands. `verdicts` and `cost` include its earlier tries, and `seconds` does not."""

    total: int
    verdicts: Mapping[str, int]  # how many tasks have each label, such as "✓ VERIFIED"
    running: tuple[RunningTask, ...]
    ended: tuple[TaskResult, ...]  # since the last report of progress
    cost: float | None
    seconds: float
    seconds_left: float | None  # None until a task has ended

    @property
    def done(self) -> int:
        return sum(self.verdicts.values())


@frozen(kw_only=True)
class BatchResult:
    results: Mapping[str, Result]  # by id, in the tasks' order
    cost: float | None
    report: Path

    @property
    def accepted(self) -> bool:
        """Whether all are."""
        return all(result.outcome is Outcome.ACCEPTED for result in self.results.values())
