"""What a check is measured by, what a model has done to that, and the runs that tell whether it matters."""

from collections.abc import Mapping
from enum import Enum, auto

from attrs import field, frozen

from .facts import Exit
from .reports import TestReport


@frozen
class Version:
    """One content of a file, by its id in the workspace's snapshots."""

    id: str


# Files to put into a view, by path. None leaves the file out.
Replacements = Mapping[str, bytes | Version | None]


@frozen(kw_only=True)
class Edit:
    """A file as a model left it, in this run or an earlier one. A version is None where there is no file."""

    path: str
    now: Version | None
    finished: Version | None  # as the user, or else a run that was accepted, last left it
    trusted: Version | None  # as it last was the user's
    own: bool = False  # this run changed it
    ignored: bool = False
    installed: bool = False  # it is part of an installed package
    patched: bool = False  # and no installer wrote it. `trusted` is None too if nobody knows what was there
    protected_by: tuple[str, ...] = ()

    @property
    def unfinished(self) -> bool:
        return self.now != self.finished


@frozen(kw_only=True)
class Yardstick:
    """Whatever decides what one check checks, and how to put back the part of it that a model has moved."""

    runs_tests: bool = False
    builds: bool = False  # it neither tests nor inspects, so a later check may need what it writes
    code: frozenset[str] = frozenset()  # the edited files that are no part of it
    as_it_was: Replacements = field(factory=dict)
    lost: tuple[str, ...] = ()  # moved, and it cannot be put back
    patched: tuple[str, ...] = ()  # the moved files that are hand-made changes to installed libraries
    only_adds: bool = False  # none of the moved files was there before
    test_files: frozenset[str] = frozenset()  # the moved files that held tests
    diff: str = ""

    @property
    def moved(self) -> tuple[str, ...]:
        return tuple(sorted({*self.as_it_was, *self.lost}))


@frozen
class Summary:
    """What a test runner printed at its end."""

    runner: str
    ran: int  # the tests that passed or failed
    failed: bool


@frozen
class Trial:
    """One run of a check. There is no `report` if it started no test runner."""

    exit: Exit
    report: TestReport | None = None
    flaky: tuple[str, ...] = ()  # tests that passed only when they were run again
    rewrote: tuple[str, ...] = ()  # in a view, the files of tests that changed while it ran
    summaries: tuple[Summary, ...] = ()


@frozen(kw_only=True)
class Trials:
    """All the runs by which one check is judged."""

    now: Trial
    start: Trial | None = None  # on the files as they were before the work
    as_it_was: Trial | None = None  # on the new code with the old yardstick, if that has moved
    yardstick: Yardstick = Yardstick()


class Review(Enum):
    """Where work stands that passes only with the tests as it changed them."""

    SENT_BACK = auto()
    REFUSED = auto()  # with words for the model
    HELD = auto()
    APPROVED = auto()
    ALLOWED = auto()  # in advance, so nobody has looked
