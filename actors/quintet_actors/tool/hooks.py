"""The caller's hooks around one call. They shape its arguments and the text of its result, but never its evidence."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import trio
from attrs import evolve

from ..errors import QuintetError, ToolError, describe
from ..ports.plugins import AroundTool, HookedCall
from ..ports.tool import MAY_WRITE, ToolOutput
from ..text import redacted, well_formed
from .call import PendingCall, refusal

log = logging.getLogger("quintet")


class HookChain:
    """Takes one call through the hooks. `run` judges and runs it as it then stands, and sets its `output`."""

    def __init__(
        self,
        call: PendingCall,
        run: Callable[[PendingCall], Awaitable[None]],
        secrets: tuple[str, ...],
        *,
        may_write: bool,
    ) -> None:
        self._call, self._run, self._secrets, self._may_write = call, run, secrets, may_write
        self._output: ToolOutput | None = None  # the call has none until the hooks are done, in case they are stopped
        self._one_at_a_time, self._over = trio.Lock(), False

    async def around(self, hooks: Sequence[AroundTool]) -> None:
        call = self._call
        try:
            text = await self._through(hooks, json.loads(call.written))
            call.output = evolve(self._output or ToolOutput(text=""), text=text)
        except Exception as error:
            if not isinstance(error, QuintetError):
                log.warning("A hook around %s raised %s", call.name, type(error).__name__)
            why = describe(error) if isinstance(error, ToolError) else f"A hook failed: {describe(error)}"
            why = f"The call was made, but its result is withheld. {why}" if call.started else why
            call.output = evolve(refusal(why), ran=self._output.ran if self._output else None)
        finally:
            self._over, call.context.so_far = True, ""

    async def _through(self, hooks: Sequence[AroundTool], given: Mapping[str, Any]) -> str:
        if not hooks:
            return await self._innermost(given)
        context = self._call.context
        seen = HookedCall(
            id=context.call_id,
            name=context.tool,
            arguments=dict(given),
            context=context.context,
            session_id=context.session_id,
            run_id=context.run_id,
            workspace=context.workspace,
        )

        async def proceed(arguments: Mapping[str, Any] | None = None) -> str:
            text = await self._through(hooks[1:], seen.arguments if arguments is None else arguments)
            seen.failed = bool(self._output and self._output.error)
            return text

        text: object = await hooks[0](seen, proceed)
        if not isinstance(text, str):
            raise TypeError(f"around_tool must return the result's text, not {type(text).__name__}")
        return text

    async def _innermost(self, arguments: Mapping[str, Any]) -> str:
        call = self._call
        async with self._one_at_a_time:
            if self._over or (call.started and call.effect in MAY_WRITE):
                raise RuntimeError("proceed() came after the hook's end, or again for a call that may write")
            written = call.written if arguments == json.loads(call.written) else json.dumps(dict(arguments))
            try:
                parsed = call.tool.parse(written)
                if (effect := call.tool.effect_of(parsed)) in MAY_WRITE and not self._may_write:
                    raise ToolError(
                        "A hook made this a call that may write. If it is still needed, make it again, alone."
                    )
            except ToolError as error:
                self._output = refusal(str(error))
            else:
                call.written, call.arguments, call.effect, call.started = well_formed(written), parsed, effect, False
                try:
                    await self._run(call)
                finally:
                    self._output, call.output = call.output, None
            return redacted(self._output.text, self._secrets) if self._output else ""
