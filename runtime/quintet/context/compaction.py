"""Shrinking a transcript: trim old tool output, summarise, drop, and last of all cut the latest results."""

from collections.abc import Iterator, Sequence

from attrs import evolve
from trio.lowlevel import checkpoint

from quintet_actors.ports.context import Compaction, Summarize
from quintet_actors.session.notes import note
from quintet_actors.state.transcript import KEEP_RUN, KEEP_TASK, Assistant, Message, ToolResult, User
from quintet_actors.text import clip

from ..util.tokens import count_message
from .composer import LEAST_TOKENS, shortened
from .prompts import SUMMARY
from .record import answers_in, record_of

# A reply with its results, or one message of the user's. Cuts fall only between exchanges.
Exchange = tuple[Message, ...]

RECAP, EARLIER = "recap", "earlier"  # the `keep` keys of the notes that compaction itself writes
TRIMMED_CHARS = 200
RECORD_SHARE = 0.7  # of the room, so that the request for a summary cannot overflow
DROPPED = "[Some earlier steps were dropped to save room.]"


async def compact(
    messages: Sequence[Message], recap: str, room: int, summarize: Summarize | None, *, thorough: bool = False
) -> Compaction:
    """Leave half of the free room free, so that the next compaction is far off. `thorough` summarises all it can.

    Each pass over a million tokens takes some milliseconds, so other tasks get a turn between passes.
    """
    ending = [(note(recap, RECAP),)] if recap else []
    exchanges = [each for each in _exchanges(messages) if _keep(each) != RECAP]
    task = max((at for at, each in enumerate(exchanges) if _keep(each) == KEEP_TASK), default=0)
    exchanges[:task] = map(_released, exchanges[:task])
    kept = _size([each for each in exchanges if _is_kept(each)] + ending)
    spare = (room - kept) // 2
    methods = []

    if (trimmed := _trim(exchanges, _size(exchanges + ending) - kept - spare)) != exchanges:
        exchanges, methods = trimmed, ["trim"]
    await checkpoint()
    if thorough or _size(exchanges + ending) > kept + spare:
        cut = _tail_start(exchanges, 0 if thorough else spare // 2)
        if old := _ordinary(exchanges[:cut]):
            earlier, method = await _stand_in(old, summarize, room, spare // 2)
            if count_message(earlier) < _size(old) and not (thorough and method == "drop"):
                exchanges = [*filter(_is_kept, exchanges[:cut]), (earlier,), *exchanges[cut:]]
                methods.append(method)
    await checkpoint()
    if _size(exchanges + ending) > room and (fitted := await _cut(exchanges, room - _size(ending))) != exchanges:
        exchanges = fitted
        methods.append("cut")
    return Compaction(
        messages=tuple(message for each in exchanges + ending for message in each), methods=tuple(methods)
    )


def _exchanges(messages: Sequence[Message]) -> Iterator[Exchange]:
    starts = [at for at, message in enumerate(messages) if not isinstance(message, ToolResult)]
    return (tuple(messages[start:end]) for start, end in zip(starts, [*starts[1:], len(messages)], strict=False))


def _keep(exchange: Exchange) -> str:
    return exchange[0].keep if isinstance(exchange[0], User) else ""


def _is_kept(exchange: Exchange) -> bool:
    return _keep(exchange) not in ("", EARLIER)


def _ordinary(exchanges: Sequence[Exchange]) -> list[Exchange]:
    return [each for each in exchanges if not _is_kept(each)]


def _released(exchange: Exchange) -> Exchange:
    """The exchange without its mark to be kept, if that was for an earlier run."""
    first = exchange[0]
    return (evolve(first, keep=""),) if isinstance(first, User) and first.keep in (KEEP_TASK, KEEP_RUN) else exchange


def _size(exchanges: Sequence[Exchange]) -> int:
    return sum(count_message(message) for exchange in exchanges for message in exchange)


def _last_reply(exchanges: Sequence[Exchange]) -> int:
    return max((at for at, each in enumerate(exchanges) if isinstance(each[0], Assistant)), default=len(exchanges))


def _trim(exchanges: list[Exchange], excess: int) -> list[Exchange]:
    """Shorten results, the oldest first, but not the user's answers, nor those that the model has yet to read."""
    exchanges = exchanges.copy()
    for at, exchange in enumerate(exchanges[: _last_reply(exchanges)]):
        if excess <= 0:
            break
        answers = answers_in(exchange)
        exchanges[at] = tuple(_trimmed(message, answers) for message in exchange)
        excess -= _size([exchange]) - _size([exchanges[at]])
    return exchanges


def _trimmed(message: Message, answers: set[str]) -> Message:
    if not isinstance(message, ToolResult) or message.call_id in answers:
        return message
    if message.images or len(message.text) > 2 * TRIMMED_CHARS:
        return evolve(message, text=clip(message.text, TRIMMED_CHARS) + "\n[Old output, trimmed.]", images=())
    return message


def _tail_start(exchanges: Sequence[Exchange], tokens: int) -> int:
    """Where the exchanges begin that stay as they are: the latest reply, and as many before it as `tokens` allow."""
    start = _last_reply(exchanges)
    tokens -= _size(_ordinary(exchanges[start:]))
    while start and (tokens := tokens - _size(_ordinary([exchanges[start - 1]]))) >= 0:
        start -= 1
    return start


async def _stand_in(old: list[Exchange], summarize: Summarize | None, room: int, tokens: int) -> tuple[User, str]:
    """The note that takes the place of old exchanges. Without a new summary, the last one still holds."""
    await checkpoint()
    previous = [each[0].text for each in old if _keep(each) == EARLIER]
    if summarize and tokens >= LEAST_TOKENS:
        steps = [message for each in old if _keep(each) != EARLIER for message in each]
        summary = await _summarized("\n\n".join(previous), steps, summarize, room, tokens)
        if summary and count_message(new := _summary(summary, tokens)) < _size(old):
            return new, "summary"
    text = shortened(previous[0].removesuffix(DROPPED), tokens) if previous else ""
    return User(text=text + DROPPED, keep=EARLIER), "drop"


async def _summarized(summary: str, steps: list[Message], summarize: Summarize, room: int, tokens: int) -> str | None:
    """A summary of at most `tokens`. A long record is read in parts, each after the summary so far."""
    for part in record_of(steps, int(room * RECORD_SHARE) - tokens):
        text = "\n\n".join(filter(None, [shortened(summary, tokens), part]))
        if not (summary := await summarize(SUMMARY, text) or ""):
            return None
    return summary


def _summary(text: str, tokens: int) -> User:
    return note(f"A summary of the earlier steps:\n{shortened(text, tokens)}", EARLIER)


async def _cut(exchanges: list[Exchange], room: int) -> list[Exchange]:
    """Cut the longest texts down to one length. Only this run's own prompts are never touched."""
    reply = _last_reply(exchanges)
    without_reply = [
        *exchanges[:reply],
        (note("Your last step was dropped: it was too large."),),
        *exchanges[reply + 1 :],
    ]
    for candidate in [exchanges] if reply == len(exchanges) else [exchanges, without_reply]:
        tokens = room
        while (tokens := tokens * 2 // 3) >= LEAST_TOKENS:
            await checkpoint()
            fitted = [tuple(_capped(message, tokens) for message in each) for each in candidate]
            if _size(fitted) <= room:
                return fitted
    return exchanges


def _capped(message: Message, tokens: int) -> Message:
    if count_message(message) <= tokens or (isinstance(message, User) and message.keep in (KEEP_TASK, KEEP_RUN)):
        return message
    text = shortened(message.text, tokens)
    return evolve(message, text=text) if isinstance(message, Assistant) else evolve(message, text=text, images=())
