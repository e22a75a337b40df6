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
from quintet_actors.provider.port import ToolSpec
from quintet_actors.state.transcript import Image
from quintet_actors.text import clip
from quintet_actors.tool.context import ToolContext
from quintet_actors.tool.port import Access, Effect, Tool, ToolOutput

MAX_NAME = 64  # the least that a provider takes
MAX_DESCRIPTION = 2048  # it is in every prompt
MAX_COMPLAINT = 500  # a schema error quotes the arguments
# An image that a provider refuses would spoil every later request of the session.
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
MAX_IMAGE_CHARACTERS = 5_000_000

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


def as_tool(
    server: str, listed: mcp_types.Tool, run: Callable[[Any, ToolContext], Awaitable[ToolOutput]], timeout: float
) -> Tool:
    name, access = tool_name(server, listed.name), Access("mcp", f"{server}.{listed.name}")
    description = clip(listed.description or listed.title or "", MAX_DESCRIPTION)
    parameters = {"type": "object", "properties": {}} | {k: v for k, v in listed.input_schema.items() if k != "$schema"}
    return Tool(
        spec=ToolSpec(name=name, description=description, parameters=parameters),
        parse=partial(_parse, name, listed.input_schema),
        run=run,
        effect=Effect.READ if listed.annotations and listed.annotations.read_only_hint else Effect.OUTSIDE,
        access=lambda _: access,
        timeout=timeout,
    )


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
    if not text and result.structured_content is not None:
        text = msgspec.json.encode(result.structured_content).decode()
    images = tuple(part for part in parts if isinstance(part, Image))
    return ToolOutput(text=text or "(no output)", error=result.is_error, images=images)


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
