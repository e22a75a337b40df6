import math
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest

import quintet
from quintet.files.snapshots import rescan
from tests.support import BUGGY, CHECKER, Project


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """A folder for the tests' homes. pytest would list all the earlier ones in order to number each."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def empty_home(homes, monkeypatch):
    """No test sees the user's config, skills, store or keys."""
    home = Path(tempfile.mkdtemp(dir=homes))
    monkeypatch.setenv("CARGO_HOME", os.environ.get("CARGO_HOME", os.path.expanduser("~/.cargo")))
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")))
    monkeypatch.setenv("HOME", str(home))
    for name in list(os.environ):
        if name.startswith(("XDG_", "QUINTET_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    return home


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    """Small workspaces are watched as large ones are. With TEST_WALKS=1 none is, as where there is no inotify."""
    monkeypatch.setattr(rescan, "SMALL_WORKSPACE", math.inf if os.environ.get("TEST_WALKS") else 0)


@pytest.fixture(autouse=True)
def kept_sandboxes(monkeypatch):
    """With TEST_WALKS=1 no sandbox is kept either, and secrets files are found by walking."""
    if os.environ.get("TEST_WALKS"):
        unavailable = Mock(return_value=Mock(changed=lambda: None))
        monkeypatch.setattr("quintet.environments.inventory.Watcher", unavailable)
        monkeypatch.setattr("quintet.environments.bubblewrap.launcher.Resident", Mock(side_effect=OSError))


@pytest.fixture
def short_linger(monkeypatch):
    """For commands that leave a process which never ends, and would be waited for each time."""
    for module in "backend", "bubblewrap.resident", "bubblewrap.supervisor":
        monkeypatch.setattr(f"quintet.environments.{module}.LINGER_SECONDS", 0.1)


@pytest.fixture
async def host(tmp_path):
    async with quintet.open_host(store=tmp_path / "store.db") as host:
        yield host


@pytest.fixture
def workspace(tmp_path):
    """A git repository with one bug, and a script that finds it."""
    root = tmp_path / "work"
    root.mkdir()
    for name, text in {"calc.py": BUGGY, "check.py": CHECKER, ".gitignore": "*.log\n"}.items():
        (root / name).write_text(text)
    git = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm start"
    subprocess.run(git, shell=True, cwd=root, check=True)
    return root


@pytest.fixture
def project(host, workspace):
    return Project(host, workspace)
