"""What a test runner reported of one run of a command."""

from enum import StrEnum

from attrs import frozen


class TestOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    EXPECTED_FAILURE = "expected_failure"


@frozen(kw_only=True)
class TestResult:
    """One test. `file` is relative to the workspace: a folder where only the package is known, or else empty."""

    file: str
    name: str
    outcome: TestOutcome
    failure: str = ""  # plain text
    raised_in: str = ""  # the file whose code skipped it, or expected it to fail, while it ran

    @property
    def id(self) -> str:
        """The same in every run, in the workspace or in a view."""
        return f"{self.file}::{self.name}" if self.file else self.name


@frozen(kw_only=True)
class Uncollected:
    """A file or folder whose tests could not be loaded or built."""

    path: str  # relative to the workspace, which is "."
    failure: str

    def holds(self, test: TestResult) -> bool:
        return self.path in (".", test.file) or test.file.startswith(f"{self.path}/")


@frozen(kw_only=True)
class TestReport:
    """The tests of all the runners that one command started."""

    runners: tuple[str, ...]
    tests: tuple[TestResult, ...] = ()  # each id once
    uncollected: tuple[Uncollected, ...] = ()
    complete: bool = True  # every runner that started gave a result for each test that it had found
    forced: bool | None = None  # whether a planted test that must fail did not; None if this run planted none

    @property
    def green(self) -> bool:
        """The runners reached their end and found no fault. Otherwise exit status 0 is not to be believed."""
        return self.complete and not self.uncollected and all(t.outcome is not TestOutcome.FAILED for t in self.tests)
