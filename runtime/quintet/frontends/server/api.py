"""The REST routes. Each docstring is the operation's description in the OpenAPI document."""

import os
from contextlib import suppress
from typing import Any

import anyio
from attrs import astuple
from msgspec.structs import asdict
from starlette.requests import Request

import quintet
from quintet import events

from . import bodies, history
from .errors import Refusal
from .launching import CUT_OFF
from .projects import find_projects
from .routing import Operation, convert
from .service import MARK, Opened, Service
from .streams import EventStream, check_room, envelopes


async def get_server(service: Service) -> bodies.About:
    """The server's root and model, and the widest terms that it allows."""
    client_limits, model = service.client_limits, service.options["model"]
    return bodies.About(
        root=str(service.root),
        model=getattr(model, "name", str(model)),
        profile=client_limits.policy.name,
        profiles=client_limits.profiles,
        verifications=list(quintet.VERIFICATIONS),
        budget=client_limits.limits,
        limits=service.limits,
    )


async def list_projects(service: Service) -> bodies.Projects:
    """The folders under the root that look like projects."""
    data_dir = service.host.resources.workspaces.data_dir
    return bodies.Projects(await anyio.to_thread.run_sync(find_projects, service.root, data_dir))


async def get_project(service: Service, query: bodies.Folder) -> bodies.Project:
    """A folder under the root, with the command that runs its tests."""
    folder = await service.folder(query.workspace)
    if not await anyio.to_thread.run_sync(os.path.isdir, folder):
        raise Refusal("not_found", f"There is no folder {query.workspace!r} under the server's root.")
    suite = await service.host.find_suite(folder)
    found = bodies.CheckSpec(list(suite.argv), env=dict(suite.env)) if suite else None
    return bodies.Project(workspace=str(folder), suite=found)


async def create_session(service: Service, body: bodies.NewSession) -> bodies.SessionView:
    """Create a session in a folder under the server's root."""
    return bodies.SessionView(**await _view(service, (await service.create(body)).info))


async def list_sessions(service: Service, query: bodies.Paging) -> bodies.SessionPage:
    """A page of sessions, the most recently used first."""
    workspace = await service.folder(query.workspace) if query.workspace else None
    filters: dict[str, Any] = asdict(query) | {"workspace": workspace, "limit": query.limit + 1}
    found = await service.find(**filters)
    views = [bodies.SessionView(**await _view(service, info)) for info in found[: query.limit]]
    views = [view for view in views if view.asks or not query.waiting]  # an ask may have expired
    return bodies.SessionPage(views, found[query.limit - 1].cursor if len(found) > query.limit else None)


async def get_session(service: Service, opened: Opened) -> bodies.SessionDetail:
    """A session, with its open asks and, once its last run has ended, the result."""
    return bodies.SessionDetail(**await _view(service, opened.info), result=await _result(opened))


async def delete_session(service: Service, opened: Opened) -> None:
    """Delete a session's events, transcript and checkpoint. Its workspace stays."""
    await service.host.delete_session(opened.info.id)


async def get_messages(opened: Opened) -> bodies.Messages:
    """The transcript, as the model would be sent it now."""
    return bodies.Messages(await opened.session.messages())


async def export_session(opened: Opened) -> dict[str, Any]:
    """All that the model was sent and said, as an ATIF trajectory."""
    return await opened.session.export()


async def fork_session(service: Service, opened: Opened, body: bodies.Forking) -> bodies.SessionView:
    """Create a session in the same folder, with a copy of this one's transcript."""
    return bodies.SessionView(**await _view(service, (await service.fork(opened, body)).info))


async def start_run(service: Service, opened: Opened, body: bodies.NewRun) -> bodies.Started:
    """Start a run. The reply comes when its start is durable, and the run goes on whatever the client does."""
    return await service.launch(opened, body)


async def resume_run(service: Service, opened: Opened, body: bodies.Resumption) -> bodies.Started:
    """Go on with the last run. The given fields override its terms."""
    return await service.launch(opened, body)


async def interrupt_run(opened: Opened) -> bodies.Acknowledged:
    """Stop the session's run as soon as can be. It stays resumable."""
    return _done(await opened.session.interrupt(), "The session has no run to interrupt.")


async def steer_run(opened: Opened, body: bodies.Steering) -> bodies.Acknowledged:
    """Give the model more words before its next turn."""
    return _done(await opened.session.steer(body.text), "The session has no run to steer. Start one.")


async def answer_ask(opened: Opened, body: bodies.Answering) -> bodies.Acknowledged:
    """Answer a permission request, a plan or a question."""
    if body.allow and body.text.strip() and body.request_id in [ask.request_id for ask in await opened.session.asks()]:
        _done(await opened.session.steer(body.text), "The run is not under way, so it cannot take a note. Resume it.")
    taken = await opened.session.answer(body.request_id, answer_of(body))
    return _done(taken, f"The ask {body.request_id!r} is not open: it is unknown, answered or expired.")


