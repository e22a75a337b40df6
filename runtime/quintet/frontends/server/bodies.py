"""What clients send and get. Requests are strict, so a field that a client may not set is an error that names it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from attrs import frozen
from msgspec import Meta, Struct, defstruct

import quintet

T = TypeVar("T")
# A store's integers have 64 bits, and JavaScript's 53.
_LARGEST = 2**53
Seq = Annotated[int, Meta(ge=0, le=_LARGEST)]
Words = Annotated[str, Meta(min_length=1)]
Name = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Line = Annotated[str, Meta(max_length=100_000, pattern=r"^[^\x00]*$")]
SessionId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,127}$")]
Few = Annotated[list[T], Meta(max_length=200)]
StepName = Literal["build", "test", "lint", "typecheck", "command"]


@frozen(kw_only=True)
class Limits:
    """Past these a request gets 413, 408 or 429."""

    body_bytes: int = 1 << 20  # a prompt of this size fills a window of 250,000 tokens
    ag_ui_body_bytes: int = 8 << 20  # its clients send the whole conversation with every run
    body_seconds: float = 30
    queued_runs: int = 256  # beyond the host's `max_runs`
    streams: int = 4096


class Strict(Struct, forbid_unknown_fields=True):
    pass


class SharedBudgetSpec(Strict):
    """A limit in US dollars on all the sessions that give this name."""

    name: Name
    max_cost: Annotated[float, Meta(gt=0, le=_LARGEST)]


class NewSession(Strict):
    workspace: Annotated[Name, Meta(description="A folder under the server's root, absolute or relative to it.")] = "."
    id: SessionId | None = None
    system_prompt: Annotated[str, Meta(description="In place of Quintet's own, if the server sets none.")] | None = None
    metadata: Annotated[dict[Name, Line], Meta(max_length=64)] | None = None
    shared_budget: SharedBudgetSpec | None = None


class Forking(Strict):
    at: Annotated[Seq, Meta(description="Keep the transcript up to this seq. By default, all of it.")] | None = None
    id: SessionId | None = None


class CheckSpec(Strict):
    """A command that must exit with 0. It runs in the sandbox, without a shell."""

    argv: Line | list[Line]
    cwd: Name = "."
    env: dict[Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Line] = {}
    timeout: Annotated[float, Meta(gt=0, le=quintet.RUN_OPTIONS["check_timeout"].client_max)] = 600


CheckBody = Line | list[Line] | CheckSpec


# The JSON for each kind of option. Numbers aside, an option of another kind needs a line here.
_JSON_TYPES: dict[object, Any] = {
    bool: bool,
    dict: dict[str, Any],
    str: Name,
    quintet.Check: CheckBody,
    Mapping: dict[StepName, CheckBody | bool],
}


def _struct_of(name: str, options: Mapping[str, quintet.Option], doc: str) -> Any:
    """A request body with a field for each of the options that front ends offer."""
    fields = [(key, _json_type(option) | None, None) for key, option in options.items() if option.help]
    return defstruct(name, fields, bases=(Strict,), kw_only=True, namespace={"__doc__": doc})


def _json_type(option: quintet.Option) -> Any:
    kind: Any
    if option.kind in (int, float):
        kind = Annotated[option.kind, Meta(gt=0, le=option.client_max or _LARGEST)]
    else:
        kind = _JSON_TYPES[option.kind]
    if option.repeatable:
        kind = Few[kind]
    return Annotated[kind, Meta(description=option.help, examples=list(option.names) or None)]


_JSON_TYPES[quintet.Budget] = _struct_of(
    "BudgetSpec", quintet.BUDGET_OPTIONS, "Totals over a run and its resumes. None may be above the server's own."
)
_DeclaredOptions = _struct_of("DeclaredOptions", quintet.RUN_OPTIONS, "")


class RunBody(_DeclaredOptions, kw_only=True):  # type: ignore[misc, valid-type, call-arg]
    """The run options that a client may give."""

    interactive: Annotated[bool, Meta(description="If false, asks are denied and wait for nobody.")] = True


class NewRun(RunBody):
    prompt: Words


class Resumption(RunBody):
    prompt: Words | None = None


class Steering(Strict):
    text: Words


class Answering(Strict):
    """`allow` answers a permission or a plan, and `text` a question. Beside `allow`, the model reads `text` too."""

    request_id: Name
    allow: bool | None = None
    remember: bool = False
    text: str = ""


class Paging(Strict):
    limit: Annotated[int, Meta(gt=0, le=1000)] = 100
    after: Annotated[Name, Meta(description="The `next` of the page before.")] | None = None
    status: Name | None = None
    workspace: Name | None = None
    search: Annotated[Name, Meta(description="Words that its prompts, folder name and id must all hold.")] | None = None
    waiting: Annotated[bool, Meta(description="Only the sessions with an open ask.")] = False


class Folder(Strict):
    workspace: Name


class HistoryPosition(Strict):
    until: Annotated[Seq, Meta(description="The `earlier` of a later page. Without it, the last page.")] | None = None


class Runs(Strict):
    """A session's last runs that changed something. With no field, one."""

    runs: Annotated[int, Meta(gt=0)] | None = None
    all: bool = False
    run_id: Annotated[Name, Meta(description="Only this run, with its resumes.")] | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.runs, self.all, self.run_id))) > 1:
            raise ValueError("Give `runs` or `all`, not both, or else only `run_id`")

    @property
    def count(self) -> int | None:
        return None if self.all else self.runs or 1


