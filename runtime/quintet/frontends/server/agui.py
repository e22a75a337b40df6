"""The AG-UI endpoint. A thread is a session, and an ask is an interrupt that the thread's next request answers."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

import quintet

from . import bodies
from .agui_events import Translator
from .api import answer_of
from .errors import Refusal
from .routing import Operation, convert
from .service import Opened, Service
from .streams import EventStream, check_room, frame


class AgUiMessage(Struct, frozen=True):
    role: str
    content: Any = None


class AgUiText(Struct, frozen=True):
    type: Literal["text"]
    text: str


class AgUiContext(Struct, frozen=True):
    description: str
    value: str


class AgUiResume(Struct, frozen=True, rename="camel"):
    # The ask's seq is in its id, so the stream can go on from there and the server keeps nothing between requests.
    interrupt_id: Annotated[str, Meta(pattern=r"^[0-9]{1,15}:[^:]+$")]
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class AgUiInput(Struct, frozen=True, rename="camel"):
    """What is read of AG-UI's RunAgentInput. `forwardedProps.quintet` holds `workspace` and a run's options."""

    thread_id: str
    run_id: str
    messages: list[AgUiMessage]
    state: Any = None
    context: list[AgUiContext] | None = None
    forwarded_props: Any = None
    resume: Annotated[list[AgUiResume], Meta(max_length=100)] | None = None


class Forwarded(bodies.RunBody):
    workspace: bodies.Name = "."


async def run_ag_ui(service: Service, body: AgUiInput) -> EventStream:
    """Run the thread's last user message, or answer its interrupts, and stream AG-UI events."""
    props = body.forwarded_props.get("quintet", {}) if isinstance(body.forwarded_props, dict) else {}
    options = convert(props, Forwarded, "forwardedProps.quintet")
    check_room(service)
    if body.resume:
        opened = await service.open(body.thread_id)
        after = await _answer(opened, body.resume)
    else:
        fields = {name: getattr(options, name) for name in bodies.RunBody.__struct_fields__}
        request = bodies.NewRun(prompt=_prompt(body), **fields)
        opened = await _session(service, body.thread_id, options.workspace)
        after = (await service.launch(opened, request)).after
    state = body.state if body.resume and isinstance(body.state, dict) else {}
    translator = Translator(body.thread_id, body.run_id, state, interactive=options.interactive, yes=service.yes)
    return EventStream(service, _frames(opened.session, after, translator))


async def _session(service: Service, thread_id: str, workspace: str) -> Opened:
    try:
        return await service.open(thread_id)
    except quintet.SessionNotFound:
        return await service.create(bodies.NewSession(workspace, thread_id))


def _prompt(body: AgUiInput) -> str:
    """The last message, with the client's context. The session holds the earlier messages already."""
    if not body.messages or body.messages[-1].role != "user":
        raise Refusal("invalid", "The last message must be the user's, unless `resume` answers an interrupt.")
    if not isinstance(text := body.messages[-1].content, str):
        text = "\n".join(part.text for part in convert(text, list[AgUiText], "last message, which may hold only text,"))
    return "\n\n".join([text, *(f"{each.description}:\n{each.value}" for each in body.context or ())])


async def _answer(opened: Opened, entries: list[AgUiResume]) -> int:
    """Answer the interrupts, and give the seq to go on from. If an ask has expired, the stream shows what followed."""
    answers = {entry.interrupt_id.partition(":")[2]: _answer_in(entry) for entry in entries}
    after = max(int(entry.interrupt_id.partition(":")[0]) for entry in entries)
    if after >= opened.info.seq and opened.info.status != "running" and not await opened.session.asks():
        raise Refusal("conflict", "The thread has no run that waits on this interrupt.")
    for request_id, answer in answers.items():
        await opened.session.answer(request_id, answer)
    return min(after, opened.info.seq)


def _answer_in(entry: AgUiResume) -> quintet.Answer:
    if entry.status == "cancelled":
        return quintet.Deny()
    payload = entry.payload
    fields = payload if isinstance(payload, dict) else {"allow" if isinstance(payload, bool) else "text": payload}
    return answer_of(convert(fields | {"request_id": entry.interrupt_id}, bodies.Answering, "resume payload"))


async def _frames(session: quintet.Session, after: int, translator: Translator) -> AsyncGenerator[bytes]:
    yield frame(translator.opening())
    async with session.events(after, follow=True) as events:
        async for event in events:
            if await _is_overtaken(session, event):
                continue
            if translated := translator.translate(event):
                yield b"".join(map(frame, translated))
            if translator.ended:
                return
    yield b"".join(map(frame, translator.cut_off()))


async def _is_overtaken(session: quintet.Session, event: quintet.Event) -> bool:
    """An ask that is no longer open, or a stop that the run was resumed from: neither may end the client's stream."""
    if isinstance(ask := event.payload, quintet.Ask):
        return all(each.request_id != ask.request_id for each in await session.asks())
    if event.seq and event.type == "stop_reason_decided" and event.payload.reason is quintet.StopReason.USER_INTERRUPT:
        async with session.events(event.seq) as later:
            async for following in later:
                return bool(following.type == "run_started" and following.payload.resumed_from == event.run_id)
    return False


OPERATIONS = [Operation("POST", "/v1/ag-ui", run_ag_ui, media_type="text/event-stream", large=True)]
