"""The exceptions that cross a port or reach a caller. Each message says how to mend the cause."""


class QuintetError(Exception):
    """The base of every error that Quintet raises on purpose."""


class ConfigError(QuintetError):
    """An argument, option or config file is wrong. Raised before any model call."""


class SessionBusy(QuintetError):
    """The session has a run already, in this process or another."""


class SessionNotFound(QuintetError):
    """The store has no session with this id."""


class StoreError(QuintetError):
    """The store could not be opened, read or written. What it had committed is intact."""


class WorkspaceError(QuintetError):
    """The workspace could not be locked, snapshotted or restored."""


class SnapshotGone(WorkspaceError):
    """A snapshot was pruned, or its store was damaged and has been set aside. New ones can be taken."""


class ModelError(QuintetError):
    """A model call outside a run failed, and nothing was changed."""


class ToolError(QuintetError):
    """Raised by a tool to fail its call. The model reads the message as the result."""


def first_error(error: BaseException) -> BaseException:
    """The first error inside any exception groups, or the error itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """Name the cause of an error in one line, looking inside exception groups."""
    error = first_error(error)
    return str(error) if isinstance(error, QuintetError) else f"{type(error).__name__}: {error}"
