"""A session's stored events, a page at a time from the end, so that a long one opens as fast as a short one."""

import quintet

from .bodies import History

PAGE_EVENTS = 600
# What a page may begin with. No call or ask is open there, so a page can be read without the one before it.
_BEGINNINGS = ("run_started", "budget_checked")
_OUTLINE = (
    "run_started",
    "plan_updated",
    "todos_updated",
    "acceptance_decided",
    "attempt_started",
    "stop_reason_decided",
    "changes_undone",
    "changes_redone",
)


async def page_of(session: quintet.Session, until: int, *, outline: bool) -> History:
    events: list[quintet.Event] = []
    while until > 0 and not (events and _begins_a_page(events[0])):
        after = max(until - PAGE_EVENTS, 0)
        older = await session.history(after, until)
        first = next((index for index, event in enumerate(older) if _begins_a_page(event)), 0) if after else 0
        events, until = older[first:] + events, after + first
    earlier = await session.history(0, until, types=_OUTLINE) if outline and until else []
    return History(events=events, earlier=until, outline=[event for event in earlier if not event.parent_run_id])


def _begins_a_page(event: quintet.Event) -> bool:
    return event.type in _BEGINNINGS and not event.parent_run_id
