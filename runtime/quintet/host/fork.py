"""Forking: a new session that starts with a copy of another's transcript."""

from collections.abc import Iterable
from itertools import takewhile

from quintet_actors.errors import ConfigError
from quintet_actors.events import ToolFinished
from quintet_actors.state.transcript import Message, ToolResult, open_calls

from ..store.history import StoredStep, stored_steps
from ..store.sql import Store

LEFT_BEHIND = "No result: the conversation was forked before this call had one. It may or may not have run."


async def copy_session(
    store: Store, source: str, at: int | None, session_id: str, workspace: str | None, settings: bytes
) -> None:
    """Create a session with the transcript that `source` had at that seq, or has now."""
    info = await store.info(source)
    if at is None:
        messages = await store.messages(source)
    elif type(at) is int and 0 <= at <= info.seq:
        messages = await store.read(lambda connection: transcript_at(stored_steps(connection, source), at))
    else:
        raise ConfigError(f"`at` is the seq of one of the session's events, from 0 to {info.seq}; not {at!r}.")
    results = (ToolResult(call_id=call.id, text=LEFT_BEHIND, error=True) for call in open_calls(messages))
    await store.create(session_id, workspace, settings, (*messages, *results), info.title)


def transcript_at(steps: Iterable[StoredStep], at: int) -> tuple[Message, ...]:
    """The transcript after the commit that holds the event `at`, less the results of calls that finished later."""
    messages: list[Message] = []
    for step in takewhile(lambda step: not step.events or (step.events[0].seq or 0) <= at, steps):
        # A sub-agent's calls are not in the transcript.
        later = [event for event in step.events if (event.seq or 0) > at and not event.parent_run_id]
        unfinished = {event.payload.call_id for event in later if isinstance(event.payload, ToolFinished)}
        if step.restart:
            messages.clear()
        for message in step.messages:
            if isinstance(message, ToolResult) and message.call_id in unfinished:
                break
            messages.append(message)
        if later:
            break
    return tuple(messages)
