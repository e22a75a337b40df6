"""The private network that sandboxed commands share once there is a job, and the user's way in to its servers."""

import errno
import os
import socket
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import trio

from ..util.processes import Processes
from .namespaces import START_SECONDS, held

MAX_CONNECTIONS = 256  # through one port at once; a browser opens six, and a few web sockets
_HOSTS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_LISTENING = "0A"
# A socket stays in the network where it was made, so this process inside makes them, and hands them out.
_SOCKET_MAKER = """import socket, sys
channel = socket.socket(fileno=int(sys.argv[1]))
while family := channel.recv(1):
    try:
        with socket.socket(family[0]) as made:
            socket.send_fds(channel, [family], [made.fileno()])
    except OSError:
        channel.send(family)"""


def listening(pids: Iterable[int]) -> dict[int, str]:
    """The TCP ports that these processes listen on, each with the id of its network. It blocks."""
    sockets: set[str] = set()
    networks: dict[str, int] = {}
    for pid in pids:
        with suppress(OSError):
            for fd in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if (link := os.readlink(fd)).startswith("socket:"):
                        sockets.add(link[len("socket:[") : -1])
                        networks[network_of(pid)] = pid
    ports: dict[int, str] = {}
    for network, pid in networks.items():
        for table in ("tcp", "tcp6"):
            with suppress(OSError):
                rows = map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines())
                ports |= {int(row[1][-4:], 16): network for row in rows if row[3] == _LISTENING and row[9] in sockets}
    return ports


def network_of(pid: int | str) -> str:
    return os.readlink(f"/proc/{pid}/ns/net")


class Loopback:
    """A network with nothing but loopback. Once opened, it lasts as long as `nursery`."""

    def __init__(self, processes: Processes, nursery: trio.Nursery) -> None:
        self.enter: Sequence[str] = ()  # the words that put a command in it, while it is open
        self.network = ""  # its id
        self._processes, self._nursery = processes, nursery
        self._lock = trio.Lock()
        self._maker: trio.socket.SocketType | None = None

    async def open(self, within: Sequence[str], bwrap: str, nsenter: str, probe: Sequence[str]) -> None:
        """`within` enters a view's namespace. `probe` is a command that must work inside, or this stays closed."""
        async with self._lock:
            if not self.enter:
                await self._nursery.start(self._hold, within, bwrap, nsenter, probe)

    async def _hold(
        self, within: Sequence[str], bwrap: str, nsenter: str, probe: Sequence[str], task_status: trio.TaskStatus[None]
    ) -> None:
        argv = [*within, bwrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
        async with held(self._processes, argv) as holder:
            if holder:
                enter = (*within, nsenter, f"--target={holder.pid}", "--user", "--net", "--preserve-credentials")
                tried = await self._processes.run([*enter, *probe], cwd="/", env={}, timeout=START_SECONDS, queue=False)
                if tried.status == 0:
                    self.enter, self.network = enter, network_of(holder.pid)
            task_status.started()
            if holder and self.enter:
                try:
                    await holder.wait()
                finally:
                    self.enter, self._maker = (), None

    async def forward(self, port: int, wanted: int, task_status: trio.TaskStatus[int]) -> None:
        """Pass connections from this machine's loopback to a port inside, until cancelled. OSError if it cannot start.

        It starts with the port that it listens on: `wanted`, unless that is taken or 0.
        """
        with ExitStack() as stack:
            try:
                listeners = await _listen(stack, wanted)
            except OSError:
                stack.close()
                listeners = await _listen(stack, 0)
            task_status.started(listeners[0].getsockname()[1])
            room = trio.Semaphore(MAX_CONNECTIONS)

            async def serve(outer: trio.socket.SocketType) -> None:
                try:
                    with outer, suppress(OSError), await self._connect(port) as inner:
                        await _relay(trio.SocketStream(outer), trio.SocketStream(inner))
                finally:
                    room.release()

            async def accept(listener: trio.socket.SocketType) -> None:
                while True:
                    await room.acquire()
                    try:
                        nursery.start_soon(serve, (await listener.accept())[0])
                    except OSError:  # out of descriptors
                        room.release()
                        await trio.sleep(1)

            async with trio.open_nursery() as nursery:
                for listener in listeners:
                    nursery.start_soon(accept, listener)

    async def _connect(self, port: int) -> trio.socket.SocketType:
        for family, host in _HOSTS.items():
            with suppress(OSError), ExitStack() as stack:
                made = stack.enter_context(await self._new_socket(family))
                await made.connect((host, port))
                stack.pop_all()
                return made
        raise ConnectionRefusedError

    async def _new_socket(self, family: int) -> trio.socket.SocketType:
        async with self._lock:
            maker = self._maker = self._maker or await self._nursery.start(self._run_maker)
            with trio.move_on_after(START_SECONDS, shield=True):  # or the next request would get this one's answer
                await maker.send(bytes([family]))
                _, rights, _, _ = await maker.recvmsg(1, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
                for _, _, fd in rights:
                    return trio.socket.socket(fileno=int.from_bytes(fd, sys.byteorder))
        raise ConnectionRefusedError

    async def _run_maker(self, task_status: trio.TaskStatus[trio.socket.SocketType]) -> None:
        if not self.enter:
            raise ConnectionRefusedError
        ours, theirs = trio.socket.socketpair()
        argv = [*self.enter, sys.executable, "-I", "-S", "-c", _SOCKET_MAKER, str(theirs.fileno())]
        with ours, theirs:
            async with self._processes.open_tree(argv, "/", {}, stdin=False, split=False, fds=[theirs.fileno()]):
                theirs.close()
                task_status.started(ours)
                await trio.sleep_forever()


async def _listen(stack: ExitStack, port: int) -> list[trio.socket.SocketType]:
    """On both addresses of `localhost`, so that a job never gets what was meant for a server of the user's."""
    listeners: list[trio.socket.SocketType] = []
    for family, host in _HOSTS.items():
        try:
            listener = stack.enter_context(trio.socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            await listener.bind((host, port))
            listener.listen()
        except OSError as error:
            if not listeners or error.errno == errno.EADDRINUSE:
                raise
        else:
            listeners.append(listener)
            port = listener.getsockname()[1]
    return listeners


async def _relay(one: trio.SocketStream, other: trio.SocketStream) -> None:
    async def copy(source: trio.SocketStream, target: trio.SocketStream) -> None:
        try:
            async for chunk in source:
                await target.send_all(chunk)
            await target.send_eof()
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(copy, one, other)
        nursery.start_soon(copy, other, one)
