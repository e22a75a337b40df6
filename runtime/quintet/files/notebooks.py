"""Jupyter notebooks as the model sees and edits them: cells, not JSON."""

import json
from collections.abc import Iterator
from typing import Any

from quintet_actors.errors import ToolError
from quintet_actors.text import clip, well_formed

from . import edits

OUTPUT_CHARACTERS = 1500  # of each output
_BETWEEN_CELLS = "\0"


def parse(path: str, text: str) -> dict[str, Any] | None:
    """The notebook in a file. None if that is not one, or is broken."""
    if not path.lower().endswith(".ipynb"):
        return None
    try:
        notebook: dict[str, Any] = json.loads(text.removeprefix(edits.BOM))
        shown(notebook)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    return notebook


def shown(notebook: dict[str, Any]) -> str:
    rows = []
    for number, cell in enumerate(notebook["cells"], 1):
        rows += [f"[cell {number}: {cell['cell_type']}]", "".join(cell["source"])]
        for output in cell.get("outputs", ()):
            rows += ["[output]", clip("\n".join(_texts(output)).rstrip(), OUTPUT_CHARACTERS)]
    return well_formed("\n".join(rows))


def _texts(output: dict[str, Any]) -> Iterator[str]:
    if "ename" in output:
        yield f"{output['ename']}: {output['evalue']}"
    if "text" in output:
        yield "".join(output["text"])
    for media_type, value in output.get("data", {}).items():
        yield "".join(value) if media_type == "text/plain" else f"[{media_type}]"


def replace(text: str, notebook: dict[str, Any], old: str, new: str, everywhere: bool) -> tuple[str, int]:
    """`edits.replace` in the cells' sources. The JSON keeps its indentation, escapes and line ends."""
    if _BETWEEN_CELLS in old + new:
        raise ToolError("A notebook's cell cannot hold NUL.")
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    changed, count = edits.replace(_BETWEEN_CELLS.join(sources), old, new, everywhere)
    for cell, before, after in zip(notebook["cells"], sources, changed.split(_BETWEEN_CELLS), strict=True):
        if after != before:
            cell["source"] = after.splitlines(keepends=True) if isinstance(cell["source"], list) else after
    second_line = text.strip().partition("\n")[2]
    indent = second_line[: len(second_line) - len(second_line.lstrip())] or None
    written = json.dumps(notebook, indent=indent, ensure_ascii=text.isascii() and "\\u" in text)
    return edits.rewrite(text, written + "\n" if text.endswith("\n") else written), count
