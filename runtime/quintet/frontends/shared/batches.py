"""Reading events in batches, for outputs where each write has a fixed cost."""

from quintet import Event, Subscription

# So that one write stays short, and a reader that stalls holds little.
MAX_BATCH = 128


async def next_batch(events: Subscription) -> list[Event]:
    """The next event, and those after it that are at hand, so none is held back. Empty at the end."""
    batch = []
    async for event in events:
        batch.append(event)
        if len(batch) == MAX_BATCH or not events.ready:
            break
    return batch
