"""MCP's tools and results in Quintet's terms."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import jsonschema
import mcp_types
import msgspec
import referencing

from quintet_actors.errors import ToolError
from quintet_actors.ports.model import ToolSpec
from quintet_actors.ports.tool import Access, Effect, Tool, ToolContext, ToolOutput
from quintet_actors.state.transcript import Image
from quintet_actors.text import clip

MAX_NAME = 64  # the least that a provider takes
MAX_DESCRIPTION, MAX_INSTRUCTIONS = 2048, 8000  # they are in every prompt
MAX_COMPLAINT = 500  # a schema error quotes the arguments
# An image that a provider refuses would spoil every later request of the session.
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
MAX_IMAGE_CHARACTERS = 5_000_000

_COMBINERS = ("allOf", "anyOf", "oneOf")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
# Patterns are left to the server: they are in another dialect, and a slow one would stall every run.
_PATTERNS = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())


def tool_name(server: str, tool: str) -> str:
    """A name that every provider accepts and that depends on no other tool."""
    name = f"mcp__{server}__{tool}"
    if len(name) <= MAX_NAME and not _UNSAFE.search(name):
        return name
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return _UNSAFE.sub("_", name)[: MAX_NAME - len(suffix)] + suffix


def as_instructions(server: str, text: str) -> str:
    """What a server says of its tools, quoted so that it cannot pass for Quintet's own words."""
    quoted = [f"> {line}" for line in clip(text.strip(), MAX_INSTRUCTIONS).splitlines()]
    return "\n".join([f"The MCP server {server} says this about the use of its own tools:", *quoted]) if quoted else ""


def as_tool(
    server: str, listed: mcp_types.Tool, run: Callable[[Any, ToolContext], Awaitable[ToolOutput]], timeout: float
) -> Tool:
    name, access = tool_name(server, listed.name), Access("mcp", f"{server}.{listed.name}")
    description = clip(listed.description or listed.title or "", MAX_DESCRIPTION)
    return Tool(
        spec=ToolSpec(name=name, description=description, parameters=_parameters(listed.input_schema)),
        parse=partial(_parse, name, listed.input_schema),
        run=run,
        effect=Effect.READ if listed.annotations and listed.annotations.read_only_hint else Effect.OUTSIDE,
        access=lambda _: access,
        timeout=timeout,
    )


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema in a form that providers take, since one that they refuse fails every request of the run.

    They refuse alternatives at the top, so the fields of all are listed together. Calls must still fit the original.
    """
    properties: dict[str, Any] = {}
    for key in _COMBINERS:
        for branch in schema[key] if isinstance(schema.get(key), list) else ():
            properties |= _properties(branch)
    kept = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "not", "enum", "$schema")}
    parameters: dict[str, Any] = _with_items(kept | {"type": "object", "properties": properties | _properties(schema)})
    return parameters


def _properties(schema: Any) -> dict[str, Any]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def _with_items(node: Any) -> Any:
    """OpenAI and Gemini refuse an array that does not say what it holds."""
    if isinstance(node, list):
        return [_with_items(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _with_items(value) for key, value in node.items()}
    return {"items": {}} | node if node.get("type") in ("array", ["array", "null"]) else node


def _parse(name: str, schema: dict[str, Any], text: str) -> dict[str, Any]:
    try:
        arguments = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ToolError(f"The arguments for {name} must be one whole JSON object ({error}).") from None
    if complaint := _complaint(schema, arguments):
        raise ToolError(f"Bad arguments for {name}: {clip(complaint, MAX_COMPLAINT)}")
    return arguments


def _complaint(schema: dict[str, Any], arguments: dict[str, Any]) -> str:
    try:
        dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        lenient = jsonschema.validators.extend(dialect, _PATTERNS)  # type: ignore[no-untyped-call]
        # An empty registry, or a reference in the schema would be fetched from the network.
        validator = lenient(schema, registry=referencing.Registry())
        error = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    except Exception:  # the schema is broken, in any of many ways: the server is then the only judge
        return ""
    return f"{error.message} (at {error.json_path})." if error else ""


def as_output(result: mcp_types.CallToolResult) -> ToolOutput:
    parts = [_part(block) for block in result.content]
    text = "\n".join(part if isinstance(part, str) else "[image]" for part in parts)
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, [part for part in parts if isinstance(part, str)]):
        text = "\n".join(filter(None, [text, msgspec.json.encode(structured).decode()]))
    images = tuple(part for part in parts if isinstance(part, Image))
    return ToolOutput(text=text or "(no output)", error=result.is_error, images=images)


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Whether structured content is in the text too, as servers are told to put it, perhaps wrapped as `result`."""
    values: list[Any] = []
    for text in texts:
        try:
            values.append(msgspec.json.decode(text))
        except (ValueError, RecursionError):
            values.append(text)
    return structured in values or any(structured == {"result": each} for each in (*texts, *values, texts, values))


def _part(block: mcp_types.ContentBlock) -> str | Image:
    match block:
        case mcp_types.TextContent():
            return block.text
        case mcp_types.ImageContent() if block.mime_type in IMAGE_TYPES and len(block.data) <= MAX_IMAGE_CHARACTERS:
            return Image(media_type=block.mime_type, data=block.data)
        case mcp_types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case mcp_types.EmbeddedResource():
            return f"[resource {block.resource.uri}: binary, left out]"
        case _:
            return f"[{block.type} of type {block.mime_type}, left out]"
