"""What a run asks a person, and the answers that it takes."""

from attrs import frozen

from ..state.plan import Plan


@frozen(kw_only=True)
class PermissionRequested:
    """An ask: may this call run? After a restart each open ask is repeated, with its id."""

    request_id: str
    call_id: str | None
    tool: str
    target: str
    reason: str
    arguments: str = ""  # the call's, as JSON, after any hook
    diff: str = ""
    kind: str = ""  # the right that a command asks for, if any: "network", "git", "push" or "drop" (of the user's refs)

    @property
    def needs_person(self) -> bool:
        """Whether it is one that `--yes` does not settle."""
        return self.kind in ("network", "push", "drop")


@frozen(kw_only=True)
class ApprovalRequested:
    """An ask: is this plan approved?"""

    request_id: str
    plan: Plan


@frozen(kw_only=True)
class TestChangesRequested:
    """An ask: the work passes only with its changes to the tests. Allowing them makes it verified."""

    request_id: str
    tests: tuple[str, ...]  # those that do not pass as they were
    files: tuple[str, ...]
    diff: str


@frozen(kw_only=True)
class QuestionAsked:
    """An ask: the model's own question."""

    request_id: str
    question: str
    options: tuple[str, ...] = ()


@frozen(kw_only=True)
class PermissionResolved:
    """An ask of any kind is over: answered, expired or cut short. Or a rule denied a call."""

    request_id: str
    allowed: bool
    text: str  # the reason for a denial, or the reply to a question
    unanswered: bool = False  # nobody said no: nobody was there, or the ask expired or was cut short


Ask = PermissionRequested | ApprovalRequested | TestChangesRequested | QuestionAsked


@frozen
class Allow:
    """Yes to a permission or a plan. `remember` allows the same access for the rest of the session."""

    remember: bool = False


@frozen
class Deny:
    """No. The model reads the reason. With `unanswered`, nobody was there to say so, and it is not shown as refused."""

    reason: str = ""
    unanswered: bool = False


@frozen
class Reply:
    """The answer to a question. To a plan or a permission it is a no, with feedback."""

    text: str


Answer = Allow | Deny | Reply


def words_of(answer: Answer) -> str:
    """What the person wrote with their answer."""
    match answer:
        case Deny(words) | Reply(words):
            return words
    return ""
