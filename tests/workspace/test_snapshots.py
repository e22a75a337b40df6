import os
import random
import runpy
import shutil
import subprocess
import sys
import time

import pytest
import trio

from quintet import WorkspaceError
from quintet.files.snapshots import entries, scan, unchanged, worker
from quintet.files.snapshots.history import Snapshots
from quintet.files.snapshots.object_store import digest_of
from quintet.files.workspaces import Workspaces
from tests.workspace.runs import a_run, redo, undo
from tests.workspace.trees import changed, contents, git, needs_git, put


async def test_ids_are_equal_exactly_when_the_files_are(root, workspaces):
    put(root, {"a.py": "one", "src/b.py": "two"})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        (root / "empty").mkdir()
        (root / "a.py").touch()
        assert await folder.snapshot(baseline) == baseline
        put(root, {"a.py": "1", "src/new/c.py": ""})
        (root / "src/b.py").unlink()
        assert await changed(folder, baseline) == {"a.py": "modified", "src/b.py": "deleted", "src/new/c.py": "added"}
        put(root, {"a.py": "one", "src/b.py": "two"})
        shutil.rmtree(root / "src/new")
        assert await folder.snapshot(baseline) == baseline


@pytest.mark.parametrize("settled", [False, True])
async def test_an_edit_that_keeps_size_and_modification_time_is_seen(root, workspaces, settled):
    put(root, {"a.py": "a - b"})
    await trio.sleep(0.05 * settled)
    async with workspaces.open(root) as folder:
        baseline, before = await folder.snapshot(None), (root / "a.py").stat()
        put(root, {"a.py": "a + b"})
        os.utime(root / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert await changed(folder, baseline) == {"a.py": "modified"}


async def test_a_recent_file_is_read_again_even_if_its_status_is_the_same(root, workspaces, monkeypatch):
    monkeypatch.setattr(scan, "_identity", lambda status: (status.st_size, status.st_ino))
    monkeypatch.setattr(scan, "FINE_TICK_NS", 60 * 10**9)
    put(root, {"a.py": "a - b"})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"a.py": "a + b"})
        assert await changed(folder, baseline) == {"a.py": "modified"}


async def test_a_later_run_reads_only_what_changed(root, workspaces, monkeypatch):
    put(root, {"a": "1", "b": "2"})
    monkeypatch.setattr(scan, "COARSE_TICK_NS", scan.FINE_TICK_NS)
    await trio.sleep(0.05)
    async with workspaces.open(root) as folder:
        await folder.snapshot(None)
    put(root, {"b": "3"})
    opened, open_in = [], entries.disk.open_in
    monkeypatch.setattr(entries.disk, "open_in", lambda fd, name: opened.append(name) or open_in(fd, name))
    async with workspaces.open(root) as folder:
        await folder.snapshot(None)
    assert opened == ["b"]


async def test_modes_and_links_count_and_links_are_not_followed(root, workspaces, tmp_path):
    put(tmp_path, {"root/run.sh": "", "outside/x": "1"})
    (root / "out").symlink_to(tmp_path / "outside")
    (root / "link").symlink_to("nowhere")
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(tmp_path, {"outside/x": "2"})
        (root / "run.sh").chmod(0o700)
        (root / "link").unlink()
        (root / "link").symlink_to("link")
        assert await changed(folder, baseline) == {"link": "modified", "run.sh": "modified"}


@pytest.mark.skipif(sys.platform == "darwin", reason="its file system takes only UTF-8 names")
async def test_odd_names_and_pipes_do_no_harm(root, workspaces):
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {os.fsdecode(b"caf\xe9"): "", os.fsdecode(b"caf\xe8"): "", "a b\nc": "", "é": ""})
        os.mkfifo(root / "pipe")
        assert list(await changed(folder, baseline)) == ["a b\nc", "caf\\xe8", "caf\\xe9", "é"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
async def test_what_cannot_be_read_does_not_fail_a_snapshot(root, workspaces):
    put(root, {"secret": "1", "closed/a": "1"})
    for name in ("secret", "closed"):
        (root / name).chmod(0o200)
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"secret": "22"})
        (root / "closed").chmod(0o700)
        assert await changed(folder, baseline) == {"closed/a": "added", "secret": "modified"}


async def test_caches_and_quintets_own_files_are_not_seen(root):
    async with Workspaces(root / "data", [root / "store.db"]).open(root, ["**"]) as folder:
        baseline = await folder.snapshot(None)
        put(root, dict.fromkeys(["store.db", "t/__pycache__/a.pyc", ".pytest_cache/v", "node_modules/.cache/x"], ""))
        put(root, {"t/store.db": ""})
        assert await changed(folder, baseline) == {"t/store.db": "added"}
    assert (root / "data").stat().st_mode & 0o777 == 0o700


