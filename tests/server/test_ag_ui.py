import json
from pathlib import Path

import pytest
import trio
from ag_ui.core import Event
from pydantic import TypeAdapter

import quintet
from quintet import events
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.npm import node_with
from tests.server.kit import TOKEN, frames, serving
from tests.support import fix, plan, read

ASK_TO_WRITE = quintet.Rules(ask=["write(**)"])
valid = TypeAdapter(Event).validate_python


class Wavering(ScriptedModel):
    """Thinks aloud, and has its first attempt at every reply cut."""

    async def complete(self, prompt, on_delta):
        await on_delta(events.ReasoningDelta(text="Hmm."))
        await on_delta(events.TextDelta(text="Let m"))
        await on_delta(events.ReplyRestarted(reason="cut", attempt=2, delay=0))
        return await super().complete(prompt, on_delta)


def body(content="Go.", terms=(), **more):
    messages = [{"id": "1", "role": "user", "content": content}]
    props = {"quintet": {"workspace": "work", **dict(terms)}, "somebodyElses": 1}
    return {"threadId": "thread", "runId": "run", "messages": messages, "forwardedProps": props, **more}


async def run(api, request):
    async with api.http.stream("POST", "/v1/ag-ui", json=request) as response:
        assert response.status_code == 200, await response.aread()
        seen = [json.loads(frame["data"]) async for frame in frames(response)]
    return [event for event in seen if valid(event)]


def said(seen):
    return "".join(event["delta"] for event in seen if event["type"] == "TEXT_MESSAGE_CONTENT")


async def test_a_thread_is_a_session_and_each_message_a_run(served):
    model = ScriptedModel([together(say("Reading. "), read("calc.py")), finish("It subtracts."), say("Yes.")])
    async with served(model) as api:
        seen = await run(api, body(context=[{"description": "Open file", "value": "calc.py"}]))
        assert (seen[0]["type"], seen[-1]["type"], seen[-1]["runId"]) == ("RUN_STARTED", "RUN_FINISHED", "run")
        assert said(seen) == "Reading. It subtracts."
        assert [event["toolCallName"] for event in seen if event["type"] == "TOOL_CALL_START"] == ["read_file"]
        assert said(await run(api, body([{"type": "text", "text": "Sure?"}]))) == "Yes."
        assert all(text in model.seen() for text in ("Open file:\ncalc.py", "It subtracts.", "Sure?"))
        assert (await api.get("/v1/sessions/thread"))["status"] == "completed"


async def test_work_that_is_not_accepted_is_an_error_with_its_answer(served):
    async with served([finish("I fixed it.")]) as api:
        seen = await run(api, body(terms={"require_change": True, "profile": "strict"}))
        assert (seen[-1]["type"], seen[-1]["code"], said(seen)) == ("RUN_ERROR", "acceptance_failed", "I fixed it.")


async def test_each_ask_is_an_interrupt_that_the_next_request_answers(served):
    model = ScriptedModel([call("ask_user", question="Which?"), fix(), finish()])
    async with served(model, rules=ASK_TO_WRITE) as api:
        seen = await run(api, body())
        for reason, entry in ("input_required", {"payload": "Blue."}), ("tool_call", {"status": "cancelled"}):
            (interrupt,) = seen[-1]["outcome"]["interrupts"]
            assert interrupt["reason"] == reason
            seen = await run(api, body(resume=[{"interruptId": interrupt["id"], "status": "resolved", **entry}]))
        assert seen[-1]["result"]["changed_files"] == []
        assert "Blue." in model.seen()


@pytest.mark.parametrize(("yes", "terms"), [(True, {}), (False, {"interactive": False})])
async def test_an_ask_that_waits_for_nobody_is_no_interrupt(served, yes, terms):
    async with served([fix(), finish()], rules=ASK_TO_WRITE, yes=yes) as api:
        assert (await run(api, body(terms=terms)))[-1]["result"]["changed_files"] == ["calc.py"] * yes


async def test_it_is_held_to_the_same_limits_as_the_other_routes(served):
    async with served() as api:
        for status, request in [
            (403, body(terms={"workspace": ".."})),
            (403, body(terms={"profile": "aggressive"})),
            (400, body(terms={"model": "other"})),
            (400, body([{"type": "image", "source": {}}])),
            (400, body(messages=[])),
            (400, body(threadId="../x")),
            (404, body(threadId="none", resume=[{"interruptId": "1:a", "status": "cancelled"}])),
        ]:
            await api.refused(status, "POST", "/v1/ag-ui", request)


@pytest.mark.slow
async def test_the_protocols_own_client_consumes_a_run(served):
    node = node_with("@ag-ui/client")
    script = Wavering([plan(), together(say("Fixing."), fix()), finish("It adds now.")])
    async with served(script, rules=ASK_TO_WRITE) as api:
        argv = [node, Path(__file__).with_name("ag_ui_client.mjs"), f"{api.url}/v1/ag-ui", TOKEN]
        done = await trio.run_process(argv, capture_stdout=True, capture_stderr=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    seen = json.loads(done.stdout)
    fixing = next(message for message in seen["messages"] if message.get("content") == "Fixing.")
    assert fixing["toolCalls"][0]["id"] == seen["interrupt"]["toolCallId"]
    assert seen["messages"][-1]["content"] == "It adds now."
    assert (seen["result"]["changed_files"], seen["state"]["plan"]["goal"]) == (["calc.py"], "Do the task")


async def test_an_answer_from_before_a_restart_leads_to_the_run_that_was_picked_up(served, workspace, tmp_path):
    async with (
        quintet.open_host(tmp_path / "store.db") as first,
        serving(first, tmp_path, [fix()], rules=ASK_TO_WRITE) as api,
    ):
        seen = await run(api, body())
    async with served([finish()], rules=ASK_TO_WRITE) as api:
        (interrupt,) = seen[-1]["outcome"]["interrupts"]
        seen = await run(api, body(resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": True}]))
    assert seen[-1]["result"]["changed_files"] == ["calc.py"]


async def test_an_ask_that_is_no_longer_open_is_no_interrupt(served):
    async with served([call("ask_user", question=f"{n}?") for n in range(3)]) as api:
        (first,) = (await run(api, body()))[-1]["outcome"]["interrupts"]
        after, request_id = first["id"].split(":")
        for _ in range(2):  # in the console, say
            await api.post("/v1/sessions/thread/answer", request_id=request_id, text="Yes.")
            ask = (await api.until("/v1/sessions/thread", "question_asked", after))[-1]
            after, request_id = ask["seq"], ask["payload"]["request_id"]
        seen = await run(api, body(resume=[{"interruptId": first["id"], "status": "cancelled"}]))
        assert [each["message"] for each in seen[-1]["outcome"]["interrupts"]] == ["2?"]
