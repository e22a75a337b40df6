"""The peers' environments, and a description of what the suite ran on."""

import os
import platform
import re
import sqlite3
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from .trial import ROOT, python_of
from .workloads import Contestant

_FOR_SPEED = ("uvloop", "openai[aiohttp]")


def install(peer: Contestant) -> None:
    """Install its latest release, unless its environment already has one."""
    python, uv = python_of(peer), [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, python.parent.parent], check=True)
    packages = [*peer.packages, *_FOR_SPEED]
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages], check=True)


def versions(peers: Iterable[Contestant]) -> dict[str, str]:
    found = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    found["quintet"] = _output("git", "-C", ROOT, "describe", "--always", "--dirty") or "unknown"
    found |= {name: _version(Path(sys.executable), name) for name in ("trio", "httpx2")}
    for peer in peers:
        own, sdk = (_version(python_of(peer), package) for package in (peer.packages[0], "openai"))
        found[peer.name] = f"{own} (openai {sdk})"
    return found


def machine(disk: Path) -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpus.read_text()) if cpus.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    files = _output("df", "--output=fstype", disk).split()[1:]
    cpu = f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"
    return ", ".join([cpu, f"{memory:.0f} GB", f"{platform.system()} {platform.release().partition('-')[0]}", *files])


def _version(python: Path, package: str) -> str:
    return _output(python, "-c", f"import importlib.metadata as m; print(m.version({package.partition('[')[0]!r}))")


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
