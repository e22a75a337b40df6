"""A scripted model that has any agent run the same shell lines. It speaks Chat Completions and Responses."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ..server import delta, ending
from .project import Line

Json = dict[str, Any]
ANSWER = "The modules are marked."
REMARK = "On to the next step."
_ARGUMENT = {"shell": "command", "bash": "command", "exec_command": "cmd"}  # of each agent's tool
_MODELS = json.dumps({"data": [{"id": "scripted", "max_model_len": 200_000}]}).encode()
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"  # mini-swe-agent ends on this, and never on an answer


class Model(ThreadingHTTPServer):
    """`asked` is told, as each request comes, how many lines have been run. `faults` are lines that went wrong."""

    request_queue_size = 2000

    def __init__(self, lines: Sequence[Line], asked: Callable[[int], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.faults: list[str] = []
        self._lines, self._asked = lines, asked

    def answer(self, request: Json, size: int) -> bytes:
        items = request.get("messages") or request["input"]
        results = [item for item in items if item.get("role") == "tool" or item.get("type") == "function_call_output"]
        self._asked(done := len(results))
        if results and self._lines[done - 1].prints not in json.dumps(results[-1]):
            self.faults.append(f"`{self._lines[done - 1].command}` gave {results[-1]}")
        tool = next(name for each in request["tools"] if (name := each.get("function", each).get("name")) in _ARGUMENT)
        command = self._lines[done].command if done < len(self._lines) else "" if request.get("stream") else _SUBMIT
        call = {"name": tool, "arguments": json.dumps({_ARGUMENT[tool]: command})} if command else None
        if "input" in request:
            return b"".join(_responses(call, f"call_{done}", size))
        return b"".join(_chat(call, f"call_{done}", size)) if request.get("stream") else _whole(call, f"call_{done}")


def _chat(call: Json | None, id: str, size: int) -> Iterator[bytes]:
    yield delta(role="assistant", content=REMARK if call else ANSWER)
    if call:
        yield delta(tool_calls=[{"index": 0, "id": id, "type": "function", "function": call}])
    yield delta("tool_calls" if call else "stop")
    yield from ending(size)


def _whole(call: Json | None, id: str) -> bytes:
    message = {"role": "assistant", "content": REMARK, "tool_calls": [{"id": id, "type": "function", "function": call}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return json.dumps({"id": id, "object": "chat.completion", "model": "scripted", "choices": [choice]}).encode()


def _responses(call: Json | None, id: str, size: int) -> Iterator[bytes]:
    text = [{"type": "output_text", "text": REMARK if call else ANSWER}]
    items = [{"type": "message", "id": f"message_{id}", "role": "assistant", "content": text}]
    items += [{"type": "function_call", "call_id": id, **call}] if call else []
    usage = {"input_tokens": size // 4, "output_tokens": 24, "total_tokens": size // 4 + 24}
    events: list[Json] = [
        {"type": "response.created", "response": {"id": id}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]
    return (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1
    server: Model

    def do_GET(self) -> None:
        self._send(_MODELS)

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        self._send(self.server.answer(json.loads(request), len(request)))

    def _send(self, body: bytes) -> None:
        self.send_response_only(200)
        self.send_header("content-length", str(len(body)))
        self.send_header("content-type", "application/json" if body.startswith(b"{") else "text/event-stream")
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()
