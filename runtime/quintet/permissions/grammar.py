"""The part of bash's grammar that Quintet reads. It is closed: whatever it does not name raises `Unreadable`.

An editor's parser is too forgiving for this. tree-sitter-bash reads `echo hi`, a line break and `\\rm x` as one `echo`.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, NoReturn

from .script import PIPE, Part, Redirect, Script, Word

MAX_DEPTH = 32  # of substitutions, subshells, quotes and `case` within each other; honest lines have under ten
TOO_DEEP = f"nesting over {MAX_DEPTH} deep"

_compile = partial(re.compile, flags=re.ASCII | re.DOTALL)
_SPACE = _compile(r"(?:[ \t](?:[ \t]|\\\n)*+|\\\n(?=[ \t\n]))*+(?:(?<![|&()<>])#[^\n]*)?")
_BOUNDARY = r"(?=[ \t\n;&|()]|[<>](?!\()|\\\n|\Z)"
_OPERATOR = _compile(r";;&?|;&|&&|\|\||\|&|[;|\n)]|&(?!>)|\Z")
REDIRECT = _compile(r"&>>?|(?:\d*|\{[A-Za-z_]\w*\})(?:<<<|<<-?|>>|>\||>&|<&|<>|[<>](?!\())")
_KEYWORD = _compile(rf"(?:if|then|elif|else|fi|while|until|do|done|esac|case|function|[!{{}}]|\[\[){_BOUNDARY}")
_TIME = _compile(rf"time(?:(?:[ \t]|\\\n)+-p{_BOUNDARY})?(?:(?:[ \t]|\\\n)+--)?{_BOUNDARY}")
_FUNCTION = _compile(r"[\w.:-]+[ \t]*\([ \t]*\)")
_FUNCTION_NAME = _compile(r"[\w.:-]+(?:[ \t]*\([ \t]*\)|(?=[ \t\n]))")
_ARITHMETIC_COMMAND = _compile(r"(?:for[ \t]*)?\(\(")
_IN, _ESAC, _END_OF_TEST = (_compile(rf"{word}{_BOUNDARY}") for word in ("in", "esac", r"\]\]"))
_TEST_OPERATOR = _compile(r"&&|\|\|?|[()]|[<>](?![(<])")
_DELIMITER = _compile(rf"""(?:[\w.+!@%:-]|\\\w|'[^'\n\\]*'|"[^"\n\\$`]*")++{_BOUNDARY}""")
_CLOSES = _compile(r"[ \t\n]*\)")
_ASSIGNS = _compile(r"[A-Za-z_]\w*\+?=")
_KEY = _compile(r"""(?!\[)|\[(?:[\w.-]+|"[\w. -]+"|'[\w. -]+')\]=""")

_BARE = _compile(r"""[^ \t\n;&|<>()`$'"\\]+""")
_QUOTED = _compile(r"\\([^\n])|'([^']*)'")
_IN_QUOTES = {'"': _compile(r'[^"\\`$]+|\\.'), "": _compile(r"[^\\`$]+|\\.|\\\Z")}
_VARIABLE = _compile(r"\$(?:\w+|[?$#@*!-]|\{\w+\})(?!(?<=\$)[({'])")
_LONE_DOLLAR = _compile(r"\$(?![\w?$#@*!({\[-]|\\\n)")
_C_STRING = _compile(r"\$'((?:[^'\\]|\\.)*+)'")
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_BACKTICKS = _compile(r'`((?:[^`\\]|\\[^\n"])*+)`')
_PARAMETER = _compile(
    r"""\$\{(?:!\w+(?=\[[@*]\]\})|\#?(?:\w+|[@*#?]))(?P<index>\[(?:[\w@*+ -]|\$\w|"\$?\w+")+\])?"""
    r"(?:(?=\})|:?[-=+?]|[#%/^,]|@[QULu](?=\})|(?P<slice>:))"
)
_IN_PARAMETER = _compile(r"""[^}"'\\`$<>]+|[<>](?![(\\])|\\[^\n]|'[^'"\\`$}<>]*'|\$'(?:\\[nrt])+'|\$(?=[/ ])""")
_IN_ARITHMETIC = _compile(r"[\w \t\n+*/%<>=!~&|^?:,;.\[\]-]+|(?<=\d)#")
_EXPANDS = re.compile(r"[*?]|\[[^[]*\]|\{[^{]*(?:,|\.\.)|(?:^|[=:])~")
_COMPUTED = Word("$…", expands=True, computed=True)
_ENDS_A_CASE = (";;", ";&", ";;&", "esac")


