"""Makefiles as a list of blocks, each a rule, a variable or a directive. Nothing is evaluated."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from attrs import frozen

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make tries them
# These change how every recipe runs.
GLOBAL = frozenset(
    {"SHELL", ".SHELLFLAGS", "MAKEFLAGS", "GNUMAKEFLAGS", ".IGNORE", ".ONESHELL", ".DEFAULT_GOAL", "PATH"}
)
VARIABLE = re.compile(r"\$[({]([\w.-]+)[)}]")

_LINE = r"(?:\\\r?\n|[^\n])*\n"
_BLOCK = re.compile(
    rf"define\s(?s:.*?)^endef.*\n|{_LINE}(?:(?:(?:#.*|\s*|if.*|else.*|endif.*)\n){{0,9}}?\t{_LINE})*", re.M
)
_ASSIGNMENT = re.compile(r"\s*(?:(?:export|override)\s+)*(?:define\s+([\w.-]+)|([\w.-]+)\s*[:?+!]*=)(?s:(.*))")
_RULE = re.compile(r"([^\s:#=][^:#=\n]*)::?([^;\n]*);?(?s:(.*))")


@frozen
class Block:
    text: str
    names: tuple[str, ...] = ()  # of the variable, or of the targets
    is_rule: bool = False
    needs: tuple[str, ...] = ()
    body: str = ""  # the value or the recipe


def blocks(text: str) -> Iterator[Block]:
    for raw in _BLOCK.findall(text.removesuffix("\n") + "\n"):
        joined = re.sub(r"\\\r?\n", " ", raw)
        if found := _ASSIGNMENT.match(joined):
            yield Block(raw, (found[1] or found[2],), body=found[3].strip())
        elif found := _RULE.match(joined):
            yield Block(raw, tuple(found[1].split()), True, tuple(found[2].partition("#")[0].split()), found[3])
        else:
            yield Block(raw)


def with_old_blocks(old: str, new: str, names: Collection[str]) -> str | None:
    """The new makefile with the rules and variables of these names as they were. None if they still are."""

    def steering(block: Block) -> str | None:
        return next((name for name in block.names if name in names or _steers_all(name)), None)

    was, now = ([block for block in blocks(text) if steering(block)] for text in (old, new))
    if [block.text.split() for block in was] == [block.text.split() for block in now]:
        return None
    waiting = defaultdict(list)
    for block in was:
        waiting[steering(block)].append(block.text)
    kept = []
    for block in blocks(new):
        if not (name := steering(block)):
            kept.append(block.text)
        elif waiting[name]:
            kept.append(waiting[name].pop(0))
    return "".join([*kept, *(text for texts in waiting.values() for text in texts)])


def _steers_all(name: str) -> bool:
    return name in GLOBAL or name.startswith(("PYTEST_", "NODE_OPTIONS", "GOFLAGS", "PYTHONPATH"))
