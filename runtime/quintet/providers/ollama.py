"""Noticing that Ollama cut a prompt to its context window, which it does without an error."""

from contextlib import suppress

import msgspec
from attrs import evolve

from quintet_actors.ports.model import Completion, Overflow, Prompt
from quintet_actors.state.transcript import Assistant

from ..util.tokens import count_message, count_text, count_tools
from .route import Route
from .transport import fetch

ADVICE = (
    "To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=64000 or more, or set the context length in its app "
    "or as num_ctx in the Modelfile."
)
DEFAULT_WINDOW = 4096
# No tokenizer counts as little as this share of an estimate.
LEAST_SHARE = 0.6
# A prompt that has grown by this many estimated tokens must count for more than it did.
GROWTH = 50


class _Loaded(msgspec.Struct):
    name: str = ""
    context_length: int = 0


class _Processes(msgspec.Struct):
    models: list[_Loaded]


async def loaded_window(route: Route, name: str) -> int | None:
    """The window with which the model is loaded now. Ollama knows it only once it has served a request."""
    body = await fetch(route, route.endpoint.root.removesuffix("/v1") + "/api/ps")
    with suppress(ValueError):
        for model in msgspec.json.decode(body, type=_Processes).models:
            if model.name.lower() in (name.lower(), f"{name.lower()}:latest") and model.context_length > 0:
                return model.context_length
    return None


class WindowWatch:
    """One connection's check of each reply: by the window that Ollama names, or else by the tokens that it counts."""

    def __init__(self, route: Route, name: str) -> None:
        self._route, self._name = route, name
        self._asked = False
        self._window: int | None = None
        self._epoch: int | None = None
        self._counted = self._sent = self._seen = self._most_seen = 0

    async def check(self, prompt: Prompt, reply: Completion) -> Completion | Overflow:
        if not self._asked:
            self._window = await loaded_window(self._route, self._name)
            self._asked = True
        grown, seen = self._count(prompt), reply.tokens.input if reply.tokens else 0
        if self._window:
            cut = max(self._sent, seen + 1) >= self._window
        else:
            stalled = grown > GROWTH and seen <= self._seen
            cut = seen > 0 and self._sent > DEFAULT_WINDOW // 2 and (stalled or seen < self._sent * LEAST_SHARE)
        self._seen, self._most_seen = seen, max(seen, self._most_seen)
        if not cut:
            return evolve(reply, window=self._window)
        window = self._window or max(self._most_seen, DEFAULT_WINDOW)
        message = f"Ollama cut a prompt of about {self._sent:,} tokens to fit a context window of {window:,}."
        return Overflow(message=message, window=window, advice=ADVICE)

    def _count(self, prompt: Prompt) -> int:
        """Estimate what is new in the prompt. Images and earlier reasoning are left out: they may count for little."""
        if prompt.epoch != self._epoch:
            self._epoch, self._counted, self._seen = prompt.epoch, 0, 0
            self._sent = count_text(prompt.system) + count_tools(prompt.tools)
        new, self._counted = prompt.messages[self._counted :], len(prompt.messages)
        grown = sum(
            count_message(evolve(m, opaque=None) if isinstance(m, Assistant) else evolve(m, images=())) for m in new
        )
        self._sent += grown
        return grown
