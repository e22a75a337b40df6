"""Interleave runs, a user's edits, kills, a full disk, undo and redo on real files, and look for a lost byte.

python -m tests.workspace.losses [--seeds 2000] [--first 0]

Only the model is scripted. A kill is a SIGKILL at a random file operation, and a full disk is a file size limit.
Each line that the user writes is unique. It holds that
- one `undo --all` leaves each such line on disk (in the workspace, or where undo saves what it skips),
  unless the user removed it;
- undo takes back all of a run, also of one that was cut off, and nothing that the user did meanwhile or afterwards;
- `git apply` of the patch, and redo, each lead from there to the files as they were before the undo.
"""

import argparse
import gc
import math
import os
import pickle
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import trio

import quintet
from quintet.files.snapshots import borrowed, drafts, rescan
from quintet.testing import ScriptedModel, call, finish
from tests.workspace.trees import contents, git

FOLDERS = ["", "", "src/", "src/deep/", "lib/", "uploads/"]
NAMES = ["a", "b", "c d", "dev.db", os.fsdecode(b"caf\xe9")]
USERS_LINE = re.compile(rb"user \d+\n")


def is_ignored(path):
    return path.startswith("uploads/") or path.endswith(".db")


class Story:
    """One seed. It is saved before each step, since the process that tells it may be killed."""

    def __init__(self, folder, seed):
        self.folder, self.root, self.dice = folder, folder / "work", random.Random(seed)
        self.owed, self.counts, self.number, self.log = set(), Counter(), 0, []
        self.start = self.marker = self.watchdog = None
        self.steps = ["user"] * 6
        for _ in range(self.dice.randint(3, 6)):
            step = self.dice.choice(["run", "run", "run", "user", "user", "undo", "undo", "redo", "prune"])
            trouble = self.dice.choice(["", "", "", "", " killed", " full"]) if step in ("run", "undo", "redo") else ""
            self.steps += [step + trouble, *(["audit"] if step == "run" and self.dice.random() < 0.5 else [])]
        self.steps.append("reckon")
        if seed % 3 == 0:
            self.steps.insert(5, "commit")
            self.steps.insert(-2, "drop_repository")
        self.root.mkdir()
        (self.root / ".gitignore").write_text("*.db\n/uploads/\n")

    def save(self):
        (self.folder / "story.new").write_bytes(pickle.dumps(self))
        (self.folder / "story.new").replace(self.folder / "story")

    def change(self, who):
        """Write, append, delete, or move a file or a folder."""
        dice, self.number = self.dice, self.number + 1
        there = sorted(name for name in contents(self.root) if name.rpartition("/")[2] in NAMES)
        other = self.root / (dice.choice(FOLDERS) + dice.choice(NAMES))
        path = self.root / dice.choice(there) if there and dice.random() < 0.7 else other
        line = b"%s %d\n" % (who.encode(), self.number)
        filler = dice.choice([b"", b"", b"", b"\xe9\r\n", b"\0\n", dice.randbytes(150_000) + b"\n"])
        action = dice.choice(["write", "write", "append", "append", "delete", "move", "move folder"])
        self.log.append(f"{who}: {action} {path.relative_to(self.root)!a} ({other.relative_to(self.root)!a})")
        before = self.users_lines()
        with suppress(OSError):
            other.parent.mkdir(parents=True, exist_ok=True)
            if action == "delete":
                path.unlink()
            elif action == "move":
                path.rename(other)
            elif action == "move folder" and path.parent != self.root:
                path.parent.rename(self.root / dice.choice(FOLDERS[2:]))
            else:
                with path.open("wb" if action == "write" else "ab") as file:
                    file.write(filler + line)
        if who == "user":
            self.owed = (self.owed - (before - (now := self.users_lines()))) | (now & {line})
            self.start = None

    def users_lines(self, *more):
        files = [file for folder in (self.root, *more) for file in contents(folder).values()]
        return {line for _, data in files for line in USERS_LINE.findall(data)}

    async def tell(self):
        """Take steps until one is cut off, or the last is done."""

        @quintet.tool
        async def act() -> str:
            (self.root / self.marker).touch()
            for _ in range(self.dice.randint(1, 3)):
                self.change("model")
            return str(self.number)

        async with quintet.open_host(self.folder / "store.db") as self.host:
            self.options = {"tools": [act], "builtin_tools": (), "sandbox": "off", "model": ScriptedModel([])}
            with suppress(quintet.ConfigError):
                await self.host.create_session(self.root, id="s", **self.options)
            while self.steps:
                step, _, trouble = self.steps.pop(0).partition(" ")
                self.log.append(f"{step} {trouble}")
                self.session = await self.host.open_session("s", **self.options)
                if trouble:
                    self.arrange(trouble)
                with suppress(*([quintet.WorkspaceError, quintet.StoreError] if trouble == "full" else [])):
                    await getattr(self, step)()
                if trouble:
                    self.die(f"{step} {trouble}" if self.was_cut_off(trouble) else "")
                self.counts[step] += 1
        self.save()

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name not in ("host", "session", "options")}

    def arrange(self, trouble):
        self.hit, self.dying = False, False
        if trouble == "full":
            size = max(file.stat().st_size for file in self.folder.rglob("*.db*"))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + self.dice.randrange(200_000), resource.RLIM_INFINITY))
            return
        last, seen, step = self.dice.randrange(200 if self.log[-1] == "run killed" else 25), count(), self.log[-1]

        def hook(event, arguments):
            if event in ("open", "os.rename", "os.remove", "os.chmod") and not self.thinking and next(seen) == last:
                self.die(step)

        self.thinking = False
        sys.addaudithook(hook)

    def was_cut_off(self, trouble):
        return trouble == "full" and not self.hit

    def die(self, counted):
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        self.thinking, self.counts[counted] = True, self.counts[counted] + 1
        self.watchdog = getattr(self.host.resources.processes._watchdog, "pid", None)
        self.save()
        os.kill(os.getpid(), signal.SIGKILL)

    async def user(self):
        self.change("user")

    async def commit(self):
        for command in ("init -q", "add -A", "commit -qm all"):
            git(self.root, *command.split())

    async def drop_repository(self):
        shutil.rmtree(self.root / ".git")

    async def run(self):
        def think(prompt):
            self.thinking = True
            if self.dice.random() < 0.25:
                self.change("user")
            self.thinking = False
            return call("act") if next(turns) else finish()

        self.thinking, self.number = True, self.number + 1
        self.marker, self.start = f"run-{self.number}", contents(self.root)
        self.thinking, turns = False, count(self.dice.randint(1, 3), -1)
        session = await self.host.open_session("s", **self.options | {"model": ScriptedModel([think] * 4)})
        result = await session.run("Change things.")
        self.hit = result.reason == "completed"
        assert not result.error or resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY, result

    async def undo(self):
        self.log.append(str(await self.session.undo(self.dice.choice([1, 1, 2, None]))))
        self.hit = True

    async def redo(self):
        self.log.append(str(await self.session.redo()))
        self.hit = True

    async def prune(self):
        await self.host.prune()

    async def audit(self):
        """Undo the run that has just ended, and come back by its patch and by redo."""
        if not (self.root / self.marker).exists():
            assert self.start in (None, contents(self.root))
            return
        (later := self.root / f"after-{self.marker}").write_text("mine")
        end, patch = contents(self.root), await self.session.patch()
        self.log.append(str(undone := await self.session.undo()))
        start = contents(self.root)
        assert start.pop(later.name, None), "undo removed a later file"
        assert not [name for name in start if ".quintet-" in name]
        if self.start is not None:
            assert (undone.skipped, start) == ((), self.start)
        if not undone.skipped:
            copy = shutil.copytree(self.root, self.folder / f"copy-{self.marker}")
            applied = subprocess.run(["git", "apply"], input=patch, cwd=copy, capture_output=True)
            assert applied.returncode == 0, applied.stderr
            patched = _not_ignored(contents(copy))
            assert patched.items() >= _not_ignored(end).items()
            assert patched.keys() <= end.keys() or self.start is None  # the user may have removed a file of the run's
            self.counts["patch"] += 1
        assert (await self.session.redo()).restored == undone.restored
        assert contents(self.root) == end

    async def reckon(self):
        self.log.append(str(await self.session.undo(None)))
        lost = self.owed - self.users_lines(*self.folder.glob("store.db.d/*/saved"))
        assert not lost, lost
        assert not [name for name in contents(self.root) if ".quintet-" in name]
        self.counts["user's line"] += len(self.owed)


