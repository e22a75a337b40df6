"""How a session's commands are confined: the setting that users give."""

import os
from collections.abc import Iterable, Mapping, Sequence

from attrs import field, frozen

from quintet_actors.errors import ConfigError


def _mode(mode: str) -> str:
    if mode not in ("auto", "required", "off"):
        raise ConfigError(f"The sandbox's mode is auto, required or off, not {mode!r}.")
    return mode


def _switch(network: bool) -> bool:
    if not isinstance(network, bool):
        raise ConfigError(f"The sandbox's network is true or false, not {network!r}.")
    return network


def _paths(paths: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    if not isinstance(paths, str) and isinstance(paths, Iterable):
        texts = tuple(os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths)
        if all(isinstance(text, str) and text and "\0" not in text for text in texts):
            return texts
    raise ConfigError(f"The sandbox's readable and writable are lists of paths, not {paths!r}.")


def _variables(env: Mapping[str, str | bool] | Sequence[str]) -> Mapping[str, str]:
    """A name in a list, or with the value true, takes the value that it has in this process, if any."""
    if isinstance(env, list | tuple) and all(isinstance(name, str) and "=" not in name for name in env):
        env = dict.fromkeys(env, True)
    if not isinstance(env, Mapping) or not all(
        isinstance(name, str) and (value is True or isinstance(value, str)) for name, value in env.items()
    ):
        raise ConfigError("The sandbox's env is a list of names to pass on, or a table of names with a string or true.")
    values = ((name, os.environ.get(name) if value is True else value) for name, value in env.items())
    return {name: value for name, value in values if isinstance(value, str)}


@frozen
class Sandbox:
    """`auto` uses bubblewrap where it can run, `required` refuses to start without it, and `off` never uses it.

    `readable` and `writable` grant further paths; `~` is the user's home. `env` is given to every command: a
    table of values, or the names of variables to pass on.
    """

    mode: str = field(default="auto", converter=_mode)
    network: bool = field(default=False, converter=_switch)
    readable: tuple[str, ...] = field(default=(), converter=_paths)
    writable: tuple[str, ...] = field(default=(), converter=_paths)
    env: Mapping[str, str] = field(factory=dict, converter=_variables, repr=False)
