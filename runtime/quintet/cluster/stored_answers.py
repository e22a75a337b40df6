"""Answering an ask of a run that no process drives. The answer goes into its checkpoint, for whoever takes it up."""

from time import time

from attrs import evolve

from quintet_actors.events import Answer
from quintet_actors.ports import Step
from quintet_actors.session.asks import answered

from ..store.records import RUNNING, SUSPENDED, Lease
from ..store.sql import Store


async def store_answer(store: Store, lease: Lease, request_id: str, answer: Answer) -> bool:
    """Put an answer into the session's checkpoint. False if the ask is not open."""
    last = await store.checkpoint(lease.session_id)
    if not (last and lease.status in (RUNNING, SUSPENDED) and request_id in last.open_asks(time())):
        return False
    asks = tuple(answered(each, answer) if each.request_id == request_id else each for each in last.asks)
    lease.run_id = last.run_id
    await store.commit(lease, Step(checkpoint=evolve(last, asks=asks), last=True))
    return True
