"""Typed answers, the transcript, forks and exports over HTTP. The model is scripted."""

from quintet.testing import finish, say

SCHEMA = {"type": "object", "properties": {"bugs": {"type": "integer", "minimum": 0}}, "required": ["bugs"]}


async def test_an_answer_is_held_to_a_json_schema(served):
    async with served([finish(output={"bugs": -1}), finish(output={"bugs": 2})]) as api:
        session = await api.session()
        assert "cannot be used" in await api.refused(
            400, "POST", f"{session}/runs", {"prompt": "Go.", "output": {"type": 1}}
        )
        result = await api.run(session, output=SCHEMA)
        assert (result["reason"], result["output"], result["usage"]["turns"]) == ("completed", {"bugs": 2}, 2)


async def test_a_session_can_be_read_forked_and_exported(served):
    async with served([say("FIRST"), say("SECOND")]) as api:
        session = await api.session(system_prompt="Be a pirate.")
        await api.run(session)
        fork = "/v1/sessions/" + (await api.post(f"{session}/fork", id="branch"))["id"]
        await api.refused(409, "POST", f"{session}/fork", {"id": "branch"})
        await api.refused(400, "POST", f"{session}/fork", {"at": 9999})
        await api.run(fork)
        for path, said in ((session, ["FIRST"]), (fork, ["FIRST", "SECOND"])):
            messages = (await api.get(f"{path}/messages"))["messages"]
            assert [message["text"] for message in messages if message["role"] == "assistant"] == said
            assert (await api.get(f"{path}/export"))["steps"][0]["message"].startswith("Be a pirate.")
