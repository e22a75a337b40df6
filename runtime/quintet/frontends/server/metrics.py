"""Prometheus metrics, counted from the events of runs under the root.

No label holds text that a client or a model chose.
"""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

import quintet
from quintet import events

from .service import Service

_TURN_BUCKETS = (1, 2, 5, 10, 20, 50, 100, 250, 1000)


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service, self._running = service, set[str]()  # the host may serve other roots, for other tenants
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        for name, meaning, read in (
            ("runs_active", "Runs that hold a place in the host", lambda: service.host.runs_among(self._running)[0]),
            ("runs_queued", "Runs that wait for a place", lambda: service.host.runs_among(self._running)[1]),
            ("event_streams", "Open event streams", lambda: service.streams),
        ):
            Gauge(f"quintet_{name}", meaning, registry=registry).set_function(read)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"quintet_{name}", meaning, labels, registry=registry)

        self.responses = counter("http_responses", "HTTP responses", "status")
        self._started = counter("runs_started", "Runs started or resumed")
        self._finished = counter("runs_finished", "Runs ended", "reason", "verified_by")
        self._claims = counter("claims", "Claims judged", "status")
        self._calls = counter("tool_calls", "Tool calls answered", "result")
        self._tokens = counter("tokens", "Reconciled tokens", "kind")
        self._cost = counter("cost_dollars", "Cost of the model calls whose price is known")
        self._turns = Histogram("quintet_run_turns", "Turns of ended runs", buckets=_TURN_BUCKETS, registry=registry)

    def count(self, event: quintet.Event) -> None:
        if event.type == "run_started" and self._service.covers(event.payload.workspace):
            self._running.add(event.session_id)
        elif event.session_id not in self._running:
            return
        match event.payload:
            case events.ToolFinished(error=error):
                self._calls.labels("error" if error else "ok").inc()
            case _ if event.parent_run_id:
                pass  # a sub-agent's usage comes again as its parent's
            case events.LedgerReconciled(entry=entry):
                self._tokens.labels("input").inc(entry.reconciled.input)
                self._tokens.labels("output").inc(entry.reconciled.output)
                self._cost.inc(entry.cost or 0)
            case events.RunStarted():
                self._started.inc()
            case events.AcceptanceDecided(status=status):
                self._claims.labels(status).inc()
            case quintet.Result() as result:
                self._running.discard(event.session_id)
                self._finished.labels(result.reason, result.verified_by).inc()
                self._turns.observe(result.usage.turns)
