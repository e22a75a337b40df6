"""Text from models, tools and file names, made unable to command a terminal or to disguise itself."""

import re

from ...util.terminal_text import as_displayed

_STYLE = re.compile(r"\x1b\[[0-9;]*[mK]")
# Controls but tab and line feed; what reorders or breaks lines; what has no width; lone surrogates; tag characters.
_ACTIVE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff\U000e0000-\U000e007f]"
)


def exact(text: str) -> str:
    """All of the text, with each character that a terminal would act on or hide written as its escape."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def readable(text: str) -> str:
    """Like `exact`, for text that is only read: a program's colours and carriage returns at line ends are left out."""
    return exact(_STYLE.sub("", text).replace("\r\n", "\n"))


def on_screen(output: str) -> str:
    """Like `readable`, for a program's raw output: of a line that it redrew, the last state."""
    return exact(as_displayed(output))


def one_line(text: str) -> str:
    return " ".join(readable(text).split())
