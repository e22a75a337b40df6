"""Runs the commands of `[hooks]`. They are the user's own, so they run outside the sandbox, in the workspace."""

import logging
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from attrs import frozen

from quintet_actors.errors import ToolError
from quintet_actors.ports.plugins import HookedCall, ProceedWithCall
from quintet_actors.state.result import Result

from ..options.hooks import Hook, Hooks
from ..options.session import SessionSpec
from ..util.codec import to_json
from ..util.processes import Processes
from ..util.variables import child_environment

OBJECTS = 2  # the exit status with which a hook has words for the model; any other but 0 is its own failure
MAX_OUTPUT_BYTES = 64 << 20  # it may hand back a whole file
log = logging.getLogger("quintet")


@frozen
class CommandHooks:
    _hooks: Hooks
    _processes: Processes
    _session: SessionSpec

    async def around_tool(self, call: HookedCall, proceed: ProceedWithCall) -> str:
        about = {
            "tool": call.name,
            "call_id": call.id,
            "session_id": call.session_id,
            "run_id": call.run_id,
            "workspace": call.workspace,
        }
        for hook in _for_tool(self._hooks.before_tool, call.name):
            changes, objection = await self._run(hook, {"hook": "before_tool", **about, "arguments": call.arguments})
            if objection:
                raise ToolError(f"The user's hook blocked this call: {objection}")
            call.arguments = _changed(hook, changes, "arguments", call.arguments)
        text = await proceed()
        for hook in _for_tool(self._hooks.after_tool, call.name):
            more = {"arguments": call.arguments, "result": text, "error": call.failed}
            changes, objection = await self._run(hook, {"hook": "after_tool", **about, **more})
            text = (
                f"{text}\nThe user's hook says: {objection}" if objection else _changed(hook, changes, "result", text)
            )
        return text

    async def at_stop(self, result: Result) -> None:
        """Run the `stop` hooks, which cannot change the result."""
        for hook in self._hooks.stop:
            about = {
                "hook": "stop",
                "session_id": result.session_id,
                "run_id": result.run_id,
                "result": result,
                "workspace": self._session.settings.workspace,
            }
            try:
                await self._run(hook, about)
            except ToolError as error:
                log.warning("%s", error)

    async def _run(self, hook: Hook, message: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """The JSON object that it printed, if any, and its objection, if any. ToolError if it failed."""
        session = self._session
        try:
            ended = await self._processes.run(
                ["/bin/sh", "-c", hook.run],
                cwd=message["workspace"] or ".",
                env=child_environment(session.env, ()),
                timeout=hook.timeout,
                stdin=to_json(message),
                split=True,
                cap=MAX_OUTPUT_BYTES,
            )
        except OSError as error:
            raise ToolError(f"The user's {message['hook']} hook could not start: {error}") from None
        words = (ended.errors.strip() or ended.output.strip()).decode(errors="replace")
        if ended.status == OBJECTS:
            return {}, words or "no reason given."
        if ended.status != 0:
            how = f"timed out after {hook.timeout:g} s" if ended.status is None else f"exited with {ended.status}"
            raise ToolError(f"The user's {message['hook']} hook {how}. {ended.errors.decode(errors='replace')}".strip())
        try:
            return msgspec.json.decode(ended.output, type=dict) if ended.output.lstrip().startswith(b"{") else {}, ""
        except msgspec.DecodeError as error:
            raise ToolError(f"The user's {message['hook']} hook printed broken JSON: {error}") from None


def _for_tool(hooks: Iterable[Hook], name: str) -> list[Hook]:
    return [hook for hook in hooks if any(fnmatchcase(name, each.strip()) for each in hook.tools or "*")]


def _changed(hook: Hook, changes: dict[str, Any], key: str, old: Any) -> Any:
    if not isinstance(new := changes.get(key, old), type(old)):
        raise ToolError(
            f"The user's hook `{hook.run}` printed {key!r} as {type(new).__name__}, not {type(old).__name__}."
        )
    return new
