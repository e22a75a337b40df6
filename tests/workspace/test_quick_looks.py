"""Quick looks go by the kernel's reports. They must give what a walk gives, and a walk must mend what they miss."""

import errno
import mmap
import os
import random
import shutil
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from quintet.files import watcher
from quintet.files.snapshots import recording, rescan, scan, undoing
from quintet.files.snapshots.history import Snapshots
from quintet.files.snapshots.journal import Author
from tests.security.kit import put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_WORKSPACE", 0)


class Run:
    """A run's looks, as the ToolActor takes them."""

    def __init__(self, root):
        self.root, self.baseline = root, None
        self.restart()
        self.baseline = self.look(True)
        self.look(False)

    def restart(self):
        self.snapshots = Snapshots(str(self.root), self.root.with_name("data"), [], [])

    def do(self, job, *arguments):
        return self.snapshots.do(job, arguments)

    def look(self, acting, quick=True):
        time.sleep(0.03)  # file times move in ticks
        snapshot = self.do(recording.look, self.baseline, Author("s", "r"), acting, float("inf"), quick)
        time.sleep(0.03)
        return snapshot

    def undo(self):
        self.do(recording.settle)
        return self.do(undoing.undo, undoing.Selection("s", 0), False).files.restored


@pytest.fixture
def run(root):
    put(root, {"src/a": "a", "tests/b": "b", "deep/er/c": "c", "live.db": "0", "__pycache__/x": ""})
    run = Run(root)
    yield run
    run.snapshots.close()


def write_unreported(path, text):
    os.link(path, link := path.parents[1] / "__pycache__/link")
    link.write_text(text)
    link.unlink()


def shuffle(root, draw):
    def place():
        return root.joinpath(*draw.choices(["x", "y", "out", "node_modules", "z.log", ".git"], k=draw.randint(1, 3)))

    path, other = draw.choice([*sorted(root.rglob("*")), place()]), place()
    with suppress(OSError):
        other.parent.mkdir(parents=True, exist_ok=True)
        draw.choice([
            lambda: other.write_text(str(draw.random())),
            lambda: path.is_symlink() or path.write_text(str(draw.random())),
            lambda: path.rename(other),
            lambda: path.rename(other),
            lambda: shutil.rmtree(path),
            path.unlink,
            other.mkdir,
            lambda: path.is_symlink() or path.chmod(draw.choice([0o700, 0o755])),
            lambda: other.symlink_to("nowhere"),
        ])()  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
def test_a_quick_look_gives_the_trees_of_a_walk(root, tmp_path, seed):
    put(root, {".gitignore": "out/\nnode_modules/\n*.log\n"})
    draw = random.Random(seed)
    quick, walker = (Snapshots(str(root), tmp_path / name, [], ["out/x/*"]) for name in "ab")
    with closing(quick), closing(walker):
        baselines = quick.do(Snapshots.baseline, [True]), walker.do(Snapshots.baseline, ())
        for step in range(50):
            for _ in range(draw.randint(0, 6)):
                shuffle(root, draw)
            seen = quick.snapshot(baselines[0], step % 20 < 19), walker.snapshot(baselines[1])
            assert quick.was_quick == (step % 20 < 19)
            assert (seen[0][16:], quick.whole_tree) == (seen[1][16:], walker.whole_tree)
            assert set(quick.watch.watcher) == set(walker.listings)
    assert quick.watch.watcher not in {owner for owners in watcher._queue.owners.values() for owner, _ in owners}


def test_a_quick_look_enters_only_the_folders_on_the_way(root, run, monkeypatch):
    entered, open_subfolder = [], scan.open_subfolder
    monkeypatch.setattr(scan, "open_subfolder", lambda *given: entered.append(given[2]) or open_subfolder(*given))
    before = run.look(True)
    put(root, {"deep/er/c": "new"})
    assert run.look(False) != before
    assert entered == ["deep/", "er/"]


@pytest.mark.parametrize("ending", ["verdict", "in a call", "crash"])
def test_what_quick_looks_missed_goes_to_whoever_wrote_it(root, run, ending):
    before = run.look(True)
    write_unreported(root / "tests/b", "the model's")
    assert run.look(False) == before
    write_unreported(root / "src/a", "the user's")
    if ending == "crash":
        run.snapshots.close()
        run.restart()
    else:
        run.look(ending == "in a call")
        assert run.look(False, quick=False) != before
    assert run.undo() == ("tests/b",)
    assert [(root / name).read_text() for name in ("src/a", "tests/b")] == ["the user's", "b"]


def test_a_file_tool_does_not_bury_a_change_that_was_missed(root, run):
    write_unreported(root / "src/a", "the user's")
    run.look(True)
    run.do(recording.write, run.baseline, "src/a", b"the model's")
    run.look(False)
    run.undo()
    assert (root / "src/a").read_text() == "the user's"


def test_hard_links_and_memory_maps_are_followed(root, run, tmp_path):
    def changed_by(action):
        before = run.look(True)
        action()
        return [change.path for change in run.snapshots.changes(before, run.look(False))]

    def through_a_map(path):
        with path.open("r+b") as file:
            (mapped := mmap.mmap(file.fileno(), 0))[0] = ord("m")
        return mapped

    assert changed_by(lambda: through_a_map(root / "deep/er/c").close()) == ["deep/er/c"]
    still_open = []
    assert changed_by(lambda: still_open.append(through_a_map(root / "live.db"))) == ["live.db"]
    assert changed_by(lambda: os.link(root / "src/a", root / "twin")) == ["twin"]
    os.link(root / "twin", tmp_path / "outside")
    assert changed_by(lambda: (tmp_path / "outside").write_text("new")) == ["src/a", "twin"]


@pytest.mark.parametrize("trouble", ["overflow", "no watches left", "over its share", "network", "root replaced"])
def test_without_the_kernels_word_it_walks(root, run, monkeypatch, trouble):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = run.look(True)
    if trouble == "overflow":
        for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
            os.utime(root / ("src/a" if n % 2 else "tests/b"))
    elif trouble == "no watches left":
        monkeypatch.setattr(watcher._Queue, "watch", refuse)
    elif trouble == "over its share":
        monkeypatch.setattr(watcher, "max_watches", lambda: 1)
    elif trouble == "network":
        monkeypatch.setattr(watcher, "_LOCAL", ())
        run.snapshots.watch.watcher._devices.clear()
    else:
        shutil.copytree(root.rename(root.with_name("old")), root)
    put(root, {"new/file": "1"})
    middle = run.look(True)
    assert not run.snapshots.was_quick
    assert [change.path for change in run.snapshots.changes(before, middle)] == ["new/file"]
    put(root, {"new/file": "2"})
    assert run.look(False) != middle
    assert run.snapshots.was_quick == (trouble in ("overflow", "root replaced"))
