"""What can be checked, and how a check can come out."""

import re
import shlex
from collections.abc import Mapping, Sequence
from enum import StrEnum

from attrs import field, frozen

from ..errors import ConfigError
from .policy import positive

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"\$[({\w]|[;&|<>()`\n]+|^\w+=")


# What a check demands; each has a file in acceptance/kinds. A docstring would reach the model, in the plan's schema.
class Kind(StrEnum):
    OUTPUT_ONLY = "output_only"
    TODO_CONVERGENCE = "todo_convergence"
    FILE_EXISTS = "file_exists"
    CONTENT_MATCH = "content_match"
    WORKSPACE_CHANGED = "workspace_changed"
    UNCHANGED = "unchanged"
    COMMAND = "command"
    LANDED = "landed"
    TYPED_OUTPUT = "typed_output"
    FUNCTION = "function"
    SUITE = "suite"


class Source(StrEnum):
    """Who set a check."""

    CALLER = "caller"
    PLAN = "plan"
    TODO = "todo"


class Status(StrEnum):
    """How a check came out, from worst to best."""

    FAIL = "fail"
    HARD_BLOCK = "hard_block"
    SOFT_BLOCK = "soft_block"
    SKIPPED = "skipped"
    PASS = "pass"


class ErrorClass(StrEnum):
    """Why a check did not pass."""

    EMPTY_ANSWER = "empty_answer"
    TODO_OPEN = "todo_open"
    TODO_BLOCKED = "todo_blocked"
    TODO_FAILED = "todo_failed"
    TODO_CANCELED = "todo_canceled"
    NO_ARTIFACT = "no_artifact"
    FILE_MISSING = "file_missing"
    INVALID_PATH = "invalid_path"
    TOKEN_MISSING = "token_missing"
    MALFORMED_RULE = "malformed_rule"
    NO_CHANGE = "no_change"
    PROTECTED_CHANGED = "protected_changed"
    SNAPSHOT_FAILED = "snapshot_failed"
    EXIT_STATUS = "exit_status"
    RUNNER_LEFT_EARLY = "runner_left_early"
    REPORT_DISAGREES = "report_disagrees"
    RESULTS_FORCED = "results_forced"
    TESTS_NOT_RUN = "tests_not_run"
    TESTS_BROKEN = "tests_broken"
    TESTS_CHANGED = "tests_changed"
    NO_FRESH_FACT = "no_fresh_fact"
    NOT_FOUND = "not_found"
    NOT_EXECUTABLE = "not_executable"
    REFUSED = "refused"
    TIMED_OUT = "timed_out"
    SANDBOX_ERROR = "sandbox_error"
    WORKSPACE_UNSTABLE = "workspace_unstable"
    CONFLICT = "conflict"
    UNVERIFIED = "unverified"
    SUPERSEDED = "superseded"
    INVALID_OUTPUT = "invalid_output"
    FINDING = "finding"
    RAISED = "raised"
    NOT_REACHED = "not_reached"


@frozen(kw_only=True)
class CheckResult:
    """One check, and how it came out."""

    kind: Kind
    target: str
    source: Source
    status: Status
    error_class: ErrorClass | None = None
    detail: str = ""
    self_checked: bool = False  # it passed only with tests that the model changed, and nobody has looked at them

    @property
    def unmet(self) -> bool:
        """Whether it stands in the way of acceptance. One that was skipped does not."""
        return self.status not in (Status.PASS, Status.SKIPPED)


@frozen(kw_only=True)
class Command:
    """One parsed command. Two commands are the same when these three are equal."""

    argv: tuple[str, ...]
    cwd: str = "."  # relative to the workspace, normalised
    env: tuple[tuple[str, str], ...] = ()  # sorted

    def __str__(self) -> str:
        folder = "" if self.cwd == "." else f"cd {shlex.quote(self.cwd)} && "
        return folder + "".join(f"{name}={shlex.quote(value)} " for name, value in self.env) + shlex.join(self.argv)


def split_command(command: str | Sequence[str]) -> tuple[str, ...]:
    """Split a line as a shell would, and refuse what only a shell could run."""
    if isinstance(command, str):
        if found := _SHELL_SYNTAX.search(_QUOTED.sub("_", command.strip())):
            raise ConfigError(
                f"The check {command!r} holds {found[0]!r}, but checks run without a shell. "
                f"Give each command as a check of its own, or wrap it: sh -c {shlex.quote(command)}"
            )
        try:
            command = shlex.split(command)
        except ValueError as error:
            raise ConfigError(f"The check {command!r} cannot be split: {error}.") from None
    if not command or not all(isinstance(word, str) and "\0" not in word for word in command) or not command[0]:
        raise ConfigError(f"A check needs a program and its arguments, as strings; got {command!r}.")
    return tuple(command)


@frozen
class Check:
    """A command of the caller's that must exit with 0. It runs without a shell, in `cwd` under the workspace."""

    argv: tuple[str, ...] = field(converter=split_command)
    cwd: str = field(default=".", kw_only=True)
    env: Mapping[str, str] = field(factory=dict, kw_only=True)
    timeout: float = field(default=600, kw_only=True, validator=positive)

    @property
    def command(self) -> Command:
        return Command(argv=self.argv, cwd=self.cwd, env=tuple(sorted(self.env.items())))
