"""What each row does at a given size, and how to tell that the work was done."""

import json
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import trio
from attrs import evolve, frozen
from msgspec.structs import replace

from quintet import Completion, open_host
from quintet.testing import call, finish, say, together

from .embedded import Job, perform
from .stage import ANSWER, OLD, Stage, committed, crowded, long_session, play, shaped, source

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
    for_each: bool = False  # several conversations each play the script


def run(job: Job, *script: Completion, sent: str = "") -> Case:
    return Case(job, [*script, finish(ANSWER)], sent)


def coding(sandbox: str) -> Callable[[Stage, int], Case]:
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
        return run(job, *steps, sent=f"m{rounds - 1}.py:8:mended")

    return case


def write_one(job: Job) -> Case:
    name = f"{secrets.token_hex(4)}.txt"
    return run(job, call("write_file", path=name, content="New.\n"), call("shell", command=f"wc {name}"), sent="1 1 5")


def warm_up(stage: Stage) -> Case:
    return write_one(stage.fresh())


def large_file(stage: Stage, megabytes: int) -> Case:
    lines = megabytes * 20_000
    edit = call("edit_file", path="big.py", old=f"value_{lines - 5} =", new="mended =")
    read = call("read_file", path="big.py", offset=lines - 10)
    job = stage.fresh({"big.py": source(lines)})
    return run(job, call("read_file", path="big.py"), edit, read, sent=f"mended = compute({lines - 5}")


def huge_output(stage: Stage, megabytes: int) -> Case:
    command = f"yes 'a line of a long log' | head -c {megabytes}000000; echo last | tr a-z A-Z"
    return run(stage.fresh(), call("shell", command=command), sent="LAST")


def changed(stage: Stage, files: int, action: str) -> Job:
    job = stage.fresh({f"m{n}.py": source(50, f"value{n}") for n in range(files)}, action=action, session=OLD)
    return play(job, [call("shell", command="sed -i s/_7/_seven/ *.py")])


def undo(stage: Stage, files: int) -> Case:
    job = changed(stage, files, "undo")
    return Case(job, shown="", holds=lambda: not any("seven" in f.read_text() for f in Path(job.workspace).iterdir()))


