"""The routes for finding projects and sessions, and for reading a long one. The model is scripted."""

import quintet
from quintet.frontends.server import history
from quintet.testing import ScriptedModel, call, finish
from tests.store.kit import until
from tests.support import Project, fix, plan, read, write


async def test_projects_are_the_outermost_marked_folders_and_the_plain_ones(served, host, workspace):
    names = ["a/b/go.mod", "a/b/c/go.mod", "a/node_modules/x/package.json", "plain/x.txt", ".hidden/go.mod"]
    Project(host, workspace.parent).put(dict.fromkeys(names, ""))
    (workspace.parent / "link").symlink_to("/")
    async with served() as api:
        assert (await api.get("/v1/projects"))["projects"] == ["a/b", "plain", "work"]
        assert (await api.get("/v1/project?workspace=a/b"))["suite"]["argv"] == ["go", "test", "./..."]
        assert (await api.get("/v1/project?workspace=plain"))["suite"] is None
        assert "no folder" in await api.refused(404, "GET", "/v1/project?workspace=plain/x.txt")
        assert "outside" in await api.refused(403, "GET", "/v1/project?workspace=link")


async def test_only_sessions_with_an_open_ask_are_waiting(served):
    async with served([call("ask_user", question="Which?"), finish()]) as api:
        session, _ = await api.session(), await api.session()
        await api.post(f"{session}/runs", prompt="Ask me.")
        ask = (await api.until(session, "question_asked"))[-1]
        for query in "waiting=true", "search=me+ASK":
            assert [each["id"] for each in (await api.get(f"/v1/sessions?{query}"))["sessions"]] == [ask["session_id"]]
        await api.post(f"{session}/answer", request_id=ask["payload"]["request_id"], text="That.")
        await api.until(session)
        assert (await api.get("/v1/sessions?waiting=true"))["sessions"] == []


async def test_the_pages_of_a_history_hold_each_event_once_and_begin_with_a_turn(served, monkeypatch):
    monkeypatch.setattr(history, "PAGE_EVENTS", 4)
    async with served([plan(), read("calc.py"), read("check.py"), finish()]) as api:
        await api.run(session := await api.session())
        pages = [await api.get(f"{session}/history")]
        while earlier := pages[0]["earlier"]:
            pages.insert(0, await api.get(f"{session}/history?until={earlier}"))
        assert [event for page in pages for event in page["events"]] == await api.until(session)
        assert {page["events"][0]["type"] for page in pages} == {"run_started", "budget_checked"}
        assert [event["type"] for event in pages[-1]["outline"]] == ["run_started", "plan_updated"]


async def test_any_id_of_a_resumed_run_names_its_diff_and_its_undo(served, workspace):
    async with served([read("calc.py"), fix(), finish(), write("later.txt"), finish()]) as api:
        first = await api.run(session := await api.session(), budget={"max_turns": 1})
        assert first["reason"] == quintet.StopReason.BUDGET_HARD_TURN
        resumed = await api.run(session, "resume", budget={"max_turns": 9})
        await api.run(session)
        for run in first, resumed:
            diff = (await api.get(f"{session}/diff?run_id={run['run_id']}"))["diff"]
            assert ("a + b" in diff, "later.txt" in diff) == (True, False)
        assert (await api.post(f"{session}/undo", run_id="unknown"))["restored"] == []
        assert (await api.post(f"{session}/undo", run_id=first["run_id"]))["restored"] == ["calc.py"]
    assert (workspace / "later.txt").exists()


async def test_a_note_beside_a_yes_reaches_the_model_of_a_parked_run(served, host, workspace):
    async def parked():
        return host.parked_runs

    model = ScriptedModel([fix(), finish()])
    async with served(model, rules=quintet.Rules(ask=["write(**)"])) as api:
        await api.post(f"{(session := await api.session())}/runs", prompt="Go.")
        answer = {"request_id": (await api.until(session, "permission_requested"))[-1]["payload"]["request_id"]}
        await until(parked)
        await api.refused(409, "POST", f"{session}/answer", {"request_id": "other", "allow": True, "text": "Stray."})
        await api.post(f"{session}/answer", **answer, allow=True, text="Keep the name.")
        assert (await api.until(session))[-1]["payload"]["changed_files"] == ["calc.py"]
    assert ("Keep the name." in model.seen(1), "Stray." in model.seen(1)) == (True, False)
