"""Tool calls as an editor shows them: a card each, from the model's asking to the result."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from acp import schema
from attrs import frozen

from quintet import Ask, Event
from quintet.events import ApprovalRequested, PermissionRequested, QuestionAsked, ToolFinished

from ..terminal.sanitize import exact, inert
from .diffs import hunks_of
from .markdown import fenced, literal, show_plan

TITLE_CHARS = 200
# For each built-in tool: the protocol's kind, a verb, and the argument that says what the call is about.
_TOOLS = {
    "read_file": ("read", "Read", "path"),
    "write_file": ("edit", "Write", "path"),
    "edit_file": ("edit", "Edit", "path"),
    "glob": ("search", "Find", "pattern"),
    "grep": ("search", "Search for", "pattern"),
    "repo_search": ("search", "Search for", "query"),
    "shell": ("execute", "", "command"),
    "job": ("execute", "Job:", "action"),
    "git": ("execute", "git", "action"),
    "web_fetch": ("fetch", "Fetch", "url"),
    "load_skill": ("read", "Load the skill", "name"),
    "spawn_agent": ("think", "Start a", "role"),
    "plan": ("think", "Plan:", "goal"),
    "todo_write": ("think", "Update the todos", ""),
    "review": ("read", "Review the changes", ""),
    "ask_user": ("other", "Ask:", "question"),
}

CallUpdate = schema.ToolCallStart | schema.ToolCallProgress


@frozen
class _Card:
    id: str
    tool: str
    title: str
    arguments: dict[str, Any]


def said(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=markdown))


class Calls:
    """The cards that are open. A model's call ids repeat among sub-agents and over time, so a card has its own."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._open: dict[tuple[str, str], _Card] = {}  # by the sub-agent's run, if any, and the call's id

    def announce(self, event: Event, call_id: str, tool: str, text: str = "") -> Iterator[CallUpdate]:
        """Open the call's card, unless it is open."""
        if (key := _key(event, call_id)) in self._open:
            return
        arguments, (kind, verb, main) = _parsed(text), _TOOLS.get(tool, ("other", literal(tool[:TITLE_CHARS]), ""))
        subject = str(arguments.get(main, "")) if main else ""
        title = f"{verb} {literal(subject[:TITLE_CHARS])}{'…' * (len(subject) > TITLE_CHARS)}".strip() or tool
        title = f"Sub-agent: {title}" if event.parent_run_id else title
        card = self._open[key] = _Card(f"{event.seq}:{call_id}", tool, title, arguments)
        fields: dict[str, Any] = {"kind": kind, "raw_input": arguments}
        if main == "path" and subject:
            fields["locations"] = [schema.ToolCallLocation(path=os.path.join(self._workspace, subject))]
        yield schema.ToolCallStart(tool_call_id=card.id, title=title, status="pending", **fields)

    def start(self, event: Event) -> Iterator[CallUpdate]:
        started = event.payload
        yield from self.announce(event, started.call_id, started.tool, started.arguments)
        yield schema.ToolCallProgress(tool_call_id=self._open[_key(event, started.call_id)].id, status="in_progress")

    def finish(self, event: Event) -> Iterator[CallUpdate]:
        done: ToolFinished = event.payload
        yield from self.announce(event, done.call_id, done.tool)
        card = self._open.pop(_key(event, done.call_id))
        fields = self._changes(done.diff) if done.diff else {"content": [said(fenced(inert(done.output)))]}
        yield schema.ToolCallProgress(tool_call_id=card.id, status="failed" if done.error else "completed", **fields)

    def abandon(self) -> Iterator[CallUpdate]:
        while self._open:
            yield schema.ToolCallProgress(tool_call_id=self._open.popitem()[1].id, status="failed")

    def about(self, ask: Ask) -> schema.ToolCallUpdate:
        """What the person is to judge, in full, on the card of the call that asks if there is one."""
        match ask:
            case ApprovalRequested():
                card, fields = self._find("plan"), {"content": [said(show_plan(ask.plan))]}
            case QuestionAsked():
                card, fields = self._find("ask_user"), {"content": [said(literal(ask.question))]}
            case PermissionRequested():
                card = self._find(ask.tool, ask.call_id or "")
                fields = self._permission(ask, card)
        if card:
            return schema.ToolCallUpdate.model_validate({"tool_call_id": card.id, "title": card.title, **fields})
        return schema.ToolCallUpdate.model_validate({"tool_call_id": ask.request_id, "title": "Run a check", **fields})

    def _find(self, tool: str, call_id: str | None = None) -> _Card | None:
        found = (card for key, card in self._open.items() if card.tool == tool and call_id in (None, key[1]))
        return next(found, None)

    def _permission(self, ask: PermissionRequested, card: _Card | None) -> dict[str, Any]:
        content = [said(f"Needs your permission: {literal(ask.reason)}\n{fenced(exact(ask.target))}")]
        if card and card.tool not in _TOOLS:
            content.append(said(fenced(exact(json.dumps(card.arguments, ensure_ascii=False, indent=2)), "json")))
        changes = self._changes(ask.diff) if ask.diff else {"content": []}
        return changes | {"content": content + changes["content"]}

    def _changes(self, diff: str) -> dict[str, Any]:
        if not (hunks := hunks_of(diff, self._workspace)):
            return {"content": [said(fenced(exact(diff), "diff"))]}
        return {"content": [edit for edit, _ in hunks], "locations": [location for _, location in hunks]}


def _key(event: Event, call_id: str) -> tuple[str, str]:
    return event.run_id if event.parent_run_id else "", call_id


def _parsed(text: str) -> dict[str, Any]:
    """A model's arguments, or none if they are not JSON that an editor could read."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return {}
