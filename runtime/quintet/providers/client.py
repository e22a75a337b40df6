"""The model port over HTTP: any wire format, with one retry policy."""

from collections import Counter
from typing import Self

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError
from quintet_actors.events import ReplyRestarted
from quintet_actors.ports.model import Completion, Failure, OnDelta, Overflow, Prompt
from quintet_actors.text import well_formed

from ..util.codec import to_json
from .endpoint import dialect_of
from .errors import adapt_dialect, advice, overflow, rejected_part
from .exchange import SILENCE_SECONDS, Exchange
from .faults import Fault, FaultKind
from .formats.anthropic import ANTHROPIC
from .formats.chat import CHAT
from .formats.request import BodyEncoder, RequestOptions
from .formats.responses import RESPONSES
from .model import Model
from .retry import MAX_WAIT, RateLimiter, delay_after
from .transport import Route, Transport

FORMATS = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC}
# Of a server's own words, so that the message stays a line.
MAX_QUOTED = 500

_SUMMARIES = {
    FaultKind.UNREACHABLE: "Cannot reach {url}",
    FaultKind.TRANSIENT: "{url} failed",
    FaultKind.SILENT: "{url} stopped answering",
    FaultKind.RATE_LIMIT: "{url} is limiting the rate of requests",
    FaultKind.OVERFLOW: "The prompt is too long for {model}",
    FaultKind.QUOTA: "The quota or credit at {url} is used up",
    FaultKind.KEY: "{url} did not accept the API key; check {key}",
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
        self.options = RequestOptions(
            model=model.id,
            origin=f"{model.name} at {endpoint.shown.rstrip('/')}",
            dialect=dialect_of(model),
            effort=model.reasoning_effort and model.reasoning_effort.strip().lower(),
            extra_body=model.extra_body,
        )

    def connect(self) -> "HttpConnection":
        return HttpConnection(self)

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
    __slots__ = ("_body", "_model", "_transport")

    def __init__(self, model: HttpModel) -> None:
        self._model, self._transport, self._body = model, Transport(model.route), BodyEncoder(model.format)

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
            try:
                exchange = Exchange(self._transport, reply, on_delta, model.silence)
                await exchange.run(model.url, self._body.pieces(prompt, options), model.on_status)
                return reply.completion(options.origin)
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
            if fault.kind is FaultKind.RATE_LIMIT:
                model.limiter.limited(delay)
            await on_delta(ReplyRestarted(reason=model.explain(fault), attempt=failures.total(), delay=delay))
            await trio.sleep(delay)

    def _adapt(self, fault: Fault, prompt: Prompt, sent: RequestOptions) -> bool:
        """Change the request so as to avoid this refusal, if that can be done. No change is ever made twice."""
        model = self._model
        if (part := rejected_part(fault)) and self._body.strip(prompt, part):
            return True
        dialect = adapt_dialect(sent.dialect, fault, sent.limit(prompt))
        if dialect != sent.dialect and model.options is sent:  # Otherwise another run has adapted it meanwhile.
            model.options = evolve(sent, dialect=dialect)
        return dialect != sent.dialect
