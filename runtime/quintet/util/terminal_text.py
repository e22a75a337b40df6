"""What programs print for a terminal, as plain text."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")

_CODES = re.compile(rf"{_ESCAPES.pattern}|\x1b\(B|[\x00-\x08\x0b-\x1f\x7f]")


def plain(text: str) -> str:
    """The text without colours, other terminal codes and control characters."""
    return _CODES.sub("", text)


def as_displayed(output: str) -> str:
    """Output as a terminal would leave it, without colours or redrawn progress bars."""
    lines = _ESCAPES.sub("", output).rstrip().split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
