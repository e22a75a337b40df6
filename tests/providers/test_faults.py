"""Refusals, retries and the network, against a scripted server."""

import itertools
import json
import shutil
import socket
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest
import trio

from quintet.providers import retry
from quintet.providers.errors import from_response
from quintet.providers.faults import FaultKind
from quintet.providers.model import Model
from quintet.providers.registry import Providers
from quintet_actors.errors import ConfigError
from quintet_actors.events import ReplyRestarted
from quintet_actors.ports.model import Failure, Overflow
from tests.providers import kit
from tests.providers.kit import KEY, OK, STREAMS, TEXT, Answer, Memory, client, refusal, serve

OUT_OF_QUOTA = "You exceeded your current quota, please check your plan and billing details."


async def ask(providers, url, key=KEY):
    async def ignore(_):
        pass

    async with (await providers.open(Model("openai:m", base_url=url, api_key=key))).connect() as connection:
        return await connection.complete(kit.prompt(), ignore)


@pytest.mark.parametrize(
    ("status", "words", "window", "size"),
    [
        (400, "maximum context length is 8192 tokens. However, your messages resulted in 8545 tokens.", 8192, 8545),
        (400, "Input tokens exceed the configured limit of 272,000 tokens.", 272_000, None),
        (400, "Your input exceeds the context window of this model.", None, None),
        (400, "prompt is too long: 213462 tokens > 200000 maximum", 200_000, 213_462),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200_000, 190_000),
        (400, "The input token count (1196) exceeds the maximum number of tokens allowed (1048)", 1048, 1196),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131_072, 537_812),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768, 40_000),
        (400, "Range of input length should be [1, 30720]", 30_720, None),
        (400, "Please reduce the length of the messages or completion.", None, None),
        (400, "request (6010 tokens) exceeds the available context size (4096 tokens)", 4096, 6010),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538.", 30_000, None),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, None),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193.", 8193, None),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 32979", 8000, None),
        (413, "", None, None),
    ],
)
async def test_each_vendors_overflow_is_recognised(nursery, status, words, window, size):
    async with client(nursery, [refusal(status, words)]) as c:
        outcome = await c.ask()
    assert (type(outcome), outcome.window, outcome.size) == (Overflow, window, size)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"message": OUT_OF_QUOTA, "code": "insufficient_quota"}, FaultKind.QUOTA),
        (429, {"message": OUT_OF_QUOTA, "details": [{"quotaId": "PerDay"}, {"retryDelay": "9s"}]}, FaultKind.QUOTA),
        (400, {"message": "Your credit balance is too low to access the Anthropic API."}, FaultKind.QUOTA),
        (402, {"message": "Insufficient Balance"}, FaultKind.QUOTA),
        (429, {"message": OUT_OF_QUOTA, "details": [{"quotaId": "PerMinute"}]}, FaultKind.RATE_LIMIT),
        (
            429,
            {"message": OUT_OF_QUOTA + " See error-code#token-limit", "code": "insufficient_quota"},
            FaultKind.RATE_LIMIT,
        ),
        (429, {"message": "This would exceed the token limit per minute."}, FaultKind.RATE_LIMIT),
        (400, {"message": "API key not valid. Please pass a valid API key."}, FaultKind.KEY),
        (502, {"message": "context deadline exceeded (Client.Timeout or context cancellation)"}, FaultKind.TRANSIENT),
        (529, {"type": "overloaded_error"}, FaultKind.TRANSIENT),
        (
            400,
            {"code": "tool_use_failed", "failed_generation": "raise InsufficientFunds('insufficient funds')"},
            FaultKind.TRANSIENT,
        ),
        (404, {"message": "The model does not exist"}, FaultKind.MISSING),
        (403, {"message": "Country not supported"}, FaultKind.REFUSED),
    ],
)
def test_a_refusal_is_judged_by_its_words_as_well_as_its_status(status, error, kind):
    assert from_response(status, {}, json.dumps([{"error": error}]).encode()).kind is kind


