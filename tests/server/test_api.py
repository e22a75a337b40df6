import json

import trio

import quintet
from quintet.frontends.server import recovery, streams
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.server.kit import frames, serving
from tests.support import BUGGY, fix, read, write

ASK_TO_WRITE = quintet.Rules(ask=["write(**)"])


async def test_a_run_goes_from_prompt_to_result_diff_and_undo(served, workspace):
    async with served([fix(), finish("Fixed.")]) as api:
        session = await api.session(metadata={"ticket": "T-1"})
        result = await api.run(session, require_change=True, protect=["check.py"], artifacts=["calc.py"])
        assert (result["reason"], result["changed_files"]) == ("completed", ["calc.py"])
        assert {"workspace_changed", "unchanged", "file_exists"} <= {check["kind"] for check in result["checks"]}
        shown = await api.get(session)
        assert (shown["status"], shown["result"], shown["metadata"]) == ("completed", result, {"ticket": "T-1"})
        assert "+    return a + b" in (await api.get(f"{session}/diff"))["diff"]
        assert await api.get(f"{session}/diff?all=true") == await api.get(f"{session}/diff?runs=3")
        assert "not both" in await api.refused(400, "POST", f"{session}/undo", {"all": True, "runs": 2})
        for action, body in ("undo", {"dry_run": True}), ("undo", {"all": True}), ("redo", {}), ("undo", {}):
            assert await api.post(f"{session}/{action}", **body) == {"restored": ["calc.py"], "skipped": []}
        assert (await api.get(session))["status"] == "undone"
        assert (workspace / "calc.py").read_text() == BUGGY
        await api.call("DELETE", session, expect=204)
        await api.refused(404, "GET", session)


async def test_pages_list_every_session_once(served):
    async with served() as api:
        made = [await api.session() for _ in range(5)]
        listed, page = [], await api.get("/v1/sessions?limit=2")
        while listed.extend(page["sessions"]) or page["next"]:
            page = await api.get(f"/v1/sessions?limit=2&after={page['next']}")
        assert [f"/v1/sessions/{each['id']}" for each in listed] == made[::-1]
        assert (await api.get("/v1/sessions?status=running"))["sessions"] == []
        assert (await api.get("/v1/sessions?workspace=."))["sessions"] == []


async def test_a_taken_id_is_a_conflict(served):
    async with served() as api:
        await api.session(id="one")
        await api.refused(409, "POST", "/v1/sessions", {"id": "one"})


async def test_a_stream_goes_on_from_the_last_event_id(served):
    async with served([read("calc.py"), finish(), finish("Again.")]) as api:
        session = await api.session()
        await api.run(session)
        whole = await api.until(session)
        assert [event["seq"] for event in whole] == list(range(1, len(whole) + 1))
        assert await api.until(session, after=3) == whole[3:]
        async with api.http.stream("GET", f"{session}/events?after=3&follow=false") as response:
            assert [int(frame["id"]) async for frame in frames(response)] == list(range(4, len(whole) + 1))
        assert (await api.run(session))["answer"] == "Again."
        assert "has no event 999" in await api.refused(400, "GET", f"{session}/events?after=999")


async def test_text_cannot_break_out_of_its_event(served):
    text = "one\n\nevent: forged\r\ndata: {}\u2028two\x85three"
    async with served([together(say(text), finish())]) as api:
        session = await api.session()
        await api.run(session)
        assert (await api.until(session, "assistant_message"))[-1]["payload"]["text"] == text


async def test_a_quiet_stream_is_kept_alive_and_ends_with_its_session(served, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.02)
    async with served() as api, api.http.stream("GET", f"{(session := await api.session())}/events") as response:
        seen = frames(response)
        assert await anext(seen) == {"": "keep-alive"}
        await api.call("DELETE", session)
        assert {frame[""] async for frame in seen} <= {"keep-alive"}


async def test_a_run_outlives_its_client_and_takes_one_answer(served, workspace):
    async with served([fix(), finish()], rules=ASK_TO_WRITE) as api:
        session = await api.session()
        await api.post(f"{session}/runs", prompt="Fix it.")
        ask = (await api.until(session, "permission_requested"))[-1]["payload"]
        listed = (await api.get("/v1/sessions"))["sessions"][0]
        assert listed["asks"] == [{"type": "permission_requested", "request_id": ask["request_id"], "payload": ask}]
        await api.refused(409, "POST", f"{session}/runs", {"prompt": "Another."})
        await api.refused(409, "DELETE", session)
        await api.refused(400, "POST", f"{session}/answer", {"request_id": ask["request_id"]})
        await api.post(f"{session}/answer", request_id=ask["request_id"], allow=True)
        await api.refused(409, "POST", f"{session}/answer", {"request_id": ask["request_id"], "allow": False})
        assert (await api.until(session))[-1]["payload"]["changed_files"] == ["calc.py"]