LOGGING = """
import pathlib, sys, time, trio
from quintet.files.workspaces import Workspaces
async def main():
    async with Workspaces(pathlib.Path("../data")).open(pathlib.Path.cwd()) as folder:
        baseline = await folder.snapshot(None)
        print("a line", flush=True)
        while not pathlib.Path("out.log").read_text():
            time.sleep(0.01)
        sys.exit(await folder.snapshot(baseline) != baseline)
trio.run(main)
"""


@pytest.mark.parametrize("redirection", ["> out.log", *["| cat | tee out.log"] * (sys.platform == "linux")])
def test_redirected_output_is_not_a_change(root, redirection):
    line = f'set -o pipefail; "$0" -c "$1" {redirection}'
    assert subprocess.run(["bash", "-c", line, sys.executable, LOGGING], cwd=root, capture_output=True).returncode == 0


@needs_git
async def test_committing_hides_nothing_and_git_is_left_alone(root, workspaces):
    put(root, {"a": "1", "inner/b": "1"})
    git(root, "init")
    git(root / "inner", "init")
    git(root, "add", "a")
    before = contents(root / ".git")
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        assert contents(root / ".git") == before
        put(root, {"a": "2", "inner/b": "2"})
        git(root, "commit", "-am", "x")
        assert await changed(folder, baseline) == {"a": "modified", "inner/b": "modified"}


@needs_git
async def test_no_program_that_the_workspace_names_is_run(root, workspaces, monkeypatch):
    put(root, {"bin/git": f"#!/bin/sh\n: > {root}/ran\n", ".gitattributes": "* filter=x", "a": "1"})
    (root / "bin/git").chmod(0o755)
    for command in (
        ["init"],
        ["add", "."],
        *(["config", k, f"{root}/bin/git"] for k in ("core.fsmonitor", "filter.x.clean")),
    ):
        git(root, *command)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
        async with workspaces.open(root) as folder:
            await folder.snapshot(None)
    assert not (root / "ran").exists()
    git(root, "status")
    assert (root / "ran").exists()


async def test_snapshots_outlive_the_folder_that_took_them(root, workspaces, either_worker):
    put(root, {".gitignore": "*.log"})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
    put(root, {".gitignore": "*.py", "a.py": "", "a.log": ""})
    async with workspaces.open(root) as folder:
        assert await changed(folder, baseline) == {".gitignore": "modified", "a.py": "added"}


def test_skipping_quiet_folders_gives_the_tree_of_a_full_walk(root, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "FINE_TICK_NS", 11_000_000)
    draw = random.Random(1)
    quick, plain = (Snapshots(str(root), tmp_path / name, [], []) for name in "ab")
    quick.may_fork = True
    baselines = [history.do(Snapshots.baseline, ()) for history in (quick, plain)]
    for step in range(40):
        path = root.joinpath(*draw.choices("xy", k=draw.randint(1, 3)))
        put(path, {draw.choice("fg"): str(step % 3)})
        if draw.random() < 0.3:
            path.rename(path.with_name(f"moved{step}"))
        time.sleep(0.012 * (step % 2))
        ids = [history.do(Snapshots.snapshot, [b]) for history, b in zip((quick, plain), baselines, strict=True)]
        assert len({each.partition(".")[2] for each in ids}) == 1
    quick.close()
    plain.close()


async def test_a_large_workspace_is_read_by_a_child_that_cancellation_ends(root, workspaces):
    put(root, {"seed": ""})
    for n in range(2 * unchanged.FILES_PER_FORK // 100):
        (root / str(n)).mkdir()
        for k in range(100):
            os.link(root / "seed", root / f"{n}/{k}")
    await trio.sleep(0.05)
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        child = folder._parts.worker._child
        for name in ("7/7", "8/8"):
            put(root, {name + ".new": ""})
        assert await changed(folder, baseline) == {"7/7.new": "added", "8/8.new": "added"}
        with trio.move_on_after(0.002):
            while True:
                await folder.snapshot(baseline)
        assert child.returncode is not None
        assert len(await changed(folder, baseline)) == 2
        folder._parts.worker._child.kill()
        with pytest.raises(WorkspaceError, match="process"):
            await folder.snapshot(baseline)


async def test_a_small_workspace_keeps_no_child_after_one_heavy_job(root, workspaces, monkeypatch):
    monkeypatch.setattr(worker, "THREAD_ALLOWANCE", 500)
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"heavy": bytes(1 << 20)})
        await trio.sleep(0.05)
        final = await folder.snapshot(baseline)
        monkeypatch.setattr(sys, "executable", "/missing")
        assert await folder.snapshot(baseline) == final
        put(root, {"heavy": bytes(2 << 20)})
        with pytest.raises(WorkspaceError, match="process"):
            await folder.snapshot(baseline)


