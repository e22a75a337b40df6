"""The evidence records that calls leave."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256

from ..state.evidence import Evidence, EvidenceKind
from ..state.todos import FINAL, Todo

# Results of these say only what the model has just said itself.
BOOKKEEPING = frozenset({"plan", "todo_write", "finish"})

# What differs between two runs of one command. Each pattern stands behind a text that is much cheaper to look for.
_VOLATILE = [
    (triggers, re.compile(pattern))
    for triggers, pattern in (
        (("-",), r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"),
        (("tmp",), r"tmp(?:/pytest-of-\w+/pytest-\d+|/tmp\.?\w+|/[\w.]+-\w{6,}|\w{8}\b)"),
        (
            ("id", "ID", "seed"),
            r"(?<![a-zA-Z])(?:[pP]?(?:id|ID)|seed)\b[\"']?(?:[=:] ?[\"']?| )[a-z_-]{0,8}[0-9][\w-]*",
        ),
        (("",), r"[0-9](?:[0-9.,]* ?(?:[mµun]?s|secs?|seconds?|min)\b|[0-9]?:[0-9]{2}:[0-9.,]+|x[0-9a-f]{6,})"),
    )
]
_UUID_HEAD = re.compile(r"[0-9a-f]{8}\0")


def fingerprint(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def gist(output: str) -> str:
    """The output without timings and ids."""
    for triggers, pattern in _VOLATILE:
        for trigger in triggers:
            if trigger in output:
                output, found = pattern.subn("\0", output)
                if found and trigger == "-":
                    output = _UUID_HEAD.sub("\0", output)
                break
    return output


def settled_todos(before: Sequence[Todo], after: Sequence[Todo]) -> Iterator[Evidence]:
    """For each required todo that was open when the turn began and is final now."""
    were_open = {todo.id for todo in before if todo.required and todo.status not in FINAL}
    for todo in after:
        if todo.id in were_open and todo.status in FINAL:
            yield Evidence(kind=EvidenceKind.TASK_STATE_CHANGED, key=todo.id)