async def test_without_a_person_asks_are_denied(served, workspace):
    async with served([fix(), finish(blocked=True)], rules=ASK_TO_WRITE) as api:
        assert (await api.run(await api.session(), interactive=False))["changed_files"] == []


async def test_yes_answers_permissions_and_leaves_questions_to_the_client(served):
    model = ScriptedModel([write("a.txt"), call("ask_user", question="Which?"), finish()])
    async with served(model, rules=ASK_TO_WRITE, yes=True) as api:
        session = await api.session()
        await api.post(f"{session}/runs", prompt="Write it.")
        ask = (await api.until(session, "question_asked"))[-1]["payload"]
        await api.post(f"{session}/answer", request_id=ask["request_id"], text="The blue one.")
        assert (await api.until(session))[-1]["payload"]["changed_files"] == ["a.txt"]
        assert "The blue one." in model.seen()


async def test_a_run_is_steered_interrupted_and_resumed(served):
    async def hang(_):
        await trio.sleep_forever()

    async with served(model := ScriptedModel([hang, finish()])) as api:
        session = await api.session()
        await api.refused(409, "POST", f"{session}/interrupt")
        await api.refused(409, "POST", f"{session}/steer", {"text": "Hello?"})
        await api.post(f"{session}/runs", prompt="Think.")
        while not model.prompts:
            await trio.sleep(0.01)
        await api.post(f"{session}/steer", text="Use tabs.")
        await api.post(f"{session}/interrupt")
        assert (await api.until(session))[-1]["payload"]["reason"] == "user_interrupt"
        assert (await api.run(session, "resume", prompt=None))["reason"] == "completed"
        assert "Use tabs." in model.seen()


async def test_a_run_in_another_host_is_followed_and_answered(served, workspace, tmp_path):
    async with (
        served([fix(), finish()], rules=ASK_TO_WRITE) as driving,
        quintet.open_host(tmp_path / "store.db") as other,
        serving(other, tmp_path) as api,
    ):
        session = await driving.session()
        await driving.post(f"{session}/runs", prompt="Fix it.")
        await api.until(session, "permission_requested")
        await api.post(f"{session}/answer", request_id=(await api.get(session))["asks"][0]["request_id"], allow=True)
        assert (await api.until(session))[-1]["payload"]["reason"] == "completed"


async def test_a_body_as_editors_save_it_is_understood(served):
    async with served() as api:
        body = "\ufeff" + json.dumps({"workspace": "work/"}, indent=2).replace("\n", "\r\n")
        assert (await api.http.post("/v1/sessions", content=body)).json()["workspace"].endswith("/work")


async def test_metrics_count_runs_tokens_and_responses(served):
    async with served([read("calc.py"), read("missing"), finish()]) as api:
        usage = (await api.run(await api.session()))["usage"]
        lines = (await api.http.get("/metrics")).text.splitlines()
        assert {
            'quintet_runs_finished_total{reason="completed",verified_by="nothing"} 1.0',
            'quintet_tool_calls_total{result="error"} 1.0',
            f'quintet_tokens_total{{kind="input"}} {usage["input_tokens"]}.0',
            'quintet_http_responses_total{status="202"} 1.0',
            "quintet_runs_queued 0.0",
        } <= set(lines)


async def test_a_server_picks_up_what_a_closing_peer_leaves(served, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recovery, "SWEEP_SECONDS", 0.01)
    (tmp_path / "gone").mkdir()
    async with served([finish("Taken over.")]) as api:
        async with (
            quintet.open_host(tmp_path / "store.db") as other,
            serving(other, tmp_path, lambda _: trio.sleep_forever()) as peer,
        ):
            session, lost = await peer.session(), await peer.session("gone")
            for each in (session, lost):
                await peer.post(f"{each}/runs", prompt="Go.")
                await peer.until(each, "budget_checked")
            (tmp_path / "gone").rmdir()
        suspended = (await api.until(session))[-1]["seq"]
        assert (await api.until(session, after=suspended))[-1]["payload"]["answer"] == "Taken over."
        while "cannot be picked up" not in caplog.text:
            await trio.sleep(0.01)
        await trio.sleep(0.1)
        assert (caplog.text.count("cannot be picked up"), (await api.get(lost))["status"]) == (1, "suspended")
