"""The `shell` and `job` tools."""

import math
import re
from typing import Annotated, Literal

import msgspec

from quintet_actors.errors import ToolError
from quintet_actors.ports.environment import BackgroundJob
from quintet_actors.ports.tool import Access, Effect, ToolContext, ToolOutput
from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit
from quintet_actors.text import clip

from ..permissions.bash import MAX_LINE
from .define import define

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600  # anything longer belongs in the background
MAX_SHOWN = 30_000  # characters: about 8,000 tokens
START_SECONDS = 0.3  # a job that fails at once says so in the call that started it

Seconds = Annotated[float, msgspec.Meta(gt=0)]
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")


@define(Effect.FILES, lambda call: Access("shell", call.command))
async def shell(
    context: ToolContext, command: str, timeout_seconds: Seconds | None = None, background: bool = False
) -> ToolOutput:
    """Run a bash line in the workspace root, with no stdin. Directory, variables and processes do not carry over.
    Default timeout 120 s. For servers and long builds set `background`, then use `job`."""
    if not command.strip() or "\0" in command or len(command.encode(errors="replace")) > MAX_LINE:
        raise ToolError(f"A command is 1 to {MAX_LINE:,} bytes, without NUL. Put long text in a file with write_file.")
    commands = context.environment.commands
    if background:
        job, reachable = await commands.start(command, timeout_seconds or math.inf)
        await job.wait(START_SECONDS)
        apart = "" if reachable else "\n[Other commands cannot reach its ports: start server and client in one line.]"
        return ToolOutput(text=_report(job) + apart, error=_failed(job))
    plain = commands.parse(command)
    check = next((each.check for each in context.spec.contract.verifiers if each.check.command == plain), None)
    # A check's pass may be reused for the verdict, so it gets no more time than its caller gave it.
    usual, most = (check.timeout, check.timeout) if check else (DEFAULT_SECONDS, MAX_SECONDS)
    exit = await commands.run(command, seconds := min(timeout_seconds or usual, most), check)
    ending = _ending(exit)
    if check and seconds == most and exit.error is ErrorClass.TIMED_OUT:
        ending = f"timed out and was killed; the user gives this check {most:g} s"
    text = _joined(exit.output, ending if exit.status != 0 or not exit.output.strip() else "")
    return ToolOutput(text=text, error=exit.status != 0, ran=(plain, exit) if plain else None)


@define(lambda call: Effect.READ if call.action == "output" else Effect.FILES)
async def job(
    context: ToolContext,
    id: int,
    action: Literal["wait", "output", "kill"],
    timeout_seconds: Seconds | None = None,
) -> ToolOutput:
    """Wait for a background job (default 120 s), read its new output, or kill it. Jobs end when you finish."""
    found = context.environment.commands.job(id)
    waited = action == "wait" and found.alive
    if action == "wait":
        await found.wait(min(timeout_seconds or DEFAULT_SECONDS, MAX_SECONDS))
    elif action == "kill":
        await found.kill()
    return ToolOutput(text=_report(found), error=_failed(found), waited=waited)


def _report(job: BackgroundJob) -> str:
    """The job's state, after the output that has not been shown yet."""
    state = "is running" if job.alive else f"ended: {_ending(job.exit)}" if job.exit else "was killed"
    return _joined(job.read(), f"job {job.id} {state}")


def _failed(job: BackgroundJob) -> bool:
    return job.exit is not None and job.exit.status != 0


def _ending(exit: Exit) -> str:
    if exit.error is ErrorClass.TIMED_OUT:
        return "timed out and was killed; raise timeout_seconds or use background"
    return "could not start" if exit.error else f"exit status {exit.status}"


def _joined(output: str, ending: str) -> str:
    """Output as a terminal would leave it, without colours or redrawn progress bars."""
    lines = _ESCAPES.sub("", output).rstrip().split("\n")
    shown = clip("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines), MAX_SHOWN)
    return "\n".join(filter(None, [shown, ending and f"[{ending}]"]))
