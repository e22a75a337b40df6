"""Reading a postgresql:// URL. No message quotes it, since any part of a malformed one may be the password."""

import os
import re

from attrs import field, frozen
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from quintet_actors.errors import ConfigError

# How long a silent host keeps its sessions. Shorter hands them on sooner, and mistakes more stalls for deaths.
LEASE_SECONDS, MIN_LEASE_SECONDS, MAX_LEASE_SECONDS = 15, 1, 3600
# Left to itself, libpq waits for many minutes on a server that has vanished.
_DEFAULTS: dict[str, str | int] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",
}
_LEASE = re.compile(r"(?<=[?&])lease=([^&]*)&?")


@frozen(kw_only=True)
class Address:
    name: str
    conninfo: str = field(repr=False)
    lease: float


def parse_url(url: str) -> Address:
    """The address in a URL, which may have all of libpq's options, and `lease=SECONDS`."""
    parts = _parts(_LEASE.sub("", url).rstrip("?&"))
    host, port, name = (parts.get(key) or os.environ.get(f"PG{key.upper()}", "") for key in ("host", "port", "dbname"))
    return Address(
        name=f"postgresql://{host}{port and ':'}{port}/{name}",
        conninfo=make_conninfo("", **_DEFAULTS | parts | {"client_encoding": "utf8"}),
        lease=_seconds(given[1]) if (given := _LEASE.search(url)) else LEASE_SECONDS,
    )


def _parts(url: str) -> dict[str, str]:
    try:
        parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (ProgrammingError, UnicodeError):
        parts = None
    # An unescaped @ or / in a password pushes the rest of it into these parts.
    if parts is None or any("@" in parts.get(key, "") for key in ("host", "port", "dbname")):
        raise ConfigError(
            "The store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with "
            "options that libpq knows. In a password, write @ as %40, / as %2F and % as %25."
        )
    return parts


def _seconds(text: str) -> float:
    if not (re.fullmatch(r"\d+(\.\d+)?", text) and MIN_LEASE_SECONDS <= float(text) <= MAX_LEASE_SECONDS):
        raise ConfigError(
            f"The lease in the store's URL is in seconds, from {MIN_LEASE_SECONDS} to {MAX_LEASE_SECONDS}."
        )
    return float(text)
