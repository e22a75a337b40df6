"""The permission engine: one ruling on each call, from the rules, the defaults and what was granted before."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from pathlib import Path

from attrs import evolve, frozen

from quintet_actors.ports.commands import NO_RIGHTS, Rights
from quintet_actors.ports.tool import Access, ConfinedRead, Effect, OnDeny, Ruling, Verdict

from ..files.bounds import is_reserved
from ..util.threads import Threads
from . import bash
from .grammar import TOO_DEEP
from .rights import ShellAccess, drops_refs, pushes, writes_git
from .rules import Rule, Rules, parse_rule
from .script import Part, Script, Word
from .secrets import is_secret
from .wrappers import read_nested, readings, runnable_words

MAX_FOLDERS = 16  # that the `cd`s of one line may lead to; each can double them
MAX_PARTS = 2000  # commands and redirections in one line; each costs a look at the disk
MAX_THREADS = 8  # for following links, which takes microseconds on a healthy disk

_ALLOWED = Ruling(verdict=Verdict.ALLOW)
_DEVICES = re.compile(r"/dev/(null|zero|u?random|stdin|stdout|stderr|fd/\d)")
_STARTS_NO_EDIT = frozenset({"job", "spawn_agent"})  # what they run was judged, or will be
_COMMIT = (Word("git"), Word("commit"), Word("-m"), Word("message"))
_KINDS = ("network", "push", "drop", "git")  # of asks, the weightiest first
_FILTERS = ("head", "tail")  # they only shorten what the command before them printed
_threads = Threads(MAX_THREADS)


@frozen
class CommitAccess(Access):
    """The access of a tool call that makes a git commit. It asks by default, and the rules on `git commit` bind it."""


@frozen
class ReplacementAccess(Access):
    """The access of a custom tool with a built-in one's name. Rules bind it, but where it acts is its own affair."""


@frozen
class Objection:
    """One reason to ask about a call, or to deny it."""

    verdict: Verdict
    reason: str
    general: bool = False  # a default about the whole tool, which allowing that tool lifts
    kind: str = ""  # one of `_KINDS`, if it is about a right


Objections = Iterator[Objection]


