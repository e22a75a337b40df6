"""Folders, repositories and runs for the tests of context, MCP and the web."""

import subprocess
from pathlib import Path

import pytest

from quintet.security.permissions import Permissions, Rules


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The tests never see the skills, instructions or git settings of whoever runs them."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / ".config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / ".local/share"))
    return folder


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


def put(folder, files):
    """A Path as a file's content makes a link to it."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder):
    for arguments in ("init -q", "add -A", "-c user.name=t -c user.email=t@example.org commit -qm all"):
        subprocess.run(["git", *arguments.split()], cwd=folder, check=True)


def readable(root, *deny):
    return Permissions(Rules(deny=deny), root, sandboxed=True, ask_first=False).readable
