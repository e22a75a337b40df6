"""Quintet inside a FastAPI service, with a model key for each tenant, and approvals that outlive the process.

    pip install quintet-runtime fastapi uvicorn
    export MODEL=openai:gpt-5 TENANTS='{"acme": {"token": "acme-token", "api_key": "sk-..."}}'
    uvicorn fastapi_app:app

    curl localhost:8000/chats/1 -H 'Authorization: Bearer acme-token' --json '{"prompt": "Where is order 7?"}'

A refund waits for a person, so the reply is 202 with the ask. POST `{"allow": true}` to /chats/1/asks/ID at any time.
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


@quintet.tool
async def refund(order: int, cents: int, context: quintet.ToolContext) -> str:
    """Pay the customer back for an order."""
    print(f"Refunded {cents} cents for order {order} of {context.context.name}", flush=True)  # call your bank here
    return "Refunded."


def options_of(tenant: Tenant) -> quintet.SessionOptions:
    """Keys and tools are never stored, so they are given each time that a session is opened."""
    return quintet.SessionOptions(
        model=quintet.Model(os.environ["MODEL"], base_url=os.environ.get("BASE_URL"), api_key=tenant.api_key),
        tools=[order_status, refund],
        builtin_tools=False,
        rules=quintet.Rules(ask=["tool(refund)"]),
        context=tenant,
    )


async def pick_up_runs(host: quintet.Host) -> None:
    """Go on with what the last process left. Those that waited for a person wait on."""
    tenants = {tenant.name: tenant for tenant in TENANTS}
    for status in ("crashed", "suspended"):
        after = None
        while page := await host.list_sessions(status=status, after=after):
            after = page[-1].cursor
            for info in page:
                if tenant := tenants.get(info.id.partition(":")[0]):
                    await (await host.open_session(info.id, **options_of(tenant))).recover(interactive=True)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, quintet.Host]]:
    async with quintet.aio.open_host(os.environ.get("STORE", "chats.db")) as host:
        await pick_up_runs(host)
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
    """The tenant's name is part of the session's id."""
    host: quintet.Host = request.state.host
    session_id = f"{tenant.name}:{chat}"
    options = options_of(tenant)
    with suppress(quintet.SessionNotFound):
        return await host.open_session(session_id, **options)
    if request.method != "POST" or "request_id" in request.path_params:
        raise HTTPException(404, "There is no such chat.")
    return await host.create_session(id=session_id, **options)


Chat = Annotated[quintet.Session, Depends(chat_of)]


class Message(BaseModel):
    prompt: str


class Decision(BaseModel):
    allow: bool


async def outcome(run: quintet.Run) -> Response:
    """The run's result, or with 202 its next ask."""
    async with run.events() as events:
        async for event in events:
            if isinstance(event.payload, quintet.Ask) and event.payload.request_id in run.asks:
                return Response(quintet.to_json(event.payload), 202, media_type="application/json")
    return Response(quintet.to_json(await run.result()), media_type="application/json")


@app.post("/chats/{chat}")
async def say(session: Chat, message: Message) -> Response:
    budget = quintet.Budget(max_turns=20, max_seconds=120)
    return await outcome(await session.start(message.prompt, budget=budget, interactive=True))


@app.get("/chats/{chat}/asks")
async def asks(session: Chat) -> Response:
    return Response(quintet.to_json(await session.asks()), media_type="application/json")


@app.post("/chats/{chat}/asks/{request_id}")
async def decide(session: Chat, request_id: str, decision: Decision) -> Response:
    run = session.active_run
    if not await session.answer(request_id, quintet.Allow() if decision.allow else quintet.Deny()):
        raise HTTPException(404, "There is no such open ask.")
    return await outcome(run) if run else Response(status_code=204)  # another replica has the run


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
