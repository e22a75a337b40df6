"""A trial's own namespaces: its network has only loopback, and its /proc only the trial's processes."""

import fcntl
import json
import os
import re
import resource
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..job import Figures
from ..trial import ROOT, Void

_SET_FLAGS, _UP = 0x8914, 1  # see netdevice(7)


def run_apart(module: str, *arguments: str) -> Figures:
    """Run a module as the first process of new namespaces. It prints its figures."""
    user = ["--map-root-user"] if os.getuid() else []
    unshare = ["unshare", *user, "--net", "--pid", "--mount-proc", "--kill-child"]
    done = subprocess.run([*unshare, sys.executable, "-m", module, *arguments], cwd=ROOT, stdout=subprocess.PIPE)
    if done.returncode:
        raise Void(f"{module} {' '.join(arguments)} failed")
    return dict(json.loads(done.stdout))


def start_loopback() -> None:
    assert os.getpid() == 1, "this runs only through run_apart"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def variables(home: Path) -> dict[str, str]:
    """All that an agent inherits. The checkout's own environment is not on its PATH."""
    path = [folder for folder in os.environ["PATH"].split(os.pathsep) if not Path(folder).is_relative_to(ROOT)]
    common = {"LANG": "C.UTF-8", "OPENAI_API_KEY": "none", "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}
    return {"PATH": os.pathsep.join(path), "HOME": str(home), **common}


def cpu_seconds() -> float:
    """Of all other processes, alive or not. Orphans come to this one, which leaves them listed."""
    ticks = sum(int(field) for text in _of_others("stat") for field in text.rpartition(")")[2].split()[11:15])
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK") + reaped.ru_utime + reaped.ru_stime


def megabytes(file: str, name: str) -> float:
    """The sum of one line of this file under /proc, over all other processes."""
    return sum(int(size) for text in _of_others(file) for size in re.findall(rf"(?m)^{name}:\s+(\d+)", text)) / 1024


def count(program: str) -> int:
    return _of_others("comm").count(f"{program}\n")


def _of_others(file: str) -> list[str]:
    texts = []
    for pid in set(filter(str.isdigit, os.listdir("/proc"))) - {"1"}:
        with suppress(OSError):
            texts.append(Path("/proc", pid, file).read_text())
    return texts
