"""`quintet acp` as an editor meets it. Starting it takes a second or two, so each test covers a whole sitting."""

import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from tests.acp.kit import FINISH, FIX, HANG, Refused, calls, choose, command, open_editor, says, scripted_model
from tests.npm import node_with
from tests.providers.kit import refusal
from tests.support import CHECK

pytest.importorskip("acp")
HERE = Path(__file__).parent
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1IEND").decode()


@pytest.fixture
def start(nursery, tmp_path, workspace):
    @asynccontextmanager
    async def start(script, *flags, **capabilities):
        model = await scripted_model(nursery, script)
        async with open_editor(command(model, tmp_path / "store.db", *flags), workspace, **capabilities) as editor:
            editor.sent = lambda: [body for body in model.bodies if body][-1]["messages"]
            yield editor

    return start


async def test_a_checked_run_is_streamed_asked_about_reported_and_replayed_by_another_process(start, workspace):
    plan = calls("plan", goal="Mend add", steps=["Edit it"], verify=[{"kind": "file_exists", "target": "calc.py"}])
    script = [plan, calls("finish", summary="Too soon."), FIX, FINISH]
    async with start(script, "--check", CHECK, "--require-change", "--plan", "--ask", "write(*.py)") as live:
        response = await live.prompt(choose("allow_once"), choose("allow_once"), prompt="Mend it")
    assert (response["stopReason"], response["_meta"]["quintet"]["verifiedBy"]) == ("end_turn", "caller")
    path = str(workspace / "calc.py")
    old, new = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
    diff = {"type": "diff", "path": path, "oldText": old, "newText": new}
    approval, permission = (ask["toolCall"] for ask in live.asked)
    assert "Check: file_exists calc.py" in approval["content"][0]["content"]["text"]
    assert diff in permission["content"]
    assert [(card["title"], card["status"]) for card in live.cards] == [
        ("Plan Mend add", "completed"),
        ("Claim rejected: it goes back to the model", "failed"),
        ("Edit calc.py", "completed"),
        ("The checks passed", "completed"),
    ]
    edit = live.cards[2]
    assert (edit["toolCallId"], edit["kind"], edit["content"]) == (permission["toolCallId"], "edit", [diff])
    assert edit["locations"] == [{"path": path, "line": 2}]
    step = {"content": "Edit it", "priority": "medium", "status": "pending"}
    assert [update["entries"] for update in live.of("plan")] == [[step], []]
    assert live.text().startswith("All done.\n\n")
    assert "**✓ VERIFIED**" in live.text().splitlines()[-1]

    async with start([says("I ", "remember.")]) as later:
        (listed,) = (await later.request("session/list", cwd=str(workspace)))["sessions"]
        assert (listed["sessionId"], listed["title"]) == (live.session, "Mend it")
        with pytest.raises(Refused, match="works in"):
            await later.request("session/load", sessionId=live.session, cwd=str(workspace.parent), mcpServers=[])
        await later.request("session/load", sessionId=live.session, cwd=str(workspace), mcpServers=[])
        assert (later.text("user_message_chunk"), later.text(), later.cards) == ("Mend it", live.text(), live.cards)
        later.session, later.updates = live.session, []
        await later.prompt()
        assert later.text() == "I remember.\n\n*Unverified answer; no file changed.*"
        assert "Mend it" in str(later.sent())


async def test_only_an_allow_option_allows(start, workspace):
    def made_up(request):
        return {"result": {"outcome": {"outcome": "selected", "optionId": "yes"}}}

    def broken(request):
        return {"error": {"code": -32603, "message": "No dialog"}}

    def garbled(request):
        return {"result": {"outcome": "allow"}}

    write = calls("write_file", path="new.py", content="x\n")
    script = [*(calls("write_file", path=f"{n}.py", content="x") for n in range(4)), FINISH, write, FINISH]
    async with start(
        [*script, calls("write_file", path="new.py", content="y\n"), FINISH], "--ask", "write(*)"
    ) as editor:
        await editor.prompt(choose("reject_once"), made_up, broken, garbled)
        assert [card["status"] for card in editor.cards] == ["failed"] * 4
        assert not list(workspace.glob("?.py"))
        await editor.prompt(choose("allow_always"))
        assert editor.cards[-1]["content"] == [{"type": "diff", "path": str(workspace / "new.py"), "newText": "x\n"}]
        assert "**? UNVERIFIED**" in editor.text().splitlines()[-1]
        await editor.prompt()
    assert (workspace / "new.py").read_text() == "y\n"


async def test_yes_settles_permissions_and_leaves_questions_to_the_person(start):
    questions = [calls("ask_user", question="Which?", options=["Red", "Blue"]), calls("ask_user", question="Why?")]
    async with start([FIX, *questions, FINISH], "--ask", "write(*)", "--yes") as editor:
        await editor.prompt(choose("allow_once"))
        edited, chosen, unasked = (message["content"] for message in editor.sent() if message["role"] == "tool")
    assert (edited, chosen) == ("Edited calc.py.", "The user answered: Red")
    assert "cannot show an open question" in unasked


