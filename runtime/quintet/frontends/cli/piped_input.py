"""Standard input as the prompt, or as an attachment to it."""

import os
import select
import stat
import sys

from quintet import ConfigError

from .stdio import off_loop

MAX_BYTES = 40_000_000  # ten times the largest context window
IDLE_SECONDS = 3


async def read_prompt(word: str) -> str:
    """The prompt of a command line: standard input for `-`, else the word with whatever is piped in."""
    if word == "-":
        return _decoded(await off_loop(_read))
    piped = _decoded(await off_loop(_read_if_piped)).strip("\n")
    return f"{word}\n\n<stdin>\n{piped}\n</stdin>" if piped.strip() and word.strip() else word


def _decoded(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"Standard input is over {MAX_BYTES:,} bytes. Put the bulk in a file, and name that.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise ConfigError(f"Standard input is not UTF-8 text: see byte {error.start:,}.") from None


def _read() -> bytes:
    """Read through a file of its own, since Python cannot exit while an abandoned thread holds `sys.stdin`."""
    if sys.stdin is None:
        raise ConfigError("Standard input is closed, so there is no prompt to read.")
    with open(sys.stdin.fileno(), "rb", closefd=False) as file:
        return file.read(MAX_BYTES + 1)


def _read_if_piped() -> bytes:
    """What is piped in, if it begins soon. Parent processes often leave a pipe open that they never write to."""
    try:
        is_device = sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:
        return b""
    if is_device:
        return b""
    if select.select([sys.stdin], [], [], IDLE_SECONDS)[0]:
        return _read()
    advice = "Give </dev/null to skip this wait, or - as the prompt to wait longer."
    print(f"quintet: Nothing came on standard input in {IDLE_SECONDS} s, so it is left out. {advice}", file=sys.stderr)
    return b""
