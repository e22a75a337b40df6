"""A scripted Chat Completions server on loopback, and the command line run against it."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from attrs import define

from quintet.frontends.cli import main
from quintet.testing import say

QUINTET = [sys.executable, "-m", "quintet.frontends.cli"]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = self.server.reply_to(request | {"key": self.headers["authorization"]})
        with suppress(OSError):
            if isinstance(reply, int):
                self.send_error(reply)
            else:
                self.stream(reply.message)

    def stream(self, message):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for word in re.findall(r"\s*\S+|\s+", message.text):
            self.chunk({"content": word})
            time.sleep(self.server.word_seconds)
        for index, call in enumerate(message.calls):
            function = {"name": call.name, "arguments": call.arguments}
            self.chunk({"tool_calls": [{"index": index, "id": f"c{time.time_ns()}", "function": function}]})
        self.chunk({}, finish_reason="stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def chunk(self, delta, **more):
        self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, **more}]})}\n\n".encode())


class Server(ThreadingHTTPServer):
    """A step is a reply from `quintet.testing`, an HTTP status, or a function that gives one when its turn comes."""

    word_seconds = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--model", "openai:scripted", "--base-url", self.url]
        self.script, self.requests, self.toolless = [], [], say("OK")
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply_to(self, request):
        self.requests.append(request)
        step = self.toolless if not request.get("tools") else self.script.pop(0) if self.script else 400
        return step() if callable(step) else step

    def held(self, reply=400):
        """A step that keeps the model waiting until `released` is set."""
        return lambda: self.released.wait(60) and reply

    def seen(self, turn=-1):
        return json.dumps(self.requests[turn]["messages"], ensure_ascii=False)

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


@define
class Ran:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def result(self):
        return self.lines[-1]["payload"]

    @property
    def flat(self):
        return " ".join(self.out.split())

    def refused(self, words, status=2):
        """It ended with one line that holds these words."""
        assert (self.status, self.err.count("\n")) == (status, 1), self.err
        assert words in self.err
        return True


@define
class Cli:
    """Runs in this process, which is far quicker. `spawn` is for signals, pipes and terminals."""

    server: Server
    capfd: object

    def __call__(self, *words):
        self.capfd.readouterr()
        return Ran(main(list(map(str, words))), *self.capfd.readouterr())

    def run(self, script, *options):
        self.server.script = list(script)
        return self("run", "Fix add().", "--session", "s", "--sandbox", "off", *self.server.flags, *options)

    def resume(self, script, *options):
        self.server.script = list(script)
        return self("resume", "s", *options)

    def spawn(self, script, *options, prompt="Fix add().", **streams):
        self.server.script = list(script)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.Popen([*QUINTET, "run", prompt, "--session", "s", *self.server.flags, *options], **streams)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
