"""A session as ATIF, the Agent Trajectory Interchange Format of the Harbor framework.

The model's replies and the results of its calls come from the events, which compaction never shortens. The rest of
what it read comes from the transcript and from each step's `sent`.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from quintet_actors import events
from quintet_actors.ports.model import Sent, ToolSpec
from quintet_actors.state.ledger import Entry, Usage
from quintet_actors.state.result import Result
from quintet_actors.state.transcript import Assistant, Image, Message, ToolCall, ToolResult, User

from ..store.history import StoredStep
from ..util.codec import to_json, to_plain

Json = dict[str, Any]
SCHEMA_VERSION = "ATIF-v1.7"
_REPLACES_ALL_BEFORE = {"context_management": {"type": "compaction", "boundary": "replace"}}


def trajectory_of(session_id: str, model: str | None, steps: Iterable[StoredStep]) -> Json:
    """One trajectory for all of a session's runs, with one inside it for each sub-agent."""
    from importlib.metadata import version  # it is slow to import

    root, children = _Trajectory(model), dict[str, _Trajectory]()

    def child(run_id: str) -> _Trajectory:
        return children.get(run_id) or children.setdefault(run_id, _Trajectory(model))

    for step in steps:
        for event in step.events:
            (child(event.run_id) if event.parent_run_id else root).add_event(event)
        root.add_messages(step.messages, restart=step.restart)
        for sent in step.sent:
            (child(sent.subagent) if sent.subagent else root).add_sent(sent)
            if sent.subagent:
                root.delegations[sent.subagent] = sent.call_id
    about = {"name": "quintet", "version": version("quintet-runtime")}
    embedded = [each.document(session_id, about) | {"trajectory_id": run_id} for run_id, each in children.items()]
    return root.document(session_id, about) | _given(subagent_trajectories=embedded)


