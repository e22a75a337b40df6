"""The host's own observer: standard logging, and OpenTelemetry spans if the embedder has set a tracer provider."""

import logging
import sys
from typing import TYPE_CHECKING

from quintet_actors.events import Event, Notice, ReplyRestarted, RunStarted
from quintet_actors.state.result import Result

if TYPE_CHECKING:
    from .spans import RunSpans

_LOGGED = frozenset({"run_started", "reply_restarted", "notice", "stop_reason_decided"})
log = logging.getLogger("quintet")


class Telemetry:
    def __init__(self) -> None:
        self._traced: dict[str, RunSpans] = {}  # by session

    def __call__(self, event: Event) -> None:
        if event.type in _LOGGED:
            _log(event)
            if event.type == "run_started" and event.parent_run_id is None and _tracing():
                from .spans import RunSpans

                self._traced[event.session_id] = RunSpans(event)
                return
        if self._traced and (spans := self._traced.get(event.session_id)):
            if event.type == "stop_reason_decided":
                del self._traced[event.session_id]
            spans.record(event)


def _tracing() -> bool:
    """Whether a tracer provider is set. Nobody can have set one without importing its module."""
    trace = sys.modules.get("opentelemetry.trace")
    if not (trace and hasattr(trace, "get_tracer_provider")):  # another thread may be importing it
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _log(event: Event) -> None:
    """Log an event, without any prompt, answer or tool text. Other free text is quoted, so it cannot forge a line."""

    def say(level: int, message: str, *values: object) -> None:
        ids = {"session_id": event.session_id, "run_id": event.run_id}
        log.log(level, f"Run %s of session %s {message}", event.run_id, event.session_id, *values, extra=ids)

    match event.payload:
        case RunStarted(model=model, sandbox=sandbox, resumed_from=earlier):
            say(logging.INFO, "%s: model %s, sandbox %s", "resumed" if earlier else "started", model, sandbox)
        case ReplyRestarted(reason=reason, attempt=attempt, delay=delay):
            say(logging.WARNING, "retries its model call in %.1f s (attempt %d): %r", delay, attempt, reason)
        case Notice(message=message):
            say(logging.WARNING, "has a notice: %r", message)
        case Result(error=str(error)):
            say(logging.ERROR, "stopped: fatal_error, %r", error)
        case Result(reason=reason, verified_by=by, usage=usage):
            say(logging.INFO, "stopped: %s, verified by %s, %d turns, %d tokens", reason, by, usage.turns, usage.tokens)
