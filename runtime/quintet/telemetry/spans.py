"""One run's spans, built from its events, under OpenTelemetry's GenAI conventions. They hold no one's words."""

import json
from contextlib import suppress
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from quintet_actors import events
from quintet_actors.events import Event
from quintet_actors.state.ledger import Entry
from quintet_actors.state.result import Outcome, Result

# Where the conventions have another name for one of our providers.
_PROVIDERS = {
    "openai-responses": "openai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
}
# The events that are marked on their turn's span, with the fields that may go along.
_MARKS = {
    "reply_restarted": ("attempt", "delay"),
    "permission_resolved": ("allowed",),
    "progress_warning": ("reason",),
    "compact_applied": ("trigger", "tokens_before", "tokens_after"),
    "acceptance_decided": ("status", "repairing", "repairs_left"),
}


class RunSpans:
    """Times are those of the events, which may be published later. With no `parent`, it is the current span."""

    def __init__(self, started: Event, parent: Span | None = None, agent: str = "quintet") -> None:
        self._run_id, self._now, self._tracer = started.run_id, _time(started), trace.get_tracer("quintet")
        assert started.type == "run_started"
        self._common = _model_named(started.payload.model) | {"gen_ai.conversation.id": started.session_id}
        self._model = self._common["gen_ai.request.model"]
        about = self._common | {"gen_ai.agent.name": agent, "quintet.run.id": started.run_id}
        self._run = self._operation("invoke_agent", agent, parent, about)
        self._turn: Span | None = None
        self._chat: Span | None = None
        self._replied: int | None = None  # when; its span stays open for the usage, which comes next
        self._tools: dict[str, tuple[Span, str]] = {}  # with their arguments, by call id
        self._children: dict[str, RunSpans] = {}

    def record(self, event: Event) -> None:
        if event.run_id != self._run_id:
            return self._record_child(event)
        before, self._now = self._now, _time(event)
        match event.payload:
            case events.BudgetChecked():
                self._next_turn(event.turn)
            case events.AssistantMessage():
                self._replied = self._now
            case events.LedgerReconciled(entry=Entry(purpose="turn") as entry) if self._chat:
                self._chat.set_attributes(_usage(entry))
                self._end_chat()
            case events.LedgerReconciled(entry=Entry(purpose="summary") as entry):
                self._model_call(_usage(entry) | {"quintet.purpose": "summary"}, before).end(self._now)
            case events.ToolStarted(call_id=call_id, tool=tool, arguments=arguments):
                self._tools[call_id] = self._tool(call_id, tool), arguments
            case events.ToolFinished() as finished:
                self._end_tool(finished)
            case (Result() as result) | events.SubagentFinished(result=result):
                self._end_run(result)
            case payload if fields := _MARKS.get(event.type):
                marked = {f"quintet.{name}": getattr(payload, name) for name in fields}
                (self._turn or self._run).add_event(f"quintet.{event.type}", marked, self._now)
        return None

    def _record_child(self, event: Event) -> None:
        if event.type == "run_started":
            self._children[event.run_id] = RunSpans(event, *self._spawner(event.payload.prompt))
        elif child := self._children.get(event.run_id):
            child.record(event)
            if event.type == "subagent_finished":
                del self._children[event.run_id]

    def _spawner(self, task: str) -> tuple[Span, str]:
        """The span of the call that gave this task to a sub-agent, and the sub-agent's role."""
        for span, arguments in self._tools.values():
            with suppress(ValueError, LookupError, TypeError):
                if (call := json.loads(arguments))["task"] == task:
                    return span, call["role"]
        return self._turn or self._run, "subagent"

    def _next_turn(self, number: int) -> None:
        self._end_turn("context_overflow")  # nothing else lets a run go on from a call with no reply
        self._turn = self._tracer.start_span(
            "turn", trace.set_span_in_context(self._run), attributes={"quintet.turn": number}, start_time=self._now
        )
        self._chat, self._replied = self._model_call({}, self._now), None

    def _model_call(self, about: dict[str, Any], start: int) -> Span:
        parent = self._turn or self._run
        return self._operation("chat", self._model, parent, self._common | about, start, SpanKind.CLIENT)

    def _tool(self, call_id: str, tool: str) -> Span:
        name = tool[:64]  # no real tool's is longer, but a model may make one up
        about = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id, "gen_ai.tool.type": "function"}
        return self._operation("execute_tool", name, self._turn or self._run, about)

    def _operation(
        self,
        operation: str,
        subject: str,
        parent: Span | None,
        about: dict[str, Any],
        start: int | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        context = trace.set_span_in_context(parent) if parent else None
        about = about | {"gen_ai.operation.name": operation}
        return self._tracer.start_span(f"{operation} {subject}", context, kind, about, start_time=start or self._now)

    def _end_tool(self, finished: events.ToolFinished) -> None:
        if started := self._tools.pop(finished.call_id, None):
            _end(started[0], self._now, "tool_error" if finished.error else None)
        else:
            _end(self._tool(finished.call_id, finished.tool), self._now, "not_run")

    def _end_chat(self, trouble: str | None = None) -> None:
        if self._chat:
            _end(self._chat, self._replied or self._now, None if self._replied else trouble)
        self._chat = None

    def _end_turn(self, trouble: str) -> None:
        self._end_chat(trouble)
        if self._turn:
            self._turn.end(self._now)

    def _end_run(self, result: Result) -> None:
        self._end_turn(result.reason.value)
        usage = result.usage
        self._run.set_attributes(
            {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "quintet.stop_reason": result.reason.value,
                "quintet.outcome": result.outcome.value,
                "quintet.verified_by": result.verified_by.value,
                **_cost(usage.cost),
            }
        )
        _end(self._run, self._now, result.reason.value if result.outcome is Outcome.FAILED else None)


def _time(event: Event) -> int:
    return round(event.timestamp.timestamp() * 1e6) * 1000


def _end(span: Span, time: int, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(time)


def _model_named(model: str) -> dict[str, Any]:
    provider, colon, name = model.partition(":")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": name if colon else provider,
    }


def _usage(entry: Entry) -> dict[str, Any]:
    tokens = entry.reconciled
    return {
        "gen_ai.usage.input_tokens": tokens.input,
        "gen_ai.usage.output_tokens": tokens.output,
        "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
        "gen_ai.usage.cache_write.input_tokens": tokens.cache_write,
        **(_model_named(entry.model) if entry.model else {}),
        "quintet.usage.estimated": entry.error_ratio is None,
        **_cost(entry.cost),
    }


def _cost(dollars: float | None) -> dict[str, float]:
    return {} if dollars is None else {"quintet.usage.cost": dollars}
