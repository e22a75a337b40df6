"""What the acceptance tests share."""

import sys

from quintet import Check, Policy

ONE_CLAIM = {"profile": Policy(repair_rounds=0)}
PYTEST = Check([sys.executable, "-m", "pytest", "-q"], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
SUITE = {"tests/test_calc.py": "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"}


def errors(played):
    """Why each check that was judged did not pass."""
    return [check.error_class for check in played.result.checks if check.status not in ("pass", "skipped")]


def runs(command):
    """A plan's check."""
    return {"kind": "command", "target": command}
