"""Copies of a large workspace, which are layers over a base that they share."""

import os
import random
import shutil
import tempfile

import pytest
import trio

from quintet.environments import bases
from quintet.environments.bubblewrap import layers
from quintet.files.placement import Placement
from quintet.files.snapshots import base, checkout
from quintet.files.snapshots.history import Snapshots
from quintet.files.snapshots.journal import Author
from quintet.files.snapshots.object_store import tree_of
from quintet_actors.ports.commands import GrepQuery
from quintet_actors.state.checkpoint import TaskState
from tests.security.kit import environment_in, output_of, put, repository
from tests.security.test_caches import can_overlay

pytestmark = can_overlay
FILES = {".gitignore": "node_modules/\n*.local\n", "a/one": "1\n", "a/b/two": "2\n", "c/three": "3\n", "top": "top\n"}
LISTING = "find . -name .git -prune -o -type d -print -o -type l -printf '%p %l\n' -o -exec md5sum {} + | sort"


@pytest.fixture
def project(root, tmp_path, monkeypatch):
    monkeypatch.setattr(checkout, "MAX_COPIED_FILES", 0)
    monkeypatch.setattr(checkout, "MAX_COPIED_ENTRIES", 3)
    monkeypatch.setattr(tempfile, "tempdir", str(put(tmp_path / "scratch", {"other": ""})))
    return put(repository(root, FILES), {f"node_modules/p/{n}.js": "needle\n" for n in range(5)})


def all_bases(tmp_path):
    return [path.parent for path in tmp_path.glob("scratch/*/origin")]


def written(copy):
    source = copy.files.placement.source
    return {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}


def isolated(environment, plain=False):
    return environment.isolated(TaskState(), Author(), plain=plain)


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


def change(root, draw):
    """A random write, removal or link, in which files and folders take each other's places."""
    path = root.joinpath(*draw.choices(["a", "b", "c", "top"], k=draw.randint(1, 3)))
    for step in (*reversed(path.relative_to(root).parents), path.relative_to(root)):
        if (place := root / step).is_symlink() or place.is_file():
            place.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if (kind := draw.randrange(5)) > 0:
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == 1:
            path.symlink_to(draw.choice(["/etc", "../a", "missing"]))
        elif kind == 2:
            path.mkdir()
        else:
            path.with_suffix(draw.choice(["", "", ".local"])).write_text(str(draw.randrange(3)))


async def test_copies_share_one_base_and_hold_only_what_differs(project, tmp_path):
    await trio.sleep(0.1)  # a file that is newer than this is written again
    async with environment_in(project) as workspace, isolated(workspace) as first:
        put(project, {"a/one": "the user's\n"})
        async with isolated(workspace) as second:
            assert await output_of(first.commands, "echo mine >> top; cat a/one top") == "1\ntop\nmine\n"
            assert await output_of(second.commands, "cat a/one top") == "the user's\ntop\n"
            assert (written(first), written(second), len(all_bases(tmp_path))) == ({"top"}, {"a/one"}, 1)
    assert os.listdir(tmp_path / "scratch") == ["other"]


@pytest.mark.parametrize("seed", range(4))
async def test_a_copy_shows_the_workspace_and_its_snapshot_finds_what_a_walk_does(project, seed):
    draw = random.Random(seed)
    async with environment_in(project) as workspace:
        for _ in range(4):
            async with isolated(workspace) as copy:
                assert await output_of(copy.commands, LISTING) == await output_of(workspace.commands, LISTING)
                baseline, merged = await copy.files.snapshot(None), copy.files.placement.merged
                for _ in range(4):
                    change(merged, draw)
                    walker = Snapshots(str(merged), await workspace.files.directory(), [], [], is_copy=True)
                    walked = walker.do(Snapshots.snapshot, [baseline])
                    walker.close()
                    assert tree_of(await copy.files.snapshot(baseline)) == tree_of(walked)
            for _ in range(3):
                change(project, draw)


async def test_a_file_that_was_changed_and_changed_back_is_newer_than_what_was_built_from_it(project):
    await trio.sleep(0.1)
    async with environment_in(project) as workspace:
        async with isolated(workspace):
            pass
        await trio.sleep(0.02)
        put(project, {"built.local": "from other contents", "a/one": FILES["a/one"]})
        await trio.sleep(0.02)
        async with isolated(workspace) as copy:
            assert await output_of(copy.commands, "find a c -type f -newer built.local") == "a/one\n"


async def test_the_file_tools_and_the_commands_see_each_others_work(project):
    async with environment_in(project) as workspace, isolated(workspace) as copy:
        baseline, reader = await copy.files.snapshot(None), await copy.files.reader()
        line = f"cat a/new; rm -r c node_modules/p/0.js; mv a/b a/d; ln -s {project}/a/one link; ln -s /etc out"
        assert "No such file" in await output_of(copy.commands, line)
        await copy.files.write(baseline, "a/new", b"needle\n")
        assert await output_of(copy.commands, "cat a/new") == "needle\n"
        assert (reader.entries("a"), reader.info("node_modules/p/0.js")) == ((["d"], ["new", "one"]), None)
        assert (reader.locate("link"), reader.resolve("out/hosts")) == ("a/one", "/etc/hosts")
        assert (await copy.files.find("", "**/t*", 9))[0] == ["top", "a/d/two"]
        found = await copy.commands.grep(GrepQuery(pattern="^(needle|2)$", start="."), 60)
        assert [line.path for line in found.lines] == ["a/d/two", "a/new"]


