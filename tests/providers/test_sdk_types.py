"""The requests of whole runs, checked against the request types of the vendors' own SDKs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pytest
from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035 (as the SDKs do)

from quintet import Image, Model
from tests.providers import kit
from tests.providers.kit import STREAMS, chat, chunk, serve

TYPES = {
    "openai": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "openai-responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
}
CALLS = STREAMS | {
    "openai": chat(chunk(content="So."), kit.part("read", "{}", id="c1")),  # without other vendors' fields
    "openai-responses": STREAMS["openai-responses"].replace(
        b'{"text": "Hm."}', b'{"type": "summary_text", "text": "Hm."}'
    ),
}
ANSWERS = {
    "openai": chat(chunk(content="Done.")),
    "anthropic": kit.anthropic([{"type": "text", "text": "Done."}]),
    "openai-responses": kit.responses({"type": "message", "content": [{"type": "output_text", "text": "Done."}]}),
}


def fits(value, kind):
    """Strictly, and all the way down: pydantic ignores unknown keys, and does not look inside an Iterable."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        hints = get_type_hints(kind, include_extras=True)
        required = {key for key, hint in hints.items() if get_origin(hint) is Required}
        keys_fit = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return keys_fit and all(fits(each, hints[key]) for key, each in value.items())
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(fits(each, arguments[1]) for each in value.values())
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return kind in (object, Any) or (kind in (str, int, float, bool, NoneType) and type(value) is kind)


@pytest.mark.parametrize("provider", TYPES)
async def test_every_request_of_a_session_fits_the_sdks_type(host, nursery, workspace, provider):
    module, name = TYPES[provider]
    kind = getattr(import_module(module), name)
    image, answer, bodies = Image(media_type="image/png", data="iVBORw0KGgo="), ANSWERS[provider], []
    for effort in None, "none", "xhigh":
        server = await serve(nursery, [CALLS[provider], answer, answer, answer])
        settings = {"context_window": 200_000, "price": {"input": 1, "output": 1}, "reasoning_effort": effort}
        model = Model(f"{provider}:claude-sonnet-5-5", base_url=server.url, **settings)
        session = await host.create_session(workspace, model=model)
        await session.run("Look. " * 200, images=[image])
        await session.run("And then?")
        await session.compact()
        bodies += server.bodies
    assert len(bodies) == 12
    assert [json.dumps(body | {"tools": "..."})[-2000:] for body in bodies if not fits(body, kind)] == []
    history = "input" if "input" in bodies[0] else "messages"
    assert not fits(bodies[0] | {history: [bodies[0][history][0] | {"unknown": 1}]}, kind)
