"""Ending a process tree. Run as a script, this is the watchdog that does so when Quintet itself is killed.

It blocks, and it imports only the standard library so that the watchdog starts fast.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress

GRACE_SECONDS = 1.0  # between TERM and KILL: enough to remove a lock file
KILL_SECONDS = 3.0  # a process stuck in the kernel must not hold up its run for ever
_POLL_SECONDS = 0.005
_HAS_PROC = sys.platform == "linux"


def listed() -> frozenset[str]:
    """The ids of the processes that exist now."""
    return frozenset(filter(str.isdigit, os.listdir("/proc"))) if _HAS_PROC else frozenset()


def end(leaders: Iterable[int], mark: str, older: Set[str], patience: float = 0) -> list[str]:
    """End the sessions of `leaders`, and what left them: descendants, and processes with `mark` in their environment.

    `older` are processes that existed before, and so need no look. They have `patience` seconds to end by
    themselves. It returns the command lines of those that did not.
    """
    sessions = set(leaders)
    ended: dict[int, str] = {}
    for number, seconds in (0, patience), (signal.SIGTERM, GRACE_SECONDS), (signal.SIGKILL, KILL_SECONDS):
        deadline = time.monotonic() + seconds
        signalled: set[int] = set()
        while time.monotonic() < deadline:
            if not (alive := members(sessions, mark, older)):
                return [line for line in ended.values() if line]
            ended |= {pid: _command_line(pid) for pid in sorted(alive - ended.keys()) if number}
            _signal(alive - signalled, number)
            signalled |= alive
            time.sleep(_POLL_SECONDS)
        for session in sessions if number else ():  # one signal to the whole group, which forking cannot outrun
            with suppress(OSError):
                os.killpg(session, signal.SIGKILL)
    return [line for line in ended.values() if line]


def pause(leader: int, mark: str, older: Set[str]) -> bool:
    """Stop a tree's processes until `resume`. False if they do not keep still."""
    deadline = time.monotonic() + KILL_SECONDS
    stopped: set[int] = set()
    while time.monotonic() < deadline:
        if (alive := members({leader}, mark, older)) <= stopped and not any(map(_can_run, alive)):
            return True
        _signal(stopped := alive, signal.SIGSTOP)
        time.sleep(_POLL_SECONDS)
    return False


def resume(leader: int, mark: str, older: Set[str]) -> None:
    _signal(members({leader}, mark, older), signal.SIGCONT)


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _can_run(pid: int) -> bool:
    """Whether a process is running or asleep. One that waits in the kernel will stop when it comes out."""
    with suppress(OSError):
        return _read(pid, "stat").rpartition(b")")[2].split()[0] in (b"R", b"S")
    return False


def members(sessions: set[int], mark: str, older: Set[str]) -> set[int]:
    """What to signal: the live processes of a tree or, without /proc, its groups."""
    return set(_members(sessions, mark, older) if _HAS_PROC else _groups(sessions))


def _command_line(pid: int) -> str:
    with suppress(OSError):
        return _read(pid, "cmdline").replace(b"\0", b" ").decode(errors="replace").strip()
    return "" if _HAS_PROC else "a process"


def _members(sessions: set[int], mark: str, older: Set[str]) -> Iterator[int]:
    """The live members. Their sessions join `sessions`, so that they are still known once their parents are gone."""
    found = set()
    for pid in sorted(map(int, listed() - older)):
        with suppress(OSError, ValueError):
            state, parent, _, session = _read(pid, "stat").rpartition(b")")[2].split()[:4]
            if int(session) in sessions or int(parent) in found or mark.encode() in _read(pid, "environ"):
                found.add(pid)
                sessions.add(int(session))
                if state != b"Z":
                    yield pid


def _groups(sessions: set[int]) -> Iterator[int]:
    for session in sessions:
        with suppress(OSError):
            os.killpg(session, 0)
            yield -session


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def remove(prefix: str) -> None:
    """Delete the folders whose paths start so, however deep or read-only, and follow no link out of them."""
    script = 'for each in "$0"*; do [ -O "$each" ] && [ ! -L "$each" ] && chmod -R u+rwx "$each"; rm -rf "$each"; done'
    os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", f"exec 2>/dev/null; {script}", prefix], {"PATH": os.defpath}), 0)


def _watch(mark: str, scratch: str) -> None:
    """After a first line of older processes, follow `+PID`, `-PID`, and the same for `/PATH` and `!ARGV` in hex.

    The input ends when Quintet does. Once the processes have ended too, the paths are touched to say when that was, and
    the programs are run.
    """
    older, watched = frozenset(sys.stdin.readline().split()), set[str]()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(line[1:].strip())
    leaders = set(filter(str.isdigit, watched))
    end(map(int, leaders), mark, older - leaders)
    for name in sorted(watched - leaders, reverse=True):  # the paths first
        words = bytes.fromhex(name[1:]).split(b"\0")
        with suppress(OSError):
            if name[0] == "/":
                os.close(os.open(words[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
            else:
                os.waitpid(os.posix_spawn(words[0], words, {}), 0)
    remove(scratch)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