@pytest.mark.parametrize(
    ("headers", "words", "wait"),
    [
        ({b"retry-after": b"7"}, "try again in 1s", 7),
        ({b"retry-after": b"7", b"retry-after-ms": b"250"}, "", 0.25),
        ({b"retry-after": b"Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({b"retry-after": b"soon"}, "Please try again in 1m2.5s.", 62.5),
        ({b"retry-after": b"-1"}, "Please try again in 20ms.", 0.02),
        ({b"retry-after": b"nan"}, "Please try again in a while.", None),
    ],
)
def test_the_wait_that_a_server_asks_for_is_read(headers, words, wait):
    assert from_response(429, headers, words.encode()).retry_after == wait


async def test_a_wait_of_hours_ends_the_call_at_once(nursery):
    async with client(nursery, [refusal(429, "Slow down", {"retry-after": formatdate(time.time() + 7200)})]) as c:
        assert "asks for a wait of 7" in (await c.ask()).message


@pytest.mark.parametrize(
    ("provider", "event"),
    [
        ("openai", {"error": {"code": 502, "message": "Provider returned error"}}),
        ("openai", kit.chunk("error")),
        ("openai", b"{broken"),
        ("openai", kit.chunk() | {"x_groq": {"error": "over_capacity"}}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        ("openai-responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}),
        ("openai-responses", {"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
    ],
)
async def test_a_passing_error_inside_a_stream_is_retried(nursery, provider, event):
    async with client(nursery, [kit.sse(event, b"[DONE]"), STREAMS[provider]], f"{provider}:m") as c:
        assert (await c.ask()).message.text == TEXT
    assert (type(c.deltas[0]), c.deltas[0].attempt) == (ReplyRestarted, 1)


async def test_an_overflow_inside_a_stream_is_an_overflow(nursery):
    failed = kit.responses(status="failed", error={"code": "context_length_exceeded", "message": "Too much."})
    async with client(nursery, [failed], "openai-responses:m") as c:
        assert isinstance(await c.ask(), Overflow)


@pytest.mark.parametrize(
    ("answer", "attempts", "words"),
    [
        (refusal(401, f"Incorrect API key:\n\x1b[31m{KEY}"), 1, "did not accept the API key"),
        (refusal(429, OUT_OF_QUOTA), 1, "quota or credit"),
        (refusal(400, "Bad \ud800 field" + "!" * 9999), 1, "HTTP 400: Bad ? field"),
        (refusal(400, "stream_options is bad"), 2, "stream_options"),
        (kit.sse({"error": {"type": "invalid_request_error", "message": KEY}}), 1, "[secret]"),
        (refusal(400, "Function tools are not supported. Please use /v1/responses instead."), 1, "openai-responses:"),
        (Answer([], 308, {"location": "/elsewhere"}), 1, "check the base URL"),
        (b"<html>Sign in</html>", 1, "not from a model API"),
        (b'{"status": "ok"}', 1, "not from a model API"),
        (Answer([b"<h1>Bad Gateway</h1>"], 502), 7, "HTTP 502: Bad Gateway."),
        (refusal(429, "Slow down", {"retry-after": "0"}), 10, "limiting the rate"),
        (None, 7, "connection broke"),
    ],
)
async def test_a_lasting_fault_gives_one_line_without_the_key(nursery, answer, attempts, words):
    async with client(nursery, itertools.repeat(answer)) as c:
        outcome = await c.ask()
    assert (type(outcome), len(c.server.requests)) == (Failure, attempts)
    assert words in outcome.message
    assert (outcome.message.isprintable(), len(outcome.message) < 700, KEY in outcome.message) == (True, True, False)


async def test_an_unreachable_endpoint_is_named(nursery):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}/v1"
        outcome = await ask(Providers(Memory(), nursery), f"http://me:hunter2hunter2@{address}?key=hunter2hunter2")
    assert outcome == Failure(message=f"Cannot reach http://{address}: Connection refused.")


@pytest.mark.parametrize("script", [[Answer([OK], then="close"), OK], [OK, None, OK]])
async def test_a_stale_connection_is_replaced_silently(nursery, script):
    async with client(nursery, script) as c:
        assert await c.ask() == await c.ask()
    assert c.server.connections == 2
    assert not any(isinstance(delta, ReplyRestarted) for delta in c.deltas)


async def test_a_cancelled_call_leaves_the_connection_usable(nursery):
    async def cancel(_):
        scope.cancel()

    async with client(nursery, [Answer([kit.sse(kit.chunk(content="x"))], then="hang"), OK]) as c:
        with trio.CancelScope() as scope:
            await c.connection.complete(kit.prompt(), cancel)
        assert scope.cancelled_caught
        assert (await c.ask()).message.text == TEXT


async def test_runs_that_share_a_key_wait_out_a_rate_limit_and_others_do_not(nursery):
    server = await serve(nursery, [refusal(429, "Slow down", {"retry-after-ms": "400"}), *[OK] * 7])
    providers, limited = Providers(Memory(), nursery), trio.Event()

    async def on_delta(_):
        limited.set()

    port = await providers.open(Model("openai:other", base_url=server.url, api_key=KEY))
    async with port.connect() as first, trio.open_nursery() as runs:
        runs.start_soon(first.complete, kit.prompt(), on_delta)
        await limited.wait()
        for _ in range(5):
            runs.start_soon(ask, providers, server.url)
    refused, *later = server.requests
    assert len(later) == 6
    assert min(request.time for request in later) >= refused.time + 0.4
    assert (await providers.open(Model("openai:m", base_url=server.url, api_key="another"))).limiter is not port.limiter


async def test_after_a_rate_limit_requests_leave_one_by_one_until_some_are_accepted(autojump_clock, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_GAP", 0.25)
    limiter, times = retry.RateLimiter(), []
    limiter.limited(10)
    for _ in range(3):
        await limiter.enter()
        times.append(trio.current_time())
    for _ in range(20):
        limiter.accepted()
    await limiter.enter()
    assert [*times, trio.current_time()] == [10, 10.25, 10.5, 10.5]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = tmp_path_factory.mktemp("tls") / "own.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext"
    files = ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run(
        [*request.split(), "subjectAltName=IP:127.0.0.1,DNS:model.test", *files], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))
    return path, context


async def test_a_private_certificate_is_trusted_only_when_the_environment_names_it(nursery, certificate, monkeypatch):
    path, context = certificate
    server = await serve(nursery, [OK], context)
    assert "bad certificate" in (await ask(Providers(Memory(), nursery), server.url)).message
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    assert (await ask(Providers(Memory(), nursery), server.url)).message.text == TEXT
    monkeypatch.setenv("SSL_CERT_FILE", str(path.with_name("missing.pem")))
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        await ask(Providers(Memory(), nursery), server.url)


async def test_plain_requests_go_through_the_proxy_except_to_loopback(nursery, monkeypatch):
    proxy, local = await serve(nursery, [OK]), await serve(nursery, [OK])
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:pass@").removesuffix("/v1"))
    for url in "http://model.test/v1", local.url:
        assert (await ask(Providers(Memory(), nursery), url)).message.text == TEXT
    (request,) = proxy.requests
    assert request.target == "http://model.test/v1/chat/completions"
    assert request.headers["proxy-authorization"] == "Basic bWU6cGFzcw=="


class Loopback(trio.abc.HostnameResolver):
    async def getaddrinfo(self, host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    async def getnameinfo(self, *_):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("exempt", "direct"),
    [("api.model.test", True), ("other.test, .Model.test", True), ("*", True), ("del.test", False), ("", False)],
)
async def test_a_host_that_no_proxy_names_is_reached_directly(nursery, monkeypatch, exempt, direct):
    proxy, server = await serve(nursery, [OK]), await serve(nursery, [OK])
    trio.socket.set_custom_hostname_resolver(Loopback())
    monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("NO_PROXY", exempt)
    await ask(Providers(Memory(), nursery), server.url.replace("127.0.0.1", "api.model.test"))
    assert (len(server.requests), len(proxy.requests)) == (direct, not direct)


async def test_secure_requests_go_through_a_tunnel(nursery, certificate, monkeypatch):
    path, context = certificate
    server, heads = kit.Server(iter([OK])), []

    async def tunnel(stream):
        heads.append(await stream.receive_some())
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await server.serve(trio.SSLStream(stream, context, server_side=True, https_compatible=True))

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, tunnel, [listener])
    monkeypatch.setenv("https_proxy", f"127.0.0.1:{listener.socket.getsockname()[1]}")
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    assert (await ask(Providers(Memory(), nursery), "https://model.test/v1")).message.text == TEXT
    assert heads[0].startswith(b"CONNECT model.test:443 ")
    assert KEY.encode() not in heads[0]
