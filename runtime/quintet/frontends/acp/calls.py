"""Tool calls as an editor shows them: a card each, from the model's asking to the result."""

import json
import os
from collections.abc import Iterable
from typing import Any

from acp import schema

from quintet import Ask
from quintet.events import ApprovalRequested, PermissionRequested, QuestionAsked, TestChangesRequested, ToolFinished

from ..shared.sanitize import exact, readable
from ..shared.tools import TOOL_LABELS, CallView
from ..shared.wording import shortened, what_changed
from .diffs import hunks_of
from .markdown import fenced, literal, show_plan

TITLE_CHARS = 200


def paragraph(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=markdown))


def open_card(call: CallView, workspace: str, *, in_subagent: bool) -> schema.ToolCallStart:
    fields: dict[str, Any] = {"kind": call.label.kind, "raw_input": call.arguments}
    if call.label.subject == ("path",) and call.subject:
        fields["locations"] = [schema.ToolCallLocation(path=os.path.join(workspace, call.subject))]
    return schema.ToolCallStart(tool_call_id=call.id, title=_title(call, in_subagent), status="pending", **fields)


def close_card(call: CallView, result: ToolFinished, workspace: str) -> schema.ToolCallProgress:
    fields = _changes(result.diff, workspace) if result.diff else {"content": [_quoted(readable(result.output))]}
    return schema.ToolCallProgress(tool_call_id=call.id, status="failed" if result.error else "completed", **fields)


def card_for(ask: Ask, open_calls: Iterable[tuple[tuple[str, str], CallView]], workspace: str) -> schema.ToolCallUpdate:
    """What the person is to judge, in full, on the card of the call that asks if there is one."""
    fields: dict[str, Any] = {"tool_call_id": ask.request_id, "title": "Run a check"}
    asking = None
    for (subagent, _), call in open_calls:
        if _is_asking(call, ask):
            asking, fields = call, {"tool_call_id": call.id, "title": _title(call, bool(subagent))}
            break
    match ask:
        case ApprovalRequested():
            content = [paragraph(show_plan(ask.plan))]
        case TestChangesRequested():
            fields |= {"title": "Review the changed tests", **_changes(ask.diff, workspace)}
            content = [paragraph(literal(what_changed(ask)))]
        case QuestionAsked():
            content = [paragraph(literal(ask.question))]
        case PermissionRequested():
            content = [paragraph(f"Needs your permission: {literal(ask.reason)}\n{fenced(exact(ask.target))}")]
            if asking and asking.tool not in TOOL_LABELS:
                content.append(_quoted(exact(json.dumps(asking.arguments, ensure_ascii=False, indent=2)), "json"))
            if ask.diff:
                fields |= _changes(ask.diff, workspace)
    return schema.ToolCallUpdate.model_validate(fields | {"content": content + fields.get("content", [])})


def _is_asking(call: CallView, ask: Ask) -> bool:
    if isinstance(ask, PermissionRequested):
        return (call.tool, call.call_id) == (ask.tool, ask.call_id)
    return call.tool == ("plan" if isinstance(ask, ApprovalRequested) else "ask_user")


def _title(call: CallView, in_subagent: bool) -> str:
    title = " ".join(literal(shortened(text, TITLE_CHARS)) for text in (call.label.verb, call.subject)).strip()
    return f"Sub-agent: {title}" if in_subagent else title


def _quoted(text: str, language: str = "") -> schema.ContentToolCallContent:
    return paragraph(fenced(text, language))


def _changes(diff: str, workspace: str) -> dict[str, Any]:
    if not (hunks := hunks_of(diff, workspace)):
        return {"content": [_quoted(exact(diff), "diff")]}
    return {"content": [edit for edit, _ in hunks], "locations": [location for _, location in hunks]}
