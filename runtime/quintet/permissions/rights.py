"""The rights that a shell line can ask for: the network, and changing the git repository."""

import re
from collections.abc import Iterator, Sequence

from attrs import asdict, frozen

from quintet_actors.ports.commands import NO_RIGHTS, Rights
from quintet_actors.ports.tool import Access

from .script import Part, Word
from .wrappers import read_nested, readings

_OPTIONS_WITH_VALUE = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"})
# For each subcommand that can write to the repository: a pattern for the arguments with which it does.
_ALWAYS = """
    add am bisect checkout cherry-pick commit commit-tree fetch filter-branch gc init merge mktag mktree mv pack-refs
    prune pull push read-tree rebase repack reset revert rm stage switch update-index update-ref write-tree
"""
_LISTING = r"(-[arvl]+|-n\d*|--(list|all|remotes|show-current|(no-)?(contains|merged)|points-at))\b"
_WRITES = dict.fromkeys(_ALWAYS.split(), "") | {
    "apply": r".*(--index|--cached|--3way|-3)\b",
    "branch": rf".*(^| )(-[a-z]*[dDmMcCfu]|--(delete|move|copy|force|set-up|unset-up))|(?!(.* )?{_LISTING})(.* )?[^- ]",
    "tag": r"(?!(.* )?(-[lv]|-n\d*|--(list|verify|(no-)?(contains|merged)|points-at))\b)(.* )?[^- ]",
    "hash-object": r"(.* )?-w\b",
    "notes": r"(.* )?(add|append|copy|edit|merge|remove|prune)\b",
    "reflog": r"(expire|delete|drop)\b",
    "restore": "",
    "stash": r"(?!(list|show)\b)",
    "submodule": r"(.* )?update\b",
    "symbolic-ref": r"(.* )?(-d|--delete|[^- ]\S* [^- ])",
}
# Without a sandbox nothing can be put back afterwards, so these are known by their words.
_DROPS = {
    "branch": r"(.* )?(-[a-z]*[dDMCf]|--delete|--force)\b",
    "tag": r"(.* )?(-[a-z]*[df]|--delete|--force)\b",
    "stash": r"(drop|clear)\b",
    "reflog": r"(expire|delete|drop)\b",
    "update-ref": "",
    "filter-branch": "",
}
_PUSHES = {"push": "", "send-pack": "", "lfs": r"push\b", "subtree": r"(.* )?push\b"}


@frozen
class ShellAccess(Access):
    """A shell line, with the rights that it asks for."""

    rights: Rights = NO_RIGHTS  # those that the model named: a line of git's own asks by its words

    @property
    def grant_kind(self) -> str:
        """The kind under which an answer is remembered. It does not cover the same line with more rights."""
        return "+".join(name for name, wanted in asdict(self.rights).items() if wanted) or self.kind


def line_writes_git(line: str) -> bool:
    return "git" in line and any(map(writes_git, read_nested(line).parts))


def writes_git(part: Part) -> bool:
    return _is_one_of(part, _WRITES)


def drops_refs(part: Part) -> bool:
    return _is_one_of(part, _DROPS)


def pushes(part: Part) -> bool:
    return _is_one_of(part, _PUSHES, unknown=True)


def _is_one_of(part: Part, commands: dict[str, str], *, unknown: bool = False) -> bool:
    """Whether a part starts one of these git commands. With `unknown`, one that the shell has yet to expand counts."""
    for name, arguments in _git_commands(part):
        text = " ".join(word.text for word in arguments)
        if (unknown and name.expands) or (name.text in commands and re.match(commands[name.text], text, re.DOTALL)):
            return True
    return False


def _git_commands(part: Part) -> Iterator[tuple[Word, Sequence[Word]]]:
    """The subcommand and the arguments of each git that a part may start."""
    for words in readings(part):
        if not words or words[0].text != "git":
            continue
        at = 1
        while at < len(words) and words[at].text.startswith("-"):
            at += 2 if words[at].text in _OPTIONS_WITH_VALUE else 1
        if at < len(words):
            yield words[at], words[at + 1 :]
