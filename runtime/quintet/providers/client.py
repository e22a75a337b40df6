"""The model port over HTTP: any wire format, with one retry policy."""

from collections import Counter
from functools import partial
from typing import Self

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError, describe
from quintet_actors.events import ReplyRestarted
from quintet_actors.ports.model import Completion, Failure, OnDelta, Overflow, Prompt
from quintet_actors.text import well_formed

from ..util.codec import to_json
from ..util.threads import Threads
from .endpoint import dialect_of
from .errors import adapt_dialect, advice, affordable_output, overflow, rejected_part
from .exchange import SILENCE_SECONDS, Exchange
from .faults import DroppablePart, Fault, FaultKind
from .formats.anthropic import ANTHROPIC
from .formats.chat import CHAT
from .formats.reply import ReplyReader
from .formats.request import BodyEncoder, RequestOptions
from .formats.responses import RESPONSES
from .model import Model, preset_of
from .ollama import WindowWatch
from .retry import MAX_WAIT, RateLimiter, delay_after
from .route import Route
from .transport import Headers, Transport

FORMATS = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC}
# Of a server's own words, so that the message stays a line.
MAX_QUOTED = 500
# Ask for this share of what the credit covers, since each call uses some up. Below the least, no work gets done.
AFFORDABLE_SHARE, LEAST_AFFORDABLE = 0.9, 1000
OLLAMA_PORT = 11434

_logins = Threads(8)

_SUMMARIES = {
    FaultKind.UNREACHABLE: "Cannot reach {url}",
    FaultKind.TRANSIENT: "{url} failed",
    FaultKind.SILENT: "{url} stopped answering",
    FaultKind.RATE_LIMIT: "{url} is limiting the rate of requests",
    FaultKind.OVERFLOW: "The prompt is too long for {model}",
    FaultKind.QUOTA: "The quota or credit at {url} is used up",
    FaultKind.KEY: "{url} did not accept the API key; check {key}",
    FaultKind.LOGIN: "Cannot sign in for {model}; check {key}",
    FaultKind.MISSING: "{url} does not serve {model}; check the base URL and the model's name",
    FaultKind.REFUSED: "The request for {model} at {url} was refused",
}


class HttpModel:
    """One model at one endpoint with one key, shared by all of its runs."""

    def __init__(self, model: Model, route: Route, limiter: RateLimiter) -> None:
        endpoint = route.endpoint
        try:
            to_json(model.extra_body)
        except (TypeError, ValueError, OverflowError):
            raise ConfigError("A model's extra_body must hold only JSON values.") from None
        self.name, self.secrets = model.name, endpoint.secrets
        self.route, self.limiter = route, limiter
        self.format = FORMATS[endpoint.format]
        self.url = route.url(endpoint.target())
        self.silence = model.silence_seconds or SILENCE_SECONDS
        self.reached = False
        self.cuts_prompts = model.provider == "ollama" or endpoint.port == OLLAMA_PORT
        self.options = RequestOptions(
            model=model.id,
            origin=f"{model.name} at {endpoint.shown.rstrip('/')}",
            dialect=dialect_of(model),
            effort=model.reasoning_effort and model.reasoning_effort.strip().lower(),
            extra_body={**(preset_of(model).body or {}), **(model.extra_body or {})},
        )

    def connect(self) -> "HttpConnection":
        return HttpConnection(self)

    async def login(self, body: list[bytes]) -> Headers:
        """The headers with which a cloud's library authorises this request."""
        endpoint = self.route.endpoint
        if not (login := endpoint.site.login):
            return ()
        url = f"{endpoint.scheme}://{dict(endpoint.headers)[b'host'].decode()}{endpoint.target()}"
        try:
            headers = await _logins.run(partial(login.headers, url, body), abandon=True)
        except Exception as error:  # Each library has errors of its own, and has retried already.
            raise Fault(FaultKind.LOGIN, describe(error)) from None
        return [(name.encode(), value.encode()) for name, value in headers.items()]

    def on_status(self, status: int) -> None:
        self.reached = True
        if status == 200:
            self.limiter.accepted()

    def explain(self, fault: Fault) -> str:
        """One printable line, with no secret."""
        endpoint = self.route.endpoint
        summary = _SUMMARIES[fault.kind].format(url=endpoint.shown, model=self.name, key=endpoint.key_advice)
        words = " ".join(well_formed(endpoint.redact(str(fault))).split())[:MAX_QUOTED]
        words = "".join(filter(str.isprintable, words)).rstrip(".")
        if (fault.retry_after or 0) > MAX_WAIT:
            words += f". It asks for a wait of {fault.retry_after:.0f} seconds"
        return f"{endpoint.redact(summary)}: {words}.{advice(fault)}"


