"""Everything but the transcript that a run needs in order to go on. It is saved with every commit."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from attrs import field, frozen

from .asks import AskRecord
from .checks import Check, CheckResult
from .facts import Byproduct, Fact
from .ledger import Usage
from .plan import Plan
from .policy import Budget, Policy
from .result import Attempt, Result, Tests
from .todos import Todo
from .transcript import Message, User

VERSION = 1


class Phase(StrEnum):
    PLAN = "plan"
    EXECUTE = "execute"
    VERIFY = "verify"


@frozen(kw_only=True)
class Verifier:
    check: Check
    if_changed: bool = False  # binds only a run that changed the workspace
    run_timeout: bool = False  # its timeout is the run's `check_timeout`, so a resume may change it
    untrusted: bool = False  # the workspace named it, so without a sandbox it asks first
    confined: bool = False  # a remote client named it, so it runs in the sandbox or not at all


@frozen(kw_only=True)
class Contract:
    """The caller's part of the contract, which is beyond the model's reach."""

    verifiers: tuple[Verifier, ...] = ()
    artifacts: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    guards: tuple[str, ...] = ()  # those of `protect` that 0.1.0 added for the checks' own tools
    require_change: bool = False
    require_artifact: bool = False
    suite: Verifier | None = None  # no test of it that passed at the start may fail
    find_suite: bool = False  # with no command above, the project's own is the suite
    allow_test_changes: bool = False
    conversation: bool = False  # a run that changes nothing may be a question, which no check rejects

    @property
    def commands(self) -> tuple[Verifier, ...]:
        """All the commands that it names."""
        return (*self.verifiers, self.suite) if self.suite else self.verifiers


@frozen(kw_only=True)
class AnswerTerms:
    """The caller's checks on the answer. A type and functions cannot be stored, so a resume must bring them again."""

    schema: Mapping[str, Any] | None = None  # of the `output` that `finish` takes
    type_name: str = ""  # if the schema is that of a Python type
    functions: tuple[tuple[str, str], ...] = ()  # the name of each, and what the model is told of it
    timeout: float = 600  # for each function


@frozen(kw_only=True)
class RunSpec:
    """What the caller fixed when the run started or resumed."""

    contract: Contract = Contract()
    answer: AnswerTerms = AnswerTerms()
    policy: Policy = Policy()
    budget: Budget = Budget()
    approve_plan: bool = False
    isolate: bool = False  # it works in a private copy
    land: bool = True  # then accepted work goes into the workspace
    attempts: int = 1
    attempt_of: tuple[str, str] | None = None  # the session whose attempt this is, and the name that its attempts share
    ask: tuple[str, ...] = ()  # the workspace's own permission rules, as they stood at the start
    deny: tuple[str, ...] = ()

    @property
    def max_turns(self) -> int:
        return self.budget.max_turns or self.policy.turns


@frozen(kw_only=True)
class TaskState:
    """What calls and verifiers have made of the run. It travels with each request, and comes back changed."""

    plan: Plan | None = None
    todos: tuple[Todo, ...] = ()
    rejected: bool = False  # a claim was rejected, so no check may be dropped any more
    dropped: tuple[str, ...] = ()
    baseline: str | None = None
    snapshot: str | None = None  # the latest
    landed: str | None = None  # the workspace, after work from a private copy last landed in it
    blind: str = ""  # the snapshot error, under its stored name: why the first baseline is gone
    writes: int = 0  # calls that may write, counted as they start
    facts: tuple[Fact, ...] = ()
    leavings: Mapping[str, Byproduct] = field(factory=dict)  # the byproducts by path, under their stored name
    growing: Mapping[str, int] = field(factory=dict)  # how often each file grew while the model was not writing
    suite: str = ""  # the suite's command, once it is known to run on the starting files
    tests_sent_back: bool = False  # the model has been told once that it changed tests
    tests_approved: str = ""  # a fingerprint of the changes to tests that the user said yes to
    model: int = 0  # the one in use: 0 for the session's own, then its fallbacks
    degraded: tuple[str, ...] = ()  # tools refused for the rest of the run
    grants: tuple[str, ...] = ()  # answers remembered for the session, in the guard's own terms
    seen: Mapping[str, str] = field(factory=dict)  # the digests of the files that the model last read or wrote


@frozen(kw_only=True)
class Window:
    """What the run has learnt of its model's context window, and spent on staying inside it."""

    shown: int | None = None  # the size that an overflow revealed
    exact: bool = False  # the provider named that size
    summaries: int = 0
    overflows: int = 0


@frozen
class PendingClaim:
    """The model's word that it is done, or that it cannot go on."""

    answer: str
    blocked: bool = False
    plain: bool = False  # a reply with no call, which may be the answer to a question
    output: str = ""  # the typed answer as JSON, if it gave one


@frozen(kw_only=True)
class Child:
    """A sub-agent as of its last commit. Once it has a result it needs no messages."""

    call_id: str
    checkpoint: "Checkpoint"
    messages: tuple[Message, ...]
    result: Result | None


@frozen(kw_only=True)
class Checkpoint:
    version: int = VERSION
    run_id: str
    terms: RunSpec  # the spec, under its stored name
    work: TaskState = TaskState()  # the task state, under its stored name
    usage: Usage = Usage()
    window: Window = Window()
    phase: Phase = Phase.PLAN
    seconds: float = 0
    repairs: int = 0
    reminded: bool = False  # the last reply had no call
    answer: str = ""
    output: str = ""  # the last claim's typed answer, as JSON
    report: tuple[CheckResult, ...] = ()
    tests: Tests | None = None  # with the report
    notes: tuple[User, ...] = ()  # for the model, as soon as no call is open
    attempts: tuple[Attempt, ...] = ()
    scored_from: int = 0  # progress is replayed from the events after this seq
    asks: tuple[AskRecord, ...] = ()
    waiting: bool = False  # on an ask, with no write under way: the open calls, or `claim`, are to be taken up again
    claim: PendingClaim | None = None  # while it is being verified
    children: tuple[Child, ...] = ()  # while it is `waiting`

    @property
    def races(self) -> bool:
        """Whether it leaves its turns to several attempts. Once one is chosen, a resume goes on by itself."""
        return self.terms.attempts > 1 and not any(each.chosen for each in self.attempts)

    def open_asks(self, now: float) -> list[str]:
        """The ids of the asks that can be answered, whether or not a process has the run."""
        return [each.request_id for each in self.asks if self.waiting and each.is_open(now)]
