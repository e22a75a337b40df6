import pytest

from quintet.files.snapshots import worker
from quintet.files.workspaces import Workspaces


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
