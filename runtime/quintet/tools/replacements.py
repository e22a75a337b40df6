"""A custom tool that takes a built-in one's name is bound by the rules on that one."""

import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

from attrs import evolve

from quintet_actors.errors import ConfigError
from quintet_actors.ports.tool import Access, Tool

from ..permissions.guard import ReplacementAccess
from ..permissions.rules import Rules, parse_rule

_PATH = ("path", "file_path", "filepath", "filename", "file")
# For each tool: the kind of rule that binds it, and the names by which its target's parameter is known.
_BOUND = {
    "shell": ("shell", ("command", "cmd", "argv")),
    "git": ("shell", ("action",)),
    "web_fetch": ("web", ("url",)),
    **dict.fromkeys(("read_file", "glob", "grep"), ("read", _PATH)),
    **dict.fromkeys(("write_file", "edit_file"), ("write", _PATH)),
}


def under_builtin_rules(tool: Tool, rules: Rules) -> Tool:
    """The tool, bound by the rules on the built-in one of its name.

    Raises ConfigError if some rule should bind it, and it does not show the path, command or address to judge.
    """
    if (name := tool.spec.name) not in _BOUND:
        return tool
    kind, known = _BOUND[name]
    if parameter := next((each for each in known if each in tool.spec.parameters.get("properties", ())), None):
        return evolve(tool, access=partial(_access, name, kind, parameter))
    if binding := [rule for rule in (*rules.deny, *rules.ask) if parse_rule(rule).kind == kind]:
        raise ConfigError(
            f"The tool {name} replaces a built-in one, so the rule {binding[0]} binds it. "
            f"Give it a parameter named {known[0]}, or give the tool another name."
        )
    return tool


def _access(name: str, kind: str, parameter: str, arguments: Any) -> Access:
    value = arguments.get(parameter) if isinstance(arguments, Mapping) else getattr(arguments, parameter)
    target = shlex.join(map(str, value)) if isinstance(value, list | tuple) else str(value or ".")
    if kind == "web":
        from .web.address import parse_url  # loaded by now, with the built-in tools

        target = parse_url(target).access.target
    return ReplacementAccess(kind, f"git {target}" if name == "git" else target)
