"""Making and reading trees of files, for the tests of snapshots and file tools."""

import os
import shutil
import stat
import subprocess

import pytest

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def git(root, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return os.fsdecode(subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True).stdout)


def contents(root):
    """Every file and link with its mode and bytes, read without any of Quintet's code."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(folder, name) for name in folders + names):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[os.path.relpath(path, root)] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = (mode, file.read())
    return found


async def changed(folder, baseline):
    return {change.path: change.kind for change in await folder.changes(baseline, await folder.snapshot(baseline))}
