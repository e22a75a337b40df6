"""The least that does the job: httpx2 and `json` on Trio, one connection a session. It checks and saves nothing."""

import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from .. import script
from ..job import Converse, Job

LOOP = "trio"
_PARAMETERS = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_FUNCTION = {"name": script.TOOL, "description": script.read_page.__doc__, "parameters": _PARAMETERS}
_REQUEST = {"model": script.MODEL, "stream": True, "tools": [{"type": "function", "function": _FUNCTION}]}


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # shared, or each client would load the certificates

    async def converse(task: str, steps: int) -> str:
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": script.INSTRUCTIONS},
            {"role": "user", "content": script.prompt(task, steps)},
        ]
        async with httpx2.AsyncClient(base_url=job.url, verify=tls, trust_env=False, timeout=300) as client:
            for _ in range(steps + 1):
                text, call_id, arguments = await _complete(client, messages)
                if not call_id:
                    break
                call = {"id": call_id, "type": "function", "function": {"name": script.TOOL, "arguments": arguments}}
                result = await script.read_page(**json.loads(arguments))
                messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return text

    yield converse


async def _complete(client: httpx2.AsyncClient, messages: list[dict[str, Any]]) -> tuple[str, str, str]:
    text = call_id = arguments = ""
    async with client.stream("POST", "/chat/completions", json=_REQUEST | {"messages": messages}) as response:
        async for line in response.raise_for_status().aiter_lines():
            for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
                text += choice["delta"].get("content") or ""
                for part in choice["delta"].get("tool_calls", ()):
                    call_id = part.get("id", call_id)
                    arguments += part["function"]["arguments"]
    return text, call_id, arguments
