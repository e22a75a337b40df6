"""What a task's copy holds, and what it hides. Git and the sandbox are real; the model is scripted."""

import os
import sys
import tempfile

import pytest

import quintet
from quintet.testing import call
from tests.batch.kit import all_seen, by_prompt, lines_of, sh, write_tasks
from tests.security.kit import both_modes, needs_sandbox
from tests.support import CHECK, PYTHON, allow, fix, read, shell

EVERY_OBJECT = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'; git describe; grep -rl LATER .git"


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def with_a_later_answer(workspace, module="calc.py"):
    """Returns the commit before it."""
    sh(workspace, "git tag -am first v1")
    sh(
        workspace,
        f"echo 'def add(a, b): return b + a  # LATER' > {module}; git commit -qam LATER; git tag -am LATER v2",
    )
    return sh(workspace, "git rev-parse HEAD~")


async def test_a_swe_bench_row_is_fetched_once_and_shows_no_answer(host, workspace, tmp_path, monkeypatch):
    commit, stand_in = with_a_later_answer(workspace), f"url.file://{workspace}.insteadOf"
    sh(tmp_path, f"git config --global {stand_in} https://github.com/acme/calc.git")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    answers = dict.fromkeys(["patch", "test_patch", "hints_text", "FAIL_TO_PASS"], "LATER")
    row = {"repo": "acme/calc", "problem_statement": "MEND", "version": "1.0", **answers}
    rows = [row | {"instance_id": f"acme__calc-{n}", "base_commit": ref} for n, ref in enumerate([commit, "v1"])]
    model = by_prompt({"MEND": [shell(EVERY_OBJECT.replace("LATER", "LAT[E]R")), fix()]})
    tasks, out = write_tasks(tmp_path / "tasks.jsonl", *rows), tmp_path / "out"
    assert (await host.run_batch(tasks, out, model=model, checks=[CHECK], on_ask=allow)).accepted
    assert "return a - b" in all_seen(model)
    assert "\nv1\n" in all_seen(model)
    assert "LATER" not in all_seen(model)
    assert trace.read_text().count("built-in: git clone") == 1
    for prediction in lines_of(out / "predictions.jsonl"):
        assert prediction["model_name_or_path"] == "scripted"
        assert "+    return a + b" in prediction["model_patch"]


@both_modes
@pytest.mark.parametrize(("venv", "scheme"), [("work/.venv", ""), ("outer", ""), ("outer", "file://")])
async def test_an_editable_install_tests_the_checkouts_code(host, workspace, tmp_path, monkeypatch, mode, venv, scheme):
    sh(workspace, "mkdir src; git mv calc.py src; echo .venv >> .gitignore; git commit -qam move")
    commit = with_a_later_answer(workspace, "src/calc.py")
    sh(tmp_path, f"{PYTHON} -m venv --without-pip {venv}; cd {venv}/lib/*/site-packages; echo {workspace}/src > a.pth")
    if venv == "outer":
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / venv))
        monkeypatch.setenv("PATH", f"{tmp_path / venv}/bin:{os.environ['PATH']}")
    mend, look = call("edit_file", path="src/calc.py", old="a - b", new="a + b"), shell(f"cat {workspace}/src/*.py")
    model = by_prompt({"MEND": [mend], "IDLE": [look] if mode == "required" else []})
    tasks = [{"id": word, "prompt": word, "ref": commit, "max_turns": 3} for word in ("MEND", "IDLE")]
    options = {"workspace": f"{scheme}{workspace}", "checks": ["python -B check.py"], "sandbox": mode}
    batch = await host.run_batch(tasks, tmp_path / "out", model=model, **options)
    assert [result.outcome == "accepted" for result in batch.results.values()] == [True, False]
    assert "add is wrong" in all_seen(model)
    assert "LATER" not in all_seen(model)


async def test_a_set_up_runs_in_each_tasks_own_copy_and_its_failure_is_a_row(host, workspace, tmp_path):
    (workspace / "draft.txt").write_text("uncommitted")
    setups = {"bad": "echo no network >&2; exit 7", "one": "echo ONE >> draft.txt", "two": "echo TWO >> draft.txt"}
    tasks = [{"id": name, "prompt": "MEND", "workspace": workspace, "setup": setup} for name, setup in setups.items()]
    tasks += [{"id": "gone", "prompt": "MEND", "workspace": f"file://{tmp_path}/gone"}]
    model, out = by_prompt({"MEND": [read("draft.txt"), fix()]}), tmp_path / "out"
    results = (await host.run_batch(tasks, out, model=model, checks=[CHECK])).results
    assert [result.reason for result in results.values()] == ["fatal_error", "completed", "completed", "fatal_error"]
    assert results["bad"].message == "The set-up command exited with 7: no network"
    assert results["gone"].message.startswith("Cannot fetch")
    assert (out / "bad/setup.log").read_text() == "no network\n"
    for name, other in ("one", "two"), ("two", "one"):
        trajectory = (out / name / "trajectory.json").read_text()
        assert (f"uncommitted{name.upper()}" in trajectory, other.upper() in trajectory) == (True, False)
        assert "draft" not in (out / name / "patch.diff").read_text()
    assert sh(workspace, "git status --porcelain; cat draft.txt") == "?? draft.txt\nuncommitted"
    assert not list(host.resources.workspaces.data_dir.rglob("snapshots*"))


@needs_sandbox
@pytest.mark.parametrize("more", [{}, {"ref": "HEAD"}, {"setup": "true"}], ids=str)
async def test_the_batchs_own_files_are_hidden_even_inside_the_workspace(host, workspace, temporary, more):
    sh(workspace, "echo build >> .gitignore; mkdir build; touch build/{1..300}")  # too large to copy
    first = {"id": "first", "prompt": "MEND", "workspace": ".", "setup": "echo PRIVATE > own.txt; cat own.txt"}
    second = {"instance_id": "second", "prompt": "LOOK", "workspace": ".", "patch": "PRIVATE"} | more
    tasks = write_tasks(workspace / "tasks.jsonl", first | {"prompt": "MEND PRIVATE"}, second)
    sh(workspace, "git add -A; git commit -qm tasks")
    paths = ["tasks.jsonl", "build/out/first/setup.log"]
    line = f"cat {' '.join(paths)}; git show HEAD:tasks.jsonl; grep -rh 'PRIV[A]TE' . {workspace}; cat check.py"
    model = by_prompt({"MEND": [], "LOOK": [*map(read, paths), call("search", pattern="PRIV[A]TE"), shell(line)]})
    sandbox = quintet.Sandbox("required", readable=[temporary, sys.prefix])
    batch = await host.run_batch(tasks, workspace / "build/out", model=model, parallel=1, sandbox=sandbox)
    assert batch.accepted
    assert "sys.tracebacklimit" in model.seen()
    assert "PRIVATE" not in model.seen()