class Permissions:
    """The guard of one run. `ask_first` makes edits and commands ask where no rule speaks.

    `online` says that every command has the network already.
    """

    def __init__(
        self,
        rules: Rules,
        root: Path | None,
        sandboxed: bool,
        ask_first: bool,
        online: bool = False,
        resolve: Callable[[str], str] = os.path.realpath,
    ) -> None:
        self._resolve = resolve  # follows links as the run sees them
        self._offline = sandboxed and not online
        self._root, self._sandboxed, self._ask_first, self._on_deny = root, sandboxed, ask_first, rules.on_deny
        self._rules: dict[str, list[tuple[Verdict, Rule]]] = {}  # by kind, strictest first
        for verdict, texts in (Verdict.DENY, rules.deny), (Verdict.ASK, rules.ask), (Verdict.ALLOW, rules.allow):
            for rule in map(parse_rule, texts):
                self._rules.setdefault(rule.kind, []).append((verdict, rule))
        self._for_replacement = False
        self.has_path_rules = "read" in self._rules or "write" in self._rules

    async def judge(self, tool: str, access: Access, effect: Effect, grants: Sequence[str]) -> Ruling:
        """Rule on one call. A grant answers an ask about exactly the same access, and never lifts a denial."""
        if isinstance(access, ReplacementAccess) and not self._for_replacement:
            guard = copy(self)
            guard._sandboxed = guard._for_replacement = True
            return await guard.judge(tool, access, effect, grants)
        may_object = "tool" in self._rules or effect is Effect.FILES or isinstance(access, CommitAccess)
        if access.kind == "tool" and not may_object:
            return _ALLOWED
        if access.kind not in ("read", "write", "shell"):
            return self._rule_on(tool, access, effect, grants)
        return await _threads.run(partial(self._rule_on, tool, access, effect, grants))

    def explicitly_allows(self, access: Access) -> bool:
        """Whether an allow rule names this host, MCP tool or tool. A bare `*` names nothing."""
        rules = [rule for verdict, rule in self._rules.get(access.kind, ()) if verdict is Verdict.ALLOW]
        return any(rule.matches_name(access.target) for rule in rules if rule.pattern.split(":")[0].strip("*."))

    def readable(self, relative_path: str) -> bool:
        """Whether a file may be shown without asking. This goes by the name alone: resolve links first."""
        verdict = self.ruled("read", relative_path)
        return verdict is Verdict.ALLOW if verdict else not is_secret(relative_path)

    def ruled(self, kind: str, relative_path: str) -> Verdict | None:
        """What the `read` or `write` rules say about a path's name, if anything."""
        found = self._path_rule(kind, relative_path, f"{self._root}/{relative_path}") if kind in self._rules else None
        return found[0] if found else None

    def _rule_on(self, tool: str, access: Access, effect: Effect, grants: Sequence[str]) -> Ruling:
        objections = list(self._objections(tool, access, effect))
        if tool != "finish" and (found := self._match("tool", lambda rule, _: rule.matches_name(tool))):
            kept = [each for each in objections if not (each.general and found[0] is Verdict.ALLOW)]
            objections = [*_by_rule(found), *kept]
        if not objections:
            return _ALLOWED
        on_deny = self._on_deny or (OnDeny.DEGRADE if access.kind in ("web", "mcp") else OnDeny.RETRY)
        if denial := next((each for each in objections if each.verdict is Verdict.DENY), None):
            return Ruling(verdict=Verdict.DENY, reason=denial.reason, on_deny=on_deny)
        if (grant := self._grant(access)) in grants:
            return _ALLOWED
        # The person should hear the particular reason, such as a secrets file, before the general one.
        first = min(objections, key=lambda each: each.general)
        rights = sorted((each for each in objections if each.kind), key=lambda each: _KINDS.index(each.kind))
        reason = "; ".join(dict.fromkeys(each.reason for each in (first, *rights)))
        kind = rights[0].kind if rights else ""
        return Ruling(verdict=Verdict.ASK, reason=reason, on_deny=on_deny, grants=(grant,), kind=kind)

    def _grant(self, access: Access) -> str:
        is_path = access.kind in ("read", "write")
        kind = access.grant_kind if isinstance(access, ShellAccess) else access.kind
        return f"{kind}({self._locate(access.target)[-1][0] if is_path else access.target.strip()})"

    def _objections(self, tool: str, access: Access, effect: Effect) -> Objections:
        if access.kind == "shell":
            rights = access.rights if isinstance(access, ShellAccess) else NO_RIGHTS
            yield from self._line(access.target)
            yield from self._git(access.target, rights)
            if rights.network:
                yield from (evolve(each, kind="network") for each in self._network(access.target))
        elif access.kind in ("read", "write"):
            anywhere = self._for_replacement and not self.has_path_rules  # which another way to a file would dodge
            anywhere = anywhere or (self._sandboxed and isinstance(access, ConfinedRead))
            yield from self._path(access.kind, access.target, outside=Verdict.ALLOW if anywhere else Verdict.DENY)
        elif found := self._match(access.kind, lambda rule, _: tool != "finish" and rule.matches_name(access.target)):
            yield from _by_rule(found)
        elif access.kind != "tool" and not self._for_replacement:
            yield Objection(Verdict.ASK, f"no rule allows {access.kind}({access.target})", general=True)
        elif self._ask_first and effect is Effect.FILES and tool not in _STARTS_NO_EDIT:
            yield Objection(Verdict.ASK, "this profile asks before edits", general=True)
        if isinstance(access, CommitAccess):
            yield from _by_rule(self._match("shell", lambda rule, widely: rule.matches_words(_COMMIT, widely=widely)))
            yield Objection(Verdict.ASK, "a commit changes the repository's history", general=True, kind="git")

    def _match(self, kind: str, matches: Callable[[Rule, bool], bool]) -> tuple[Verdict, Rule] | None:
        """The strictest rule that matches. `matches` is told whether to match widely."""
        return next((each for each in self._rules.get(kind, ()) if matches(each[1], each[0] != Verdict.ALLOW)), None)

    def _restriction(self, kind: str) -> tuple[Verdict, Rule] | None:
        """The strictest ask or deny rule of a kind, whatever it names."""
        return self._match(kind, lambda _, widely: widely)

    # Paths

    def _locate(self, path: str) -> list[tuple[str | None, str]]:
        """A path as it is written and then as its links resolve: from the workspace (None outside), and whole."""
        root = os.path.realpath(self._root or "/")
        whole = os.path.join(root, os.fsdecode(path.replace("\0", "?").encode(errors="replace")))
        forms = map(Path, (os.path.normpath(whole), self._resolve(whole)))
        return [(str(form.relative_to(root)) if form.is_relative_to(root) else None, str(form)) for form in forms]

    def _path_rule(self, kind: str, relative: str | None, whole: str) -> tuple[Verdict, Rule] | None:
        return self._match(kind, lambda rule, widely: rule.matches_path(relative, whole, widely=widely))

    def _path(self, kind: str, path: str, *, outside: Verdict) -> Objections:
        written, (relative, whole) = self._locate(path)
        yield from _by_rule(self._path_rule(kind, *written))
        yield from _by_rule(found := self._path_rule(kind, relative, whole))
        if relative is None and outside is not Verdict.ALLOW and (outside is Verdict.DENY or not found):
            yield Objection(outside, f"{path} is outside the workspace")
        if kind == "write" and any(name and is_reserved(name) for name in (written[0], relative)):
            yield Objection(Verdict.DENY, "`.git` and quintet.toml are never written by the model")
        if kind == "write" and relative is not None and os.path.isfile(whole):  # an edit shows what the file held
            yield from self._path("read", path, outside=outside)
        if not found and any(map(is_secret, (written[0] or "", relative or whole))) and not _is_venv(whole):
            yield Objection(Verdict.ASK, f"{path} may hold secrets")
        if not found and kind == "write" and self._ask_first:
            yield Objection(Verdict.ASK, "this profile asks before edits", general=True)

    # Shell lines

    def _line(self, line: str) -> Objections:
        script = read_nested(line)
        if sum(1 + len(part.redirects) for part in script.parts) > MAX_PARTS:
            yield Objection(Verdict.DENY, f"the line has over {MAX_PARTS:,} commands. Put them in a script")
            return
        if script.unread == TOO_DEEP:
            yield Objection(Verdict.DENY, f"the line has {TOO_DEEP}. Split it up")
            return
        yield from self._unseen(script)
        moves = script.has_functions and any(map(_moves, script.parts))
        folders: set[str] | None = None if moves else {"."}  # where the shell may be by now; None if anywhere
        for part in script.parts:
            yield from self._part(part, folders)
            yield from self._redirections(part, folders)
            if not self._sandboxed:
                yield from self._arguments(part, folders)
            if _moves(part):
                folders = _after_cd(folders, bash.cd_target(part))

    def _unseen(self, script: Script) -> Objections:
        """The objections to what a line may run besides its parts."""
        if script.unread and (found := self._restriction("shell")):
            why = f"the line cannot be checked against the rule {found[1]}, since it has {script.unread}"
            yield Objection(found[0], f"{why}. Write it more plainly")
        words = runnable_words(script) if self._rules else set()
        if words and (found := self._match("shell", lambda rule, widely: widely and rule.is_named_in(words))):
            why = f"the line holds the words of the rule {found[1]}, and might put them together"
            yield Objection(found[0], f"{why}. Split the line, and write plain text with write_file")
        computed = any(word.computed for part in script.parts for word in part.argv)
        guards_files = not self._sandboxed and any(self._restriction(kind) for kind in ("read", "write"))
        if script.unread or script.evaluates or (guards_files and (computed or words)):
            yield from self._by_default("no rule can allow a line that is not fully understood", general=False)

    def _part(self, part: Part, folders: set[str] | None) -> Objections:
        if not part.words:
            return
        if found := self._command_rule("shell", part):
            yield from _by_rule(found)
        elif (target := bash.cd_target(part)) is None or not folders or not self._stays_inside(folders, target):
            yield from self._by_default(f"no rule allows `{part.words[0].text}`", general=True)

    def _command_rule(self, kind: str, part: Part) -> tuple[Verdict, Rule] | None:
        def matches(rule: Rule, widely: bool) -> bool:
            forms = readings(part) if widely else [part.words]
            return any(rule.matches_words(words, widely=widely) for words in forms)

        return self._match(kind, matches)

    def _stays_inside(self, folders: set[str], target: str) -> bool:
        return all(self._locate(_join(folder, target))[-1][0] is not None for folder in folders)

    def _by_default(self, reason: str, *, general: bool) -> Objections:
        """The objection to a command that no rule covers."""
        if not self._sandboxed:
            yield Objection(Verdict.ASK, f"there is no sandbox, and {reason}", general)
        elif self._ask_first:
            yield Objection(Verdict.ASK, f"this profile asks before commands, and {reason}", general)

    def _redirections(self, part: Part, folders: set[str] | None) -> Objections:
        """The objections to the reads and writes that a command's redirections make."""
        outside = Verdict.ALLOW if self._sandboxed else Verdict.ASK
        for redirect in part.redirects:
            kind, path = "write" if ">" in redirect.operator else "read", redirect.target.text
            if not redirect.to_file or _DEVICES.fullmatch(path):
                continue
            if redirect.target.expands or not (folders or os.path.isabs(path)):
                if found := self._restriction(kind):
                    yield Objection(found[0], f"{path} cannot be checked against the rule {found[1]}. Name it plainly")
                yield from self._by_default(f"it is not known which file {path} is", general=False)
            for folder in folders or ["."]:
                yield from self._path(kind, os.path.join(folder, path), outside=outside)

    def _arguments(self, part: Part, folders: set[str] | None) -> Objections:
        """The objections to reading the files that arguments name, which no sandbox hides."""
        for word in part.argv[1:]:
            name = os.path.expanduser(word.text) if word.expands else word.text
            for folder in folders or ["."]:
                if os.path.isfile(path := os.path.join(self._root or "/", folder, name)):
                    yield from self._path("read", path, outside=Verdict.ALLOW)
            if ":" in name and part.argv[0].text == "git" and not re.search(r"\s", name):  # REVISION:PATH
                yield from self._path("read", name.rpartition(":")[2], outside=Verdict.ALLOW)

    # Rights

    def _network(self, line: str) -> Objections:
        """The objections to a line's use of the network. All of it gets that, so each command needs a rule."""
        script = read_nested(line)
        commands = [part for part in script.parts if part.words]
        for part in commands:
            yield from _by_rule(self._command_rule("network", part))
        if not script.understood:
            yield from _by_rule(self._restriction("network"))
        if not self._offline or self._match("network", lambda rule, widely: not widely and rule.pattern == "*"):
            return
        needy = [part for part in commands if bash.cd_target(part) is None and part.words[0].text not in _FILTERS]
        targets = [redirect.target for part in script.parts for redirect in part.redirects]
        dials = any(target.expands or target.text.startswith(("/dev/tcp", "/dev/udp")) for target in targets)
        if dials or not script.understood or not self._allow_all("network", needy):
            yield Objection(Verdict.ASK, "it asks for the network, which a person or a network(...) rule grants")

    def _git(self, line: str, rights: Rights) -> Objections:
        """The objections to a line's use of git. A shell rule that allows a command also allows what that does."""
        parts = read_nested(line).parts if "git" in line else []
        pushing, writing = list(filter(pushes, parts)), list(filter(writes_git, parts))
        if pushing and not self._allow_all("shell", pushing):
            yield Objection(Verdict.ASK, "it pushes, which a person or a shell(...) rule allows", kind="push")
        if self._allow_all("shell", writing):
            return
        if rights.drop or (not self._sandboxed and any(map(drops_refs, parts))):
            yield Objection(Verdict.ASK, "it may drop the user's git refs or stashes", kind="drop")
        if self._sandboxed and not self._for_replacement and (writing or rights.git):
            found = self._match("tool", lambda rule, _: rule.matches_name("git"))
            asks = _by_rule(found) if found else [Objection(Verdict.ASK, "it changes the git repository")]
            yield from (evolve(each, kind="git") for each in asks)

    def _allow_all(self, kind: str, parts: Sequence[Part]) -> bool:
        """Whether there are such commands, and a rule allows each."""
        found = [self._command_rule(kind, part) for part in parts]
        return bool(found) and all(each and each[0] is Verdict.ALLOW for each in found)


def _by_rule(found: tuple[Verdict, Rule] | None) -> Objections:
    if found and found[0] is not Verdict.ALLOW:
        yield Objection(found[0], f"the rule {found[1]} {'denies it' if found[0] is Verdict.DENY else 'asks first'}")


def _moves(part: Part) -> bool:
    return any(word.text in ("cd", "pushd", "popd") for word in part.argv[:1])


def _after_cd(folders: set[str] | None, target: str | None) -> set[str] | None:
    """The folders that the shell may be in after a `cd`, which may have failed. None for anywhere."""
    if not folders or target is None or len(folders) >= MAX_FOLDERS:
        return None
    return folders | {_join(folder, target) for folder in folders}


def _join(folder: str, target: str) -> str:
    return os.path.normpath(os.path.join(folder, target))


def _is_venv(whole: str) -> bool:
    """Whether a folder is a virtual environment, which some people call `.env`."""
    return os.path.isfile(f"{whole}/pyvenv.cfg")
