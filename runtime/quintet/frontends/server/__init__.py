"""Quintet over HTTP: an ASGI app to mount in any server, and a server of its own. Needs the `server` extra."""

from quintet import ConfigError

try:
    from .app import open_app
    from .bodies import Limits
    from .launching import Launch, Launcher, launch_elsewhere, launch_here
    from .listening import listen, serve
except ModuleNotFoundError as error:
    raise ConfigError(f"{error}. The server needs an extra: pip install 'quintet-runtime[server]'") from None

__all__ = ["Launch", "Launcher", "Limits", "launch_elsewhere", "launch_here", "listen", "open_app", "serve"]
