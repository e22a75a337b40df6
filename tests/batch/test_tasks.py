"""Reading and vetting a file of tasks. The model is scripted, and must never be called."""

import json

import pytest

from quintet import Budget, Check, ConfigError
from quintet.batch.tasks import read_tasks
from quintet.batch.vetting import terms_of
from quintet.testing import ScriptedModel
from tests.batch.kit import write_tasks

GOOD = {"id": "a", "prompt": "Mend it.", "workspace": "work"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"id": "A"}, "field id: 'a' is taken .*line 1"),
        *(({"id": bad}, "field id: .* cannot name a folder") for bad in ("../x", "/x", "..", "a\0", "Report.html")),
        ({"prompt": None}, "field prompt: It is missing"),
        ({"prompt": ["x"]}, "field prompt: Expected `str`"),
        ({"workspace": "nowhere"}, "field workspace: .* not a folder"),
        ({"workspace": "ext::sh -c x"}, "field workspace: .* not a folder"),
        ({"ref": "--upload-pack=x"}, "field ref: .* is not a commit"),
        ({"base_commit": "f" * 40}, "field base_commit: The repository has no commit"),
        ({"check": ["true"]}, "field check: .* Did you mean checks"),
        ({"instance_id": "c", "check": ["true"]}, "field check: .* Did you mean checks"),
        ({"zebra": 1}, "field zebra: There is no such field"),
        ({"checks": "true"}, "field checks: Expected `array`"),
        ({"checks": ["no-such-program"]}, "field checks: .* not on PATH"),
        ({"checks": [{"argv": "true", "cwd": ".."}], "ref": "HEAD"}, "field checks: A check's cwd"),
        ({"profile": "hasty"}, "field profile: Unknown profile"),
        ({"budget": {"max_turns": 0}}, "field budget: "),
        ({"max_turns": "few"}, "field max_turns: Expected `int`"),
    ],
)
async def test_a_fault_names_its_line_and_field_before_anything_is_done(host, workspace, tmp_path, change, words):
    tasks, model = write_tasks(tmp_path / "tasks.jsonl", GOOD, GOOD | {"id": "b"} | change), ScriptedModel([])
    with pytest.raises(ConfigError, match=f"tasks.jsonl, line 2, {words}"):
        await host.run_batch(tasks, tmp_path / "out", model=model)
    assert (model.prompts, (tmp_path / "out").exists()) == ([], False)


@pytest.mark.parametrize(
    "line", [b'{"id": ', b"[1]", b"[" * 100_000, b'{"id": "caf\xe9"}', b'{"id": 1, "id": 2}'], ids=len
)
def test_a_line_that_is_no_task_is_named(tmp_path, line):
    (tmp_path / "tasks").write_bytes(b"\n\n" + line)
    with pytest.raises(ConfigError, match="line 3: "):
        read_tasks(tmp_path / "tasks", None)


def test_a_file_from_windows_is_the_same_batch(workspace, tmp_path):
    tasks = [GOOD, GOOD | {"id": 7, "prompt": "Line\u2028separator"}]
    clean = read_tasks(write_tasks(tmp_path / "clean", *tasks), None)
    text = "\r\n \r\n".join(json.dumps({k.title(): v for k, v in task.items()}, ensure_ascii=False) for task in tasks)
    (tmp_path / "saved").write_bytes(text.encode("utf-8-sig"))
    assert [task.digest for task in read_tasks(tmp_path / "saved", None)] == [task.digest for task in clean]
    assert [(task.id, task.workspace) for task in clean] == [("a", str(workspace)), ("7", str(workspace))]


def test_a_tasks_terms_replace_the_defaults_one_by_one(workspace):
    (task,) = read_tasks([{"id": "a", "prompt": "p", "checks": [["a", "b"]], "max_turns": 3}], workspace)
    terms = terms_of(task, {"checks": ["c"], "protect": ["x"], "budget": {"max_turns": 9, "max_seconds": 5}})
    assert (terms["checks"], terms["protect"]) == ([Check("a b")], ["x"])
    assert terms["budget"] == Budget(max_turns=3, max_seconds=5)
