"""A scripted Chat Completions server on loopback, in a thread, which streams any reply in token-sized pieces."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from quintet import Completion
from quintet.testing import say

from ..server import chunked, delta, ending

NAME = "openai:scripted"
_MODELS = json.dumps({"data": [{"id": "scripted", "max_model_len": 2_000_000}]}).encode()
PIECE = 16  # characters in one event: about four tokens


def _pieces(text: str) -> Iterator[str]:
    return (text[at : at + PIECE] for at in range(0, len(text), PIECE))


def _events(reply: Completion) -> Iterator[bytes]:
    yield from (delta(content=piece) for piece in _pieces(reply.message.text))
    for index, call in enumerate(reply.message.calls):
        yield delta(tool_calls=[{"index": index, "id": call.id, "function": {"name": call.name, "arguments": ""}}])
        for piece in _pieces(call.arguments):
            yield delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield delta("tool_calls" if reply.message.calls else "stop")


def _encoded(reply: Completion) -> bytes:
    return b"".join(map(chunked, _events(reply)))


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.load([])

    def load(self, script: Iterable[Completion], *, for_each: bool = False) -> None:
        """The replies are encoded now, so that a trial does not wait. With `for_each`, every conversation gets all."""
        self.replies = [_encoded(reply) for reply in script]
        self._for_each, self.replies = (self.replies, []) if for_each else ([], self.replies)
        self.first_asked, self._last_request = 0.0, b""

    def last_results(self) -> str:
        messages = json.loads(self._last_request)["messages"] if self._last_request else []
        return "\n".join(message["content"] for message in messages if message["role"] == "tool")

    def answer(self, request: bytes) -> bytes | None:
        """None once the script has ended."""
        self.first_asked, self._last_request = self.first_asked or time.time(), request
        if b'"tools":[' not in request:
            return _encoded(say("A scripted summary."))
        replies = self._for_each[request.count(b'"role":"assistant"') :] if self._for_each else self.replies
        return replies.pop(0) if replies else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Model

    def do_GET(self) -> None:
        self._send("content-length", str(len(_MODELS)), "application/json", _MODELS)

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        if (reply := self.server.answer(request)) is None:
            self.send_error(400, "The script has ended")
            return
        end = b"".join(map(chunked, [*ending(len(request)), b""]))
        self._send("transfer-encoding", "chunked", "text/event-stream", reply + end)

    def _send(self, header: str, value: str, kind: str, body: bytes) -> None:
        self.send_response_only(200)
        self.send_header(header, value)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()


@contextmanager
def open_model() -> Iterator[Model]:
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=[0.05]).start()
        try:
            yield model
        finally:
            model.shutdown()
