"""A scripted Chat Completions server on loopback, which checks every request and counts the turns.

It prints its port, serves until its standard input closes, and then prints its tally as JSON.
"""

import argparse
import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, cast

import msgspec

from . import script

BACKLOG = 16_384  # every session of the largest workload may connect at once
CHARS_PER_TOKEN = 4
_TASK = re.compile(r"Task (\S+): read (\d+) pages")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_MODELS = {"object": "list", "data": [{"id": script.MODEL, "object": "model", "max_model_len": 1_000_000}]}
_REMARK = "".join(script.REMARK)
_page = cache(script.page_text)


class Tally(msgspec.Struct):
    """Of the timed tasks, except that `fault` covers the warm-up too."""

    turns: int = 0
    finished: int = 0
    most_live: int = 0  # the most tasks that were begun and not finished at one time
    fault: str | None = None  # the first
    cpu_seconds: float = 0


class Part(msgspec.Struct, gc=False):
    text: str = ""


class Call(msgspec.Struct, gc=False):
    id: str


class Message(msgspec.Struct, gc=False):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(part.text for part in self.content or ())


class Request(msgspec.Struct, gc=False):
    messages: list[Message]
    tools: msgspec.Raw
    stream: bool


def check(request: Request, steps_done: int) -> None:
    """Raise ValueError unless the request streams, offers the tool, and holds every earlier step in full."""
    if not request.stream or script.TOOL.encode() not in bytes(request.tools):
        raise ValueError("the request does not stream, or lacks the tool")
    if script.INSTRUCTIONS not in request.messages[0].text:
        raise ValueError("the request lacks the instructions")
    replies = [message for message in request.messages if message.role == "assistant"]
    results = [message for message in request.messages if message.role == "tool"]
    if not len(replies) == len(results) == steps_done:
        raise ValueError(f"{len(replies)} replies and {len(results)} results came after {steps_done} steps")
    for page, (reply, result) in enumerate(zip(replies, results, strict=True), 1):
        if reply.text != _REMARK or [call.id for call in reply.tool_calls or ()] != [result.tool_call_id]:
            raise ValueError(f"reply {page} is not whole")
        if _page(page) not in result.text:
            raise ValueError(f"result {page} is not whole")


def _event(**fields: Any) -> bytes:
    common = {"id": "chatcmpl-$ID", "object": "chat.completion.chunk", "created": 1_760_000_000, "model": script.MODEL}
    return b"data: %b\n\n" % msgspec.json.encode(common | {"system_fingerprint": "fp_44709d6fcb"} | fields)


def delta(finish_reason: str | None = None, **parts: Any) -> bytes:
    return _event(choices=[{"index": 0, "delta": parts, "logprobs": None, "finish_reason": finish_reason}], usage=None)


def ending(request_bytes: int) -> tuple[bytes, bytes]:
    tokens = request_bytes // CHARS_PER_TOKEN
    usage = {"prompt_tokens": tokens, "completion_tokens": 24, "total_tokens": tokens + 24}
    return _event(choices=[], usage=usage), b"data: [DONE]\n\n"


def chunked(event: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(event), event)


@cache
def _reply(page: int | None) -> list[bytes]:
    """The events that ask for a page, or that give the answer. `$ID` stands for the reply's number."""
    opening = delta(role="assistant", content="", refusal=None)
    if page is None:
        return [opening, *(delta(content=word) for word in script.ANSWER), delta("stop")]
    call = {"index": 0, "id": "call_$ID", "type": "function", "function": {"name": script.TOOL, "arguments": ""}}
    pieces = [{"index": 0, "function": {"arguments": piece}} for piece in ('{"', "page", '":', str(page), "}")]
    words = (delta(content=word) for word in script.REMARK)
    return [opening, *words, *(delta(tool_calls=[part]) for part in (call, *pieces)), delta("tool_calls")]


def chunks_of(page: int | None, number: int, request_bytes: int) -> list[bytes]:
    """A whole response: 20 events, each its own HTTP chunk."""
    unique = b"%024d" % number
    chunks = [chunked(event.replace(b"$ID", unique)) for event in (*_reply(page), *ending(request_bytes))]
    return [_STREAM + chunks[0], *chunks[1:-1], chunks[-1] + b"0\r\n\r\n"]


