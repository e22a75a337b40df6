"""From a unified diff to the old and new texts that the protocol wants, one pair for each hunk."""

import json
import os
import re

from acp import schema

_NEW_NAME = re.compile(r"^\+\+\+ (\"?b/.*)\n", re.MULTILINE)
_HUNK = re.compile(r"^@@ -\S+ \+(\d+)\S* @@\n", re.MULTILINE)
_LINE = re.compile(r"([-+ ])(.*)(?:\n\\ No newline at end of file\n|(\n))")

Hunk = tuple[schema.FileEditToolCallContent, schema.ToolCallLocation]


def hunks_of(diff: str, workspace: str) -> list[Hunk]:
    """The hunks of a whole diff of one text file. Any other diff gives none, since a part would pass for all of it."""
    head, *rest = _HUNK.split(diff)
    bodies = rest[1::2]
    if not (named := _NEW_NAME.search(head)) or any(_LINE.sub("", body) for body in bodies):
        return []
    name = json.loads(named[1]) if named[1].startswith('"') else named[1]
    path, created = os.path.join(workspace, name.removeprefix("b/")), "\n--- /dev/null\n" in head
    return [_hunk(path, int(start), body, created) for start, body in zip(rest[::2], bodies, strict=True)]


def _hunk(path: str, start: int, body: str, created: bool) -> Hunk:
    lines = _LINE.findall(body)
    old, new = ("".join(text + end for mark, text, end in lines if mark != other) for other in "+-")
    unchanged = next((index for index, (mark, *_) in enumerate(lines) if mark != " "), 0)
    edit = schema.FileEditToolCallContent(path=path, old_text=None if created else old, new_text=new)
    return edit, schema.ToolCallLocation(path=path, line=max(start + unchanged, 1))
