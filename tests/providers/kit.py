"""A scripted HTTP server on loopback, and small streams in each wire format."""

import json
from contextlib import asynccontextmanager, suppress
from functools import partial

import h11
import trio
from attrs import Factory, define

from quintet.providers.model import Model
from quintet.providers.registry import Providers
from quintet_actors.ports.model import Prompt, ToolSpec
from quintet_actors.state.transcript import User

KEY = "sk-test-0123456789abcdef"
READ = ToolSpec(name="read", description="Read a file.", parameters={"type": "object"})
PROVIDERS = ("openai", "anthropic", "openai-responses")


@define
class Answer:
    """A piece is bytes to send, a pause in seconds, or an event to wait for."""

    pieces: object
    status: int = 200
    headers: dict = Factory(dict)
    then: str = "end"  # or "cut" to drop the connection in the body, "close" to drop it after, "hang" to do nothing


@define
class Request:
    target: str
    headers: dict
    body: object
    connection: int
    time: float
    raw: bytes


@define
class Server:
    """Plays its script in order. An item is an Answer, a whole body, None to hang up, or a function of the request."""

    script: object
    url: str = ""
    requests: list = Factory(list)
    connections: int = 0

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    async def serve(self, stream):
        self.connections += 1
        number, http = self.connections, h11.Connection(h11.SERVER)
        with suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while request := await self._receive(stream, http, number):
                self.requests.append(request)
                answer = next(self.script)
                answer = answer(request) if callable(answer) else answer
                if not answer or not await self._send(stream, http, answer):
                    return
                http.start_next_cycle()

    async def _receive(self, stream, http, number):
        head, body = None, bytearray()
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(await stream.receive_some())
            elif isinstance(event, h11.ConnectionClosed):
                return None
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                head = event
        headers = {name.decode(): value.decode() for name, value in head.headers}
        return Request(
            head.target.decode(), headers, json.loads(body or "null"), number, trio.current_time(), bytes(body)
        )

    async def _send(self, stream, http, answer):
        answer = Answer([answer]) if isinstance(answer, bytes) else answer
        await stream.send_all(http.send(h11.Response(status_code=answer.status, headers=list(answer.headers.items()))))
        for piece in answer.pieces:
            if isinstance(piece, bytes):
                await stream.send_all(http.send(h11.Data(data=piece)))
            elif isinstance(piece, trio.Event):
                await piece.wait()
            else:
                await trio.sleep(piece)
        if answer.then == "hang":
            await trio.sleep_forever()
        if answer.then != "cut":
            await stream.send_all(http.send(h11.EndOfMessage()))
        return answer.then == "end"


@define
class Memory:
    """The store's key-value corner."""

    values: dict = Factory(dict)

    async def get(self, key):
        await trio.lowlevel.checkpoint()
        return self.values.get(key)

    async def put(self, key, value):
        await trio.lowlevel.checkpoint()
        self.values[key] = value


async def serve(nursery, script, tls=None):
    server = Server(iter(script))
    start = partial(trio.serve_ssl_over_tcp, ssl_context=tls, https_compatible=True) if tls else trio.serve_tcp
    (listener,) = await nursery.start(partial(start, server.serve, 0, host="127.0.0.1"))
    port = (listener.transport_listener if tls else listener).socket.getsockname()[1]
    server.url = f"http{'s' if tls else ''}://127.0.0.1:{port}/v1"
    return server


@define
class Client:
    server: Server
    port: object
    connection: object
    deltas: list = Factory(list)

    async def ask(self, *messages, **more):
        return await self.connection.complete(prompt(*messages, **more), self.on_delta)

    async def on_delta(self, delta):
        self.deltas.append(delta)


@asynccontextmanager
async def client(nursery, script, name="openai:m", **settings):
    server = await serve(nursery, script)
    model = Model(name, **{"base_url": server.url, "api_key": KEY, **settings})
    port = await Providers(Memory(), nursery).open(model)
    async with port.connect() as connection:
        yield Client(server, port, connection)


def prompt(*messages, tools=(READ,), epoch=0, max_output=4000):
    messages = messages or (User(text="Hi"),)
    return Prompt(system="Be brief.", tools=tools, messages=messages, max_output=max_output, epoch=epoch)


def refusal(status, message, headers=None, **error):
    return Answer([json.dumps({"error": {"message": message, **error}}).encode()], status, headers or {})


def sse(*events):
    return b"".join(b"data: %b\n\n" % (e if isinstance(e, bytes) else json.dumps(e).encode()) for e in events)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def part(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def chat(*chunks, finish="stop"):
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}
    return sse(*chunks, chunk(finish), {"choices": [], "usage": usage}, b"[DONE]")


def anthropic(*blocks, stop="end_turn"):
    """Each block is its start, then its deltas."""
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1}
    events = [{"type": "message_start", "message": {"content": [], "usage": usage}}, {"type": "ping"}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}
    return sse(*events, end, {"type": "message_stop"})


def responses(*items, deltas=(), status="completed", **fields):
    usage = {"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 20}}
    done = [{"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)]
    end = {"type": f"response.{status}", "response": {"status": status, "output": items, "usage": usage, **fields}}
    return sse(*({"type": f"response.{kind}.delta", "delta": text} for kind, text in deltas), *done, end)


SIGNATURE = "SIGNED=="
ARGUMENTS = '{"path": "é.txt"}'
TEXT = "Reading 你好."
# The same reply in each format: signed reasoning, text and one call, for 30 tokens in (20 of them cached) and 5 out.
STREAMS = {
    "openai": chat(
        chunk(reasoning_content="Hm."),
        chunk(content=TEXT[:4]),
        chunk(content=TEXT[4:]),
        part("read", ARGUMENTS[:5], index=0, id="c1", extra_content={"google": {"thought_signature": SIGNATURE}}),
        part(None, ARGUMENTS[5:], index=0),
        finish="tool_calls",
    ),
    "anthropic": anthropic(
        [{"type": "thinking", "thinking": "", "signature": ""}, {"thinking": "Hm."}, {"signature": SIGNATURE}],
        [{"type": "text", "text": ""}, {"text": TEXT[:4]}, {"text": TEXT[4:]}],
        [
            {"type": "tool_use", "id": "c1", "name": "read", "input": {}},
            {"partial_json": ARGUMENTS[:5]},
            {"partial_json": ARGUMENTS[5:]},
        ],
        stop="tool_use",
    ),
    "openai-responses": responses(
        {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm."}], "encrypted_content": SIGNATURE},
        {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": TEXT}]},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": ARGUMENTS},
        deltas=[("reasoning_summary_text", "Hm."), ("output_text", TEXT[:4]), ("output_text", TEXT[4:])],
    ),
}
OK = STREAMS["openai"]
