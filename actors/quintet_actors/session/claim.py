"""Which replies say that the work is done."""

import json

from ..acceptance.contract import nothing_to_prove
from ..ports.model import Completion, Ending
from ..state.checkpoint import Checkpoint, Claim
from ..text import well_formed
from ..tool.call import FINISH


def claim_of(reply: Completion, state: Checkpoint) -> Claim | None:
    message, terms = reply.message, state.terms
    if reply.ending is not Ending.COMPLETE or len(message.calls) > 1:
        return None
    if message.calls:
        return _finish(message.calls[0].arguments, message.text) if message.calls[0].name == FINISH else None
    if terms.policy.only_finish_claims:
        return None
    if state.reminded or (message.text.strip() and nothing_to_prove(terms.contract, state.work)):
        return Claim(message.text if message.text.strip() or not state.reminded else state.answer, plain=True)
    return None


def _finish(arguments: str, text: str) -> Claim | None:
    """A malformed `finish` is no claim. It goes to the ToolActor like any bad call."""
    try:
        fields = json.loads(arguments)
    except (ValueError, RecursionError):
        return None
    match fields:
        case {"summary": str(summary)} if (blocked := fields.get("blocked")) in (None, True, False, "true", "false"):
            return Claim(well_formed(summary) if summary.strip() else text, blocked in (True, "true"))
    return None
