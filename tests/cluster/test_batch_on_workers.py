"""A batch whose runs go to real workers. The model is scripted."""

import json
import signal
from functools import partial

import trio
from attrs import evolve

import quintet
from tests.batch.kit import lines_of, write_tasks
from tests.store.kit import until

CONFIG = """
[models.work]
model = "openai"
base_url = "{url}"
api_key_env = "TEST_KEY"
context_window = 100000
price = {{ input = 10, output = 10 }}
"""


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
    assert sorted((each.reason, each.usage.turns) for each in short.results.values()) == [
        ("budget_cost", turns) for turns in (0, 0, 1)
    ]
    batch = await cluster.host.run_batch(tasks, out, max_cost=1, **options)
    assert [(each.reason, each.changed_files) for each in batch.results.values()] == [("completed", ("one", "two"))] * 3
    assert round(batch.cost, 9) == round(sum(row["usage"]["cost"] for row in lines_of(out / "results.jsonl")), 9)
    assert "+task 1" in (out / "t1/patch.diff").read_text()
    assert not (out / ".checkouts").exists()


async def test_the_command_goes_on_with_what_its_workers_did_and_spent_meanwhile(cluster, workspace, monkeypatch):
    (config := cluster.folder / "config/quintet").mkdir(parents=True)
    (config / "config.toml").write_text(CONFIG.format(url=cluster.model.base_url))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config.parent))
    await cluster.start_workers(2)
    out, go = cluster.folder / "out", cluster.folder / "go"
    prompt = json.dumps([f"touch {go}.$$; until [ -e {go} ]; do sleep 0.05; done", "touch one"])
    rows = [{"id": f"t{n}", "prompt": prompt, "checks": ["test -e one"]} for n in range(3)]
    argv = [
        *cluster.command("batch"),
        write_tasks(cluster.folder / "tasks.jsonl", *rows),
        "--out",
        out,
        "-C",
        workspace,
    ]
    argv += ["--model", "work:scripted", "--sandbox", "off", "--allow", "shell(*)"]
    argv += ["--parallel", "2", "--max-cost", "5"]

    first = await trio.lowlevel.open_process(argv)
    await until(lambda: len(list(cluster.folder.glob("go.*"))) == 2)
    first.send_signal(signal.SIGINT)
    assert await first.wait() == 130
    go.touch()
    printed = (await trio.run_process(argv, capture_stdout=True)).stdout

    results = lines_of(out / "results.jsonl")
    assert [(row["verified_by"], row["usage"]["turns"]) for row in results] == [("caller", 3)] * 3
    assert len(list(cluster.folder.glob("go.*"))) == 3
    assert f"3 of 3 tasks · ${sum(row['usage']['cost'] for row in results):.2f} of $5.00" in printed.decode()
    assert not (workspace / "one").exists()


async def test_the_shares_that_workers_still_have_are_not_given_out_again(cluster, workspace):
    await cluster.start_workers(1)
    out, go, sent = cluster.folder / "out", cluster.folder / "go", []
    prompt = json.dumps([f"until [ -e {go} ]; do sleep 0.05; done"])
    tasks = [{"id": f"t{n}", "prompt": prompt} for n in range(3)]
    model, rules = evolve(cluster.model, price={"input": 1, "output": 1}), quintet.Rules(allow=["shell(*)"])
    options = {"model": model, "rules": rules, "workspace": workspace, "sandbox": "off", "max_cost": 5}

    async def dispatch(ticket):
        await cluster.dispatch(ticket)
        last = await cluster.host.store.checkpoint(ticket.session_id)
        sent.append((last.terms.budget.max_cost, go.exists()))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(cluster.host.run_batch, tasks, out, dispatch=dispatch, parallel=2, **options))
        await until(lambda: len(sent) == 2)
        nursery.cancel_scope.cancel()
    sent.clear()

    def release(progress):
        if len(sent) >= 2 and progress.seconds > 1:
            go.touch()

    batch = await cluster.host.run_batch(tasks, out, dispatch=dispatch, parallel=3, on_progress=release, **options)
    assert batch.accepted
    assert sum(limit for limit, after_go in sent if not after_go) <= 5
    assert round(batch.cost, 9) == round(sum(each.usage.cost for each in batch.results.values()), 9)
