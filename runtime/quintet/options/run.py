"""The options of a run. Each is declared here once, for Python, HTTP and the command line."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from quintet_actors.events import Answer, Ask
from quintet_actors.ports.plugins import Claim
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.state.checks import Check
from quintet_actors.state.policy import PROFILES, Budget, Policy
from quintet_actors.state.transcript import Image

from .declaration import Option, declared

CheckLike = Check | str | Sequence[str]
CheckFunction = Callable[[Claim], str | Awaitable[str | None] | None]
OnAsk = Callable[[Ask], Answer | Awaitable[Answer]]

# Each verification profile: whether it needs an artifact, whether it needs a change, and its steps in order.
VERIFICATIONS = {
    "task_only": (False, False, ()),
    "create_file": (True, False, ()),
    "docs": (True, False, ()),
    "config": (True, False, ("command",)),
    "edit_code": (False, True, ("build", "test", "typecheck")),
    "fix_bug": (False, True, ("test", "build", "typecheck")),
    "refactor": (False, True, ("build", "test", "lint", "typecheck")),
}


class AskOptions(TypedDict, total=False):
    on_ask: OnAsk | None  # answers each ask, one at a time
    interactive: bool  # asks wait for `Run.answer`
    shared_budget: SharedBudget | Sequence[SharedBudget] | None  # besides the session's


class RecoverOptions(AskOptions, total=False):
    """The keywords of `recover`. A run's functions and type are not stored, so they are given again."""

    checks: Sequence[CheckLike | CheckFunction] | None  # its commands stay as they were
    output: dict[str, Any] | type | None


class RunOptions(AskOptions, total=False):
    """The keywords of `run`, `start`, `resume` and `submit`."""

    #: a line, a list of words or a `Check`; or a function of the `Claim`
    checks: Annotated[
        Sequence[CheckLike | CheckFunction] | None,
        Option("a command that must exit with 0, run without a shell", "CMD", flag="--check"),
    ]
    #: in Python, also its type
    output: Annotated[dict[str, Any] | type | None, Option("the JSON Schema of a typed answer", flag=None)]
    # A check holds one of the host's process slots for this long.
    check_timeout: Annotated[float | None, Option("for each command (default: 600)", "SECONDS", client_max=3600)]
    suite: Annotated[
        CheckLike | None,
        Option("no test of it that passed at the start may fail; or auto (default), or off", "CMD"),
    ]
    allow_test_changes: Annotated[bool | None, Option("accept work that needs its changed tests, as self-checked")]
    conversation: Annotated[bool | None, Option("a run that changes nothing is not rejected", flag=None)]
    artifacts: Annotated[Sequence[str] | None, Option("must exist", "PATH", flag="--artifact")]
    protect: Annotated[Sequence[str] | None, Option("must not change", "GLOB")]
    require_change: Annotated[bool | None, Option("the workspace must change")]
    verify: Annotated[str | None, Option("a verification profile", "NAME", names=tuple(VERIFICATIONS))]
    verifiers: Annotated[
        Mapping[str, CheckLike | Literal[False]] | None, Option("the commands of that profile's steps", flag=None)
    ]
    isolate: Annotated[bool | None, Option("work in a private copy, and land only accepted work", sets="isolate")]
    land: Annotated[bool | None, Option(sets="land")]  # if False, an isolated run leaves the workspace as it is
    attempts: Annotated[
        int | None,
        Option("isolated attempts side by side; the first verified lands", "N", sets="attempts", client_max=8),
    ]
    plan: Annotated[bool | None, Option("write nothing until you approve a plan", sets="approve_plan")]
    profile: Annotated[
        str | Policy | None,
        Option("the runtime profile, by default balanced", "NAME", names=tuple(PROFILES), group="budgets"),
    ]
    budget: Annotated[Budget | Mapping[str, float] | None, Option("totals over a run and its resumes", group="budgets")]
    confine_checks: bool | None  # they are a stranger's: they need the sandbox, and open no outside path in it
    images: Sequence[Image]  # for the prompt


RUN_OPTIONS = declared(RunOptions)
BUDGET_OPTIONS = declared(Budget)
