"""Two apps on one host, each with a root of its own. The model is scripted."""

import trio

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
