"""Views: the workspace as of a snapshot, in a private copy."""

import os
import socket
import sys
import tempfile
from contextlib import suppress

import pytest

from quintet import Rules
from quintet.environments.bubblewrap import launcher
from quintet.files.snapshots import checkout, keeping
from quintet_actors.errors import WorkspaceError
from quintet_actors.state.checks import Check
from tests.security.kit import environment_in, needs_sandbox, output_of, put, repository

FILES = {
    ".gitignore": ".venv/\nout/\n*.local\n",
    "src/lib.py": "X = 'old'\n",
    "tests/a": "old a\n",
    "tests/b": "old b\n",
}
IGNORED = {f".venv/lib/{n}": "package\n" for n in range(5)} | {"out/x": "built\n", "my.local": "mine\n"}


@pytest.fixture(params=["off", *(pytest.param(way, marks=needs_sandbox) for way in ("base", "overlay", "copy"))])
def mode(request, monkeypatch):
    async def cannot(*_):
        return False

    if request.param == "copy":
        monkeypatch.setattr(launcher.Bubblewrap, "can_layer", cannot)
    if request.param == "base":
        monkeypatch.setattr(checkout, "MAX_COPIED_FILES", 0)
    return "off" if request.param == "off" else "required"


@pytest.fixture
def project(root, monkeypatch):
    monkeypatch.setattr(checkout, "MAX_COPIED_ENTRIES", 3)
    return put(repository(root, FILES), IGNORED)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


async def say(environment, line):
    return await output_of(environment.commands, line)


async def read(environment, path):
    with (await environment.files.reader()).open(path) as file:
        return file.read()


async def test_a_view_shows_a_snapshot_whatever_is_written_before_or_meanwhile(project, mode, either_worker):
    async with environment_in(project, mode) as environment:
        start = await environment.files.snapshot(None)
        await say(environment, "echo new > tests/a; rm tests/b; touch tests/c")
        async with environment.view(start) as view:
            await say(environment, "echo new >> src/lib.py; touch tests/d")
            assert await say(view, "cat tests/* src/lib.py; ls tests") == "old a\nold b\nX = 'old'\na\nb\n"
            assert await say(view, "cat .venv/lib/1 out/x my.local; git status --short") == "package\nbuilt\nmine\n"
            assert await say(view, "pwd") == f"{view.root}\n"
            assert (view.root == str(project)) == (mode != "off")


async def test_a_current_view_shows_the_files_as_they_are_and_given_ones_are_added(project, mode):
    put(project, {"run": "#!/bin/sh\n", ".venv/tool": "#!/bin/sh\n"})
    for name in ("run", ".venv/tool"):
        (project / name).chmod(0o755)
    async with environment_in(project, mode) as environment:
        start = await environment.files.snapshot(None)
        await say(environment, "echo new | tee tests/a tests/c src/lib.py; rm tests/b; mkdir tests/b; touch tests/b/x")
        extra = {"deep/new": b"extra\n", "run": b"#!/bin/sh\necho 1", ".venv/tool": b"#!/bin/sh\necho 2"}
        async with environment.view(start, current=True, extra=extra) as view:
            assert await say(view, "ls tests/b; cat src/* deep/new; ./run; .venv/tool") == "x\nnew\nextra\n1\n2\n"
        with pytest.raises(WorkspaceError, match="plain path"):
            async with environment.view(start, extra={"../escaped": b""}):
                pass