def _plain(status: str, value: object) -> bytes:
    body = msgspec.json.encode(value)
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


class Model:
    def __init__(self, pace: float, latency: float, gather: int) -> None:
        self.tally = Tally()
        self._pace, self._latency, self._gather = pace, latency, gather
        self._served = Counter[str]()
        self._replies = self._live = 0
        self._held: list[tuple[asyncio.Transport, list[bytes]]] = []

    def answer(self, body: bytes, transport: asyncio.Transport) -> None:
        try:
            task, page = self._next_step(msgspec.json.decode(body, type=Request))
        except ValueError as error:
            self.tally.fault = self.tally.fault or str(error)
            transport.write(_plain("400 Bad Request", {"error": {"message": str(error)}}))
            return
        self._replies += 1
        chunks = chunks_of(page, self._replies, len(body))
        if task.startswith(script.WARM_UP):
            transport.write(b"".join(chunks))
            return
        self._count(task, last=page is None)
        if page is not None:
            self._begin(transport, chunks)
            return
        self._held.append((transport, chunks))
        while self._held and self.tally.finished >= self._gather:
            self._live -= 1
            self._begin(*self._held.pop())

    def _next_step(self, request: Request) -> tuple[str, int | None]:
        """The task, and the page to ask for if there is one left."""
        found = next(filter(None, (_TASK.search(each.text) for each in request.messages if each.role == "user")), None)
        if not found:
            raise ValueError("the request lacks the prompt")
        task, done = found[1], self._served[found[1]]
        check(request, done)
        self._served[task] += 1
        return task, done + 1 if done < int(found[2]) else None

    def _count(self, task: str, *, last: bool) -> None:
        self._live += self._served[task] == 1
        self.tally.most_live = max(self.tally.most_live, self._live)
        self.tally.turns += 1
        self.tally.finished += last

    def _begin(self, transport: asyncio.Transport, chunks: Sequence[bytes]) -> None:
        writes = chunks if self._pace else [b"".join(chunks)]
        if self._latency:
            asyncio.get_running_loop().call_later(self._latency, self._write, transport, writes)
        else:
            self._write(transport, writes)

    def _write(self, transport: asyncio.Transport, writes: Sequence[bytes]) -> None:
        if not transport.is_closing():
            transport.write(writes[0])
            if len(writes) > 1:
                asyncio.get_running_loop().call_later(self._pace, self._write, transport, writes[1:])


class Connection(asyncio.Protocol):
    """As much of HTTP/1.1 as the contestants use. A full server would cost more than the fastest of them."""

    def __init__(self, model: Model) -> None:
        self._model, self._buffer = model, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if (split := self._buffer.find(b"\r\n\r\n")) < 0:
            return
        length = _LENGTH.search(self._buffer, 0, split)
        if len(self._buffer) < split + 4 + (int(length[1]) if length else 0):
            return
        request, self._buffer = bytes(self._buffer), bytearray()
        if request.startswith(b"POST /v1/chat/completions "):
            self._model.answer(request[split + 4 :], self._transport)
        elif request.startswith(b"GET /v1/models"):
            self._transport.write(_plain("200 OK", _MODELS))
        else:
            self._transport.write(_plain("404 Not Found", {"error": {"message": "no such route"}}))


async def serve(model: Model) -> None:
    server = await asyncio.get_running_loop().create_server(partial(Connection, model), "127.0.0.1", 0, backlog=BACKLOG)
    started = time.process_time()
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    model.tally.cpu_seconds = time.process_time() - started
    print(msgspec.json.encode(model.tally).decode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pace", type=float, default=0, help="seconds between events; 0 sends a reply in one write")
    parser.add_argument("--latency", type=float, default=0, help="seconds before a reply begins")
    parser.add_argument("--gather", type=int, default=0, help="hold the final replies until so many are due")
    asyncio.run(serve(Model(**vars(parser.parse_args()))))
