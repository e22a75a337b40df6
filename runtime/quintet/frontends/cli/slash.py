"""The conversation's slash commands and `!command`. They only control: the session does the work."""

import re
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from typing import TYPE_CHECKING

import quintet
from quintet import ConfigError, SessionInfo, StopReason

from ..terminal import listings, views
from ..terminal.calls import excerpt
from ..terminal.diffs import show_diff
from ..terminal.story import remark, show_compaction
from . import opening

if TYPE_CHECKING:
    from .conversation import Conversation

SESSIONS_OFFERED = 9
# A prompt may start with a path, such as /etc/hosts.
_COMMAND = re.compile(r"/([a-zA-Z]*)(?:\s+(.*))?", re.DOTALL)


def is_prompt(typed: str) -> bool:
    return not (typed.startswith("!") or _COMMAND.fullmatch(typed))


def is_farewell(typed: str) -> bool:
    return typed.lower() in ("/exit", "/quit")


def is_unfinished(info: SessionInfo) -> bool:
    return info.status not in ("new", "running", "queued", StopReason.COMPLETED)


def summaries() -> dict[str, str]:
    return {f"/{name}": command.__doc__ or "" for name, command in _COMMANDS.items()} | {"/exit": "leave"}


async def carry_out(talk: "Conversation", typed: str) -> None:
    if not (found := _COMMAND.fullmatch(typed)):
        await _shell(talk, typed.removeprefix("!").strip())
    elif command := _COMMANDS.get(found[1].lower() or "help"):
        await command(talk, found[2] or "")
    else:
        near = "".join(f" Did you mean /{name}?" for name in get_close_matches(found[1].lower(), _COMMANDS, 1))
        raise ConfigError(f"There is no command /{found[1]}.{near} /help lists them.")


async def _shell(talk: "Conversation", command: str) -> None:
    if not command:
        raise ConfigError("Put a command after the !, such as !git status")
    finished = await talk.session.call_tool("shell", {"command": command}, on_ask=talk.ask_at_once)
    await talk.screen.say(excerpt(finished.output, "red" if finished.error else "dim", None))


async def _plan(talk: "Conversation", task: str) -> None:
    """switch plan approval on or off; /plan TASK uses it once"""
    if task:
        await talk.prompt(task, plan=True)
        return
    talk.arguments.plan = not talk.arguments.plan
    state = "on: nothing is written until you approve a plan" if talk.arguments.plan else "off"
    await talk.screen.say(remark(f"Plan approval is {state}."))


async def _check(talk: "Conversation", command: str) -> None:
    """list your checks; /check CMD adds one, /check off drops them"""
    checks = talk.arguments.check or []
    if command.lower() == "off":
        checks = []
    elif command and quintet.Check(command) not in map(quintet.Check, checks):
        checks = [*checks, command]
    talk.arguments.check = checks
    listed = listings.show_pairs(("must pass", check) for check in checks)
    await talk.screen.say(views.indented(listed) if checks else remark("You have set no checks. /check CMD adds one."))


async def _model(talk: "Conversation", words: str) -> None:
    """show the model; /model PROVIDER:NAME [URL] changes it"""
    session = talk.session
    if words:
        name, *url = words.split(maxsplit=1)
        flags = opening.amended(talk.arguments, model=name, base_url="".join(url), reasoning_effort=None)
        session = await talk.host.open_session(session.id, **opening.session_options(flags, talk.host.config, session))
    if model := session.settings.model:
        await talk.screen.say(views.indented(listings.show_model(await talk.host.describe_model(model))))
    talk.session = session


async def _compact(talk: "Conversation", _: str) -> None:
    """summarise the conversation, to free context"""
    applied = await talk.session.compact()
    await talk.screen.say(show_compaction(applied) if applied else remark("There is nothing to gain yet."))


async def _diff(talk: "Conversation", _: str) -> None:
    """show what the last run changed"""
    patch = await talk.session.diff()
    await talk.screen.say(views.indented(show_diff(patch)) if patch else remark("The last run changed nothing."))


async def _undo(talk: "Conversation", _: str) -> None:
    """take back what the last run changed"""
    await talk.screen.say(views.indented(listings.show_undone(await talk.session.undo())))


async def _resume(talk: "Conversation", session_id: str) -> None:
    """go on with an unfinished run, else pick a session; /resume ID"""
    if session_id:
        await _switch(talk, session_id)
    elif is_unfinished(await talk.session.info()):
        options = opening.run_options(talk.arguments)
        await talk.follow(talk.session.start_resume(**options | {"on_ask": talk.on_ask}))
    else:
        await _sessions(talk, "")


async def _sessions(talk: "Conversation", _: str) -> None:
    """pick an earlier session in this workspace"""
    listed = await talk.host.list_sessions(workspace=talk.session.workspace, limit=SESSIONS_OFFERED + 1)
    if others := [info for info in listed if info.id != talk.session.id and info.seq][:SESSIONS_OFFERED]:
        await _switch(talk, await talk.screen.ask(views.pick_session(others)))
    else:
        await talk.screen.say(remark("This workspace has no other session."))


async def _switch(talk: "Conversation", session_id: str) -> None:
    await talk.enter(await opening.reopen(talk.host, opening.without_model(talk.arguments), session_id))


async def _new(talk: "Conversation", _: str) -> None:
    """start a new session"""
    await talk.start_afresh()


async def _skills(talk: "Conversation", _: str) -> None:
    """list the skills that the agent can load"""
    skills = await talk.session.skills()
    none = remark("There are none. A skill is a file .agents/skills/NAME/SKILL.md, here or in your home folder.")
    await talk.screen.say(views.indented(listings.show_pairs(skills.items())) if skills else none)


async def _help(talk: "Conversation", _: str) -> None:
    """list the commands and keys"""
    await talk.screen.say(views.indented(listings.show_pairs([*summaries().items(), *views.KEYS.items()])))


_COMMANDS: dict[str, Callable[["Conversation", str], Awaitable[None]]] = {
    command.__name__.removeprefix("_"): command
    for command in (_plan, _check, _model, _compact, _diff, _undo, _resume, _sessions, _new, _skills, _help)
}
