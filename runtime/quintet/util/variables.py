"""What a child process gets of Quintet's environment, and where Quintet's own helper programs come from."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from quintet_actors.text import MIN_SECRET

# Variables whose values are paths that tools need, so the sandbox shows them.
PATH_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYTHONPATH", "NVM_DIR", "NODE_PATH", "VOLTA_HOME", "RUSTUP_HOME"),
    *("CARGO_HOME", "GOROOT", "GOMODCACHE", "JAVA_HOME", "DOTNET_ROOT", "GEM_HOME", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE"),
    *("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "GOPATH", *PATH_VARIABLES),
)
# Nobody is at a child's keyboard, and a background job's output is read while it runs.
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "PYTHONUNBUFFERED": "1"}
# With these, bash would run other than the line that was judged, or Python keep bytecode where it can go stale.
_NEVER = re.compile(r"BASH_ENV|BASHOPTS|SHELLOPTS|CDPATH|BASH_FUNC_.*|PYTHONPYCACHEPREFIX")
_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE_|WEBHOOK|CONNECTION_?STRING|AUTHORIZATION"
    r"|(KEYS?|TOKENS?|PASS|PWD|AUTH|COOKIES?|JWT|BEARER|HEADERS|CREDS)(?![A-Z])|(?<![A-Z])(PAT|DSN|PW|SESSION)(?![A-Z])",
    re.IGNORECASE,
)
# The words of a name that only look like a secret's: a key that sorts or finds data, a count, the working folder.
_INNOCENT = re.compile(
    r"(?<![A-Z])(PARTITION(ING)?|SORT|RANGE|FOREIGN|ROW|SHARD(ING)?|ROUTING|CACHE|LOOKUP|INDEX|GROUP|OBJECT"
    r"|ISSUE|PROJECT|IDEMPOTENCY|DEDUP|PUBLIC|PUBLISHABLE|HOT|SHORTCUT)_?KEYS?(?![A-Z])"
    r"|KEYS?_(PREFIX|SUFFIX|COLUMNS?|FIELDS?|NAME|SIZE|LENGTH|TYPE|SEPARATOR)$|(MAX|MIN|NUM)_(\w+_)?TOKENS"
    r"|(TOKEN|SESSION|COOKIE|JWT)_(TTL|TIMEOUT|LIMIT|EXPIRY|LIFETIME|NAME|ALGORITHM)$|^(OLD)?PWD$|^XDG_SESSION|^DESKTOP_SESSION$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|https?://[^/\s@]+@|(^|[?&;\s])(password|pwd)=|PRIVATE KEY-----", re.IGNORECASE
)
# These settings go together or git refuses to start, and they often hold a token.
_GIT_SETTING = re.compile(r"GIT_CONFIG_(COUNT|PARAMETERS|(KEY|VALUE)_\d+)")
_DESKTOP = re.compile(r"SSH_|DBUS_|GNOME_|KDE_|SESSION_MANAGER|(I?TERM|WT|STARSHIP|ATUIN)_SESSION|VSCODE_")


def variable(*names: str) -> str | None:
    """The value of the first of these environment variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def passable(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment less whatever is named like a secret, or holds a private key, a password or a URL with a token."""
    return {name: value for name, value in environ.items() if not _may_be_secret(name, value)}


def _may_be_secret(name: str, value: str) -> bool:
    return bool(
        _SECRET_NAME.search(_INNOCENT.sub("", name)) or _GIT_SETTING.fullmatch(name) or _SECRET_VALUE.search(value)
    )


def left_out(env: Mapping[str, str], secrets: Sequence[str]) -> list[str]:
    """The variables of this process that `env` lacks, and that could be passed. Short names are the shell's own."""
    return [name for name in screened(os.environ, secrets) if name not in env and len(name) > len("OLDPWD")]


def withheld(env: Mapping[str, str], secrets: Sequence[str]) -> list[str]:
    """The variables that `passable` has kept out of `env`. There are none if it was not made of this process's own.

    Those that cannot be passed, or that serve a desktop and no program under test, are left out.
    """
    own = screened(os.environ, secrets)
    if not passable(own).keys() <= env.keys():
        return []
    return sorted(
        name for name in own.keys() - env.keys() if not (_GIT_SETTING.fullmatch(name) or _DESKTOP.match(name))
    )


def child_environment(extra: Mapping[str, str], secrets: Sequence[str]) -> dict[str, str]:
    """The allow-listed variables of this process plus `extra`, less any that holds one of `secrets`."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return screened({"PATH": os.defpath, **_UNATTENDED, **inherited, **extra}, secrets)


def screened(env: Mapping[str, str], secrets: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if not _NEVER.fullmatch(name) and not any(_holds(value, secret) for secret in secrets if secret)
    }


def _holds(value: str, secret: str) -> bool:
    return secret in value if len(secret) >= MIN_SECRET else secret == value


def find_program(name: str, root: Path | None) -> str | None:
    """Find a program that will run outside the sandbox. Folders of PATH that the model can write to do not count."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        if (found := shutil.which(name, path=folder)) and not (root and passes_through(Path(folder), root)):
            return found
    return None


def passes_through(path: Path, root: Path) -> bool:
    """Whether the way to `path` leads through `root`, so that whoever writes there decides where it ends."""
    inside, real = os.path.join(os.path.realpath(root), ""), "" if path.is_absolute() else os.getcwd()
    for name in path.parts or ["."]:
        real = os.path.join(real, name)
        if name == ".." or os.path.islink(real):
            real = os.path.realpath(real)
        if os.path.join(real, "").startswith(inside):
            return True
    return not path.is_absolute() and os.path.join(os.getcwd(), "").startswith(inside)