async def test_a_job_serves_the_commands_of_its_copy(project):
    async with environment_in(project) as workspace, isolated(workspace) as copy:
        job, reachable = await copy.commands.start("exec python3 -u -m http.server -b 127.0.0.1 8123", 60)
        line = "exec 3<>/dev/tcp/127.0.0.1/8123 && printf 'GET /c/three HTTP/1.0\r\n\r\n' >&3 && tail -n 1 <&3"
        while (said := await output_of(copy.commands, line)) != "3\n":
            assert reachable and copy.commands.has_jobs, (said, job.read())  # noqa: PT018


async def test_a_base_that_is_far_behind_or_long_unused_is_removed(project, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_DIFFERENCES", 6)
    async with environment_in(project) as workspace:
        async with isolated(workspace):
            (old,) = all_bases(tmp_path)
        put(project, {f"more/{n}": "" for n in range(7)})
        async with isolated(workspace) as copy:
            await until(lambda: not old.exists())
            assert (await output_of(copy.commands, "ls more | wc -l"), len(all_bases(tmp_path))) == ("7\n", 1)
            monkeypatch.setattr(bases, "IDLE_SECONDS", 0)
        await until(lambda: not all_bases(tmp_path))


async def test_a_copy_is_a_plain_folder_for_outside_code_and_where_layers_cannot_be_mounted(project, monkeypatch):
    async with environment_in(project) as workspace:
        async with isolated(workspace, plain=True) as copy:
            assert written(copy) == set(FILES)
        monkeypatch.setattr(layers, "OUTER", (*layers.OUTER, "--bind", "/missing", "/missing"))
        async with isolated(workspace) as copy:
            assert written(copy) > {*FILES, "node_modules/p/0.js"}
            assert await output_of(copy.commands, "cat top node_modules/p/0.js") == "top\nneedle\n"


async def test_a_copy_follows_the_packages_that_the_user_upgrades(project):
    site = ".venv/lib/python3.11/site-packages"
    put(project, {".gitignore": "node_modules/\n.venv/\n"} | {f"{site}/p/{n}.py": "old\n" for n in range(5)})
    async with environment_in(project) as workspace, isolated(workspace) as copy:
        for folder, name in ("node_modules", "0.js"), (site, "0.py"):
            line = f"cat {folder}/p/{name} {folder}/q/{name}; ls {folder}/p"
            assert "No such file" in await output_of(copy.commands, line)
            shutil.rmtree(project / folder / "p")
            put(project / folder, {f"p/{name}": "new\n", f"q/{name}": "added\n"})
            assert await output_of(copy.commands, line) == f"new\nadded\n{name}\n"


@pytest.mark.parametrize("seed", range(3))
def test_links_resolve_in_a_copy_as_they_would_at_its_own_path(tmp_path, seed):
    draw, root = random.Random(seed), tmp_path.resolve() / "root"
    put(root, {"a/b/file": ""})
    for link in ("up", "a/b/up", "a/side"):
        (root / link).symlink_to(draw.choice(["..", "../..", "b", f"{root}/a/b", "/etc", "missing/x"]))
    names = ["a", "b", "up", "side", "..", "file", "root"]
    paths = [root.joinpath(*draw.choices(names, k=draw.randint(0, 5))) for _ in range(300)]
    wanted = list(map(os.path.realpath, paths))
    placement = Placement(root, root.rename(root.with_name("copy")))
    assert [str(placement.resolve(path)) for path in paths] == wanted


async def test_a_secret_that_the_user_adds_to_a_layered_folder_is_hidden(project):
    put(project, {".gitignore": "data/\n"} | {f"data/deep/{n}": "" for n in range(5)})
    async with environment_in(project) as workspace, isolated(workspace) as copy:
        assert await output_of(copy.commands, "touch data/deep/mine; echo x > data/.env; cat data/.env") == "x\n"
        put(project, {"data/deep/.env": "TOKEN=secret", "data/deep/plain": "shown\n"})
        said = await output_of(copy.commands, "cat data/.env data/deep/plain data/deep/.env")
        assert said.startswith("x\nshown\n# The sandbox hides")


async def test_a_secret_in_a_layered_folder_is_named_once(project):
    put(project, {".gitignore": "data/\n", "data/.env": "TOKEN=secret"} | {f"data/{n}": "" for n in range(5)})
    async with environment_in(project) as workspace, isolated(workspace) as copy:
        assert "withholds these files: data/.env. " in await output_of(copy.commands, "false")
