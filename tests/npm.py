"""The npm packages that tests drive. They live in the project's `node_modules`, where `.ci/run` installs them."""

import shutil
from pathlib import Path

import pytest


def node_with(package):
    """The path of Node.js. The test skips without it, or without the package."""
    if not ((node := shutil.which("node")) and (Path(__file__).parents[1] / "node_modules" / package).is_dir()):
        pytest.skip(f"needs Node.js, and {package} in node_modules")
    return node
