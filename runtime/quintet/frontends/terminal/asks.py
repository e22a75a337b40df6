"""What a person is asked, and what their words mean."""

from collections.abc import Callable
from typing import Generic, TypeVar

from attrs import frozen
from rich.console import Group, RenderableType
from rich.text import Text

from quintet import Allow, Answer, Ask, Deny, Reply
from quintet.events import ApprovalRequested, PermissionRequested, QuestionAsked, TestChangesRequested

from ..shared.sanitize import exact, one_line
from ..shared.wording import counted, what_changed
from .diffs import show_diff
from .markdown import prose
from .plans import show_plan
from .render import POINTER, Hanging, Verbatim, line, words

T = TypeVar("T")
LINES_IN_SIGHT = 15  # the start of a longer command or diff may have left the screen


@frozen
class Choice(Generic[T]):
    label: str
    value: T
    words: tuple[str, ...] = ()  # that pick it, as its number does


@frozen(kw_only=True)
class Question(Generic[T]):
    subject: RenderableType | None
    title: str
    choices: tuple[Choice[T], ...]
    otherwise: Callable[[str], T]  # for words that pick no choice
    hint: str

    def answer_to(self, typed: str) -> T | None:
        """The answer that the typed words mean; None if nothing was typed."""
        for number, choice in enumerate(self.choices, 1):
            if typed.strip().lower() in (str(number), *choice.words):
                return choice.value
        return self.otherwise(typed.strip()) if typed.strip() else None

    def menu(self, chosen: int | None = None) -> RenderableType:
        rows = []
        for index, choice in enumerate(self.choices):
            mark, style = (POINTER, "cyan") if index == chosen else (" ", "")
            rows.append(Hanging(f"{mark} {index + 1}. ", words(choice.label, style), "cyan"))
        return Group(words(self.title, "bold"), *rows, line((f"  {self.hint}", "dim")))


_YES, _NO = ("y", "yes"), ("n", "no")


def question_for(ask: Ask) -> Question[Answer]:
    match ask:
        case PermissionRequested():
            return _permission(ask)
        case ApprovalRequested():
            return Question(
                subject=_framed(show_plan(ask.plan)),
                title="Go ahead with this plan?",
                choices=(Choice("Yes", Allow(), _YES), Choice("No", Deny(), _NO)),
                otherwise=Reply,
                hint="or say what to change",
            )
        case TestChangesRequested():
            return Question(
                subject=_framed(Group(words(one_line(what_changed(ask)), "bold"), show_diff(ask.diff, names=True))),
                title="Are these changes right?",
                choices=(Choice("Yes, they belong to the task", Allow(), _YES), Choice("No", Deny(), _NO)),
                otherwise=Deny,
                hint="or say what to do instead",
            )
        case QuestionAsked():
            return Question(
                subject=_framed(prose(ask.question)),
                title="The agent waits for your answer.",
                choices=tuple(Choice(each, Reply(each), (each.lower(),)) for each in ask.options),
                otherwise=Reply,
                hint="or answer in your own words" if ask.options else "type it below",
            )


def _permission(ask: PermissionRequested) -> Question[Answer]:
    named = ask.target in ("", ask.tool) or "__" in ask.tool  # the target of a custom or MCP tool is only its name
    shown = "\n".join(filter(None, [ask.target, ask.arguments if named else ""]))
    rows = exact(shown).split("\n") if shown else []
    first = "$ " if ask.tool == "shell" else "  "
    size = len(rows) + ask.diff.count("\n") + len(shown) // 80
    subject = Group(
        Text.assemble((one_line(ask.tool), "bold"), (f" needs permission: {one_line(ask.reason)}", "dim")),
        *(Hanging("> " if at else first, Verbatim(row, "bold"), "dim") for at, row in enumerate(rows)),
        *([show_diff(ask.diff, names=False)] if ask.diff else []),
    )
    return Question(
        subject=_framed(subject),
        title=f"Allow this? It is about {counted(size, 'line')} long." if size > LINES_IN_SIGHT else "Allow this?",
        choices=(
            Choice("Yes", Allow(), _YES),
            Choice("Yes, and the same again in this session", Allow(remember=True), ("a", "always")),
            Choice("No", Deny(), _NO),
        ),
        otherwise=Deny,
        hint="or say what to do instead",
    )


def _framed(body: RenderableType) -> RenderableType:
    return Hanging("▌ ", body, "yellow", repeat=True)
