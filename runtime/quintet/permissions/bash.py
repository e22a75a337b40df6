"""Reading a shell line: which commands it runs, and whether that can be known."""

import posixpath
import re
from collections.abc import Iterator

from quintet_actors.state.checks import Command

from .grammar import REDIRECT, Parser, Unreadable
from .script import Part, Redirect, Script, Word, joined

MAX_LINE = 120_000  # Linux passes no longer argument to bash

_ROUGH_TOKEN = re.compile(
    rf"""(?P<redirect>{REDIRECT.pattern})|(?P<word>(?:[^\s;&|<>()`'"\\]|\\.|'[^'\n]*'|"[^"\n`(]*")+)|[^ \t]""",
    re.DOTALL,
)
_EVALUATES_SUBSCRIPTS = frozenset({"[", "[[", "test", "printf", "read", "let", "declare", "typeset", "unset", "wait"})
_CODE_IN_SUBSCRIPT = re.compile(r"\w\[[^\[\]]*(?:\$\(|`|\$\Z)")
_OPAQUE = frozenset({"case", "coproc", "function", "alias", "enable"})


def read(line: str) -> Script:
    """Split a line into its simple commands."""
    script = Script()
    try:
        if len(line) > MAX_LINE or "\0" in line:
            raise Unreadable(f"a NUL, or more than {MAX_LINE:,} characters")
        Parser(line, script).commands()
    except Unreadable as error:
        return Script([*_rough_parts(line[:MAX_LINE])], unread=str(error))
    words = [word.text for part in script.parts for word in part.words] if script.evaluates else []
    if any(map(_CODE_IN_SUBSCRIPT.search, words)):
        script.unread = "a command in a subscript"
    elif opaque := next(filter(_is_opaque, script.parts), None):
        script.unread = f"`{joined(opaque.argv)[:60]}`, which could run anything"
    return script


def _is_opaque(part: Part) -> bool:
    """Whether bash may run something other than the part's first word."""
    if not (argv := part.argv):
        return False
    name, texts = argv[0].text, [word.text for word in argv]
    if name in _EVALUATES_SUBSCRIPTS:
        return any("[" in text and ("$(" in text or "`" in text) for text in texts)
    if name in ("for", "select"):
        return texts[2:3] != ["in"]
    unknown = argv[0].expands and not argv[0].in_home
    return unknown or "[" in name or name in _OPAQUE or (name == "hash" and texts != ["hash", "-r"])


def _rough_parts(line: str) -> Iterator[Part]:
    """A guess at a line that cannot be read, in which whatever is no word ends a command."""
    part, operator = Part(), ""
    for token in _ROUGH_TOKEN.finditer(line.replace("\\\n", " ")):
        if text := token["word"]:
            word = Word(re.sub(r"""\\(.)|['"]""", r"\1", text), expands=bool(re.search(r"[$*?\[{~]", text)))
            if operator:
                part.redirects.append(Redirect(operator, word))
            else:
                part.words.append(word)
        elif not token["redirect"] and (part.words or part.redirects):
            part.end = token[0]
            yield part
            part = Part()
        operator = token["redirect"] or ""
    yield part


def plain_command(line: str, root: str) -> Command | None:
    """The one command that a line is, after any leading `cd DIR &&` within `root`. None if it is anything more."""
    script = read(line)
    if not script.understood or script.has_functions or not script.parts or not all(map(_is_plain, script.parts)):
        return None
    *moves, last = script.parts
    folder = root
    for move in moves:
        if move.end != "&&" or (target := cd_target(move)) is None:
            return None
        folder = posixpath.normpath(posixpath.join(folder, target))
    cwd = posixpath.relpath(folder, root)
    env = dict(word.text.split("=", 1) for word in last.words[: -len(last.argv)])
    if last.end not in ("", "\n", ";") or cwd.split("/")[0] == ".." or any(name.endswith("+") for name in env):
        return None
    return Command(argv=tuple(word.text for word in last.argv), cwd=cwd, env=tuple(sorted(env.items())))


def cd_target(part: Part) -> str | None:
    """Where a part goes, if it is `cd` with one literal folder."""
    match part.words:
        case [Word(text="cd"), Word(text=target, expands=False)] if not target.startswith("-"):
            return target
    return None


def _is_plain(part: Part) -> bool:
    joins_errors = all(redirect == Redirect("2>&", Word("1")) for redirect in part.redirects)
    return bool(part.argv) and joins_errors and not part.keyword and not any(word.expands for word in part.words)
