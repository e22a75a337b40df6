"""The oldest SQLite that the store takes."""

import sqlite3

import pytest

import quintet


async def test_one_that_is_too_old_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(quintet.StoreError, match=r"3\.24 or later"):
        async with quintet.open_host(store=tmp_path / "store.db"):
            pass
    assert list(tmp_path.iterdir()) == []
