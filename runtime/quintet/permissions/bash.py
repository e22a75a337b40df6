"""Reading a shell line. The grammar is closed: whatever it does not name marks the line as not understood.

An editor's parser is too forgiving for this. tree-sitter-bash reads `echo hi`, a line break and `\\rm x` as one `echo`.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from attrs import Factory, define, frozen

from quintet_actors.state.checks import Command

MAX_LINE = 120_000  # Linux passes no longer argument to bash

_VARIABLE = r"\$(?:\w+|[?$#@*!-]|\{\w+\})"
_LONE_DOLLAR = r"\$(?=[\s/|;.,:)=+%^]|\Z)"
_DOUBLE = rf'"(?:[^"\\`$]|\\.|{_VARIABLE}|{_LONE_DOLLAR}|\$(?=["\']|\\[^\n]))*+"'
_PIECE = rf"""[^ \t\n;&|<>()`$'"\\]+|\\[^\n]|'[^']*'|{_DOUBLE}|{_VARIABLE}|{_LONE_DOLLAR}"""
_PIECES = re.compile(_PIECE, re.DOTALL | re.ASCII)
_TOKEN = re.compile(
    rf"""(?P<space>[ \t](?:[ \t]|\\\n)*+|\#[^\n]*)
    |(?P<named_descriptor>\{{\w+\}}(?=[<>]))
    |(?P<document>\d*<<(?!<)-?[ \t]*\\?['"]?(?P<delimiter>[^\s'";&|<>()]+)['"]?)
    |(?P<redirect>&>>?|\d*(?:>>|>\||>&|<&|<>|>|<(?!<)))
    |(?P<operator>&&|\|\||\|&|[;&|\n)]|\((?!\())
    |(?P<word>(?:{_PIECE})++)
    |(?P<unknown>.)""",
    re.DOTALL | re.ASCII | re.VERBOSE,
)
_EXPANDS = re.compile(r"[*?]|\[[^[]*\]|\{[^{]*(?:,|\.\.)|(?:^|[=:])~")
_ASSIGNS = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)
_KEYWORDS = frozenset({"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}", "time"})
_EVALUATES_SUBSCRIPTS = frozenset({"[", "[[", "test", "printf", "read", "let", "declare", "typeset", "unset", "wait"})
_OPAQUE = frozenset({"case", "coproc", "function", "select", "alias", "hash", "enable"})


@frozen
class Word:
    """One word of a shell line."""

    text: str  # without its quotes
    expands: bool = False  # it holds a variable, a glob, braces or a tilde
    assigns: bool = False  # it has the form NAME=value


@frozen
class Redirect:
    """A redirection, such as `> out.txt` or `2>&1`."""

    operator: str
    target: Word

    @property
    def to_file(self) -> bool:
        return not (self.operator.endswith("&") and re.fullmatch(r"\d+-?|-", self.target.text))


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


@frozen
class Script:
    """A shell line, split into its simple commands."""

    parts: Sequence[Part]  # if it is not understood, a best guess that may only be held against it
    understood: bool


def read(line: str) -> Script:
    """Split a line into its simple commands."""
    parts, understood, redirect = [Part()], len(line) <= MAX_LINE and "\0" not in line, ""
    piped = False
    for kind, text in _tokens(line[:MAX_LINE]):
        part = parts[-1]
        if kind == "word":
            _add(part, text, redirect, piped=piped)
        elif redirect or kind in ("named_descriptor", "document", "unknown") or (text == "(" and part.words):
            understood = False
        if kind in ("operator", "unknown"):
            part.end = text
            parts.append(Part())
        redirect = text if kind == "redirect" else ""
        piped = text in ("|", "|&") or (piped and text == "\n")
    parts = [part for part in parts if part.words or part.redirects or part.keyword or part.end not in ("", "\n")]
    return Script(parts, understood and not redirect and not any(map(_is_opaque, parts)))


def _is_opaque(part: Part) -> bool:
    """Bash may run something other than the part's first word."""
    if not (argv := part.argv):
        return False
    name, texts = argv[0].text, [word.text for word in argv]
    if name in _EVALUATES_SUBSCRIPTS:
        return any("[" in text and ("$(" in text or "`" in text) for text in texts)
    return argv[0].expands or "[" in name or name in _OPAQUE or (name == "for" and texts[2:3] != ["in"])


def _tokens(line: str) -> Iterator[tuple[str, str]]:
    position, delimiter = 0, ""
    while token := _TOKEN.match(line, position):
        position, delimiter = token.end(), token["delimiter"] or delimiter
        if token[0] == "\n" and delimiter:  # the body of a here-document is data
            end = re.compile(rf"^\t*{re.escape(delimiter)}$", re.MULTILINE).search(line, position)
            position, delimiter = end.end() if end else len(line), ""
        if token.lastgroup != "space":
            yield token.lastgroup or "", token[0]


def _add(part: Part, raw: str, redirect: str, *, piped: bool) -> None:
    if redirect:
        part.redirects.append(Redirect(redirect, _word(raw)))
    elif not part.words and not part.redirects and raw in _KEYWORDS and not (piped and raw == "time"):
        part.keyword = True
    else:
        part.words.append(_word(raw))


def _word(raw: str) -> Word:
    texts, bare, variable = [], [], False
    for piece in _PIECES.findall(raw):
        if piece[0] == '"':
            variable |= bool(re.search(_VARIABLE, re.sub(r"(?s)\\.", " ", piece)))
            texts.append(re.sub(r'\\\n|\\([$`"\\])', r"\1", piece[1:-1]))
        else:
            variable |= piece[0] == "$" and piece != "$"
            texts.append({"'": piece[1:-1], "\\": piece[1:]}.get(piece[0], piece))
        bare.append("_" if piece[0] in "\"'\\" else piece)
    return Word("".join(texts), variable or bool(_EXPANDS.search("".join(bare))), bool(_ASSIGNS.match(raw)))


def plain_command(line: str, root: str) -> Command | None:
    """The one command that a line is, after any leading `cd DIR &&` within `root`. None if it is anything more."""
    script = read(line)
    if not script.understood or not script.parts or not all(map(_is_plain, script.parts)):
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