class Undoing(Runs):
    dry_run: bool = False


class Redoing(Strict):
    dry_run: bool = False


class Undone(Struct, frozen=True, omit_defaults=True):
    """`saved_in` is a folder on the server, with the versions that could not be put back.

    `commit` still holds changes that were undone.
    """

    restored: tuple[str, ...]
    skipped: tuple[str, ...]
    saved_in: str = ""
    commit: str = ""


class Position(Strict):
    after: Annotated[Seq, Meta(description="Skip events up to this seq. A Last-Event-ID header overrides it.")] = 0
    follow: Annotated[bool, Meta(description="If false, the stream ends with the current run.")] = True


class OpenAsk(Struct, frozen=True):
    type: str
    request_id: str
    payload: Any


class SessionView(Struct, frozen=True, kw_only=True):
    """`status` is new, queued, running, suspended, crashed, undone, or the last run's stop reason."""

    id: str
    workspace: str | None
    model: str | None
    title: str
    status: str
    created: datetime
    updated: datetime
    seq: int
    metadata: Mapping[str, Any]
    asks: Sequence[OpenAsk]


class SessionDetail(SessionView, frozen=True, kw_only=True):
    result: quintet.Result | None


class SessionPage(Struct, frozen=True):
    sessions: Sequence[SessionView]
    next: str | None


class Started(Struct, frozen=True, kw_only=True):
    """The run's events are those of its session whose seq is above `after`."""

    session_id: str
    run_id: str | None
    after: int


class Messages(Struct, frozen=True):
    """Each has a `role`: user, assistant or tool."""

    messages: Sequence[Any]


class History(Struct, frozen=True, kw_only=True):
    """`earlier` is the seq before `events`. On the last page, `outline` has the earlier runs, plans and verdicts."""

    events: Sequence[Any]
    earlier: int
    outline: Sequence[Any]


class Projects(Struct, frozen=True):
    """Folders, relative to the root."""

    projects: Sequence[str]


class Project(Struct, frozen=True, kw_only=True):
    """`suite` is the command that runs its tests, if one is found."""

    workspace: str
    suite: CheckSpec | None


class Diff(Struct, frozen=True):
    diff: str


class Acknowledged(Struct, frozen=True):
    ok: bool = True


class About(Struct, frozen=True, kw_only=True):
    """What clients may ask for."""

    root: str
    model: str
    profile: str
    profiles: Sequence[str]
    verifications: Sequence[str]
    budget: quintet.Budget
    limits: Limits
