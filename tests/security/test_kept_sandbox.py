"""The sandbox that is kept between ordinary commands is as good as a new one for each."""

import os
import random
import shutil
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
import trio

from quintet.environments.bubblewrap import resident
from quintet.environments.inventory import Inventory, PathKind, find_once
from quintet_actors.ports.commands import Rights
from quintet_actors.state.checks import Check, ErrorClass

from .kit import Sleeper, git, needs_sandbox, output_of, put, repository, shell_in


async def is_kept(shell):
    """In a new sandbox, the first command is process 2."""
    if os.environ.get("TEST_WALKS"):
        pytest.skip("no sandbox is kept")
    return await output_of(shell, "echo $$") != "2\n"


@needs_sandbox
async def test_only_ordinary_lines_share_a_sandbox(tmp_path):
    async with shell_in(repository(tmp_path / "w", {"a": "1", ".env": "KEY=1"})) as shell:
        await shell.run("cd /; export LEFT=1; umask 077; echo 2 > $OLDPWD/a; exit 3", 20)
        assert await is_kept(shell)
        assert await output_of(shell, "echo $PWD $LEFT; cat; ls /proc/$$/fd; :") == f"{tmp_path / 'w'}\n0\n1\n2\n"
        assert (await shell.verify(Check(["sh", "-c", "echo $$"]))).output == "2\n"
        for rights in Rights(git=True), Rights(network=True):
            await shell.run("true", 20)
            assert (await shell.run("echo $$", 20, rights=rights)).output == "2\n"


@needs_sandbox
async def test_lines_run_where_no_sandbox_can_be_kept(tmp_path, monkeypatch):
    readable = os.open(shutil.which("bash"), os.O_RDONLY)  # which would leave the first process open to the others
    monkeypatch.setattr(resident, "_unreadable_copy", lambda program: readable)
    async with shell_in(tmp_path) as shell:
        assert [await output_of(shell, "echo $$") for _ in range(2)] == ["2\n", "2\n"]
    os.close(readable)


@needs_sandbox
async def test_any_line_arrives_whole(tmp_path):
    text = "".join(map(chr, range(1, 300))).replace("'", "") * 200
    async with shell_in(tmp_path, env={"LANG": "C.UTF-8"}) as shell:
        assert await output_of(shell, f"printf %s '{text}'") == text
        assert await output_of(shell, "x=é; echo ${#x} $LC_ALL") == "1\n"
        assert (await shell.run("echo a\0b", 20)).error is ErrorClass.SANDBOX_ERROR


@needs_sandbox
async def test_a_line_cannot_reach_the_first_process(tmp_path):
    tries = "echo 0 >/proc/1/fd/1; echo 0 >/proc/1/fd/11; : </proc/1/mem; : </proc/1/environ; : >/dev/.quintet/x"
    async with shell_in(tmp_path) as shell:
        await shell.run("true", 20)
        assert await is_kept(shell)
        exit = await shell.run(f"{tries}; kill -STOP 1; kill -KILL 1; exit 7", 20)
        assert (exit.status, exit.output.count("Permission denied"), exit.output.count("Read-only")) == (7, 4, 1)
        assert (await shell.run("exit 5", 20)).status == 5
        assert await is_kept(shell)


_CONNECT = "import socket as s; a = s.create_server(('127.0.0.1', 8123)); b = s.create_connection(a.getsockname()); "
LEFT_BEHIND = {
    "home": ("echo x > ~/.bashrc", "ls -A ~"),
    "git config": ("echo '[alias]' >> ~/.gitconfig", "cat ~/.gitconfig"),
    "/var/tmp": ("touch /var/tmp/x", "ls /var/tmp"),
    "shared memory": ("touch /dev/shm/x", "ls /dev/shm"),
    "a device's link": ("ln -sf /tmp/x /dev/stdin", "readlink /dev/stdin"),
    "System V": ("ipcmk -Q", "cat /proc/sysvipc/msg"),
    "limits": ("prlimit --pid 1 --nofile=50:50", "ulimit -n"),
    "priority": ("renice -n 19 -p 1", "nice"),
    "a port": (f'{sys.executable} -c "{_CONNECT} a.accept()[0].close()"', "cat /proc/net/tcp"),
}


