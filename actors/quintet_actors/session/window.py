"""Whether a prompt fits the model's context window."""

from typing import NamedTuple

from attrs import evolve

from ..ports.model import Overflow
from ..state.checkpoint import Checkpoint, Window
from ..state.ledger import Capabilities, Estimate

# Estimates are multiplied by the first, and by the second once their mean error passes DEGRADED_ERROR.
SAFETY, DEGRADED_SAFETY = 1.05, 1.25
DEGRADED_ERROR = 0.3
# Bounds on observed over estimated tokens. A server that silently truncates reports far too few.
MIN_RATIO, MAX_RATIO = 0.7, 4.0
# After an overflow, the next attempt is at most this share of the last.
RETREAT = 0.8


class Fit(NamedTuple):
    window: int
    reserve: int  # for the reply
    tokens: int  # the prompt's likely size
    room: int  # for the prompt, in estimated tokens
    guessed: bool
    fits: bool


def measure(state: Checkpoint, capabilities: Capabilities, estimate: Estimate, factor: float) -> Fit:
    """`factor` turns estimated tokens into the provider's, with a margin."""
    override, shown = state.terms.budget.context_window, state.window.shown
    window, guessed = override or capabilities.window, capabilities.guessed and not override
    if shown and (guessed or shown <= window):
        window, guessed = shown, not state.window.exact
    reserve = min(capabilities.max_output, window // 4)
    room = int((window - reserve) / factor)
    if guessed:  # a guess must not squeeze out the conversation for the sake of what cannot be dropped
        room = max(room, 2 * (estimate.injected + estimate.tools))
    return Fit(window, reserve, int(estimate.total * factor), room, guessed, estimate.total <= room)


def ratio_of(observed: int, estimated: int) -> float:
    return min(max(observed / max(estimated, 1), MIN_RATIO), MAX_RATIO)


def after_overflow(window: Window, fit: Fit, overflow: Overflow) -> Window:
    shown = overflow.window or int(min(overflow.size or fit.tokens, fit.window) * RETREAT)
    return evolve(window, shown=max(shown, 4), exact=overflow.window is not None, overflows=window.overflows + 1)
