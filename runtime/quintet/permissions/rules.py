"""Permission rules as users write them, and what each kind of rule matches."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from attrs import field, frozen

from quintet_actors.errors import ConfigError, WorkspaceError
from quintet_actors.ports.tool import OnDeny

from ..files.patterns import Glob
from . import bash
from .script import Word

_RULE = re.compile(r"\s*(shell|network|read|write|web|mcp|tool)\s*\((.*\S.*)\)\s*", re.IGNORECASE)
_HOST = re.compile(r"(?P<host>\[[0-9a-f:.]+\]|[^\s/:@]+?)\.?(?::(?P<port>\d+|\*))?")
_MAX_CACHED = 4096  # parsed rules; sessions of one host mostly share theirs


@frozen(slots=False)
class Rule:
    """One rule, `kind(pattern)`. To allow, it matches narrowly; to ask or deny, `widely`, so it is hard to dodge."""

    kind: str
    pattern: str

    def __str__(self) -> str:
        return f"{self.kind}({self.pattern})"

    def matches_name(self, name: str) -> bool:
        if self.kind == "web":
            return _matches_host(self.pattern, name)
        return fnmatchcase(name, self.pattern) or (self.kind == "mcp" and fnmatchcase(name, f"{self.pattern}.*"))

    def matches_path(self, relative: str | None, absolute: str, *, widely: bool) -> bool:
        """Match as .gitignore would. A pattern that starts with `/` or `~` is tried on the absolute path too."""
        names = [relative] if relative and relative != "." else []
        names += [absolute[1:]] if self.pattern[0] in "/~" else []
        return any(self._globs[widely].covers(name.lower() if widely else name) for name in names)

    def matches_words(self, words: Sequence[Word], *, widely: bool) -> bool:
        """Match word by word. A word that the shell expands could become anything, so it counts against the command."""
        patterns, open_ended = self._words
        for pattern, word in zip(patterns, words, strict=False):
            open_value = word.assigns and "$" in word.text and "=" in pattern
            if (word.expands or open_value) and (widely or word.text != pattern):
                return widely
            if not fnmatchcase(word.text, re.sub(r"[?[]", r"[\g<0>]", pattern)):
                return False
        rest = words[len(patterns) :]
        takes_rest = open_ended or (widely and (self.pattern.endswith("*") or all(word.expands for word in rest)))
        return len(words) >= len(patterns) and (takes_rest or not rest)

    def is_named_in(self, words: Collection[str]) -> bool:
        """Whether each word of this command is among these, the program perhaps with its path."""
        program, *patterns = [re.sub(r"[?[]", r"[\g<0>]", pattern) for pattern in self._words[0]] or ["*"]
        names = [*words, *(word.rpartition("/")[2] for word in words)]
        return bool(fnmatch.filter(names, program)) and all(fnmatch.filter(words, pattern) for pattern in patterns)

    @cached_property
    def _words(self) -> tuple[list[str], bool]:
        words = bash.read(self.pattern).parts[0].words
        open_ended = words[-1] == Word("*", expands=True)
        return [word.text for word in (words[:-1] if open_ended else words)], open_ended

    @cached_property
    def _globs(self) -> tuple[Glob, Glob]:
        """As written, and for file systems that ignore case."""
        pattern = os.path.expanduser(self.pattern)
        return Glob(pattern), Glob(pattern.lower())


@lru_cache(_MAX_CACHED)
def parse_rule(text: str) -> Rule:
    if not (found := _RULE.fullmatch(text)):
        raise ConfigError(
            f"{text!r} is not a rule. Write KIND(PATTERN), such as shell(git log *), read(.env), write(src/**), "
            "network(npm install *), web(example.org), mcp(server.tool) or tool(NAME)."
        )
    rule = Rule(found[1].lower(), found[2].strip())
    if fault := _fault(rule):
        raise ConfigError(f"The rule {text!r} could never match: {fault}.")
    return rule


def _fault(rule: Rule) -> str:
    if re.search(r"\)[\s,]+(shell|network|read|write|web|mcp|tool)\(", rule.pattern):
        return "give one rule at a time"
    if rule.kind in ("shell", "network"):
        parts = bash.read(rule.pattern).parts
        if len(parts) != 1 or parts[0].end or parts[0].redirects or not parts[0].words:
            return "each part of a line is judged alone, so name one command, without operators or substitutions"
    elif rule.kind in ("read", "write"):
        if rule.pattern[0] == "!" or ".." in rule.pattern.split("/"):
            return "a path pattern takes *, **, [...] and {a,b}, but not ! or .."
        try:
            rule.matches_path("name", "/", widely=False)
        except WorkspaceError:
            return "its braces give too many patterns"
    elif rule.kind == "web" and not _HOST.fullmatch(rule.pattern.lower()):
        return "name a host, with a port if you like, and no scheme or path"
    elif re.search(r"[,()]", rule.pattern):
        return "give each name a rule of its own"
    return ""


def _matches_host(pattern: str, target: str) -> bool:
    wanted, found = _HOST.fullmatch(pattern.lower()), _HOST.fullmatch(target.lower())
    if not wanted or not found:
        return pattern == "*"
    ports = (None, "*", found["port"]) if found["port"] else (None, "*", "80", "443")
    return wanted["port"] in ports and fnmatchcase(_ascii(found["host"]), _ascii(wanted["host"]))


def _ascii(host: str) -> str:
    try:
        return host.strip("[]").encode("idna").decode()
    except UnicodeError:
        return host


def _checked(rules: Iterable[str]) -> tuple[str, ...]:
    if isinstance(rules, str) or not isinstance(rules, Iterable):
        raise ConfigError(f"Rules come as a list of strings, not as {rules!r}.")
    return tuple(str(parse_rule(str(rule))) for rule in rules)


def _policy(name: OnDeny | str | None) -> OnDeny | None:
    try:
        return None if name is None else OnDeny(name)
    except ValueError:
        raise ConfigError(f"on_deny is retry, degrade or stop, not {name!r}.") from None


@frozen
class Rules:
    """What may be done, what asks first and what is refused. The strictest match wins; without one, defaults apply.

    `on_deny` overrides what follows a denial: `retry`, `degrade` or `stop`.
    """

    allow: tuple[str, ...] = field(default=(), converter=_checked)
    ask: tuple[str, ...] = field(default=(), converter=_checked)
    deny: tuple[str, ...] = field(default=(), converter=_checked)
    on_deny: OnDeny | None = field(default=None, converter=_policy)

    def __add__(self, other: "Rules") -> "Rules":
        """The rules of both, and the later `on_deny` if both have one."""
        pairs = (self.allow, other.allow), (self.ask, other.ask), (self.deny, other.deny)
        allow, ask, deny = (dict.fromkeys(mine + theirs) for mine, theirs in pairs)
        return Rules(allow, ask, deny, other.on_deny or self.on_deny)