async def test_cancel_stops_a_run_at_any_point_and_the_session_goes_on(start, workspace):
    script = [HANG, FIX, says("Still here."), HANG, HANG]
    async with start(script, "--ask", "write(*)") as editor:
        number = await editor.begin_prompt()
        await editor.until("Thinking")
        queued = await editor.begin_prompt()
        await editor.cancel()
        assert [(await editor.response(each))["stopReason"] for each in (number, queued)] == ["cancelled"] * 2
        assert editor.text() == "Thinking\n\n---\n\n**! INTERRUPTED**"

        dismissed = await editor.prompt(lambda request: {"result": {"outcome": {"outcome": "cancelled"}}})
        assert (dismissed["stopReason"], editor.cards[0]["status"]) == ("cancelled", "failed")
        assert "a - b" in (workspace / "calc.py").read_text()
        assert (await editor.prompt())["stopReason"] == "end_turn"

        number = await editor.begin_prompt()
        await editor.cancel()
        assert (await editor.response(number))["stopReason"] == "cancelled"

        editor.updates.clear()
        await editor.begin_prompt()
        await editor.until("Thinking")  # and the editor leaves in mid-run


async def test_prompts_bring_images_and_files_and_trouble_is_named(start, workspace):
    blocks = [
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "uri": "file:///src/my%20file.py", "name": "my file.py"},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": "file:///src/b.py", "text": "unsaved = 1"}},
        {"type": "image", "mimeType": "image/png", "data": PNG},
    ]
    read = calls("read_file", path="calc.py")
    async with start([says("Seen."), refusal(401, "Wrong key"), read, read], "--max-turns", "2") as editor:
        for bad, cause in [
            ([], "empty"),
            ([{"type": "image", "mimeType": "image/png", "data": "AAAA"}], "must be PNG"),
            ([{"type": "audio", "mimeType": "audio/wav", "data": ""}], "cannot hold audio"),
        ]:
            with pytest.raises(Refused, match=cause):
                await editor.prompt(prompt=bad)
        for cwd, cause in [("work", "absolute"), (str(workspace / "absent"), "not a folder")]:
            with pytest.raises(Refused, match=cause):
                await editor.request("session/new", cwd=cwd, mcpServers=[])
        with pytest.raises(Refused, match="no session"):
            await editor.request("session/load", sessionId="absent", cwd=str(workspace), mcpServers=[])
        await editor.prompt(prompt=blocks)
        for piece in ("Compare /src/my file.py with /src/b.py", "unsaved = 1", f"data:image/png;base64,{PNG}"):
            assert piece in str(editor.sent())
        with pytest.raises(Refused, match="Wrong key"):
            await editor.prompt()
        assert (await editor.prompt())["stopReason"] == "max_turn_requests"
        editor.process.terminate()
        await editor.process.wait()


async def test_the_editors_mcp_servers_give_tools_and_its_forms_take_questions(start):
    pytest.importorskip("mcp")
    server = {"name": "My sums!", "command": sys.executable, "args": [str(HERE.parent / "tools/mcp_server.py")]}
    script = [calls("mcp__My-sums__add", a=20, b=22), calls("ask_user", question="Why?"), FINISH]
    async with start(script, elicitation={"form": {}}) as editor:
        await editor.new(server | {"env": []})
        await editor.prompt(
            choose("allow_once"), lambda request: {"result": {"action": "accept", "content": {"answer": "Because."}}}
        )
        assert '"a": 20' in editor.asked[0]["toolCall"]["content"][1]["content"]["text"]
        assert editor.asked[1]["message"] == "Why?"
        assert [message["content"] for message in editor.sent() if message["role"] == "tool"] == [
            "42",
            "The user answered: Because.",
        ]


@pytest.mark.slow
async def test_the_typescript_sdks_client_completes_a_run_with_a_permission_request_and_a_cancel(
    nursery, tmp_path, workspace
):
    node = node_with("@agentclientprotocol/sdk")
    model = await scripted_model(nursery, [FIX, FINISH, HANG])
    agent = command(model, tmp_path / "store.db", "--check", CHECK, "--ask", "write(*)")
    argv = [node, HERE / "client.mjs", str(workspace), *agent]
    done = await trio.run_process(argv, capture_stdout=True, stderr=subprocess.STDOUT, check=False)
    assert json.loads(done.stdout) == {"asked": ["Edit calc.py"], "stops": ["end_turn", "cancelled"], "verified": True}


async def test_the_editor_is_offered_diff_undo_and_redo(start, workspace):
    async with start([FIX, FINISH]) as editor:
        await editor.prompt()
        (offer,) = editor.of("available_commands_update")
        assert [each["name"] for each in offer["availableCommands"]] == ["diff", "undo", "redo"]
        for typed, said, sign in (
            ("/diff all", "+    return a + b", "+"),
            ("/undo --runs 2 --dry-run", "Would restore 1 file", "+"),
            ("/undo", "Restored 1 file", "-"),
            ("/redo", "calc.py", "+"),
        ):
            editor.updates = []
            await editor.prompt(prompt=typed)
            assert said in editor.text()
            assert f"a {sign} b" in (workspace / "calc.py").read_text()
        with pytest.raises(Refused, match="Use /undo"):
            await editor.prompt(prompt="/undo 0")
