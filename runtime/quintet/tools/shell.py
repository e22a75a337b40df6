"""The `shell` and `job` tools."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import msgspec
from attrs import evolve

from quintet_actors.errors import ToolError
from quintet_actors.ports.commands import NO_RIGHTS, BackgroundJob, Output, Rights, job_addresses
from quintet_actors.ports.tool import Effect, ToolContext, ToolOutput
from quintet_actors.state.checks import Command, ErrorClass
from quintet_actors.state.facts import Exit
from quintet_actors.tool.call import CUT_SHORT

from ..permissions.bash import MAX_LINE, read
from ..permissions.rights import ShellAccess, line_writes_git
from .define import define
from .shell_output import MAX_SHOWN, shown

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600  # anything longer belongs in the background
NOTES_CHARS = 1000  # of a result, kept for what is said after the output
MAX_POLLS = 60  # for each job. Past these, looks at a server that never ends are scored again
START_SECONDS = 0.3  # a job that fails at once says so in the call that started it

Seconds = Annotated[float, msgspec.Meta(gt=0)]
_KEPT = "It outlives your reply, and the user can open its ports on localhost. Kill it when it is not needed."
_SLEEPS = re.compile(r"\bsleep\b")


def _asked_for(network: bool, git: str | None) -> Rights:
    return Rights(network=network, git=git is not None, drop=git == "drop")


@define(Effect.FILES, lambda call: ShellAccess("shell", call.command, _asked_for(call.network, call.git)))
async def shell(
    context: ToolContext,
    command: str,
    timeout_seconds: Seconds | None = None,
    background: bool = False,
    network: bool = False,
    git: Literal["write", "drop"] | None = None,
) -> ToolOutput:
    """Run a bash line in the workspace root, with no stdin. Directory, variables and processes do not carry over.
    Default timeout 120 s. For servers and long builds set `background`, then use `job`. In a sandbox,
    `network` asks for the network. Set `git` only when a result says so."""
    if not command.strip() or "\0" in command or len(command.encode(errors="replace")) > MAX_LINE:
        raise ToolError(f"A command is 1 to {MAX_LINE:,} bytes, without NUL. Put long text in a file with write_file.")
    commands = context.environment.commands
    await commands.resume_jobs()
    output = commands.new_output(_limit(context) - NOTES_CHARS)
    rights = _asked_for(network, git)
    rights = evolve(rights, git=rights.git or line_writes_git(command))
    if background:
        if rights.git and context.environment.sandbox != "none":
            raise ToolError("A line that changes the git repository cannot run in the background.")
        job, reachable = await commands.start(command, timeout_seconds or math.inf, output, rights)
        await job.wait(START_SECONDS)
        apart = "" if reachable else "Other commands cannot reach its ports: start server and client in one line."
        kept = _KEPT if job.alive and commands.keeps_jobs else ""
        return ToolOutput(text=_report(context, job, apart, kept), error=_failed(job))
    plain = commands.parse(command)
    check = next((each.check for each in context.spec.contract.verifiers if each.check.command == plain), None)
    if check and rights != NO_RIGHTS:  # the check itself has no such rights, so this run does not stand for it
        plain = check = None
    # A check's pass may be reused for the verdict, so it gets no more time than its caller gave it.
    usual, most = (check.timeout, check.timeout) if check else (DEFAULT_SECONDS, MAX_SECONDS)
    waited = any(map(_is_poll, commands.jobs)) if commands.has_jobs and _SLEEPS.search(command) else False
    with _watching(context, output, output.read):
        exit = await commands.run(command, seconds := min(timeout_seconds or usual, most), check, output, rights)
    ending = _ending(exit)
    if check and seconds == most and exit.error is ErrorClass.TIMED_OUT:
        ending = f"timed out and was killed; the user gives this check {most:g} s"
    notes = [ending if exit.status != 0 or not exit.output.strip() else "", _uncounted(context, command, plain)]
    text = shown(exit.output, output, notes, _limit(context))
    return ToolOutput(text=text, error=exit.status != 0, ran=(plain, exit) if plain else None, waited=waited)


@define(lambda call: Effect.READ if call.action == "output" else Effect.FILES)
async def job(
    context: ToolContext,
    id: int,
    action: Literal["wait", "output", "kill"],
    timeout_seconds: Seconds | None = None,
) -> ToolOutput:
    """Wait for a background job (default 120 s), read its new output, or kill it."""
    await context.environment.commands.resume_jobs()
    found = context.environment.commands.job(id)
    waited = found.alive and (action == "wait" or (action == "output" and _is_poll(found)))
    if action == "wait":
        with _watching(context, found.output, found.read):
            await found.wait(min(timeout_seconds or DEFAULT_SECONDS, MAX_SECONDS))
    elif action == "kill":
        await found.kill()
    return ToolOutput(text=_report(context, found), error=_failed(found), waited=waited)


@contextmanager
def _watching(context: ToolContext, output: Output, unread: Callable[[], str]) -> Iterator[None]:
    """Show the output as it comes. If the call is stopped, its result keeps what came."""
    output.show = context.show_output
    try:
        yield
    except BaseException:
        context.so_far = shown(unread(), output, [], _limit(context) - len(CUT_SHORT) - 1)
        raise
    finally:
        output.show = None


def _limit(context: ToolContext) -> int:
    return min(MAX_SHOWN, context.spec.policy.max_output_chars)


def _is_poll(job: BackgroundJob) -> bool:
    """Count one look at a live job."""
    job.polls += 1
    return job.polls <= MAX_POLLS


def _uncounted(context: ToolContext, line: str, plain: Command | None) -> str:
    """A note for a line that holds a command of the plan, yet is another command and so proves nothing."""
    wanted = [check.command for check in context.work.plan.verify if check.command] if context.work.plan else []
    if wanted and plain not in wanted:
        run = {tuple(word.text for word in part.argv) for part in read(line).parts}
        if missed := next((command for command in wanted if command.argv in run), None):
            return (
                f"This did not count as the plan's check. Run `{missed}` alone: no pipe, redirection or other command."
            )
    return ""


def _report(context: ToolContext, job: BackgroundJob, *notes: str) -> str:
    """The job's state, after the output that has not been shown yet."""
    state = (
        f"is running{job_addresses(job)}" if job.alive else f"ended: {_ending(job.exit)}" if job.exit else "was killed"
    )
    return shown(job.read(), job.output, [f"job {job.id} {state}", *notes], _limit(context))


def _failed(job: BackgroundJob) -> bool:
    return job.exit is not None and job.exit.status != 0


def _ending(exit: Exit) -> str:
    if exit.error is ErrorClass.TIMED_OUT:
        return "timed out and was killed; raise timeout_seconds or use background"
    if exit.error is ErrorClass.REFUSED:
        return "it was stopped"
    return "could not start" if exit.error else f"exit status {exit.status}"
