"""The labels of tools, and a tool call as a person sees it."""

from contextlib import suppress
from typing import Any

import msgspec
from attrs import frozen


@frozen
class ToolLabel:
    verb: str
    kind: str = "other"  # "read", "search", "fetch", "edit", "execute", "think" or "other", as in ACP
    subject: tuple[str, ...] | None = None  # the arguments that say what it works on; None for all of them


TOOL_LABELS = {
    "read_file": ToolLabel("Read", "read", ("path",)),
    "write_file": ToolLabel("Write", "edit", ("path",)),
    "edit_file": ToolLabel("Edit", "edit", ("path",)),
    "glob": ToolLabel("Find", "search", ("pattern", "path")),
    "grep": ToolLabel("Search", "search", ("pattern", "path")),
    "repo_search": ToolLabel("Search", "search", ("query",)),
    "shell": ToolLabel("Run", "execute", ("command",)),
    "job": ToolLabel("Job", "execute", ("action", "id")),
    "git": ToolLabel("Git", "execute", ("action", "ref", "message")),
    "web_fetch": ToolLabel("Fetch", "fetch", ("url",)),
    "load_skill": ToolLabel("Skill", "read", ("name",)),
    "review": ToolLabel("Review", "other", ()),
    "spawn_agent": ToolLabel("Agent", "think", ("role", "task")),
    "ask_user": ToolLabel("Ask", "other", ("question",)),
    "plan": ToolLabel("Plan", "think", ("goal",)),
    "todo_write": ToolLabel("Todos", "think", ()),
    "finish": ToolLabel("Finish", "other", ()),
}


@frozen
class CallView:
    """A tool call. A model's ids repeat among sub-agents and over time, so `id` is one of its own."""

    id: str
    call_id: str
    tool: str
    json: str  # the arguments, as the model wrote them

    @property
    def label(self) -> ToolLabel:
        return TOOL_LABELS.get(self.tool) or ToolLabel(self.tool)

    @property
    def arguments(self) -> dict[str, Any]:
        """The parsed arguments; empty unless they are a JSON object."""
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(self.json, type=dict[str, Any])
        return {}

    @property
    def subject(self) -> str:
        given = self.arguments
        if self.label.subject is None:
            return " ".join(f"{name}={value}" for name, value in given.items())
        return " ".join(str(given[name]) for name in self.label.subject if given.get(name) is not None)
