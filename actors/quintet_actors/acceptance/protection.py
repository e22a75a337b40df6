"""Telling the model at once that it has changed a protected file."""

from ..ports.files import Files
from ..state.checkpoint import TaskState
from ..text import listed
from .freshness import changes_of
from .outputs import is_test_output


async def warning_of_protected(files: Files, task: TaskState, before: str | None) -> str:
    """What to tell the model at once, if its last call has left a protected file other than it was."""
    if not (before and task.snapshot) or before == task.snapshot:
        return ""
    now = {change.path for change in await files.changes(before, task.snapshot) if change.protected_by}
    paths = [c.path for c in (await changes_of(files, task) if now else ()) if c.path in now and not is_test_output(c)]
    return f"[Protected: {listed(paths)}. The work is not accepted until that is as it was.]" if paths else ""