def _not_ignored(files):
    return {path: file for path, file in files.items() if not is_ignored(path)}


def _is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def play(seed):
    """The counts of what happened, or None after printing what went wrong."""
    borrowed.MIN_INDEX_BYTES, drafts.MIN_DRAFTS = 0, 1 if seed % 5 == 0 else 64
    rescan.SMALL_WORKSPACE = 0 if seed % 4 else math.inf  # every fourth seed has no quick looks
    with tempfile.TemporaryDirectory() as name:
        story = Story(Path(os.path.realpath(name)), seed)
        while story.steps:
            if not (child := os.fork()):
                try:
                    trio.run(story.tell)
                except BaseException:
                    print(f"Seed {seed}:", *story.log, traceback.format_exc(), sep="\n", flush=True)
                    os._exit(1)
                os._exit(0)
            if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) > 0:
                return None
            story = pickle.loads((story.folder / "story").read_bytes())
            while _is_alive(story.watchdog):
                time.sleep(0.005)
            time.sleep(0.011 if story.steps else 0)  # file times move in ticks
        return story.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:  # so that no child has to import anything
        story = Story(Path(os.path.realpath(name)), 0)
        story.steps = ["run", "audit", "prune"]
        trio.run(story.tell)
    gc.freeze()
    played = {seed: play(seed) for seed in range(arguments.first, arguments.first + arguments.seeds)}
    failed, totals = [seed for seed in played if played[seed] is None], sum(filter(None, played.values()), Counter())
    counted = ", ".join(f"{what}: {number}" for what, number in sorted(totals.items()) if what)
    print(f"{len(played)} seeds, of which these failed: {failed}. {counted}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