class HttpConnection:
    __slots__ = ("_affordable", "_body", "_model", "_transport", "_watch")

    def __init__(self, model: HttpModel) -> None:
        self._model, self._transport, self._body = model, Transport(model.route), BodyEncoder(model.format)
        self._watch = WindowWatch(model.route, model.options.model) if model.cuts_prompts else None
        self._affordable: int | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._transport.drop()

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Completion | Overflow | Failure:
        model, started = self._model, trio.current_time()
        failures: Counter[FaultKind] | None = None
        while True:
            await model.limiter.enter()
            options, reply = model.options, model.format.reply()
            if self._affordable and self._affordable < prompt.max_output:
                prompt = evolve(prompt, max_output=self._affordable)
            try:
                return await self._attempt(prompt, options, reply, on_delta)
            except Fault as caught:
                fault = caught.with_traceback(None)
            if fault.kind is FaultKind.OVERFLOW:
                return overflow(fault, model.explain(fault))
            if not reply.size and self._adapt(fault, prompt, options):
                continue
            failures = failures or Counter()
            failures[fault.kind] += 1
            delay = delay_after(fault, failures[fault.kind], trio.current_time() - started, reached=model.reached)
            if delay is None:
                return Failure(message=model.explain(fault))
            if fault.kind is FaultKind.RATE_LIMIT or fault.retry_after:
                model.limiter.limited(delay)
            await on_delta(ReplyRestarted(reason=model.explain(fault), attempt=failures.total(), delay=delay))
            await trio.sleep(delay)

    async def _attempt(
        self, prompt: Prompt, options: RequestOptions, reader: ReplyReader, on_delta: OnDelta
    ) -> Completion | Overflow:
        model, body = self._model, self._body.pieces(prompt, options)
        login = await model.login(body)
        exchange = Exchange(self._transport, model.route.endpoint.site.events(), reader, on_delta, model.silence)
        try:
            await exchange.run(model.url, body, login, model.on_status)
            reply = reader.completion(options.origin, priced=options.dialect.reports_cost)
        except (Fault, trio.Cancelled) as end:
            # A request that is refused costs nothing. One that was left waiting may be worked on all the same.
            if reader.size or reader.usage or not isinstance(end, Fault) or end.kind is FaultKind.SILENT:
                prompt.unfinished.append(reader.so_far())
            raise
        if self._body.lacks(prompt, DroppablePart.OPAQUE):
            reply = evolve(reply, opaque_rejected=True)
        checked = await self._watch.check(prompt, reply) if self._watch else reply
        if isinstance(checked, Overflow):
            await on_delta(ReplyRestarted(reason="The server did not read all of the prompt", attempt=1, delay=0))
        return checked

    def _adapt(self, fault: Fault, prompt: Prompt, sent: RequestOptions) -> bool:
        """Change the request so as to avoid this refusal, if that can be done. No change is ever made twice."""
        model = self._model
        if (part := rejected_part(fault)) and self._body.strip(prompt, part):
            return True
        if LEAST_AFFORDABLE <= (affordable := affordable_output(fault) or 0) < sent.limit(prompt):
            self._affordable = int(affordable * AFFORDABLE_SHARE)
            return True
        dialect = adapt_dialect(sent.dialect, fault, sent.limit(prompt))
        if dialect != sent.dialect and model.options is sent:  # Otherwise another run has adapted it meanwhile.
            model.options = evolve(sent, dialect=dialect)
        return dialect != sent.dialect
