import os

import pytest

from tests.cluster.kit import KEY, open_cluster
from tests.cluster.services import run_postgres, run_temporal


@pytest.fixture(autouse=True)
def no_other_servers(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PG", "TEMPORAL_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    with run_temporal() as address:
        yield address


@pytest.fixture
def database(postgres):
    with postgres.database() as name:
        yield name


@pytest.fixture
def location(postgres, database):
    return f"{postgres.url(database)}?lease=3"


@pytest.fixture
async def cluster(location, temporal, tmp_path, database, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    async with open_cluster(location, temporal, tmp_path, queue=database) as cluster:
        yield cluster
