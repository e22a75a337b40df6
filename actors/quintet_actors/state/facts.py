"""What is known of the workspace: changes between snapshots, and how commands came out."""

from enum import StrEnum

from attrs import frozen

from .checks import Command, ErrorClass


class ChangeKind(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


@frozen(kw_only=True)
class Change:
    """One path that differs between two snapshots."""

    path: str
    kind: ChangeKind
    ignored: bool = False  # in the snapshots only because it is protected
    protected_by: tuple[str, ...] = ()  # the contract's globs that match it


@frozen(kw_only=True)
class Exit:
    """How a command ended: with a status, or with an error that kept it from having one."""

    status: int | None
    output: str = ""
    error: ErrorClass | None = None


@frozen(kw_only=True)
class Fact:
    """The latest run of one command."""

    command: Command
    exit: Exit
    snapshot: str | None  # at its end; None if existing files changed while it ran, so it is never fresh
    writes: int  # the run's count of writing calls at its end
    alone: bool  # no background job ran beside it


@frozen(kw_only=True)
class Byproduct:
    """A file that a contract command created, or a report that it rewrote, until something else changes it."""

    by_caller: bool  # only the caller's commands have written it, so it is no change of the run's
    since: int  # the run's count of writing calls when it appeared


@frozen(kw_only=True)
class FileFact:
    """What is at a declared path."""

    exists: bool = False
    missing: tuple[str, ...] = ()  # those of the wanted tokens that the file lacks
    problem: str = ""  # why the path is invalid or outside the workspace