class Unreadable(Exception):
    """The line goes beyond the grammar. The message says where."""


class _Document(NamedTuple):
    """A here-document whose text starts after the next line break."""

    redirects: list[Redirect]
    position: int
    delimiter: str


class Parser:
    """Reads one text into `script`. Backticks and here-documents get a parser of their own."""

    def __init__(self, text: str, script: Script, depth: int = 0) -> None:
        self._text, self._at, self._script, self._depth = text, 0, script, depth
        self._documents: list[_Document] = []
        self._substitutions = 0  # that are open here

    # Commands

    def commands(self, closers: Collection[str] = ("",)) -> str:
        """Read up to one of `closers`, and return it. The end of the text is ""."""
        piped = False
        with self._deeper():
            while True:
                part = Part()
                self._command(part, piped=piped)
                if part.words or part.redirects or part.keyword or part.end not in ("", "\n"):
                    self._script.parts.append(part)
                if part.end in closers:
                    return part.end
                if part.end in ("", ")", *_ENDS_A_CASE):
                    self._fail()
                piped = part.end in ("|", "|&") or (piped and part.end == "\n" and not (part.words or part.redirects))

    def _command(self, part: Part, *, piped: bool) -> None:
        self._take(_SPACE)
        while not part.end and self._construct(part, piped=piped and not part.keyword):
            part.keyword = True
            self._take(_SPACE)
        while not part.end:
            if operator := self._take(_OPERATOR):
                part.end = operator[0]
                if part.end == "\n":
                    self._read_documents()
                return
            if redirect := self._take(REDIRECT):
                self._redirect(part, redirect[0])
            else:
                part.words.append(self._word(may_assign=True))
            self._take(_SPACE)

    def _construct(self, part: Part, *, piped: bool) -> bool:
        """Read what can stand only at the start of a command, if there is any."""
        if self._take(_ARITHMETIC_COMMAND):
            self._arithmetic()
        elif self._skip("("):
            self.commands((")",))
        elif keyword := self._take(_KEYWORD):
            self._keyword(part, keyword[0])
        elif self._take(_FUNCTION):
            self._script.has_functions = True
        else:
            return not piped and bool(self._take(_TIME))
        return True

    def _keyword(self, part: Part, keyword: str) -> None:
        if keyword == "esac":
            part.end = keyword
        elif keyword == "case":
            self._case()
        elif keyword == "[[":
            self._test()
        elif keyword == "function":
            self._take(_SPACE)
            self._script.has_functions = bool(self._need(_FUNCTION_NAME))

    def _case(self) -> None:
        self._take(_SPACE)
        self._script.texts.append(self._word().text)
        self._blank_lines()
        self._need(_IN)
        while True:
            self._blank_lines()
            if self._take(_ESAC):
                return
            self._skip("(")
            while True:
                self._take(_SPACE)
                self._word()
                self._take(_SPACE)
                if not self._skip("|"):
                    break
            if not self._skip(")"):
                self._fail()
            if self.commands(_ENDS_A_CASE) == "esac":
                return

    def _test(self) -> None:
        """The inside of `[[ ]]`, where operators are words."""
        words, depth = [Word("[[")], 0
        while self._take(_SPACE) and not self._take(_END_OF_TEST):
            if operator := self._take(_TEST_OPERATOR):
                depth += (operator[0] == "(") - (operator[0] == ")")
                self._script.evaluates = True
            words.append(Word(operator[0]) if operator else self._word())
        if depth or words[-1].text in ("=~", "|", "||"):  # then `]]` may be part of a pattern
            self._fail()
        self._script.evaluates |= any(re.fullmatch("-(eq|ne|[lg][te]|v)", word.text) for word in words)
        self._script.parts.append(Part([*words, Word("]]")], end=";"))

    def _blank_lines(self) -> None:
        while self._take(_SPACE) and self._skip("\n"):
            self._read_documents()

    # Redirections

    def _redirect(self, part: Part, operator: str) -> None:
        self._take(_SPACE)
        if operator.endswith(("<<", "<<-")) and not operator.endswith("<<<"):
            self._documents.append(_Document(part.redirects, len(part.redirects), self._need(_DELIMITER)[0]))
            part.redirects.append(Redirect(operator, Word("")))
            return
        if operator.endswith("&") and self._skip("-"):  # a word of its own, whatever follows
            part.redirects.append(Redirect(operator, Word("-")))
            return
        part.redirects.append(redirect := Redirect(operator, self._word()))
        if redirect.is_text:
            self._script.texts.append(redirect.target.text)
        elif operator.endswith(">&") and redirect.to_file and re.search("[$`(]", redirect.target.text):
            self._fail()  # bash expands this target twice

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirects, position, written in documents:
            delimiter = re.sub(r"""\\(\w)|'([^']*)'|"([^"]*)\"""", r"\1\2\3", written)
            operator, expands = redirects[position].operator, delimiter == written
            text = "".join(self._lines_until(delimiter, joins=expands, strips=operator.endswith("-")))
            self._script.texts.append(text)
            word = Parser(text, self._script, self._depth)._quoted("") if expands else Word(text)
            redirects[position] = Redirect(operator, word)
        if documents and self._substitutions and not _CLOSES.match(self._text, self._at):
            self._fail()  # bash 5.2 rewrites a substitution, and loses a `;` that follows a here-document

    def _lines_until(self, delimiter: str, *, joins: bool, strips: bool) -> Iterator[str]:
        pattern = _compile(r"((?:[^\\\n]+|\\.|\\\Z)*+)\n?" if joins else r"([^\n]*)\n?")
        while self._at < len(self._text):
            line = self._need(pattern)[1]
            line = line.replace("\\\n", "") if joins else line
            if delimiter in (line, line := line.lstrip("\t") if strips else line):
                return
            if self._substitutions and line.startswith(delimiter) and ")" in line:  # bash may end it here too
                self._fail()
            yield f"{line}\n"

    # Words

    def _word(self, *, may_assign: bool = False) -> Word:
        start, pieces, unquoted = self._at, [], []
        if self._text.startswith("#", start):
            self._fail()
        while True:
            if bare := self._take(_BARE):
                pieces.append(Word(bare[0]))
            elif piece := self._piece():
                pieces.append(piece)
            else:
                break
            unquoted.append(bare[0] if bare else "_")
        if not pieces:
            self._fail()
        assignment = _ASSIGNS.match(self._text, start)
        if may_assign and assignment and assignment.end() == self._at and self._skip("("):
            pieces.append(self._array())
        return _word_of(pieces, globs=bool(_EXPANDS.search("".join(unquoted))), assigns=bool(assignment))

    def _piece(self) -> Word | None:
        if quoted := self._take(_QUOTED):
            return Word(quoted[1] or quoted[2])
        if self._skip('"'):
            return self._quoted('"')
        if self._skip("<(") or self._skip(">("):
            self._substitution()
            return PIPE
        if string := self._take(_C_STRING):
            self._script.evaluates = True  # other shells read it otherwise
            if set(re.findall(r"(?s)\\(.)", string[1])) <= _C_ESCAPES.keys():
                return Word(re.sub(r"\\(.)", lambda escape: _C_ESCAPES[escape[1]], string[1]))
            self._script.texts.append(string[1])
            return _COMPUTED
        if self._text.startswith('$"', self._at):
            self._fail()
        return self._expansion()

    def _quoted(self, closer: str) -> Word:
        """The inside of double quotes or, with no closer, of a here-document."""
        pieces = []
        with self._deeper():
            while not (self._skip(closer) if closer else self._at == len(self._text)):
                if plain := self._take(_IN_QUOTES[closer]):
                    pieces.append(Word(re.sub(rf"\\\n|\\([$`\\{closer}])", r"\1", plain[0])))
                else:
                    pieces.append(self._expansion() or self._fail())
        return _word_of(pieces)

    def _array(self) -> Word:
        self._script.evaluates = True
        while self._take(_SPACE) and not self._skip(")"):
            if self._documents or not self._skip("\n"):
                self._at = self._need(_KEY).start()
                self._script.texts.append(self._word().text)
        self._need(_compile(r"(?=[ \t\n;&|)]|\Z)"))
        return _COMPUTED

    # Expansions

    def _expansion(self) -> Word | None:
        if variable := self._take(_VARIABLE):
            return Word(variable[0], expands=True)
        if self._take(_LONE_DOLLAR):
            return Word("$")
        if self._skip("$(("):
            self._arithmetic()
        elif self._skip("$("):
            self._substitution()
        elif parameter := self._take(_PARAMETER):
            self._parameter(parameter)
        elif backticks := self._take(_BACKTICKS):
            self._script.texts.append(backticks[1])
            Parser(re.sub(r"\\([$`\\])", r"\1", backticks[1]), self._script, self._depth).commands()
        else:
            return None
        return _COMPUTED

    def _substitution(self) -> None:
        """Here-documents must end on the side of the brackets where they began: versions of bash differ otherwise."""
        if self._text.startswith("(", self._at):
            self._fail()
        start, outer, self._documents = self._at, self._documents, []
        self._substitutions += 1
        self.commands((")",))
        self._script.texts.append(self._text[start : self._at] if self._substitutions == 1 else "")
        if self._documents or (outer and "\n" in self._text[start : self._at]):
            self._fail()
        self._substitutions -= 1
        self._documents = outer

    def _parameter(self, head: re.Match[str]) -> None:
        start = self._at
        with self._deeper():
            while not self._skip("}"):
                if self._skip('"'):
                    if re.search(r"\$(?![\w{…@*])|\\", self._quoted('"').text):  # bash reads these quotes twice
                        self._fail()
                elif not (self._take(_IN_PARAMETER) or (self._expansion() or self._fail()).expands):
                    self._fail()
        self._script.texts.append(rest := self._text[start : self._at - 1])
        self._script.evaluates |= bool(
            re.search(r"[^\d\[\]@*: -]", (head["index"] or "") + (rest if head["slice"] else ""))
        )

    def _arithmetic(self) -> None:
        start, depth = self._at, 0
        with self._deeper():
            while depth or not self._skip("))"):
                if self._skip("("):
                    depth += 1
                elif depth and self._skip(")"):
                    depth -= 1
                elif not (self._take(_IN_ARITHMETIC) or (self._expansion() or self._fail()).expands):
                    self._fail()
        if "case" in (text := self._text[start : self._at]):  # its unpaired bracket makes bash see a subshell
            self._fail()
        self._script.texts.append(text)
        self._script.evaluates = True

    # Scanning

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _need(self, pattern: re.Pattern[str]) -> re.Match[str]:
        return self._take(pattern) or self._fail()

    def _skip(self, text: str) -> bool:
        if found := self._text.startswith(text, self._at):
            self._at += len(text)
        return found

    def _fail(self) -> NoReturn:
        near = self._text[max(self._at - 15, 0) : self._at + 15]
        raise Unreadable(f"the syntax near {near!r}")

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unreadable(TOO_DEEP)
        yield
        self._depth -= 1


def _word_of(pieces: list[Word], *, globs: bool = False, assigns: bool = False) -> Word:
    expands = globs or any(piece.expands for piece in pieces)
    return Word("".join(piece.text for piece in pieces), expands, assigns, any(piece.computed for piece in pieces))
