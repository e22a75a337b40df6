"""The conversation's slash commands and `!command`. They only control: the session does the work."""

from collections.abc import Awaitable, Callable
from difflib import get_close_matches

from rich.console import Group

import quintet
from quintet import ConfigError

from ..shared import changes
from ..shared.transcript import remark_on
from ..terminal import listings, views
from ..terminal.calls import excerpt
from ..terminal.diffs import show_diff
from ..terminal.event_view import remark
from . import opening
from .conversation import SLASH_COMMAND, Conversation, is_unfinished

SESSIONS_OFFERED = 9


def summaries() -> dict[str, str]:
    return {f"/{name}": command.__doc__ or "" for name, command in _COMMANDS.items()} | {"/exit": "leave"}


async def carry_out(chat: Conversation, typed: str) -> None:
    if not (found := SLASH_COMMAND.fullmatch(typed)):
        await _shell(chat, typed.removeprefix("!").strip())
    elif command := _COMMANDS.get(found[1].lower() or "help"):
        await command(chat, found[2] or "")
    elif found[2] or found[1].lower() in map(str.lower, await chat.session.skills()):
        await chat.prompt(typed)
    else:
        near = "".join(f" Did you mean /{name}?" for name in get_close_matches(found[1].lower(), _COMMANDS, 1))
        raise ConfigError(f"There is no command /{found[1]}.{near} /help lists them.")


async def _shell(chat: Conversation, command: str) -> None:
    if not command:
        raise ConfigError("Put a command after the !, such as !git status")
    finished = await chat.call_tool("shell", command=command)
    await chat.screen.say(excerpt(finished.output, "red" if finished.error else "dim", None))


async def _kill(chat: Conversation, number: str) -> None:
    """end a background job, such as a dev server: /kill 1"""
    if not number.isdecimal():
        raise ConfigError("Give the job's number, such as /kill 1")
    finished = await chat.call_tool("job", id=number, action="kill")
    await chat.screen.say(excerpt(finished.output, "red" if finished.error else "dim"))


async def _plan(chat: Conversation, task: str) -> None:
    """switch plan approval on or off; /plan TASK uses it once"""
    if task:
        await chat.prompt(task, plan=True)
        return
    chat.arguments.plan = not chat.arguments.plan
    state = "on: nothing is written until you approve a plan" if chat.arguments.plan else "off"
    await chat.screen.say(remark(f"Plan approval is {state}."))


async def _check(chat: Conversation, command: str) -> None:
    """list your checks; /check CMD adds one, /check off drops them"""
    checks = chat.arguments.check or []
    if command.lower() == "off":
        checks = []
    elif command and quintet.Check(command) not in map(quintet.Check, checks):
        checks = [*checks, command]
    chat.arguments.check = checks
    listed = listings.show_pairs(("must pass", check) for check in checks)
    await chat.screen.say(views.indented(listed) if checks else remark("You have set no checks. /check CMD adds one."))


async def _network(chat: Conversation, wish: str) -> None:
    """switch the sandbox's network on or off"""
    if wish.lower() not in ("", "on", "off"):
        raise ConfigError("Write /network, /network on or /network off.")
    now = (chat.session.settings.sandbox or chat.host.config.sandbox).network
    chat.arguments.network = wish.lower() == "on" if wish else not now
    chat.session = await chat.host.open_session(
        chat.session.id,
        **opening.session_options(opening.without_model(chat.arguments), chat.host.config, chat.session),
    )
    state = "on for every command" if chat.arguments.network else "off: a command that needs it asks you"
    await chat.screen.say(remark(f"The network is {state}."))


async def _model(chat: Conversation, words: str) -> None:
    """show the model; /model PROVIDER:NAME [URL] changes it"""
    session = chat.session
    if words:
        name, *url = words.split(maxsplit=1)
        flags = opening.amended(chat.arguments, model=name, base_url="".join(url), reasoning_effort=None)
        session = await chat.host.open_session(session.id, **opening.session_options(flags, chat.host.config, session))
    if model := session.settings.model:
        await chat.screen.say(views.indented(listings.show_model(await chat.host.describe_model(model))))
    chat.session = session


async def _compact(chat: Conversation, hint: str) -> None:
    """summarise the conversation, to free context; /compact HINT says what to keep"""
    applied = await chat.session.compact(hint)
    if applied and applied.summary:
        await chat.screen.say(Group(*map(remark, applied.summary.splitlines())))
    await chat.screen.say(remark(done.text if (done := remark_on(applied)) else "There is nothing to gain yet."))


async def _diff(chat: Conversation, words: str) -> None:
    """show what the last run changed; /diff N or all for more"""
    diff = await chat.session.diff(changes.choice_of("diff", words).runs)
    await chat.screen.say(views.indented(show_diff(diff)) if diff else remark(changes.NO_CHANGES))


async def _undo(chat: Conversation, words: str) -> None:
    """take that back; /undo N or all for more, dry-run to list"""
    runs, dry_run = changes.choice_of("undo", words)
    undone = await chat.session.undo(runs, dry_run=dry_run)
    await chat.screen.say(views.indented(listings.show_undone(undone, "undo", dry_run)))


async def _redo(chat: Conversation, words: str) -> None:
    """take back the last undo"""
    dry_run = changes.choice_of("redo", words).dry_run
    undone = await chat.session.redo(dry_run=dry_run)
    await chat.screen.say(views.indented(listings.show_undone(undone, "redo", dry_run)))


async def _resume(chat: Conversation, session_id: str) -> None:
    """go on with an unfinished run, else pick a session; /resume ID"""
    if session_id:
        await _switch(chat, session_id)
    elif is_unfinished(await chat.session.info()):
        options = opening.run_options(chat.arguments)
        await chat.follow(chat.session.start_resume(**options | {"on_ask": chat.on_ask}))
    else:
        await _sessions(chat, "")


async def _sessions(chat: Conversation, _: str) -> None:
    """pick an earlier session in this workspace"""
    listed = await chat.host.list_sessions(workspace=chat.session.workspace, limit=SESSIONS_OFFERED + 1)
    if others := [info for info in listed if info.id != chat.session.id and info.seq][:SESSIONS_OFFERED]:
        await _switch(chat, await chat.screen.ask(views.pick_session(others)))
    else:
        await chat.screen.say(remark("This workspace has no other session."))


async def _switch(chat: Conversation, session_id: str) -> None:
    await chat.enter(await opening.reopen(chat.host, opening.without_model(chat.arguments), session_id))


async def _new(chat: Conversation, _: str) -> None:
    """start a new session"""
    await chat.start_afresh()


async def _skills(chat: Conversation, _: str) -> None:
    """list the skills; /NAME uses one"""
    skills = await chat.session.skills()
    none = remark("There are none. A skill is a file .agents/skills/NAME/SKILL.md, here or in your home folder.")
    await chat.screen.say(views.indented(listings.show_pairs(skills.items())) if skills else none)


async def _help(chat: Conversation, _: str) -> None:
    """list the commands and keys"""
    await chat.screen.say(views.indented(listings.show_pairs([*summaries().items(), *views.KEYS.items()])))


_COMMANDS: dict[str, Callable[[Conversation, str], Awaitable[None]]] = {
    command.__name__.removeprefix("_"): command
    for command in (
        _plan,
        _check,
        _network,
        _model,
        _compact,
        _diff,
        _undo,
        _redo,
        _kill,
        _resume,
        _sessions,
        _new,
        _skills,
        _help,
    )
}
