"""The freshness rules by themselves, on files held in memory."""

from types import SimpleNamespace

import pytest
from attrs import evolve

from quintet import Check
from quintet_actors.acceptance.assessment import assess
from quintet_actors.acceptance.freshness import SPARE_FACTS, begin_acting, record_command, take_snapshot
from quintet_actors.errors import SnapshotGone
from quintet_actors.state.checkpoint import Contract, TaskState, Verifier
from quintet_actors.state.checks import Command, Kind
from quintet_actors.state.facts import Change, ChangeKind, Exit
from quintet_actors.state.plan import Plan, PlanCheck

TEST, LINT, PLANNED, OTHER = (Command(argv=(name,)) for name in ("test", "lint", "planned", "other"))
CONTRACT = Contract(verifiers=(Verifier(check=Check("test")), Verifier(check=Check("lint"))))
PLAN = Plan(goal="g", verify=(PlanCheck(kind=Kind.COMMAND, target="planned", command=PLANNED),))
EDIT = None  # a step that is no command


class MemoryFiles:
    """Files as a dict. Those under tests/ are protected."""

    def __init__(self):
        self.now, self.snapshots = dict.fromkeys(["a.py", "junit.xml", "tests/junit.xml"], "old"), {}

    async def lock(self, notify):
        pass

    async def own_paths(self, baseline):
        return None

    async def edits(self, baseline, now):
        return ()

    async def appended(self, before, after, paths):
        return [path for path in paths if self.snapshots[after][path].startswith(self.snapshots[before][path])]

    async def snapshot(self, baseline, acting=None, quick=False):
        name = repr(sorted(self.now.items()))
        self.snapshots[name] = dict(self.now)
        return name

    async def changes(self, before, after):
        old, new = self.snapshots[before], self.snapshots[after]
        kinds = {path: "modified" if path in old else "added" for path in new if old.get(path) != new[path]}
        kinds |= dict.fromkeys(old.keys() - new.keys(), "deleted")
        return [
            Change(path=path, kind=ChangeKind(kind), protected_by=("tests/**",) if path.startswith("tests/") else ())
            for path, kind in sorted(kinds.items())
        ]


async def play(steps, *, alone=True):
    """Each step is a command, or EDIT, and the files that it writes (None deletes)."""
    files = MemoryFiles()
    task = await begin_acting(files, TaskState(plan=PLAN), None)
    for command, written in steps:
        task = evolve(await take_snapshot(files, task), writes=task.writes + 1)
        files.now = {path: text for path, text in (files.now | written).items() if text is not None}
        if command:
            task = await record_command(files, CONTRACT, task, command, Exit(status=0), alone=alone)
    return await assess(SimpleNamespace(files=files), CONTRACT, task, "")


# The steps; then whether TEST's pass is fresh, whether it spares running TEST again, and the run's own changes.
CASES = {
    "nothing after it": ([(EDIT, {"a.py": "1"}), (TEST, {})], True, True, ["a.py"]),
    "an edit after it": ([(TEST, {}), (EDIT, {"a.py": "1"})], False, False, ["a.py"]),
    "a new file after it": ([(TEST, {}), (EDIT, {"b.py": "1"})], False, False, ["b.py"]),
    "a deletion after it": ([(TEST, {}), (EDIT, {"a.py": None})], False, False, ["a.py"]),
    "an edit that was undone": ([(TEST, {}), (EDIT, {"a.py": "1"}), (EDIT, {"a.py": "old"})], True, False, []),
    "a write that no snapshot shows": ([(TEST, {}), (OTHER, {})], True, False, []),
    "it changed a source file": ([(TEST, {"a.py": "1"})], False, False, ["a.py"]),
    "it left a new file": ([(TEST, {"out": "1"})], True, True, []),
    "it rewrote its own file": ([(TEST, {"out": "1"}), (TEST, {"out": "2"})], True, True, []),
    "it rewrote a report": ([(TEST, {"junit.xml": "1"})], True, True, []),
    "it rewrote a protected report": ([(TEST, {"tests/junit.xml": "1"})], False, False, ["tests/junit.xml"]),
    "it left protected code": ([(TEST, {"tests/conftest.py": "1"})], True, True, ["tests/conftest.py"]),
    "it rewrote the run's report": (
        [(EDIT, {"junit.xml": "1"}), (TEST, {"junit.xml": "2"})],
        True,
        True,
        ["junit.xml"],
    ),
    "its file was edited": ([(TEST, {"out": "1"}), (EDIT, {"out": "2"})], False, False, ["out"]),
    "a later check left a file": ([(TEST, {}), (LINT, {"out": "1"})], True, False, []),
    "the plan's check left a file": ([(TEST, {}), (PLANNED, {"out": "1"})], True, False, ["out"]),
    "another command left a file": ([(TEST, {}), (OTHER, {"out": "1"})], False, False, ["out"]),
}


@pytest.mark.parametrize(("steps", "fresh", "reusable", "changed"), CASES.values(), ids=CASES)
async def test_whether_a_pass_still_holds(steps, fresh, reusable, changed):
    found = await play(steps)
    assert (TEST in found.facts.fresh, TEST in found.reusable) == (fresh, reusable)
    assert [change.path for change in found.facts.changes] == changed


async def test_beside_a_background_job_a_pass_is_not_reused_and_new_files_are_the_runs():
    found = await play([(TEST, {"out": "1"})], alone=False)
    assert not found.reusable
    assert [change.path for change in found.facts.changes] == ["out"]


async def test_other_commands_never_push_out_the_fact_of_a_check():
    found = await play([(TEST, {}), *((Command(argv=(str(n),)), {}) for n in range(2 * SPARE_FACTS))])
    assert TEST in found.facts.fresh
    assert len(found.task.facts) == SPARE_FACTS + 1


async def test_once_the_baseline_is_gone_no_command_can_pass():
    class Damaged(MemoryFiles):
        async def snapshot(self, baseline, acting=None, quick=False):
            if baseline == "first":
                raise SnapshotGone("It was damaged.")
            return await super().snapshot(baseline)

    notices = []

    async def notify(text):
        notices.append(text)

    task = await begin_acting(files := Damaged(), TaskState(baseline="first", snapshot="first"), notify)
    found = await assess(SimpleNamespace(files=files), CONTRACT, task, "Done.")
    assert [result.error_class for result in found.report()[1:]] == ["snapshot_failed"] * 2
    assert ["It was damaged." in notice for notice in notices] == [True]
