import httpx2
import pytest
import trio

import quintet
from quintet.frontends.server import Limits, open_app
from quintet.frontends.server.listening import IDLE_SECONDS
from quintet.testing import ScriptedModel, finish
from tests.server.kit import AUTHORIZED, TOKEN, client_of, serving
from tests.support import CHECK, fix, forever, read


async def hang(_):
    await trio.sleep_forever()


async def sandboxed_session(api):
    session = await api.session()
    await api.run(session)
    if (await api.until(session))[0]["payload"]["sandbox"] == "none":
        pytest.skip("bubblewrap cannot run here")
    return session


async def test_every_route_but_health_and_the_document_needs_the_token(served):
    async with served() as api, client_of(api.url, {}) as stranger:
        paths = (await stranger.get("/openapi.json")).json()["paths"]
        open_to_all = set()
        for path, method in [(each, method) for each in paths for method in paths[each]]:
            for header in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer \xe9"):
                headers = {"Authorization": header.encode("latin-1")}
                response = await stranger.request(method, f"{path}?token={TOKEN}", headers=headers)
                open_to_all |= {path} if response.status_code != 401 else set()
        assert open_to_all == {"/health", "/openapi.json"}


@pytest.mark.parametrize("token", ["", " ", "two words", "é"])
async def test_there_is_no_app_without_a_usable_token(host, tmp_path, token):
    with pytest.raises(quintet.ConfigError, match="token"):
        await open_app(host, root=tmp_path, token=token, model=ScriptedModel([])).__aenter__()


async def test_other_hosts_and_origins_are_refused(served):
    async with served(hosts=["Agents.Example.org:443"], origins=["https://app.example.org/"]) as api:

        async def status(**headers):
            return (await api.http.get("/v1/sessions", headers=headers)).status_code

        for host in ("localhost:1", "LOCALHOST.", "[::1]:80", "agents.example.org"):
            assert await status(host=host) == 200
        for host in ("other.example.org", "localhost.example.org", "localhost:1@example.org", "192.0.2.1", ""):
            assert await status(host=host) == 403
        assert [await status(origin=origin) for origin in (api.url, "https://app.example.org")] == [200, 200]
        for origin in ("null", "http://localhost:1", "http://app.example.org", f"{api.url}.example.org"):
            assert await status(origin=origin) == 403
        asking = {"Origin": "https://app.example.org", "Access-Control-Request-Method": "POST"}
        allowed = (await api.http.options("/v1/ag-ui", headers=asking)).headers["access-control-allow-origin"]
        assert allowed == "https://app.example.org"


async def test_no_workspace_lies_outside_the_root_or_in_a_hidden_folder(host, workspace, tmp_path):
    (tmp_path / "work-too").mkdir()
    (workspace / "link").symlink_to(tmp_path / "work-too")
    async with serving(host, workspace) as api:
        for name in ("..", "/", "../work-too", "../missing", str(tmp_path / "work-too"), "link", ".git", ".git/hooks"):
            await api.refused(403, "POST", "/v1/sessions", {"workspace": name})
        for name in ("missing", "calc.py", "~", "a\0b", "x" * 300, ""):
            await api.refused(400, "POST", "/v1/sessions", {"workspace": name})
        assert (await api.post("/v1/sessions", workspace=str(workspace)))["workspace"] == str(workspace)


async def test_a_workspace_that_became_a_link_is_not_followed(host, workspace, tmp_path):
    (workspace / "inner").mkdir()
    async with serving(host, workspace) as api:
        session = await api.session("inner")
        (workspace / "inner").rmdir()
        (workspace / "inner").symlink_to(tmp_path)
        assert "outside the server's root" in await api.refused(403, "POST", f"{session}/runs", {"prompt": "Go."})
        await api.refused(403, "POST", f"{session}/undo")
        (workspace / "inner").unlink()
        (workspace / "inner").symlink_to(workspace)
        assert "leads somewhere else" in await api.refused(400, "POST", f"{session}/runs", {"prompt": "Go."})