def compaction(stage: Stage, tokens: int) -> Case:
    full = long_session(stage, tokens // PAGE_TOKENS // READS_A_TURN, READS_A_TURN, 10 * tokens)
    return run(stage.after(full, window=tokens), sent="Old output, trimmed")


def listing(stage: Stage, sessions: int, limit: int) -> Case:
    return Case(replace(crowded(stage, sessions), action="list", limit=limit), shown=f"copy-{limit - 1}")


def large_call(stage: Stage, kilobytes: int) -> Case:
    job, text = stage.fresh(), source(kilobytes * 22)
    script = [call("write_file", path="new.py", content=text), finish(ANSWER)]
    return Case(job, script, holds=lambda: Path(job.workspace, "new.py").read_text() == text)


def long_answer(stage: Stage, kilobytes: int) -> Case:
    part = "## Part {}\n\n" + "Some **words** on `code`, and why. " * 15 + "\n\n- one\n- two\n\n```python\n{}```\n\n"
    return Case(stage.fresh(), [say("".join(part.format(n, source(10)) for n in range(kilobytes)) + ANSWER)])


def many_calls(stage: Stage, calls: int) -> Case:
    reads = (call("read_file", path=f"m{n}.py") for n in range(calls))
    job = stage.fresh({f"m{n}.py": source(5, f"value{n}") for n in range(calls)})
    return run(job, together(*reads), sent=f"value{calls - 1}_4")


def many_writes(stage: Stage, calls: int) -> Case:
    job, writes = stage.fresh(), (call("write_file", path=f"m{n}.py", content=source(5)) for n in range(calls))
    return Case(job, [together(*writes), finish(ANSWER)], holds=Path(job.workspace, f"m{calls - 1}.py").exists)


def redo(stage: Stage, files: int) -> Case:
    job = changed(stage, files, "undo")

    async def take_back() -> None:
        async with open_host(job.store) as host:
            await perform(host, job, {})

    trio.run(take_back)
    last = Path(job.workspace, f"m{files - 1}.py")
    return Case(replace(job, action="redo"), shown="", holds=lambda: "seven" in last.read_text())


def search(stage: Stage, sessions: int) -> Case:
    """Only the oldest session has the words."""
    job = replace(crowded(stage, sessions), action="list", limit=1, search=f"work {sessions - 1}")
    return Case(job, shown=f"copy-{sessions - 1}")


def tail(stage: Stage, megabytes: int) -> Case:
    lines = megabytes * 20_000
    job = stage.fresh({"big.log": source(lines)})
    return run(job, call("read_file", path="big.log", offset=lines - 10), sent=f"value_{lines - 1} ")


def _project(stage: Stage, files: int, **fields: object) -> Job:
    names = {f"src/p{n // 20}/m{n}.py": source(20, f"value{n}") for n in range(files)}
    return committed(stage.fresh(names | {"state.txt": "broken\n"}, **fields))


_MEND = call("edit_file", path="state.txt", old="broken", new="mended"), call("shell", command="cat state.txt")
_MENDED = "grep -q mended state.txt"


def isolated(stage: Stage, files: int, **options: object) -> Case:
    job = _project(stage, files, checks=[_MENDED], options=options or {"isolate": True})
    state = Path(job.workspace, "state.txt")
    return evolve(run(job, *_MEND), holds=lambda: "mended" in state.read_text(), for_each=True)


def batch(stage: Stage, tasks: int) -> Case:
    job = _project(stage, 100, action="batch")
    file = Path(job.store).with_name("tasks.jsonl")
    file.write_text(
        "".join(json.dumps({"id": f"t{n}", "prompt": "Mend it.", "checks": [_MENDED]}) + "\n" for n in range(tasks))
    )

    def all_mended() -> bool:
        return sum("+mended" in patch.read_text() for patch in Path(f"{file}.out").glob("*/patch.diff")) == tasks

    return evolve(run(replace(job, tasks=str(file)), *_MEND), shown="", holds=all_mended, for_each=True)


def verdict(stage: Stage, tests: int) -> Case:
    """One test fails before and after, so the suite also runs on the starting files. The model adds a test."""
    head = "import unittest\nfrom lib import double\n\n\nclass Test(unittest.TestCase):\n"
    test = "    def test_{0}(self):\n        self.assertEqual(double({0}), {1})\n\n"
    files = {f"test_{m}.py": head + "".join(test.format(n, 2 * n) for n in range(20)) for m in range(tests // 20)}
    files |= {"test_old.py": head + test.format(1, 3), "lib.py": "def double(n):\n    return n + n\n"}
    job = committed(stage.fresh(files, options={"suite": "python3 -m unittest"}))
    edit = call("edit_file", path="lib.py", old="n + n", new="2 * n")
    return run(job, edit, call("write_file", path="test_new.py", content=head + test.format(7, 14)))


def typed(stage: Stage, rows: int) -> Case:
    row = {"type": "object", "properties": {"path": {"type": "string"}, "line": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"bugs": {"type": "array", "items": row}}, "required": ["bugs"]}
    bugs = [{"path": f"src/m{n}.py", "line": n} for n in range(rows)]
    return Case(stage.fresh(options={"output": schema}), [finish(ANSWER, output={"bugs": bugs})])


def _echoes(job: Job, calls: int, sent: str = "") -> Case:
    return run(
        job,
        *(call("shell", command=f"echo step {n} | tee n{n}.txt") for n in range(calls)),
        sent=sent or f"step {calls - 1}",
    )


def commands(stage: Stage, calls: int) -> Case:
    return _echoes(stage.fresh(), calls)


def approvals(stage: Stage, calls: int) -> Case:
    return _echoes(stage.fresh(ask=["shell(echo *)"]), calls)


def hooks(stage: Stage, calls: int) -> Case:
    job = stage.fresh()
    config = Path(job.store).with_name("config.toml")
    config.write_text('[hooks]\nbefore_tool = "true"\nafter_tool = "echo Hooked; exit 2"\n')
    return _echoes(replace(job, config=str(config)), calls, "Hooked")


def jobs(stage: Stage, count: int) -> Case:
    starts = (call("shell", command=f"seq 100000; echo job {n} | tr a-z A-Z", background=True) for n in range(count))
    waits = (call("job", id=n + 1, action="wait") for n in range(count))
    return run(stage.fresh(), *starts, *waits, sent=f"JOB {count - 1}")


def in_shape(shape: str) -> Callable[[Stage, int], Case]:
    def case(stage: Stage, size: int) -> Case:
        (job, folder), word = shaped(stage, shape, size), f"new_{secrets.token_hex(4)}"
        paths = [f"{folder}/{word}_{n}.py" for n in range(5)]
        steps = [
            step
            for path in paths
            for step in (call("write_file", path=path, content="old\n"), call("shell", command=f"echo {word} > {path}"))
        ]
        job = replace(job, checks=[f"grep -q {word} {paths[-1]}"])
        return run(job, *steps, call("grep", pattern=word), sent=f"{word}_4.py")

    return case
