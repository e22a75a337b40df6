import os

import pytest

from quintet.providers import retry


@pytest.fixture(autouse=True)
def _no_keys_or_proxies(monkeypatch):
    """With no key, nothing is ever sent to a vendor's own address."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_PROXY")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(retry, "FIRST_GAP", 0.004)