def test_the_child_gets_no_key_and_imports_nothing_from_the_workspace(root, monkeypatch):
    put(root, {"planted.py": "def main(): pass"})
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    monkeypatch.syspath_prepend(root)
    planted = runpy.run_module("planted")["main"]
    planted.__module__ = "planted"
    for workspace, status in ((root, 1), (root.parent / "elsewhere", 0)):
        argv, env = worker.python_calling(planted, str(workspace))
        assert subprocess.run(argv, env=env, cwd=root, capture_output=True).returncode == status
        assert "hush" not in env.values()


def limit_pages(history, pages):
    history.objects.rows(f"PRAGMA max_page_count = {pages}")


async def test_a_full_disk_is_one_error_and_undo_works_once_there_is_room(root, workspaces):
    put(root, {"a": "1"})
    noise = random.Random(0).randbytes(200_000)

    async def fill_the_disk():
        async with a_run(workspaces, root) as run, run.call():
            put(root, {"a": "2", "big": noise})
            await run.files.do(limit_pages, 1)

    with pytest.raises(WorkspaceError, match="full"):
        await fill_the_disk()
    await trio.sleep(0.05)
    put(root, {"mine": "later"})
    assert (await undo(workspaces, root)).restored == ("a", "big")
    await redo(workspaces, root)
    assert (root / "big").read_bytes() == noise


async def test_a_missing_or_endlessly_deep_workspace_is_one_error(root, workspaces):
    put(root, {"d/" * 220 + "f": ""})
    for place, cause in ((root, "deep"), (root / "missing", "No such")):
        async with workspaces.open(place) as folder:
            with pytest.raises(WorkspaceError, match=cause):
                await folder.snapshot(None)


def stored(history, data):
    return history.objects.get(digest_of(data)) == data


async def test_pruning_keeps_what_is_named_and_what_is_in_use(root, workspaces):
    draw = random.Random(0)
    put(root, {"a": (first := draw.randbytes(100_000))})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"a": draw.randbytes(100_000)})
        between = await folder.snapshot(baseline)
        put(root, {"a": "last"})
        final = await folder.snapshot(baseline)
        assert await workspaces.prune(needing()) == 0
    assert await workspaces.prune(needing(baseline, final)) > 90_000
    async with workspaces.open(root) as folder:
        with pytest.raises(WorkspaceError, match="pruned"):
            await folder.changes(baseline, between)
        assert await folder.do(stored, first)
    assert await workspaces.prune(needing()) > 90_000
    assert not list(workspaces.data_dir.iterdir())


async def test_declared_paths_are_looked_up_on_disk(root, workspaces, tmp_path):
    put(tmp_path, {"root/.gitignore": "*.md", "root/a.md": b"x" * (2**20 - 3) + b"one\r\ntwo", "outside": ""})
    (root / "link").symlink_to(tmp_path / "outside")
    async with workspaces.open(root) as folder:
        found = await folder.inspect("./a.md", ["one\ntwo", "three"])
        assert (found.exists, found.missing, found.problem) == (True, ("three",), "")
        assert (await folder.inspect("b.md", ["x"])).missing == ("x",)
        for path in ("../outside", "link", "", "a\0"):
            assert (await folder.inspect(path)).problem


def needing(*snapshots):
    async def needed():
        return snapshots

    return needed


async def test_pruning_spares_a_run_that_ends_while_the_store_is_read(root, workspaces):
    taken = []

    async def needed():
        async with workspaces.open(root) as folder:
            taken.append(await folder.snapshot(None))
        return []

    put(root, {"a": "0"})
    assert await workspaces.prune(needed) == 0
    async with workspaces.open(root) as folder:
        assert await folder.snapshot(taken[0]) == taken[0]


@needs_git
@pytest.mark.parametrize("where", [".gitignore", "a/.gitignore", ".git/info/exclude"])
async def test_each_baseline_sees_the_tracked_files_that_a_list_names_by_then(root, workspaces, where):
    put(root, {"a/first.gen": "1", "a/second.gen": "1"})
    for command in ("init -q", "add a/first.gen"):
        git(root, *command.split())

    async def seen():
        async with workspaces.open(root) as files:
            baseline = await files.snapshot(None)
            put(root, dict.fromkeys(("a/first.gen", "a/second.gen"), baseline))
            return [change.path for change in await files.changes(baseline, await files.snapshot(baseline))]

    assert await seen() == ["a/first.gen", "a/second.gen"]
    put(root, {where: "*.gen\n"})
    assert await seen() == await seen() == ["a/first.gen"]
    git(root, "add", "-f", "a/second.gen")
    assert await seen() == ["a/first.gen", "a/second.gen"]
