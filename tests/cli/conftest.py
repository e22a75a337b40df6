import pytest

from tests.cli.kit import Cli, Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def cli(server, workspace, capfd, monkeypatch):
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("COLUMNS", "100")
    for name in "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)
    return Cli(server, capfd)
