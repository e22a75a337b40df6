"""The caller's hooks and checks, made ready for the core to call, on Trio or on the caller's own loop."""

from functools import partial

from quintet_actors.errors import ConfigError
from quintet_actors.ports.plugins import AroundTool, Plugins

from ..options.session import SessionSpec
from ..tools.define import call_callback, caller
from .command_hooks import CommandHooks
from .resources import Resources

_NONE = Plugins()


def plugins_of(resources: Resources, session: SessionSpec) -> Plugins:
    """A session's plug-ins. A hook may be a guard, so a session that was made with one does not run without it."""
    if missing := [name for name in session.settings.hooks if name not in session.hooks]:
        raise ConfigError(f"This session has a hook. Open it with {missing[0]}= again, or with {missing[0]}=False.")
    commands, answer = resources.config.hooks, session.answer
    if not (answer or session.hooks or commands.before_tool or commands.after_tool):
        return _NONE
    own = {name: partial(caller.get(), hook) for name, hook in session.hooks.items()}
    around_tool: list[AroundTool] = [own["around_tool"]] if "around_tool" in own else []
    if commands.before_tool or commands.after_tool:  # innermost, so that they see the call as it will run
        around_tool.append(CommandHooks(commands, resources.processes, session).around_tool)
    return Plugins(
        around_tool=tuple(around_tool),
        around_model=own.get("around_model"),
        parse_output=answer.parse_output if answer else None,
        functions={name: partial(call_callback, each) for name, each in answer.functions.items()} if answer else {},
    )
