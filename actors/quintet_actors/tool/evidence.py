"""The evidence records that calls leave."""

import re
from collections.abc import Iterator, Sequence

from ..state.evidence import Evidence, EvidenceKind
from ..state.todos import FINAL, Todo
from ..text import clip

MAX_COMPARED = 200_000  # characters of a result: several times what the model is shown

# Results of these say only what the model has just said itself.
BOOKKEEPING = frozenset({"plan", "todo_write", "finish"})

# What differs between two runs of one command. Each pattern starts with a literal or a digit, which is far quicker to
# search for than one pattern with alternatives.
_NUMBER = r"""["']?(?:[=:] ?["']?| )[a-z_-]{0,8}[0-9][\w-]*"""
_UUID_TAIL = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_UUID = re.compile(r"[0-9a-f]{8}" + _UUID_TAIL.pattern)
_VOLATILE = [
    re.compile(r"[0-9](?:[0-9.,]{0,20} ?(?:[mµun]?s|secs?|seconds?|min)\b|[0-9]?:[0-9]{2}:[0-9.,]+|x[0-9a-f]{6,})"),
    re.compile(r"/tmp(?:/pytest-of-\w+/pytest-\d+|/tmp\.?\w+|/[\w.]+-\w{6,}|\w{8}\b)"),
    re.compile(r"id(?<![a-oq-z]id)" + _NUMBER),
    re.compile(r"ID" + _NUMBER),
    re.compile(r"\[\.\.\. The middle is cut.*"),
]


def gist(output: str) -> str:
    """The output without timings and ids. Of a huge one only the two ends count, since a scan holds up every run."""
    output = clip(output, MAX_COMPARED)
    if _UUID_TAIL.search(output):
        output = _UUID.sub("", output)
    for pattern in _VOLATILE:
        output = pattern.sub("", output)
    return output


def settled_todos(before: Sequence[Todo], after: Sequence[Todo]) -> Iterator[Evidence]:
    """The evidence for each required todo that was open when the turn began and is final now."""
    were_open = {todo.id for todo in before if todo.required and todo.status not in FINAL}
    for todo in after:
        if todo.id in were_open and todo.status in FINAL:
            yield Evidence(kind=EvidenceKind.TASK_STATE_CHANGED, key=todo.id)
