"""A small editor that drives `quintet acp` over real pipes, and a scripted Chat Completions server for its model."""

import itertools
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import trio

from tests.providers.kit import Answer, chat, chunk, part, refusal, serve

HANG = Answer([b'data: {"choices": [{"index": 0, "delta": {"content": "Thinking"}}]}\n\n'], then="hang")


def calls(tool, /, **arguments):
    return chat(part(tool, json.dumps(arguments), index=0, id="call_0"), finish="tool_calls")


def says(*pieces):
    return chat(*(chunk(content=piece) for piece in pieces))


FIX = calls("edit_file", path="calc.py", old="a - b", new="a + b")
FINISH = calls("finish", summary="All done.")


async def scripted_model(nursery, script):
    replies = iter(script)
    return await serve(nursery, itertools.repeat(lambda request: next(replies) if request.body else refusal(404, "")))


def command(model, store, *flags):
    common = ["--model", "openai:m", "--base-url", model.url, "--context-window", "100000", "--store", str(store)]
    return [sys.executable, "-m", "quintet.frontends.cli", "acp", *common, *flags]


def choose(kind):
    """An answer to a permission request."""

    def answer(request):
        option = next(each for each in request["params"]["options"] if each["kind"] == kind)
        return {"result": {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}}

    return answer


class Refused(Exception):
    pass


class Editor:
    """Every line that the agent writes must be a JSON-RPC message."""

    def __init__(self, process, root):
        self.process, self.root, self.session = process, root, None
        self.updates, self.asked, self._ids, self._buffer = [], [], itertools.count(), b""

    async def send(self, **message):
        await self.process.stdin.send_all(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def receive(self):
        while b"\n" not in self._buffer:
            data = await self.process.stdout.receive_some()
            assert data, "the agent has left"
            self._buffer += data
        line, self._buffer = self._buffer.split(b"\n", 1)
        message = json.loads(line)
        assert message["jsonrpc"] == "2.0"
        if message.get("method") == "session/update":
            self.updates.append(message["params"]["update"])
        return message

    async def begin(self, method, **params):
        await self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    async def response(self, number, *answers):
        """The agent's own requests get the answers, in order."""
        answers = list(answers)
        while "method" in (message := await self.receive()) or message["id"] != number:
            if "method" in message and "id" in message:
                self.asked.append(message["params"])
                await self.send(id=message["id"], **answers.pop(0)(message))
        assert not answers
        if "error" in message:
            raise Refused(message["error"]["message"])
        return message["result"]

    async def request(self, method, **params):
        return await self.response(await self.begin(method, **params))

    async def new(self, *servers):
        self.updates, self.asked = [], []
        self.session = (await self.request("session/new", cwd=str(self.root), mcpServers=servers))["sessionId"]

    async def begin_prompt(self, prompt="Go"):
        blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        return await self.begin("session/prompt", sessionId=self.session, prompt=blocks)

    async def prompt(self, *answers, prompt="Go"):
        return await self.response(await self.begin_prompt(prompt), *answers)

    async def cancel(self):
        await self.send(method="session/cancel", params={"sessionId": self.session})

    async def until(self, words):
        while words not in self.text():
            await self.receive()

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.of(kind))

    @property
    def cards(self):
        """The tool calls, each with its updates laid over it."""
        cards = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                assert cards.setdefault(update["toolCallId"], card := dict(update)) is card
            elif update["sessionUpdate"] == "tool_call_update":
                cards[update["toolCallId"]] |= update | {"sessionUpdate": "tool_call"}
        return list(cards.values())


@asynccontextmanager
async def open_editor(argv, root, **capabilities):
    process = await trio.lowlevel.open_process(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        editor = Editor(process, root)
        await editor.request("initialize", protocolVersion=1, clientCapabilities=capabilities)
        await editor.new()
        yield editor
        await process.stdin.aclose()
        assert await process.wait() == 0
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdin.aclose()
            await process.stdout.aclose()
