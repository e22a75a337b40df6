"""The settings of an MCP server, as the user gives them."""

import importlib.util
import os
import re
import shlex
from collections.abc import Mapping, Sequence

from attrs import evolve, field, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.text import MIN_SECRET

# No dot, which ends the server's part of a rule, and no double underscore, which ends its part of a tool's name.
_NAME = re.compile(r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WORKSPACE = "${workspace}"


def _words(value: str | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(value) if isinstance(value, str) else [os.fspath(word) for word in value])
    except (TypeError, ValueError) as error:
        raise ConfigError(f"An MCP server's command and args are a line or a list of strings: {error}.") from None


@frozen(kw_only=True, repr=False)
class McpServer:
    """An MCP server: a `command` that speaks on standard input and output, or a streamable HTTP `url`.

    `${workspace}` stands for the workspace's path. In `env`, `headers` and `url`, `${NAME}` stands for a variable
    of Quintet's own environment. Nothing here is stored.
    """

    command: str | Sequence[str] = field(default=(), converter=_words)  # a string is split like a shell line
    args: str | Sequence[str] = field(default=(), converter=_words)
    cwd: str | None = None  # default: the home folder, since the workspace's files could stand in for the server's
    env: Mapping[str, str] = field(factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(factory=dict)
    timeout: float = 120  # for one call
    start_timeout: float = 60  # `npx` and `uvx` may have to download the server

    def __repr__(self) -> str:
        return "McpServer(url=...)" if self.url else "McpServer(command=...)"

    @property
    def argv(self) -> list[str]:
        return [*self.command, *self.args]

    def redact(self, text: str) -> str:
        """Take this server's settings out of a message that will be stored."""
        values = [*self.env.values(), self.url or "", *(word for h in self.headers.values() for word in h.split())]
        for value in sorted(values, key=len, reverse=True):
            text = text.replace(value, "[hidden]") if len(value) >= MIN_SECRET else text
        return text


def check_mcp(servers: Mapping[str, McpServer]) -> None:
    """Raise ConfigError if these servers could never start."""
    if servers and importlib.util.find_spec("mcp") is None:
        raise ConfigError("MCP servers need the mcp extra: pip install 'quintet-runtime[mcp]'")
    for name, server in servers.items():
        try:
            _check(name, server)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The MCP server {name!r} is set up wrongly: {error}.") from None


def _check(name: str, server: McpServer) -> None:
    if not isinstance(server, McpServer):
        raise TypeError("give a quintet.McpServer")
    if not _NAME.fullmatch(name):
        raise ValueError("its name must be letters and digits, with single '-' or '_' between them")
    if bool(server.command) == bool(server.url):
        raise ValueError("give either a command or a url")
    if (server.args or server.env or server.cwd) if server.url else server.headers:
        raise ValueError("args, env and cwd go with a command, and headers with a url")
    if not (server.timeout > 0 and server.start_timeout > 0):
        raise ValueError("a timeout must be above 0")
    if (url := expanded(server, "").url) and not url.lower().startswith(("http://", "https://")):
        raise ValueError("its url must start with http:// or https://")


def expanded(server: McpServer, workspace: str) -> McpServer:
    """The server with its variables filled in."""

    def variable(match: re.Match[str]) -> str:
        if (value := workspace if match[0] == _WORKSPACE else os.environ.get(match[1])) is None:
            raise ValueError(f"the environment variable {match[1]} is not set")
        return value

    def path(word: str) -> str:
        return os.path.expanduser(word).replace(_WORKSPACE, workspace)

    return evolve(
        server,
        command=[path(word) for word in server.argv],
        args=(),
        cwd=server.cwd and path(os.fspath(server.cwd)),
        env={name: _VARIABLE.sub(variable, value) for name, value in server.env.items()},
        url=server.url and _VARIABLE.sub(variable, server.url),
        headers={name: _VARIABLE.sub(variable, value).strip() for name, value in server.headers.items()},
    )
