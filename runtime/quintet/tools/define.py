"""`@tool`: a typed function becomes a tool, with its schema and its argument checks."""

import inspect
import operator
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, get_type_hints, overload

import msgspec
import trio

from quintet_actors.errors import ConfigError, ToolError
from quintet_actors.ports.model import ToolSpec
from quintet_actors.ports.tool import Access, Effect, Tool, ToolContext, ToolOutput

from ..util.shapes import Shape, dump_json, has_constraints, shape_of
from ..util.threads import Threads

Function = Callable[..., Any]

# The names that every provider accepts.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# For sync functions. A callback may wait for a person, so tools have threads of their own. Each pool has one for every
# run of a full host, so that no session's slow function holds up another's.
_tool_threads, _callback_threads = Threads(1024), Threads(1024)
# Calls an async function of the user's. `quintet.aio` sets one that does so on the user's own loop.
caller = trio.lowlevel.RunVar[Callable[..., Awaitable[Any]]]("caller", operator.call)


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool = False, timeout: float | None = 600
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    timeout: float | None = 600,
) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function. The docstring and the annotations are what the model sees.

    A `read_only` tool runs beside others and is redone after a crash; any other runs alone and never twice.
    A sync function runs in a thread, which a timeout or an interrupt abandons but cannot stop.
    """
    decorate = define(Effect.READ if read_only else Effect.OUTSIDE, name=name, timeout=timeout, built_in=False)
    return decorate(function) if function else decorate


def define(
    effect: Effect | Callable[[Any], Effect],
    access: Callable[[Any], Access] | None = None,
    *,
    name: str | None = None,
    preview: Callable[[Any, ToolContext], Awaitable[str]] | None = None,
    timeout: float | None = None,
    built_in: bool = True,
) -> Callable[[Function], Tool]:
    """`@tool` with every choice open. `effect`, `access` and `preview` get the arguments as one object."""

    def decorate(function: Function) -> Tool:
        tool_name = name or function.__name__
        if not _NAME.fullmatch(tool_name):
            raise ConfigError(f"A tool's name is 1 to 64 letters, digits, '_' or '-', not {tool_name!r}.")
        arguments, context_name = _arguments_of(function)
        try:
            shape, result = shape_of(arguments), None if built_in else _result_of(function)
        except ConfigError as error:
            raise ConfigError(f"The tool {tool_name}: {error}") from None
        own_access = Access("tool", tool_name)
        description = inspect.getdoc(function) or ""
        return Tool(
            spec=ToolSpec(name=tool_name, description=description, parameters=shape.schema),
            parse=partial(_parse, tool_name, shape),
            run=FunctionRunner(function, context_name, built_in=built_in, result=result),
            effect=effect,
            access=access or (lambda _: own_access),
            preview=preview,
            timeout=timeout,
        )

    return decorate


class FunctionRunner:
    """Calls a tool's function with parsed arguments, and turns whatever it returns into output."""

    def __init__(
        self, function: Function, context_name: str | None, *, built_in: bool, result: Shape | None = None
    ) -> None:
        self.function, self.context_name, self._result = function, context_name, result
        self._call: Function = (
            operator.call if built_in and inspect.iscoroutinefunction(function) else partial(_call_in, _tool_threads)
        )

    async def __call__(self, arguments: msgspec.Struct, context: ToolContext) -> ToolOutput:
        keywords = msgspec.structs.asdict(arguments)
        if self.context_name:
            keywords[self.context_name] = context
        value = await self._call(self.function, **keywords)
        if isinstance(value, ToolOutput):
            return value
        try:
            value = self._result.check(value) if self._result else value
        except ToolError as error:
            raise ToolError(f"The tool ran, but its result does not keep to its declared type: {error}") from None
        return ToolOutput(text=value if isinstance(value, str) else dump_json(value).decode())


async def call_callback(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a function of the user's: an async one on their loop, any other in a thread, then awaiting its result."""
    return await _call_in(_callback_threads, function, *arguments, **keywords)


async def _call_in(threads: Threads, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await caller.get()(function, *arguments, **keywords)
    # Boxed, because Trio refuses a coroutine as a thread's result.
    (value,) = await threads.run(lambda: (function(*arguments, **keywords),), abandon=True)
    return await caller.get()(lambda: value) if inspect.isawaitable(value) else value


def _arguments_of(function: Function) -> tuple[type[msgspec.Struct], str | None]:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    context_name = None
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"The tool {function.__name__} takes {parameter}; a tool's parameters must be named.")
        if hints.get(name) is ToolContext:
            context_name = name
        else:
            default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
            fields.append((name, hints.get(name, Any), default))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True), context_name


def _result_of(function: Function) -> Shape | None:
    """The shape of what it returns, if that has constraints to enforce."""
    annotation = get_type_hints(function, include_extras=True).get("return")
    return shape_of(annotation) if has_constraints(annotation) else None


def _parse(name: str, shape: Shape, text: str) -> Any:
    try:
        return shape.parse_json(text)
    except ToolError as error:
        known = ", ".join(shape.schema.get("properties", ())) or "no arguments"
        raise ToolError(f"Bad arguments for {name}: {error}. It takes: {known}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ToolError(f"The arguments for {name} are not valid JSON ({error}). Send one whole JSON object.") from None
