"""Tenants over HTTP: their own metrics, and budgets that their sessions share. The model is scripted."""

import trio

import quintet
from quintet.testing import ScriptedModel, finish
from tests.server.kit import serving


async def test_metrics_show_only_the_runs_under_the_apps_own_root(host, tmp_path):
    for tenant in ("acme", "acme2"):
        (tmp_path / tenant / "work").mkdir(parents=True)
    async with (
        serving(host, tmp_path / "acme", []) as quiet,
        serving(host, tmp_path / "acme2", lambda _: trio.sleep_forever()) as busy,
    ):
        session = await busy.session()
        await busy.post(f"{session}/runs", prompt="Go.")
        await busy.until(session, "budget_checked")
        for api, count in ((quiet, 0), (busy, 1)):
            lines = set((await api.http.get("/metrics")).text.splitlines())
            assert {f"quintet_runs_started_total {count}.0", f"quintet_runs_active {count}.0"} <= lines


async def test_sessions_that_name_a_budget_share_it_through_a_restart(tmp_path):
    price, budget = quintet.Price(input=1000, output=0, cache_read=0, cache_write=0), {"name": "acme", "max_cost": 0.01}
    (tmp_path / "work").mkdir()
    reasons = []
    for _ in range(2):
        model = ScriptedModel(lambda _: finish(), price=price)
        async with quintet.open_host(tmp_path / "s.db") as host, serving(host, tmp_path, model) as api:
            for named in (budget, budget, None):
                reasons.append((await api.run(await api.session(shared_budget=named)))["reason"])
            wider = {"workspace": "work", "shared_budget": budget | {"max_cost": 9}}
            assert "0.01" in await api.refused(409, "POST", "/v1/sessions", wider)
    assert reasons == ["completed", "budget_cost", "completed", "budget_cost", "budget_cost", "completed"]
