"""The view of events that all front ends share."""

import pytest

from quintet import events
from quintet.frontends.shared.transcript import Remark, TextAdded, TextDropped, TextEnded, TranscriptView
from tests.terminal.test_rendering import event, message

RETRY = events.ReplyRestarted(reason="Cut.", attempt=1, delay=1)
RETRIED = Remark("Cut. The reply starts again in 1.0s.", warning=True)


@pytest.mark.parametrize(
    ("live", "items"),
    [
        (["a", "b"], [TextAdded("a"), TextAdded("b"), TextEnded("")]),
        (["a", ""], [TextAdded("a"), TextEnded("b")]),
        ([], [TextEnded("ab")]),
        (["b"], [TextAdded("b"), TextDropped(), TextEnded("ab")]),
        (["a", RETRY], [TextAdded("a"), TextDropped(), RETRIED, TextEnded("ab")]),
    ],
)
def test_a_reply_ends_whole_whichever_deltas_are_lost_or_voided(live, items):
    view = TranscriptView()
    payloads = [events.TextDelta(text=each) if isinstance(each, str) else each for each in live]
    found = [item for payload in [*payloads, message("ab")] for item in view.items(event(payload))]
    assert [item for item in found if not getattr(item, "reasoning", False)] == items