async def test_writes_are_private_can_be_read_and_are_thrown_away(project, mode, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = contents(project)
    async with environment_in(project, mode) as outer, outer.view(await outer.files.snapshot(None)) as view:
        line = "echo report | tee report.xml .venv/lib/1 my.local > src/lib.py; rm -r out .venv/lib/2"
        assert (await view.commands.verify(Check(["sh", "-ec", line]))).status == 0
        assert await say(view, "ls .venv/lib; cat .venv/lib/1") == "0\n1\n3\n4\nreport\n"
        assert await read(view, "report.xml") == await read(view, f"{view.root}/.venv/lib/1") == b"report\n"
        assert await read(view, ".venv/lib/0") == b"package\n"
        assert (await view.files.inspect("report.xml", ["report"])).missing == ()
    assert (contents(project), os.listdir(scratch)) == (before, [])


async def test_a_view_has_snapshots_and_views_of_its_own(project, mode):
    async with environment_in(project, mode) as outer, outer.view(await outer.files.snapshot(None)) as view:
        start = await view.files.snapshot(None)
        await view.files.write(start, "tests/a", b"new\n")
        await say(view, "echo added > .venv/added; rm .venv/lib/0")
        changes = await view.files.changes(start, await view.files.snapshot(start))
        assert [change.path for change in changes] == ["tests/a"]
        async with view.view(start) as inner:
            assert await say(inner, "cat tests/a .venv/added; ls .venv/lib") == "old a\nadded\n1\n2\n3\n4\n"


async def test_a_file_too_large_to_keep_is_shown_only_while_it_is_unchanged(project, monkeypatch):
    for limit in ("MAX_KEPT_BYTES", "SOURCE_BYTES", "SMALL_SOURCE_BYTES"):
        monkeypatch.setattr(keeping, limit, 100)
    put(project, {"data": "x" * 200})
    async with environment_in(project, "off") as environment:
        start = await environment.files.snapshot(None)
        async with environment.view(start) as view:
            assert await read(view, "data") == b"x" * 200
        put(project, {"data": "y" * 200})
        with pytest.raises(WorkspaceError, match="data has changed"):
            async with environment.view(start):
                pass


@needs_sandbox
async def test_an_editable_install_gives_the_views_code(project):
    async with environment_in(project) as environment:
        await say(environment, f"{sys.executable} -m venv --without-pip .venv")
        (next(project.glob(".venv/lib/python*/site-packages")) / "lib.pth").write_text(str(project / "src"))
        start, line = await environment.files.snapshot(None), ".venv/bin/python -c 'import lib; print(lib.X)'"
        put(project, {"src/lib.py": "X = 'new'\n"})
        assert await say(environment, line) == "new\n"
        async with environment.view(start) as view:
            assert await say(view, line) == "old\n"


@needs_sandbox
async def test_a_view_hides_and_guards_what_the_workspace_does(project, mode, tmp_path):
    if mode == "off":
        pytest.skip("nothing is guarded without a sandbox")
    put(project, {".env": "TOKEN=secret", ".venv/lib/.env": "TOKEN=secret", "hidden/t": "secret"})
    granted = put(tmp_path / "granted", {"cache": "warm\n"})
    async with environment_in(project, rules=Rules(deny=["read(hidden/**)"]), writable=[granted]) as environment:
        start = await environment.files.snapshot(None)
        (project / ".env").unlink()
        before = contents(project) | contents(granted)
        async with environment.view(start) as view:
            assert "secret" not in await say(view, "cat .env .venv/lib/.env hidden/t")
            assert await say(view, f"cat {granted}/cache") == "warm\n"
            await say(view, f"touch .git/new .venv/lib/new {granted}/new")
        assert contents(project) | contents(granted) == before


@needs_sandbox
async def test_a_view_can_be_without_the_network(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        async with environment_in(project, network=True) as environment:
            start = await environment.files.snapshot(None)
            for network in (True, False):
                async with environment.view(start, network=network) as view:
                    assert ((await view.commands.run(line, 60)).status == 0) == network


@needs_sandbox
async def test_a_folder_that_becomes_a_link_shows_nothing_from_outside(project, mode, tmp_path):
    outside = put(tmp_path / "outside", {"lib/1": "secret"})
    async with environment_in(project, mode) as outer, outer.view(await outer.files.snapshot(None)) as view:
        assert ".venv" not in await say(view, "ls -l /proc/$$/fd; true")
        job, _ = await view.commands.start("cat .venv/lib/1", 60)
        await job.wait(60)
        assert (job.read(), await say(view, "cat .venv/lib/1")) == ("package\n", "package\n")
        await say(outer, f"mv .venv moved; ln -s {outside} .venv")
        assert "secret" not in await say(view, "cat .venv/lib/1")
        with suppress(OSError):
            assert await read(view, ".venv/lib/1") != b"secret"
