"""The features that are timed. Each makes its case at a given size, and says how to tell that the work was done."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from quintet import Completion
from quintet.testing import call, finish, say, together

from .embedded import Job
from .faces import FACES
from .stage import ANSWER, OLD, Stage, crowded, long_session, play, source, tree

# A page of 1 KB takes about so many tokens, with its call.
PAGE_TOKENS = 400
READS_A_TURN = 10


@frozen
class Case:
    job: Job
    script: Sequence[Completion] = ()
    sent: str = ""  # must be in the tool results of the model's last request
    shown: str = ANSWER  # must be in the interface's output
    holds: Callable[[], bool] = lambda: True


@frozen
class Row:
    title: str  # with a place for the size
    size: int
    case: Callable[[Stage, int], Case]
    factors: Sequence[int] = (1, 10)
    faces: Sequence[str] = tuple(FACES)
    until_asked: bool = False  # the wall time ends at the first model request
    rehearsed: bool = False  # the case is played once before it is timed


def _run(job: Job, *script: Completion, sent: str = "") -> Case:
    return Case(job, [*script, finish(ANSWER)], sent)


def _coding(sandbox: str) -> Callable[[Stage, int], Case]:
    def case(stage: Stage, rounds: int) -> Case:
        files = {f"m{n}.py": source(100) for n in range(rounds)}
        job = stage.fresh(files, sandbox=sandbox, checks=[f"grep -q mended m{rounds - 1}.py"])
        steps = [
            step
            for name in files
            for step in (
                call("read_file", path=name),
                call("edit_file", path=name, old="value_7 =", new="mended ="),
                call("shell", command=f"grep -Hn mended {name}"),
            )
        ]
        return _run(job, *steps, sent=f"m{rounds - 1}.py:8:mended")

    return case


def _write_one(job: Job) -> Case:
    name = f"{secrets.token_hex(4)}.txt"
    return _run(job, call("write_file", path=name, content="New.\n"), call("shell", command=f"wc {name}"), sent="1 1 5")


def warm_up(stage: Stage) -> Case:
    return _write_one(stage.fresh())


def _large_file(stage: Stage, megabytes: int) -> Case:
    lines = megabytes * 20_000
    edit = call("edit_file", path="big.py", old=f"value_{lines - 5} =", new="mended =")
    read = call("read_file", path="big.py", offset=lines - 10)
    job = stage.fresh({"big.py": source(lines)})
    return _run(job, call("read_file", path="big.py"), edit, read, sent=f"mended = compute({lines - 5}")


def _huge_output(stage: Stage, megabytes: int) -> Case:
    command = f"yes 'a line of a long log' | head -c {megabytes}000000; echo last | tr a-z A-Z"
    return _run(stage.fresh(), call("shell", command=command), sent="LAST")


def _changed(stage: Stage, files: int, action: str) -> Job:
    job = stage.fresh({f"m{n}.py": source(50, f"value{n}") for n in range(files)}, action=action, session=OLD)
    return play(job, [call("shell", command="sed -i s/_7/_seven/ *.py")])


def _undo(stage: Stage, files: int) -> Case:
    job = _changed(stage, files, "undo")
    return Case(job, shown="", holds=lambda: not any("seven" in f.read_text() for f in Path(job.workspace).iterdir()))


def _compaction(stage: Stage, tokens: int) -> Case:
    full = long_session(stage, tokens // PAGE_TOKENS // READS_A_TURN, READS_A_TURN, 10 * tokens)
    return _run(stage.after(full, window=tokens), sent="Old output, trimmed")


def _listing(stage: Stage, sessions: int, limit: int) -> Case:
    return Case(replace(crowded(stage, sessions), action="list", limit=limit), shown=f"copy-{limit - 1}")


def _large_call(stage: Stage, kilobytes: int) -> Case:
    job, text = stage.fresh(), source(kilobytes * 22)
    script = [call("write_file", path="new.py", content=text), finish(ANSWER)]
    return Case(job, script, holds=lambda: Path(job.workspace, "new.py").read_text() == text)


def _long_answer(stage: Stage, kilobytes: int) -> Case:
    part = "## Part {}\n\n" + "Some **words** on `code`, and why. " * 15 + "\n\n- one\n- two\n\n```python\n{}```\n\n"
    return Case(stage.fresh(), [say("".join(part.format(n, source(10)) for n in range(kilobytes)) + ANSWER)])


def _many_calls(stage: Stage, calls: int) -> Case:
    reads = (call("read_file", path=f"m{n}.py") for n in range(calls))
    job = stage.fresh({f"m{n}.py": source(5, f"value{n}") for n in range(calls)})
    return _run(job, together(*reads), sent=f"value{calls - 1}_4")


def _many_writes(stage: Stage, calls: int) -> Case:
    job, writes = stage.fresh(), (call("write_file", path=f"m{n}.py", content=source(5)) for n in range(calls))
    return Case(job, [together(*writes), finish(ANSWER)], holds=Path(job.workspace, f"m{calls - 1}.py").exists)


ROWS = {
    "start": Row("First request, on a new store", 1, lambda stage, _: _run(stage.fresh()), [1], until_asked=True),
    "restart": Row(
        "First request, on a used store of {:,} sessions",
        10_000,
        lambda stage, size: _run(stage.after(crowded(stage, size), session=None)),
        until_asked=True,
        rehearsed=True,
    ),
    "coding": Row("Rounds of read, edit and shell: {}, and a check", 1, _coding("required")),
    # A server runs no client's check outside the sandbox.
    "unconfined": Row("The same without the sandbox: {}", 1, _coding("off"), faces=["trio", "asyncio", "cli"]),
    "prompt": Row("First request, {}% of the tree", 10, lambda stage, size: _run(tree(stage, size)), until_asked=True),
    "baseline": Row(
        "A write and a command, {}% of the tree, new store",
        10,
        lambda stage, size: _write_one(stage.fresh(workspace=tree(stage, size).workspace)),
    ),
    "snapshot": Row("The same, {}%, used store", 10, lambda stage, size: _write_one(tree(stage, size))),
    "glob": Row(
        "`glob`, {}% of the tree",
        10,
        lambda stage, size: _run(tree(stage, size), call("glob", pattern="**/*e*.*"), sent=stage.sources[0].name + "/"),
    ),
    "grep": Row(
        "`grep`, {}% of the tree",
        10,
        lambda stage, size: _run(tree(stage, size), call("grep", pattern=r"(?i)time_?out\w* = \d"), sent="out = "),
    ),
    "search": Row(
        "`repo_search`, {}% of the tree",
        10,
        lambda stage, size: _run(tree(stage, size), call("repo_search", query="parse header"), sent="] "),
    ),
    "file": Row("Read and edit a file of {} MB", 1, _large_file),
    "output": Row("A command that prints {} MB", 20, _huge_output),
    "diff": Row(
        "Diff of {:,} files",
        100,
        lambda stage, size: Case(_changed(stage, size, "diff"), shown=f"+value{size - 1}_seven"),
    ),
    "undo": Row("Undo of {:,} files", 100, _undo),
    "resume": Row(
        "Resume after {:,} turns",
        200,
        lambda stage, size: _run(stage.after(long_session(stage, size), action="resume")),
    ),
    "replay": Row(
        "Replay or `show` of {:,} turns",
        200,
        lambda stage, size: Case(stage.after(long_session(stage, size), action="replay")),
    ),
    "compaction": Row("Compaction of {:,} tokens", 200_000, _compaction, [1, 5]),
    "newest": Row("The newest 50 of {:,} sessions", 10_000, lambda stage, size: _listing(stage, size, 50)),
    "list": Row("All of {:,} sessions", 10_000, lambda stage, size: _listing(stage, size, size)),
    "call": Row("A streamed tool call of {:,} KB", 100, _large_call),
    "answer": Row("A streamed answer of {} KB", 20, _long_answer),
    "reads": Row("One reply with {} reads", 50, _many_calls),
    "writes": Row("One reply with {} writes", 50, _many_writes),
}
