"""Whether a prompt fits the model's context window."""

from typing import NamedTuple

from attrs import evolve

from ..ports.model import Overflow
from ..state.checkpoint import Checkpoint, Window
from ..state.ledger import Capabilities, Estimate, Price, reply_limit
from ..state.transcript import Assistant, Message

# Estimates are multiplied by the first, and by the second once their mean error passes DEGRADED_ERROR.
SAFETY, DEGRADED_SAFETY = 1.05, 1.25
DEGRADED_ERROR = 0.3
# Bounds on observed over estimated tokens. A server that silently truncates reports far too few.
MIN_RATIO, MAX_RATIO = 0.7, 4.0
# After an overflow, the next attempt is at most this share of the last.
RETREAT = 0.8
# Below this many tokens, a dearer price tier costs less than the compactions that would avoid it.
MIN_TIER = 100_000
IMAGE_DROPPED = "\n[An image was dropped here, since the request had grown too large.]"


class Fit(NamedTuple):
    window: int
    reserve: int  # for the reply
    tokens: int  # the prompt's likely size
    room: int  # for the prompt, in estimated tokens
    guessed: bool
    fits: bool
    aim: int  # the room that is worth using, which is less where a longer prompt costs double


def measure(state: Checkpoint, capabilities: Capabilities, estimate: Estimate, factor: float) -> Fit:
    """How a prompt fits the window. `factor` turns estimated tokens into the provider's, with a margin."""
    override, shown = state.terms.budget.context_window, state.window.shown
    if state.work.model and override and not capabilities.guessed:  # it was given for the first model
        override = min(override, capabilities.window)
    window, guessed = override or capabilities.window, capabilities.guessed and not override
    if shown and (guessed or shown <= window):
        window, guessed = shown, not state.window.exact
    reserve = reply_limit(capabilities.max_output, window)
    room = int((window - reserve) / factor)
    # Neither a guess nor a price may squeeze out the conversation for the sake of what cannot be dropped.
    least = 2 * (estimate.injected + estimate.tools)
    aim = room = max(room, least) if guessed else room
    may_summarize = state.window.summaries < state.terms.policy.auto_compactions
    if may_summarize and not override and (tier := _doubles_above(capabilities.prices)):
        aim = min(room, max(int(tier / factor), least))
    return Fit(window, reserve, int(estimate.total * factor), room, guessed, estimate.total <= room, aim)


def _doubles_above(prices: tuple[Price, ...]) -> int | None:
    for tier in prices[1:]:
        if tier.above >= MIN_TIER and tier.input >= 2 * prices[0].input > 0:
            return tier.above
    return None


def ratio_of(observed: int, estimated: int) -> float:
    return min(max(observed / max(estimated, 1), MIN_RATIO), MAX_RATIO)


def after_overflow(window: Window, fit: Fit, overflow: Overflow) -> Window:
    shown = overflow.window or int(min(overflow.size or fit.tokens, fit.window) * RETREAT)
    return evolve(window, shown=max(shown, 4), exact=overflow.window is not None, overflows=window.overflows + 1)


def without_old_images(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Keep the newest images, up to half of the bytes of all."""
    spare = sum(len(image.data) for each in messages if not isinstance(each, Assistant) for image in each.images) // 2
    kept: list[Message] = []
    for message in reversed(messages):
        if not isinstance(message, Assistant):
            images = [image for image in reversed(message.images) if (spare := spare - len(image.data)) >= 0]
            if len(images) < len(message.images):
                message = evolve(message, text=message.text + IMAGE_DROPPED, images=tuple(reversed(images)))
        kept.append(message)
    return tuple(reversed(kept))
