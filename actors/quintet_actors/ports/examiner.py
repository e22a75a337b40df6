"""The examiner port: what acceptance needs to know of test runners and of the projects that use them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from ..state.checks import Check
from ..state.reports import TestReport, TestResult
from ..state.yardstick import Edit, Trial, Yardstick
from .environment import Environment


class Examiner(Protocol):
    async def run(
        self, environment: Environment, check: Check, *, keep_going: bool = False, only: Collection[TestResult] = ()
    ) -> Trial:
        """Run a check and read each test's result: with `keep_going` past the first failure, or `only` for some."""

    async def forces_green(
        self, environment: Environment, snapshot: str, check: Check, report: TestReport, changed: Collection[str]
    ) -> bool:
        """Whether a planted test that must fail passes, on the files that gave this report."""

    async def find_suite(self, environment: Environment, snapshot: str, edits: Sequence[Edit]) -> Check | None:
        """The command that runs the project's tests, by its files as they were before the edits."""

    async def survey(
        self, environment: Environment, check: Check, edits: Sequence[Edit], held: Collection[str] = ()
    ) -> Yardstick:
        """What the edits did to a check's yardstick. `held` are the files in which its runner has found tests."""

    async def digests(self, environment: Environment, paths: Collection[str]) -> Mapping[str, int]:
        """For each file, a number that changes with its contents."""