@needs_sandbox
@pytest.mark.parametrize("case", LEFT_BEHIND)
async def test_nothing_that_a_line_leaves_reaches_the_next(tmp_path, case):
    leave, look = LEFT_BEHIND[case]
    async with shell_in(tmp_path / "w", env={"HOME": str(put(tmp_path / "home", {"x": ""}))}) as shell:
        before = await output_of(shell, look)
        assert (await shell.run(leave, 20)).status == 0
        assert await output_of(shell, look) == before


@needs_sandbox
async def test_a_timeout_and_an_interrupt_end_the_line_and_not_the_shell(tmp_path):
    sleeper = Sleeper()
    async with shell_in(tmp_path) as shell:
        assert (await shell.run(f"setsid {sleeper} & {sleeper}", 0.2)).error is ErrorClass.TIMED_OUT
        assert sleeper.count() == 0
        async with trio.open_nursery() as nursery:
            nursery.start_soon(shell.run, f"setsid {sleeper} & {sleeper}", 60)
            while sleeper.count() < 2:
                await trio.sleep(0.02)
            assert await output_of(shell, "echo beside") == "beside\n"
            nursery.cancel_scope.cancel()
        assert sleeper.count() == 0
        assert await output_of(shell, "echo after") == "after\n"


def _replace(path, text):
    path.with_name("new").write_text(text)
    path.with_name("new").replace(path)


def _commit_and_delete(root):
    git(put(root, {"b/.env": "hunter2"}), "add", "-f", "b/.env")
    git(root, "commit", "-qm", "second")
    shutil.rmtree(root / "b")


USERS_CHANGES = {
    "a new secrets file": lambda root, hidden: put(root, {"deep/er/.env": "hunter2"}),
    "a replaced one": lambda root, hidden: _replace(root / ".env", "hunter2"),
    "one made anew": lambda root, hidden: ((root / ".env").unlink(), put(root, {".env": "hunter2"})),
    "a folder moved in": lambda root, hidden: put(root.parent / "x", {"y/.env": "hunter2"}).rename(root / "x"),
    "a file of the host's": lambda root, hidden: put(root, {"store.db": "hunter2"}),
    "another workspace": lambda root, hidden: hidden.append(put(root / "theirs", {"a": "hunter2"})),
    "a token": lambda root, hidden: git(root, "remote", "add", "origin", "https://me:hunter2@example.org/x"),
    "history": lambda root, hidden: _commit_and_delete(root),
}


@needs_sandbox
@pytest.mark.parametrize("case", USERS_CHANGES)
async def test_what_the_user_adds_between_two_lines_is_hidden(tmp_path, case):
    root = put(repository(tmp_path / "w", {"a": "1"}), {".env": "KEY=1"})
    hidden = [root / "store.db"]
    async with shell_in(root, hidden=hidden) as shell:
        await shell.run("true", 20)
        assert await is_kept(shell)
        USERS_CHANGES[case](root, hidden)
        seen = await output_of(shell, "grep -rh hunter .; git log -p; echo looked")
        assert ("hunter2" in seen, "looked" in seen) == (False, True)


@needs_sandbox
async def test_a_repository_and_a_config_that_appear_are_guarded(tmp_path):
    async with shell_in(root := tmp_path / "w") as shell:
        await shell.run("true", 20)
        repository(root, {"quintet.toml": ""})
        assert (await output_of(shell, "touch .git/x; touch quintet.toml")).count("Read-only file system") == 2


@pytest.mark.parametrize("seed", range(10))
def test_an_updated_inventory_equals_a_new_one(tmp_path, seed):
    def classify(folder, name, is_dir):
        return {"secret": PathKind.SECRET, "fixed": PathKind.READ_ONLY}.get(name)

    def anywhere():
        return tmp_path.joinpath(*chance.choices(["a", "a", "b", "secret", "fixed", ".git"], k=chance.randint(1, 3)))

    kinds = SimpleNamespace(kind=classify, suspects=iter)
    chance, inventory = random.Random(seed), Inventory(tmp_path, kinds)
    steps = [
        lambda: anywhere().mkdir(parents=True),
        lambda: anywhere().mkdir(parents=True),
        lambda: anywhere().touch(),
        lambda: anywhere().unlink(),
        lambda: anywhere().rename(anywhere()),
        lambda: anywhere().symlink_to(tmp_path / "b"),
        lambda: shutil.rmtree(anywhere()),
    ]
    for _ in range(100):
        for step in chance.choices(steps, k=chance.randint(1, 8)):
            with suppress(OSError):
                step()
        inventory.update(thorough=chance.random() < 0.1)
        assert inventory.finds() == find_once(tmp_path, kinds)
    inventory.close()
