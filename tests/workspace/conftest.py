import pytest

from quintet.workspace.snapshots import worker
from quintet.workspace.workspaces import Workspaces


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(tmp_path / "data")


@pytest.fixture(params=["thread", "child"])
def either_worker(request, monkeypatch):
    if request.param == "child":
        monkeypatch.setattr(worker, "THREAD_ALLOWANCE", 0)
