"""Quintet inside a FastAPI service, with a model key for each tenant and a tool that is plain asyncio.

    pip install quintet-runtime fastapi uvicorn
    export MODEL=openai:gpt-5 TENANTS='{"acme": {"token": "acme-token", "api_key": "sk-..."}}'
    uvicorn fastapi_app:app

    curl localhost:8000/chats/1 -H 'Authorization: Bearer acme-token' --json '{"prompt": "Where is order 7?"}'

BASE_URL names another server for the model, and STORE another place for the sessions.
"""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

import quintet
import quintet.aio


@dataclass(frozen=True)
class Tenant:
    name: str
    token: str = field(repr=False)
    api_key: str = field(repr=False)


TENANTS = [Tenant(name, **fields) for name, fields in json.loads(os.environ["TENANTS"]).items()]
ORDERS = {("acme", 7): "shipped on Monday", ("globex", 7): "waiting for payment"}  # stands in for your database
STATUSES = {quintet.ConfigError: 400, quintet.SessionNotFound: 404, quintet.SessionBusy: 409}


@quintet.tool(read_only=True, timeout=10)
async def order_status(order: int, context: quintet.ToolContext) -> str:
    """Look up one of the customer's orders."""
    await asyncio.sleep(0.01)  # this runs on uvicorn's loop, so your pools and clients work here
    return ORDERS.get((context.context.name, order), "There is no such order.")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, quintet.Host]]:
    async with quintet.aio.open_host(os.environ.get("STORE", "chats.db")) as host:
        yield {"host": host}


app = FastAPI(lifespan=lifespan)


@app.exception_handler(quintet.QuintetError)
async def refuse(request: Request, error: quintet.QuintetError) -> Response:
    return JSONResponse({"detail": str(error)}, STATUSES.get(type(error), 503))


async def tenant_of(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Tenant:
    for tenant in TENANTS:
        if secrets.compare_digest(tenant.token.encode(), bearer.credentials.encode()):
            return tenant
    raise HTTPException(401, "Unknown token.")


async def chat_of(
    request: Request, tenant: Annotated[Tenant, Depends(tenant_of)], chat: Annotated[str, Path(pattern=r"^\w+$")]
) -> quintet.Session:
    """The tenant's name is part of the session's id. Keys and tools are never stored, so each request gives them."""
    host: quintet.Host = request.state.host
    session_id = f"{tenant.name}:{chat}"
    options = quintet.SessionOptions(
        model=quintet.Model(os.environ["MODEL"], base_url=os.environ.get("BASE_URL"), api_key=tenant.api_key),
        tools=[order_status],
        builtin_tools=False,
        context=tenant,
    )
    with suppress(quintet.SessionNotFound):
        return await host.open_session(session_id, **options)
    if request.method != "POST":
        raise HTTPException(404, "There is no such chat.")
    return await host.create_session(id=session_id, **options)


Chat = Annotated[quintet.Session, Depends(chat_of)]


class Message(BaseModel):
    prompt: str


@app.post("/chats/{chat}")
async def say(session: Chat, message: Message) -> Response:
    """Run the agent, and answer with its result."""
    result = await session.run(message.prompt, budget=quintet.Budget(max_turns=20, max_seconds=120))
    return Response(quintet.to_json(result), media_type="application/json")


@app.get("/chats/{chat}/events")
async def events(session: Chat, last_event_id: Annotated[int, Header(ge=0)] = 0) -> Response:
    """The chat so far, then its run if it has one, as server-sent events. Hanging up does not disturb the run."""

    async def stream() -> AsyncIterator[bytes]:
        async with session.events(last_event_id) as subscription:
            async for event in subscription:
                yield (b"id: %d\n" % event.seq if event.seq else b"") + b"data: %b\n\n" % quintet.to_json(event)

    return StreamingResponse(stream(), media_type="text/event-stream")


@app.delete("/chats/{chat}/run")
async def interrupt(session: Chat) -> bool:
    return await session.interrupt()
