"""The features that are timed, with their sizes and the interfaces that have them."""

from collections.abc import Callable, Sequence

from attrs import frozen

from quintet.testing import call

from . import cases
from .cases import Case
from .faces import FACES
from .stage import Stage, crowded, long_session, tree

_NOT_HTTP, _NOT_CLI = ("trio", "asyncio", "cli"), ("trio", "asyncio", "http")


@frozen
class Row:
    title: str  # with a place for the size
    size: int
    case: Callable[[Stage, int], Case]
    factors: Sequence[int] = (1, 10)
    faces: Sequence[str] = tuple(FACES)
    until_asked: bool = False  # the wall time ends at the first model request
    rehearsed: bool = False  # the case is played once before it is timed


def _on_long_session(action: str) -> Callable[[Stage, int], Case]:
    return lambda stage, turns: Case(stage.after(long_session(stage, turns), action=action))


ROWS = {
    "start": Row("First request, on a new store", 1, lambda stage, _: cases.run(stage.fresh()), [1], until_asked=True),
    "restart": Row(
        "First request, on a used store of {:,} sessions",
        10_000,
        lambda stage, size: cases.run(stage.after(crowded(stage, size), session=None)),
        [10],
        until_asked=True,
        rehearsed=True,
    ),
    "coding": Row("Rounds of read, edit and shell: {}, and a check", 1, cases.coding("required")),
    # A server runs no client's check outside the sandbox.
    "unconfined": Row("The same without the sandbox: {}", 1, cases.coding("off"), [10], faces=_NOT_HTTP),
    "prompt": Row(
        "First request, {}% of the tree", 10, lambda stage, size: cases.run(tree(stage, size)), until_asked=True
    ),
    "baseline": Row(
        "A write and a command, {}% of the tree, new store",
        10,
        lambda stage, size: cases.write_one(
            stage.fresh(workspace=tree(stage, size).workspace, options={"suite": "off"})
        ),
    ),
    "snapshot": Row("The same, {}%, used store", 10, lambda stage, size: cases.write_one(tree(stage, size))),
    "glob": Row(
        "`glob`, {}% of the tree",
        10,
        lambda stage, size: cases.run(
            tree(stage, size), call("glob", pattern="**/*e*.*"), sent=stage.sources[0].name + "/"
        ),
        [10],
    ),
    "grep": Row(
        "`grep`, {}% of the tree",
        10,
        lambda stage, size: cases.run(tree(stage, size), call("grep", pattern=r"(?i)time_?out\w* = \d"), sent="out = "),
        [10],
    ),
    "search": Row(
        "`repo_search`, {}% of the tree",
        10,
        lambda stage, size: cases.run(tree(stage, size), call("repo_search", query="parse header"), sent="] "),
        [10],
    ),
    "file": Row("Read and edit a file of {} MB", 1, cases.large_file),
    "output": Row("A command that prints {} MB", 20, cases.huge_output),
    "diff": Row(
        "Diff of {:,} files",
        100,
        lambda stage, size: Case(cases.changed(stage, size, "diff"), shown=f"+value{size - 1}_seven"),
    ),
    "undo": Row("Undo of {:,} files", 100, cases.undo),
    "resume": Row(
        "Resume after {:,} turns",
        200,
        lambda stage, size: cases.run(stage.after(long_session(stage, size), action="resume")),
    ),
    "replay": Row("Replay or `show` of {:,} turns", 200, _on_long_session("replay")),
    "compaction": Row("Compaction of {:,} tokens", 200_000, cases.compaction, [1, 5]),
    "newest": Row("The newest 50 of {:,} sessions", 10_000, lambda stage, size: cases.listing(stage, size, 50), [10]),
    "list": Row("All of {:,} sessions", 10_000, lambda stage, size: cases.listing(stage, size, size)),
    "call": Row("A streamed tool call of {:,} KB", 100, cases.large_call),
    "answer": Row("A streamed answer of {} KB", 20, cases.long_answer),
    "reads": Row("One reply with {} reads", 50, cases.many_calls),
    "writes": Row("One reply with {} writes", 50, cases.many_writes),
    "tail": Row("The tail of a file of {} MB", 20, cases.tail, [1]),
    "commands": Row("{} commands, one a turn", 20, cases.commands, [1]),
    "approvals": Row("The same {}, each approved", 20, cases.approvals, [1]),
    "hooks": Row("The same {}, each between two hooks", 20, cases.hooks, [1]),
    "jobs": Row("Background jobs of 100,000 lines: {}", 1, cases.jobs, [1, 8]),
    "typed": Row("A typed answer of {:,} rows", 100, cases.typed, [1, 100], faces=_NOT_CLI),
    "verdict": Row("A verdict on {:,} tests, before and after", 200, cases.verdict, [1, 25]),
    "isolate": Row("`--isolate` and a check, on {:,} files", 500, cases.isolated),
    "attempts": Row(
        "`--attempts {}`, on 500 files", 2, lambda stage, n: cases.isolated(stage, 500, attempts=n), [1, 4]
    ),
    "batch": Row("A batch of {} tasks, on 100 files", 2, cases.batch, faces=_NOT_HTTP),
    "patch": Row(
        "Patch of {:,} files",
        100,
        lambda stage, size: Case(cases.changed(stage, size, "patch"), shown=f"+value{size - 1}_seven"),
        faces=_NOT_HTTP,
    ),
    "redo": Row("Redo of {:,} files", 100, cases.redo),
    "export": Row("Export of {:,} turns", 200, _on_long_session("export")),
    "fork": Row("Fork of {:,} turns", 200, _on_long_session("fork"), [1], faces=_NOT_CLI),
    "find": Row("Search of {:,} sessions", 10_000, cases.search, faces=_NOT_CLI),
    "flat": Row("10 writes and a check, {:,} files in a folder", 2000, cases.in_shape("flat")),
    "deep": Row("The same, {} folders deep", 150, cases.in_shape("deep"), [1]),
    "installed": Row("The same, {:,} files in `node_modules`", 30_000, cases.in_shape("installed"), [1]),
    "gitless": Row("The same, {:,} files and no git", 20_000, cases.in_shape("no git"), [1]),
}