async def test_clients_reach_neither_the_users_own_sessions_nor_another_roots(host, workspace, tmp_path):
    (tmp_path / "other").mkdir()
    own = await host.create_session(workspace, model=ScriptedModel([]))
    async with serving(host, tmp_path / "other") as other, serving(host, workspace) as api:
        for session in (f"/v1/sessions/{own.id}", await other.session(".")):
            for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/events"), ("POST", "/resume")):
                await api.refused(404, method, session + path)
        assert (await api.get("/v1/sessions"))["sessions"] == []


async def test_clients_choose_no_endpoint_rule_or_sandbox(served):
    async with served() as api:
        session = await api.session()
        for name in ("model", "base_url", "rules", "allow", "sandbox", "env", "mcp", "yes", "confine_checks"):
            assert name in await api.refused(400, "POST", "/v1/sessions", {name: "x"})
            assert name in await api.refused(400, "POST", f"{session}/runs", {"prompt": "Go.", name: False})


async def test_clients_tighten_the_profile_and_budget_and_never_widen_them(served):
    async with served(forever(read("calc.py")), profile="safe", budget=quintet.Budget(max_tool_calls=3)) as api:
        session = await api.session()
        wider = [{"profile": name} for name in ("balanced", " Aggressive", "strict")]  # strict does not ask first
        for terms in [*wider, {"budget": {"max_tool_calls": 4}}, {"budget": {"max_turns": 121}}]:
            for action in ("runs", "resume"):
                await api.refused(403, "POST", f"{session}/{action}", {"prompt": "Go.", **terms})
        assert (await api.run(session, budget={"max_turns": 1}))["reason"] == "budget_hard_turn"
        assert (await api.run(session, "resume"))["usage"]["turns"] == 1
        assert (await api.run(session, "resume", budget={"max_turns": 9}))["reason"] == "budget_tool_calls"


async def test_a_stored_session_gets_the_rules_of_the_server_that_runs_it(served):
    async with served(rules=quintet.Rules(allow=["write(**)"])) as api:
        session = await api.session()
    async with served([fix(), finish()], profile="safe") as api:
        assert (await api.run(session, interactive=False))["changed_files"] == []


async def test_without_a_sandbox_a_clients_checks_do_not_run(served, workspace):
    async with served(forever(finish()), sandbox="off", yes=True) as api:
        session, touch = await api.session(), ["touch", "ran"]
        (workspace / "quintet.toml").write_text('[verifiers]\ntest = "touch ran"')  # which earns it no trust
        await api.run(session)
        for terms in ({"checks": [touch]}, {"verify": "config", "verifiers": {"command": touch}}):
            for action in ("runs", "resume"):
                assert "sandbox" in await api.refused(400, "POST", f"{session}/{action}", {"prompt": "Go.", **terms})
        assert not (workspace / "ran").exists()


async def test_a_clients_checks_run_sandboxed_and_open_no_outside_path(served, tmp_path_factory):
    private = tmp_path_factory.mktemp("private") / "notes.txt"
    private.write_text("for the operator alone")
    async with served([finish(), fix(), finish(), finish(), finish()]) as api:
        session = await sandboxed_session(api)
        assert (await api.run(session, checks=[CHECK]))["verified_by"] == "caller"
        by_path = {"argv": "sh -c 'cat ${PATH##*:}/notes.txt'", "env": {"PATH": f"/usr/bin:/bin:{private.parent}"}}
        for check in (f"cat {private}", by_path):
            result = await api.run(session, checks=[check], profile="strict")
            assert "No such file" in result["checks"][-1]["detail"]


