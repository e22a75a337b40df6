import pytest


@pytest.fixture
def location(tmp_path):
    """A new store. The cluster tests run the same cases with a PostgreSQL URL here."""
    return str(tmp_path / "sessions.db")
