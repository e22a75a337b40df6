"""What the reader makes of a shell line: its simple commands, their words and their redirections."""

import re
from collections.abc import Sequence

from attrs import Factory, define, frozen


@frozen
class Word:
    """One word of a shell line."""

    text: str  # without its quotes
    expands: bool = False  # it holds a variable, a substitution, a glob, braces or a tilde
    assigns: bool = False  # it has the form NAME=value
    computed: bool = False  # it holds an expansion that is more than a variable's value, such as a command's output

    @property
    def in_home(self) -> bool:
        """Whether it is a plain path under `~`, which expands to one word that is known."""
        return self.expands and bool(re.fullmatch(r"~/[\w./-]+", self.text))


PIPE = Word("/dev/fd/63", expands=True, computed=True)  # stands for `<(...)` and `>(...)`


@frozen
class Redirect:
    """A redirection, such as `> out.txt` or `2>&1`. The target of a here-document or here-string is its text."""

    operator: str
    target: Word

    @property
    def is_text(self) -> bool:
        return "<<" in self.operator

    @property
    def to_file(self) -> bool:
        duplicates = self.operator.endswith("&") and re.fullmatch(r"\d+-?|-", self.target.text)
        return not (duplicates or self.is_text or self.target == PIPE)


@define
class Part:
    """One simple command, and the operator that ends it."""

    words: list[Word] = Factory(list)
    redirects: list[Redirect] = Factory(list)
    keyword: bool = False  # one such as `if` or `!` stood before it
    end: str = ""

    @property
    def argv(self) -> list[Word]:
        """The words after the leading assignments."""
        return next((self.words[index:] for index, word in enumerate(self.words) if not word.assigns), [])


@define
class Script:
    """A shell line, split into its simple commands, those inside substitutions, functions and `case` among them."""

    parts: list[Part] = Factory(list)  # if it is not understood, a best guess that may only be held against it
    unread: str = ""  # what keeps it from being understood
    texts: list[str] = Factory(list)  # what is in no part's words, such as here-documents and substitutions
    evaluates: bool = False  # it has arithmetic or the like, in which bash can run what a variable holds
    has_functions: bool = False  # so its parts may run in any order

    @property
    def understood(self) -> bool:
        return not self.unread


def joined(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)
