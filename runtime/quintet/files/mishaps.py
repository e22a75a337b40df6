"""What a change to a file may have done by mistake: broken its syntax, or dropped lines."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath
from xml.parsers import expat

MAX_PARSED_CHARACTERS = 300_000  # the parsers hold the interpreter's lock while they work
LINES_SHOWN, SHORT_FILE_LINES = 12, 10

_PLACEHOLDER = re.compile(
    r"(?im)^[ \t]*(?:#|//|/\*|\{/\*|<!--|--|;|\.\.\.|\u2026|[(\[]).{0,80}?"
    r"(?:\b(?:rest|remainder|remaining|existing|other|previous|original)\b.{0,60}?"
    r"(?:unchanged|the same|as before|as is|omitted|here\b|\.\.\.|\u2026)"
    r"|(?:\.\.\.|\u2026).{0,40}?\b(?:unchanged|rest of))"
    r".{0,80}$"
)


def _python(text: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        ast.parse(text)


def _yaml(text: str) -> None:
    import yaml

    for _ in yaml.parse(text):  # events only, so tags and aliases are not acted on
        pass


def _xml(text: str) -> None:
    expat.ParserCreate().Parse(text, True)


_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys([".py", ".pyi"], _python),
    **dict.fromkeys([".json", ".ipynb"], json.loads),
    **dict.fromkeys([".yaml", ".yml"], _yaml),
    **dict.fromkeys([".xml", ".svg", ".csproj"], _xml),
    ".toml": tomllib.loads,
}


def new_syntax_error(path: str, old: str | None, new: str) -> str:
    """A sentence on the syntax error in the new text, unless the old one did not parse either."""
    parse = _PARSERS.get(PurePosixPath(path).suffix.lower())
    if not parse or len(new) > MAX_PARSED_CHARACTERS or not (error := _error(parse, new)):
        return ""
    if old and _error(parse, old[: 2 * MAX_PARSED_CHARACTERS]):
        return ""
    return f"It now has a syntax error: {error}"


def _error(parse: Callable[[str], object], text: str) -> str:
    try:
        parse(text.removeprefix("\ufeff"))
    except Exception as error:  # each parser has kinds of its own, and deep nesting adds more
        return " ".join(str(error).replace("<unknown>, ", "").split())[:300] or type(error).__name__
    return ""


def removed_lines(old: str, new: str, *, unread: bool) -> str:
    """What a rewrite removed, if the file was unread, or lost most of its lines, or gained a placeholder for them."""
    kept = {line.strip() for line in new.split("\n")}
    lines = [(number, line.strip()) for number, line in enumerate(old.split("\n"), 1) if line.strip()]
    if not (gone := [f"{number}\t{line[:120]}" for number, line in lines if line not in kept]):
        return ""
    if placeholder := next((line for line in _PLACEHOLDER.findall(new) if line.strip() not in old), None):
        why = f"The placeholder {placeholder.strip()!r} was written as it stands, and keeps nothing."
    elif unread:
        why = "You had not read the file."
    elif len(lines) > SHORT_FILE_LINES and len(gone) > len(lines) / 2:
        why = "Most of the file is gone."
    else:
        return ""
    half = LINES_SHOWN // 2
    shown = gone if len(gone) <= LINES_SHOWN else [*gone[:half], "...", *gone[-half:]]
    return "\n".join([f"{why} This removed {len(gone):,} of its {len(lines):,} lines:", *shown])
