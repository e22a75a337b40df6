"""A batch from start to end, and going on after a stop. The model is scripted."""

import asyncio
import json
import os
import subprocess

import pytest
import trio

from quintet import ConfigError, aio
from quintet.testing import ScriptedModel, finish
from tests.batch.kit import DOLLAR_A_MILLION, by_prompt, lines_of, sh, write_tasks
from tests.cli.kit import QUINTET, Server, until
from tests.support import CHECK, fix, read, write


def tasks_of(*prompts, **more):
    return [{"id": f"t{number}", "prompt": prompt, **more} for number, prompt in enumerate(prompts)]


async def test_each_task_gets_a_verdict_a_patch_and_a_trajectory(host, workspace, tmp_path):
    hostile = "<script>alert(1)</script>"
    model = by_prompt({"MEND": [fix(), finish(hostile)], "IDLE": [write("note.html", hostile)]}, price=DOLLAR_A_MILLION)
    out, seen = tmp_path / "out", []
    options = {"model": model, "workspace": workspace, "checks": [CHECK], "on_progress": seen.append}
    batch = await host.run_batch(tasks_of("MEND", "IDLE"), out, **options)
    rows = {row["id"]: row for row in lines_of(out / "results.jsonl")}
    assert {name: row["reason"] for name, row in rows.items()} == {"t0": "completed", "t1": "acceptance_failed"}
    assert (batch.accepted, batch.cost) == (False, pytest.approx(sum(row["usage"]["cost"] for row in rows.values())))
    assert (seen[-1].verdicts, seen[-1].running) == ({"✓ VERIFIED": 1, "✗ REJECTED": 1}, ())
    assert sorted(row.id for progress in seen for row in progress.ended) == ["t0", "t1"]
    assert sh(workspace, f"git status --porcelain --ignored; git apply {out}/t0/patch.diff; {CHECK}") == ""
    assert json.loads((out / "t1/trajectory.json").read_text())["schema_version"].startswith("ATIF")
    report = batch.report.read_text()
    assert (report.count("<svg"), report.count("&lt;script&gt;"), "<script" in report) == (2, 2, False)

    calls = len(model.prompts)
    with open(out / "results.jsonl", "r+b") as file:  # as a crash in the middle of the last line leaves it
        file.truncate(os.path.getsize(file.name) - 50)
    assert (await host.run_batch(tasks_of("MEND", "IDLE"), out, **options)).results == batch.results
    assert (len(model.prompts), len(lines_of(out / "predictions.jsonl"))) == (calls, 2)
    with pytest.raises(ConfigError, match="result for t0 before the task was changed"):
        await host.run_batch(tasks_of("MEND it better"), out, **options)


async def test_max_cost_bounds_the_whole_batch_and_a_higher_one_goes_on(host, workspace, tmp_path):
    model = by_prompt({"MEND": [read("calc.py"), fix()]}, price=DOLLAR_A_MILLION)
    tasks, options = tasks_of(*["MEND"] * 4, ref="HEAD"), {"model": model, "workspace": workspace, "parallel": 2}
    one = (await host.run_batch(tasks[:1], tmp_path / "one", **options)).cost
    for _ in range(2):  # the second try finds the money spent
        batch = await host.run_batch(tasks, tmp_path / "out", max_cost=one, **options)
        assert one <= batch.cost < 1.5 * one
        assert [result.reason for result in batch.results.values()][2:] == ["budget_cost"] * 2
    batch = await host.run_batch(tasks, tmp_path / "out", max_cost=10 * one, **options)
    assert (batch.accepted, len(model.prompts), len(lines_of(tmp_path / "out/results.jsonl"))) == (True, 5 * 3, 4)
    assert {each["model_patch"].count("a + b") for each in lines_of(tmp_path / "out/predictions.jsonl")} == {1}


async def test_the_output_folder_is_one_batchs_alone(host, workspace, tmp_path):
    async def try_a_second(_):
        with pytest.raises(ConfigError, match="Another batch is writing"):
            await host.run_batch(tasks_of("GO"), tmp_path / "out", **options)
        scope.cancel()
        await trio.sleep_forever()

    options = {"model": ScriptedModel(try_a_second), "workspace": workspace}
    with trio.CancelScope() as scope:
        await host.run_batch(tasks_of("GO"), tmp_path / "out", **options)
    assert (scope.cancelled_caught, lines_of(tmp_path / "out/results.jsonl")) == (True, [])
    assert "not run yet" in (tmp_path / "out/report.html").read_text()
    (tmp_path / "out/.batch").unlink()
    for out, words in (tmp_path / "out", "would be overwritten"), (workspace, "a folder of its own"):
        with pytest.raises(ConfigError, match=words):
            await host.run_batch(tasks_of("GO"), out, **options)


def test_a_batch_with_attempts_runs_from_asyncio(workspace, tmp_path):
    async def main():
        async def note(progress):
            loops.add(asyncio.get_running_loop())

        async with aio.open_host(tmp_path / "store.db") as host:
            tasks, model = tasks_of("MEND", attempts=2, checks=[CHECK]), by_prompt({"MEND": [fix()]})
            batch = await host.run_batch(tasks, tmp_path / "out", model=model, workspace=workspace, on_progress=note)
        assert (batch.accepted, loops) == (True, {asyncio.get_running_loop()})

    loops = set()
    asyncio.run(main())
    assert sh(workspace, f"git status --porcelain; git apply {tmp_path}/out/t0/patch.diff; {CHECK}") == ""


def test_the_same_command_goes_on_after_a_kill(workspace, tmp_path):
    tasks = tasks_of("First.", "Second.", "Third.", ref="HEAD", setup="touch ready.log")
    (temporary := tmp_path / "tmp").mkdir()
    with Server() as server:
        argv = [*QUINTET, "batch", write_tasks(tmp_path / "tasks.jsonl", *tasks), "--out", "out", "--parallel", "1"]
        argv += ["-C", workspace, "--check", CHECK, "--check", "test -f ready.log", *server.flags]
        where = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(temporary)}}
        server.script = [fix(), finish(), fix(), server.held()]
        with subprocess.Popen(argv, **where, stdout=subprocess.DEVNULL) as process:
            until(lambda: len(server.requests) == 4 or process.poll())
            process.kill()
        until(lambda: not list(temporary.iterdir()))
        server.script = [finish(), fix(), finish()]
        done = subprocess.run(argv, **where, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(server.requests)) == (0, "", 7)
    assert "3 of 3 tasks" in done.stdout
    assert [row["id"] for row in lines_of(tmp_path / "out/results.jsonl")] == ["t0", "t1", "t2"]
    assert "a + b" in (tmp_path / "out/t1/patch.diff").read_text()
