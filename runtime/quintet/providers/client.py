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
from .exchange import SILENCE_SECONDS, Exchange
from .faults import Fault, Kind
from .formats.anthropic import ANTHROPIC
from .formats.chat import CHAT
from .formats.request import Body, Options
from .formats.responses import RESPONSES
from .model import Model
from .refusals import advice, blamed, overflow, taught
from .retry import MAX_WAIT, Gate, delay_after
from .transport import Link, Route

FORMATS = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC}
# Of a server's own words, so that the message stays a line.
MAX_QUOTED = 500

_LEADS = {
    Kind.UNREACHABLE: "Cannot reach {url}",
    Kind.PASSING: "{url} failed",
    Kind.SILENT: "{url} stopped answering",
    Kind.RATE_LIMIT: "{url} is limiting the rate of requests",
    Kind.OVERFLOW: "The prompt is too long for {model}",
    Kind.QUOTA: "The quota or credit at {url} is used up",
    Kind.KEY: "{url} did not accept the API key; check {key}",
    Kind.MISSING: "{url} does not serve {model}; check the base URL and the model's name",
    Kind.REFUSED: "The request for {model} at {url} was refused",
}


class HttpModel:
    """One model at one endpoint with one key, shared by all of its runs."""

    def __init__(self, model: Model, route: Route, gate: Gate) -> None:
        endpoint = route.endpoint
        try:
            to_json(model.extra_body)
        except (TypeError, ValueError, OverflowError):
            raise ConfigError("A model's extra_body must hold only JSON values.") from None
        self.name, self.secrets = model.name, endpoint.secrets
        self.route, self.gate = route, gate
        self.format = FORMATS[endpoint.format]
        self.url = route.url(endpoint.target())
        self.silence = model.silence_seconds or SILENCE_SECONDS
        self.reached = False
        self.options = Options(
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
            self.gate.accepted()

    def explain(self, fault: Fault) -> str:
        """One printable line, with no secret."""
        endpoint = self.route.endpoint
        lead = _LEADS[fault.kind].format(url=endpoint.shown, model=self.name, key=endpoint.key_advice)
        words = " ".join(well_formed(endpoint.blot(str(fault))).split())[:MAX_QUOTED]
        words = "".join(filter(str.isprintable, words)).rstrip(".")
        if (fault.retry_after or 0) > MAX_WAIT:
            words += f". It asks for a wait of {fault.retry_after:.0f} seconds"
        return f"{endpoint.blot(lead)}: {words}.{advice(fault)}"


class HttpConnection:
    __slots__ = ("_body", "_link", "_model")

    def __init__(self, model: HttpModel) -> None:
        self._model, self._link, self._body = model, Link(model.route), Body(model.format)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._link.drop()

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Completion | Overflow | Failure:
        model, started = self._model, trio.current_time()
        failures: Counter[Kind] | None = None
        while True:
            await model.gate.enter()
            options, reply = model.options, model.format.reply()
            try:
                exchange = Exchange(self._link, reply, on_delta, model.silence)
                await exchange.run(model.url, self._body.pieces(prompt, options), model.on_status)
                return reply.completion(options.origin)
            except Fault as caught:
                fault = caught.with_traceback(None)
            if fault.kind is Kind.OVERFLOW:
                return overflow(fault, model.explain(fault))
            if not reply.size and self._adapt(fault, prompt, options):
                continue
            failures = failures or Counter()
            failures[fault.kind] += 1
            delay = delay_after(fault, failures[fault.kind], trio.current_time() - started, reached=model.reached)
            if delay is None:
                return Failure(message=model.explain(fault))
            if fault.kind is Kind.RATE_LIMIT:
                model.gate.limited(delay)
            await on_delta(ReplyRestarted(reason=model.explain(fault), attempt=failures.total(), delay=delay))
            await trio.sleep(delay)

    def _adapt(self, fault: Fault, prompt: Prompt, sent: Options) -> bool:
        """Change the request so as to avoid this refusal, if that can be done. No change is ever made twice."""
        model = self._model
        if (baggage := blamed(fault)) and self._body.strip(prompt, baggage):
            return True
        dialect = taught(sent.dialect, fault, sent.limit(prompt))
        if dialect != sent.dialect and model.options is sent:  # Otherwise another run has learnt something meanwhile.
            model.options = evolve(sent, dialect=dialect)
        return dialect != sent.dialect
