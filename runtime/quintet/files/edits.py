"""Changing a file's text while the rest stays as it is. The model writes LF; the file keeps its line ends."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict, deque

from quintet_actors.errors import ToolError

LF, CRLF, BOM = "\n", "\r\n", "\ufeff"
MAX_LISTED_MATCHES = 10

_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_SPACES = str.maketrans("", "", " \t")
# The look-alikes that Unicode's own compatibility mapping leaves as they are: quotes, dashes and the minus sign.
_PLAIN = (
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)


def rewrite(text: str, content: str) -> str:
    """New text for a whole file, with the byte order mark and the CRLF line ends that it had throughout."""
    if text.count(LF) == text.count(CRLF) > 0 and CRLF not in content:
        content = content.replace(LF, CRLF)
    return BOM + content.removeprefix(BOM) if text.startswith(BOM) else content


def replace(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    """The changed text and the number of places. ToolError says what the model should mend."""
    plain, old, new = (part.replace(CRLF, LF) for part in (text, old, new))
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file for a whole file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    starts = _starts(plain, old, everywhere)
    returns = [match.start() - n for n, match in enumerate(re.finditer(CRLF, text))]  # where `plain` lacks a CR
    pieces, done = [], 0
    for start in starts:
        begin, end = (at + bisect_left(returns, at) for at in (start, start + len(old)))
        pieces += [text[done:begin], _with_line_ends(new, text, begin, end) if returns and LF in new else new]
        done = end
    return "".join([*pieces, text[done:]]), len(starts)


def _starts(text: str, old: str, everywhere: bool) -> list[int]:
    starts: list[int] = []
    at = text.find(old)
    while at >= 0 and (everywhere or len(starts) < MAX_LISTED_MATCHES):
        starts.append(at)
        at = text.find(old, at + (len(old) if everywhere else 1))
    if not starts:
        raise ToolError(f"`old` is not in the file. {_hint(text, old)}")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(text.count(LF, 0, start) + 1) for start in starts) + (", ..." if at >= 0 else "")
        raise ToolError(f"`old` matches several places (lines {lines}). Add lines around it, or set replace_all.")
    return starts


def _hint(text: str, old: str) -> str:
    """Where the file nearly has `old`, and how that differs."""
    old = old.strip()
    folded, sought = _folded(text), _folded(old)
    if not sought or (at := folded.find(sought)) < 0:
        return "Read the file again and copy the text exactly, without the line numbers."
    first = folded.count(LF, 0, at)
    there = LF.join(text.split(LF)[first : first + old.count(LF) + 1])
    if old.translate(_SPACES) in there.translate(_SPACES):
        return f"The text at line {first + 1} differs from it only in spaces or tabs."
    has = [f"{owner} has {names}" for owner, part in (("the file", there), ("`old`", old)) if (names := _odd(part))]
    return f"The text at line {first + 1} differs from it only in look-alike characters: {'; '.join(has)}."


def _folded(text: str) -> str:
    """The text without spaces, and with plain characters for their look-alikes."""
    return _NOT_ASCII.sub(lambda found: _plain(found[0]), text).translate(_SPACES)


def _plain(character: str) -> str:
    if unicodedata.category(character) == "Cf":  # invisible
        return ""
    return _PLAIN.get(character) or unicodedata.normalize("NFKD", character)


def _odd(text: str) -> str:
    odd = [each for each in dict.fromkeys(text) if _plain(each) != each or unicodedata.combining(each)]
    return ", ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}" for each in odd[:MAX_LISTED_MATCHES])


def _with_line_ends(new: str, text: str, begin: int, end: int) -> str:
    """A line that was there keeps its end, and any other gets that of the line on which the match starts."""
    nearest = text.find(LF, begin) if text.find(LF, begin) >= 0 else text.rfind(LF)
    usual = CRLF if text.endswith(CRLF, 0, nearest + 1) else LF
    ends: defaultdict[str, deque[str]] = defaultdict(deque)
    for line in text[begin:end].split(LF)[:-1]:
        ends[line.removesuffix("\r")].append(CRLF if line.endswith("\r") else LF)
    *lines, last = new.split(LF)
    return "".join(line + (ends[line].popleft() if ends[line] else usual) for line in lines) + last