class _Trajectory:
    """The steps of one agent, as they are read."""

    def __init__(self, model: str | None) -> None:
        self.delegations: dict[str, str] = {}  # the call that began each sub-agent's run
        self._model, self._usage = model, Usage()
        self._steps: list[Json] = []
        self._results: list[Result] = []
        self._calls: dict[str, Json] = {}  # the step that made each call
        self._reply: Json | None = None  # the model's latest, until the transcript has it too
        self._openings: list[tuple[str | None, tuple[ToolSpec, ...] | None]] = []
        self._pending: Json = {}  # the `extra` of the next reply or compaction
        self._run_began, self._time = 0, ""

    def add_event(self, event: events.Event) -> None:
        self._time = event.timestamp.isoformat()
        match payload := event.payload:
            case events.RunStarted():
                self._model, self._run_began = payload.model, len(self._steps)
            case events.AssistantMessage():
                more = _given(model_name=self._model, reasoning_content=payload.reasoning, llm_call_count=1)
                self._reply = self._add_reply(payload.text, payload.calls, more)
                self._reply["extra"] = {"run_id": event.run_id, "seq": event.seq, **self._take_pending()}
            case events.LedgerReconciled(entry=entry):
                self._usage = self._usage.plus(entry)
                if entry.purpose == "turn" and self._reply:
                    self._reply["metrics"] = _metrics(entry)
                    self._reply["model_name"] = entry.model or self._model
            case events.ToolFinished():
                self._add_result(ToolResult(call_id=payload.call_id, text=payload.output, error=payload.error))
            case events.CompactApplied():
                extra = _REPLACES_ALL_BEFORE | to_plain(payload) | self._take_pending()
                self._add("system", "The conversation was compacted. The copied steps replace it.", {"extra": extra})
            case events.AcceptanceDecided() if self._reply:
                self._reply["extra"]["acceptance"] = to_plain(payload)
            case events.SubagentFinished(result=result):
                self._results, self._usage = [result], result.usage
            case Result():
                self._results.append(payload)

    def add_messages(self, messages: Iterable[Message], *, restart: bool) -> None:
        copied = _given(is_copied_context=restart)
        for message in messages:
            if isinstance(message, User):
                self._add("user", _content(message.text, message.images), copied)
            elif isinstance(message, ToolResult):
                self._add_result(message)
            elif restart or not self._is_last_reply(message):  # also an accepted answer, or the user's own call
                self._add_reply(message.text, message.calls, copied or {"llm_call_count": 0})

    def add_sent(self, sent: Sent) -> None:
        if sent.kind == "transcript":
            self.add_messages(sent.messages, restart=sent.kept == 0)
        elif sent.kind != "opening":
            request = _given(system=sent.system, kept=sent.kept, messages=to_plain(sent.messages))
            request |= {} if sent.tools is None else {"tool_definitions": _definitions(sent.tools)}
            self._pending.setdefault(f"{sent.kind}_requests", []).append(request)
        elif self._openings[-1:] != [opening := (sent.system, sent.tools)]:
            tools = _given(tool_definitions=self._openings and _definitions(sent.tools or ()))
            self._add("system", sent.system or "", _given(extra=tools))
            self._steps.insert(self._run_began if self._openings else 0, self._steps.pop())
            self._openings.append(opening)

    def document(self, session_id: str, about: Json) -> Json:
        for run_id, call_id in self.delegations.items():
            for result in self._calls.get(call_id, {}).get("observation", {}).get("results", ()):
                if result["source_call_id"] == call_id:
                    result.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": run_id})
        steps, usage = self._steps or [{"source": "system", "message": ""}], self._usage  # ATIF wants at least one
        tools = _definitions(self._openings[0][1] or ()) if self._openings else None
        totals = {
            "total_prompt_tokens": usage.input_tokens,
            "total_completion_tokens": usage.output_tokens,
            "total_cached_tokens": usage.cached_tokens,
            "total_steps": len(steps),
        }
        return {
            "schema_version": SCHEMA_VERSION,
            "session_id": session_id,
            "agent": about | _given(model_name=self._model, tool_definitions=tools),
            "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
            "final_metrics": totals | _given(total_cost_usd=usage.cost),
            "extra": {"results": to_plain(self._results), **self._pending},
        }

    def _add(self, source: str, message: str | list[Json], more: Json) -> Json:
        self._steps.append(step := {**_given(timestamp=self._time), "source": source, "message": message, **more})
        return step

    def _add_reply(self, text: str, calls: tuple[ToolCall, ...], more: Json) -> Json:
        step = self._add("agent", text, _given(tool_calls=[_call(call) for call in calls]) | more)
        self._calls |= {call.id: step for call in calls}
        return step

    def _is_last_reply(self, message: Assistant) -> bool:
        reply = self._reply or {}
        said = reply.get("message"), [call["tool_call_id"] for call in reply.get("tool_calls", ())]
        return said == (message.text, [call.id for call in message.calls])

    def _add_result(self, result: ToolResult) -> None:
        """Add a call's result, or replace it: it comes as an event, then as a message, which alone has images."""
        if step := self._calls.get(result.call_id):
            results = step.setdefault("observation", {"results": []})["results"]
            results[:] = [each for each in results if each["source_call_id"] != result.call_id]
            content, error = _content(result.text, result.images), _given(error=result.error)
            results.append({"source_call_id": result.call_id, "content": content, **_given(extra=error)})

    def _take_pending(self) -> Json:
        pending, self._pending = self._pending, {}
        return pending


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    sources = [{"media_type": each.media_type, "path": f"data:{each.media_type};base64,{each.data}"} for each in images]
    return [{"type": "text", "text": text}, *({"type": "image", "source": s} for s in sources)] if images else text


def _call(call: ToolCall) -> Json:
    """ATIF wants the arguments as an object. Those that are none are kept as the model wrote them."""
    named = {"tool_call_id": call.id, "function_name": call.name}
    with suppress(msgspec.DecodeError, RecursionError):
        return named | {"arguments": msgspec.json.decode(call.arguments, type=dict)}
    return named | {"arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _definitions(tools: Iterable[ToolSpec]) -> list[Json]:
    return [{"type": "function", "function": to_plain(tool)} for tool in tools]


def _metrics(entry: Entry) -> Json:
    tokens = entry.reconciled
    counts = {"prompt_tokens": tokens.input, "completion_tokens": tokens.output, "cached_tokens": tokens.cache_read}
    return counts | _given(cost_usd=entry.cost)


def write_trajectory(trajectory: Json, path: Path) -> None:
    """Write the file, and move its images to `images/` beside it, where Harbor's tools look for them. This blocks."""
    for source in _image_sources(trajectory):
        data = base64.b64decode(source["path"].partition(",")[2])
        source["path"] = f"images/{hashlib.sha256(data).hexdigest()[:16]}.{source['media_type'].partition('/')[2]}"
        (path.parent / "images").mkdir(exist_ok=True)
        (path.parent / source["path"]).write_bytes(data)
    path.write_bytes(msgspec.json.format(to_json(trajectory)) + b"\n")


def _image_sources(trajectory: Json) -> Iterator[Json]:
    for each in (trajectory, *trajectory.get("subagent_trajectories", ())):
        for step in each["steps"]:
            results = step.get("observation", {}).get("results", ())
            for content in (step["message"], *(result["content"] for result in results)):
                yield from (part["source"] for part in content[1:]) if isinstance(content, list) else ()