async def get_diff(service: Service, opened: Opened, query: bodies.Runs) -> bodies.Diff:
    """What the last runs that changed something have done so far, as a unified diff."""
    await service.check_workspace(opened)
    return bodies.Diff(await opened.session.diff(query.count, run_id=query.run_id))


async def undo_run(service: Service, opened: Opened, body: bodies.Undoing) -> bodies.Undone:
    """Take back those runs, in the files that are still as they left them. The rest are listed as skipped."""
    await service.check_workspace(opened)
    return bodies.Undone(*astuple(await opened.session.undo(body.count, run_id=body.run_id, dry_run=body.dry_run)))


async def redo_run(service: Service, opened: Opened, body: bodies.Redoing) -> bodies.Undone:
    """Take back the last undo."""
    await service.check_workspace(opened)
    return bodies.Undone(*astuple(await opened.session.redo(dry_run=body.dry_run)))


async def get_history(opened: Opened, query: bodies.HistoryPosition) -> bodies.History:
    """A page of stored events, from the end backwards. Each page begins with a run or a turn."""
    until = opened.info.seq if query.until is None else min(query.until, opened.info.seq)
    return await history.page_of(opened.session, until, outline=query.until is None)


async def stream_events(service: Service, opened: Opened, query: bodies.Position, request: Request) -> EventStream:
    """Server-sent events, each an `Event`: the stored ones exactly once and in order, then live ones."""
    last: Any = request.headers.get("last-event-id") or query.after
    after = convert(last, bodies.Seq, "Last-Event-ID header", strict=False)
    if after > opened.info.seq:
        raise Refusal("invalid", f"The session has no event {after}. Its last is {opened.info.seq}.")
    check_room(service)
    return EventStream(service, envelopes(opened.session, after, query.follow))


def answer_of(body: bodies.Answering) -> quintet.Answer:
    if body.allow is not None:
        return quintet.Allow(body.remember) if body.allow else quintet.Deny(body.text)
    if not body.text.strip():
        raise Refusal("invalid", "An answer needs `allow`, or the `text` of a reply.")
    return quintet.Reply(body.text)


def _done(succeeded: bool, otherwise: str) -> bodies.Acknowledged:
    if not succeeded:
        raise Refusal("conflict", otherwise)
    return bodies.Acknowledged()


async def _view(service: Service, info: quintet.SessionInfo) -> dict[str, Any]:
    asks = []
    if info.status in ("running", "queued", *CUT_OFF):
        with suppress(quintet.SessionNotFound):
            waiting = await (await service.host.open_session(info.id)).asks()
            asks = [bodies.OpenAsk(events.TYPE_OF[type(ask)], ask.request_id, ask) for ask in waiting]
    own = {"asks": asks, "metadata": {key: value for key, value in info.metadata.items() if key != MARK}}
    return {name: own[name] if name in own else getattr(info, name) for name in bodies.SessionView.__struct_fields__}


async def _result(opened: Opened) -> quintet.Result | None:
    return None if opened.info.status == "running" else await opened.session.last_result()


_SESSION = "/v1/sessions/{id}"
OPERATIONS = [
    Operation("GET", "/v1/server", get_server),
    Operation("GET", "/v1/projects", list_projects),
    Operation("GET", "/v1/project", get_project),
    Operation("POST", "/v1/sessions", create_session, 201),
    Operation("GET", "/v1/sessions", list_sessions),
    Operation("GET", _SESSION, get_session),
    Operation("DELETE", _SESSION, delete_session, 204),
    Operation("GET", f"{_SESSION}/messages", get_messages),
    Operation("GET", f"{_SESSION}/export", export_session),
    Operation("POST", f"{_SESSION}/fork", fork_session, 201),
    Operation("POST", f"{_SESSION}/runs", start_run, 202),
    Operation("POST", f"{_SESSION}/resume", resume_run, 202),
    Operation("POST", f"{_SESSION}/interrupt", interrupt_run, 202),
    Operation("POST", f"{_SESSION}/steer", steer_run, 202),
    Operation("POST", f"{_SESSION}/answer", answer_ask),
    Operation("GET", f"{_SESSION}/diff", get_diff),
    Operation("POST", f"{_SESSION}/undo", undo_run),
    Operation("POST", f"{_SESSION}/redo", redo_run),
    Operation("GET", f"{_SESSION}/history", get_history),
    Operation("GET", f"{_SESSION}/events", stream_events, media_type="text/event-stream"),
]