async def test_bad_requests_get_one_shape_of_error(served):
    async with served() as api:
        runs = f"{await api.session()}/runs"
        for body in (b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": " "}', b"[" * 100_000, b'{"prompt": "\\ud800"}'):
            response = await api.http.post(runs, content=body)
            assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid")
        assert "without a shell" in await api.refused(400, "POST", runs, {"prompt": "Go.", "checks": ["a && b"]})
        assert "$.checks" in await api.refused(400, "POST", runs, {"prompt": "Go.", "checks": "pytest"})
        await api.refused(400, "GET", "/v1/sessions?limit=0")
        await api.refused(400, "GET", "/v1/sessions?after=nonsense")
        await api.refused(404, "GET", "/v2")
        await api.refused(405, "PUT", "/v1/sessions")


async def test_a_large_or_slow_body_is_refused(served):
    async def chunks(count):
        for _ in range(count):
            yield b" " * 65536

    async with served(limits=Limits(body_seconds=0.3)) as api:
        assert (await api.http.post("/v1/sessions", content=b" " * (1 << 20))).status_code == 201
        for content in (b" " * (10 << 20), chunks(160)):
            assert (await api.http.post("/v1/sessions", content=content)).json()["error"]["code"] == "too_large"
        async with await trio.open_tcp_stream("127.0.0.1", httpx2.URL(api.url).port) as slow:
            head = f"Host: localhost\r\nAuthorization: {AUTHORIZED['Authorization']}\r\nContent-Length: 9"
            await slow.send_all(f"POST /v1/sessions HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
            assert (await slow.receive_some()).startswith(b"HTTP/1.1 408")


async def test_a_burst_of_runs_fills_the_queue_and_no_more(tmp_path, workspace):
    async with (
        quintet.open_host(tmp_path / "small.db", max_runs=2) as host,
        serving(host, tmp_path, forever(hang), limits=Limits(queued_runs=3)) as api,
    ):
        responses = []

        async def start(session):
            responses.append(await api.http.post(f"{session}/runs", json={"prompt": "Go."}))

        async with trio.open_nursery() as nursery:
            for session in [await api.session() for _ in range(8)]:
                nursery.start_soon(start, session)
        seen = sorted((response.status_code, response.headers.get("retry-after")) for response in responses)
        assert seen == [(202, None)] * 5 + [(429, "1")] * 3


async def test_streams_past_the_limit_are_refused_until_one_closes(served):
    async with served(limits=Limits(streams=1)) as api:
        events = f"{await api.session()}/events"
        async with api.http.stream("GET", events):
            await api.refused(429, "GET", events)
        while (await api.http.get(f"{events}?follow=false")).status_code == 429:
            await trio.sleep(0.01)
        assert "quintet_event_streams 0.0" in (await api.http.get("/metrics")).text


async def test_a_request_that_breaks_the_protocol_costs_only_its_own_connection(served, caplog):
    upgrade = b"Host: localhost\r\nUpgrade: h2c\r\nConnection: Upgrade\r\nHTTP2-Settings: AAAA"
    async with served() as api:
        for request in (b"\x16\x03\x01 not HTTP\r\n\r\n", b"GET / HTTP/1.1\r\n%b\r\n\r\n" % upgrade):
            async with await trio.open_tcp_stream("127.0.0.1", httpx2.URL(api.url).port) as stream:
                await stream.send_all(request)
                async for _ in stream:
                    pass
        assert await api.get("/health") == {"ok": True}
        assert "A connection was dropped" in caplog.text


async def test_a_connection_is_closed_as_soon_as_its_client_has_gone(served):
    async with served() as api, await trio.open_tcp_stream("127.0.0.1", httpx2.URL(api.url).port) as stream:
        await stream.send_eof()
        with trio.fail_after(IDLE_SECONDS / 2):
            assert await stream.receive_some() == b""


async def test_no_choice_of_workspace_gets_round_a_deny_rule(served, workspace):
    (workspace / "ops/keys").mkdir(parents=True)
    async with served(
        rules=quintet.Rules(deny=["read(ops/keys/**)", "write(**/*.pem)", f"write({workspace}/x)"])
    ) as api:
        for name in ("work/ops", "work/ops/keys"):
            assert "read(ops/keys/**)" in await api.refused(403, "POST", "/v1/sessions", {"workspace": name})
        await api.session("work")


async def test_nor_does_a_session_that_an_earlier_server_made(served, workspace):
    (workspace / "keys").mkdir()
    async with served() as api:
        session = await api.session("work/keys")
    async with served(rules={"deny": ["read(keys/**)"]}) as api:
        for action in "runs", "resume":
            assert "read(keys/**)" in await api.refused(403, "POST", f"{session}/{action}", {"prompt": "Read them."})
