"""The tools that look back over a run's changes and take them back."""

import re
from functools import partial
from typing import Literal

from quintet_actors.acceptance.assessment import check_states
from quintet_actors.acceptance.freshness import changes_of, take_snapshot
from quintet_actors.errors import ToolError
from quintet_actors.ports.files import BEFORE_UNDO
from quintet_actors.ports.tool import Access, Effect, ToolContext
from quintet_actors.state.checkpoint import TaskState
from quintet_actors.state.checks import CheckResult, Status
from quintet_actors.text import clip

from ..files.bounds import is_reserved
from ..files.patterns import Glob
from ..util.threads import in_thread
from .define import define

START, BEFORE_RESTORE = "start", "before-restore"
_NAME = re.compile(r"[\w .-]{1,64}")
# Together these stay under the size at which a tool's output is clipped.
MAX_LISTED, MAX_DETAIL_CHARACTERS, MAX_DIFF_CHARACTERS = 100, 300, 20_000


@define(lambda call: Effect.READ if call.action == "list" else Effect.FILES)
async def checkpoint(action: Literal["save", "restore", "list"], context: ToolContext, name: str = "") -> str:
    """Save the workspace's files under a name before a risky change, or restore them. "start" is this run's start."""
    if action == "list":
        return "\n".join(await _known(context)) or "There are no checkpoints yet."
    if action == "restore":
        return await _restore(context, name)
    if not _NAME.fullmatch(name) or name in (START, BEFORE_UNDO):
        raise ToolError(f"Give a `name` of 1 to 64 letters, digits, spaces or ._-, but not {START} or {BEFORE_UNDO}.")
    await _save(context, name)
    return f"Saved {name}."


async def _save(context: ToolContext, name: str) -> None:
    files, baseline = context.environment.files, context.work.baseline
    assert baseline, "a call that may write has one"
    await files.name_snapshot(f"{context.session_id}/{name}", await files.position(baseline))


async def _known(context: ToolContext) -> dict[str, str]:
    """The session's own checkpoints, and the one that the workspace's last undo took."""
    files, baseline = context.environment.files, context.work.baseline
    stored = await files.named_snapshots()
    known = {START: await files.position(baseline, at_start=True)} if baseline else {}
    for key, snapshot in stored.items():
        session, _, name = key.rpartition("/")
        if session in (context.session_id, ""):
            known[name] = snapshot
    return known


async def _restore(context: ToolContext, name: str) -> str:
    files, known = context.environment.files, await _known(context)
    if name not in known:
        raise ToolError(f"There is no checkpoint named {name!r}. There are: {', '.join(known)}.")
    changed = await files.changed_since(known[name])
    paths = [path for path in changed if not is_reserved(path)]
    ruled = await in_thread(lambda: [p for p in paths if context.guard.ruled("write", p) or not context.readable(p)])
    for path in ruled:
        await context.permit(Access("write", path), Effect.FILES)
    await _save(context, BEFORE_RESTORE)
    reverted = await files.revert(known[name], paths)
    left = sorted({*reverted.skipped, *filter(is_reserved, changed)})
    return "\n".join([
        f"Restored {name}. The files as they were just now are saved as {BEFORE_RESTORE}.",
        *_section("Restored", list(reverted.restored)),
        *_section("Left alone, since the user changed them or they were not kept", left),
    ])  # fmt: skip


@define(Effect.READ)
async def review(context: ToolContext, path: str | None = None) -> str:
    """Show the state of each check, and this run's diff (only under `path`, if given). Runs nothing."""
    files = context.environment.files
    work = await take_snapshot(files, context.work)
    checks = _section(
        "Checks", [_state(result) for result in await check_states(context.environment, context.spec.contract, work)]
    )
    return "\n".join([*(checks or ["There are no checks."]), *await _changes(context, work, path or ".")])


async def _changes(context: ToolContext, work: TaskState, under: str) -> list[str]:
    if work.baseline is None or work.snapshot is None:
        return ["No files have changed."]
    files, readable = context.environment.files, context.readable
    changes = await changes_of(files, work)
    glob = await in_thread(partial(Glob, under, context.environment.root))
    paths = await in_thread(lambda: {c.path for c in changes if glob.covers(c.path) and readable(c.path)})
    diff = await files.own_diff(work.baseline, paths)
    if len(diff) > MAX_DIFF_CHARACTERS:
        diff = f"{clip(diff, MAX_DIFF_CHARACTERS)}\n[The diff is cut. Give `path` to see one part.]"
    rows = [f"{change.kind} {change.path}{' (protected)' if change.protected_by else ''}" for change in changes]
    return [*_section("Changed", rows), diff] if rows else ["No files have changed."]


def _state(result: CheckResult) -> str:
    status = "not run yet" if result.status is Status.SKIPPED else result.status
    detail = clip(result.detail, MAX_DETAIL_CHARACTERS) if result.status is not Status.SKIPPED else ""
    return f"{status}: {result.kind} {result.target}".rstrip() + (f" ({detail})" if detail else "")


def _section(title: str, rows: list[str]) -> list[str]:
    more = [f"  and {len(rows) - MAX_LISTED:,} more"] if len(rows) > MAX_LISTED else []
    return [f"{title}:", *(f"  {row}" for row in rows[:MAX_LISTED]), *more] if rows else []
