"""A batch whose runs go to real workers. The model is scripted."""

import json

from attrs import evolve

import quintet
from tests.batch.kit import lines_of


async def test_workers_run_a_batchs_tasks_within_its_cost(cluster, workspace):
    await cluster.start_workers(1)
    prompt, out = json.dumps(["cp ready.log one", "touch two"]), cluster.folder / "out"
    tasks = [{"id": f"t{n}", "prompt": prompt, "setup": f"echo task {n} > ready.log"} for n in range(3)]
    options = {
        "model": evolve(cluster.model, price={"input": 1, "output": 1}),
        "rules": quintet.Rules(allow=["shell(*)"]),
        "workspace": workspace,
        "dispatch": cluster.dispatch,
        "parallel": 2,
    }
    short = await cluster.host.run_batch(tasks, out, max_cost=1e-6, **options)
    assert [(each.reason, each.usage.turns) for each in short.results.values()] == [
        ("budget_cost", turns) for turns in (1, 1, 0)
    ]
    batch = await cluster.host.run_batch(tasks, out, max_cost=1, **options)
    assert [(each.reason, each.changed_files) for each in batch.results.values()] == [("completed", ("one", "two"))] * 3
    assert round(batch.cost, 9) == round(sum(row["usage"]["cost"] for row in lines_of(out / "results.jsonl")), 9)
    assert "+task 1" in (out / "t1/patch.diff").read_text()
    assert not (out / ".checkouts").exists()
