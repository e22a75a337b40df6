"""Recognising a tool call that a model wrote as text, as local models do when their server does not parse it."""

import re
from collections.abc import Collection

# The marks that chat templates put around a call. Outside quoted code they are a call, whatever tool they name.
_MARK = re.compile(
    r"<(?:\w{1,16}:)?(?:tool_?calls?|function_calls?|tool_code|tool_use)>\s{0,80}(?:[<{\[]|\w{1,64}\s{0,80}[(<{])"
    r"|<function=\w|\[TOOL_(?:CALLS|REQUEST)\]\s?[\w\[{]|<\|python_tag\|>\S|<\W{1,3}tool.calls?.(?:begin|start)"
)
_FENCED, _QUOTED = re.compile(r"```.*?```", re.DOTALL), re.compile(r"`[^`\n]{1,200}`")
_ARGUMENTS = r"""["'](?:arguments|parameters|args|input|action_input|tool_input)["']\s{0,9}:"""
_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s{0,9}:\s{0,9}["'](?:functions\.)?([\w-]{1,64})["']"""
# These are a call only if they name one of the run's tools.
_NAMED = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"{_NAME}\s{{0,40}},\s{{0,40}}{_ARGUMENTS}(?!\s{{0,40}}{{\s{{0,40}}\"type\": ?\"object\")",  # not a schema
        rf"{_ARGUMENTS}\s{{0,9}}{{.{{0,2000}}?}}\s{{0,40}},\s{{0,40}}{_NAME}",
        r"<(?:\w{1,16}:)?(?:function|invoke)(?:=| name=\")([\w-]{1,64})",
        r"^[ \t]{0,40}<([\w-]{1,64})>\s{0,80}(?:<\w{1,64}>|{)",
        r"\bto=functions\.([\w-]{1,64})",
        r"\A\s{0,80}\[?([\w-]{1,64})(?:\(\w{1,64}=|\(?{\")",
    )
)
# A call that is written out begins within this many characters of the reply's start or end.
MAX_READ = 50_000


def holds_call(text: str, tools: Collection[str]) -> bool:
    if len(text) > 2 * MAX_READ:
        text = f"{text[:MAX_READ]}\n{text[-MAX_READ:]}"
    if _MARK.search(_QUOTED.sub("", _FENCED.sub("", text))):
        return True
    text = _QUOTED.sub("", text)
    return any(name in tools for pattern in _NAMED for name in pattern.findall(text))
