from functools import partial

import pytest

from tests.server.kit import serving


@pytest.fixture
def served(host, workspace):
    """`async with served(script) as api`. The root holds the workspace "work"."""
    return partial(serving, host, workspace.parent)
