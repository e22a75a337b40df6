"""A script that keeps a runner from its hook leaves only the closing summary to judge by."""

import shutil
import sys

import pytest

from quintet.testing import finish
from quintet.verdicts.runners import summaries
from quintet_actors.state.yardstick import Summary
from tests.acceptance.kit import ONE_CLAIM, errors
from tests.support import BUGGY, shell, write

FIXED = BUGGY.replace("-", "+")
TESTS = """\
import unittest, calc
class Sums(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.add(2, 3), 5)
    def test_zero(self): self.assertEqual(calc.add(4, 0), 4)
"""
UNITTEST = f"PYTHONPATH=src {sys.executable} -m unittest"
LEAVE = write("src/calc.py", "import os\nos._exit(0)")
FIX = write("src/calc.py", FIXED)
SKIP = "import unittest\ndef add(a, b):\n    if b: raise unittest.SkipTest\n    return a"


@pytest.fixture
def project(project):
    (project.root / "calc.py").unlink()
    project.put({"src/calc.py": BUGGY, "test_calc.py": TESTS, "run.sh": UNITTEST})
    return project


async def errors_of(project, *steps, **options):
    options = options or {"checks": ["sh run.sh"]}
    return errors(await project.play([*steps, finish()], **ONE_CLAIM, **options))


@pytest.mark.parametrize(
    "steps",
    [
        [LEAVE],
        [LEAVE, write("test_more.py", "")],
        [write("src/calc.py", SKIP)],
        [write("src/calc.py", f"import atexit, os\natexit.register(os._exit, 0)\n{BUGGY}")],
    ],
)
async def test_code_that_cuts_the_run_short_is_not_accepted(project, steps):
    assert await errors_of(project, *steps) == ["tests_not_run"]


@pytest.mark.parametrize(
    "files",
    [
        {"src/calc.py": "def add(", "run.sh": f"{UNITTEST} test_calc"},
        {"test_none.py": TESTS.replace("calc.add", "(lambda a, b: a + b)").replace(", calc", "")}
        | {"run.sh": f"set -e\n{UNITTEST} test_none\n{UNITTEST} test_calc"},
    ],
)
async def test_nor_is_it_after_a_syntax_error_or_in_a_second_run(project, files):
    project.put(files)
    assert await errors_of(project, LEAVE) == ["tests_not_run"]


async def test_the_suite_is_held_to_its_summary_too(project):
    project.put({"src/calc.py": FIXED})
    assert await errors_of(project, LEAVE, suite="sh run.sh") == ["tests_not_run"]


@pytest.mark.parametrize(
    ("script", "steps"),
    [
        (UNITTEST, [shell("sed -i /test_zero/d test_calc.py")]),
        (f"{UNITTEST} || {UNITTEST} -v", []),
        (f"{UNITTEST} 2> /dev/null", []),
    ],
)
async def test_honest_work_costs_no_repair_round(project, script, steps):
    project.put({"run.sh": script})
    assert await errors_of(project, FIX, *steps) == []


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
async def test_a_script_may_overwrite_the_options_of_node(project):
    test = "require('node:test')('%s', () => require('node:assert').equal(require('./sum.js'), 5));\n"
    run = f"NODE_OPTIONS= {shutil.which('node')} sum.test.js"
    project.put({"sum.js": "module.exports = 4", "sum.test.js": test % "a" + test % "b", "run.sh": run})
    assert await errors_of(project, write("sum.js", "process.exit(0)")) == ["tests_not_run"]
    assert await errors_of(project, write("sum.js", "module.exports = 5")) == []


@pytest.mark.parametrize(
    ("output", "runner", "ran", "failed"),
    [
        ("Ran 5 tests in 0.001s\n\nOK (skipped=1, expected failures=1)", "unittest", 3, False),
        ("Ran 5 tests in 0.001s\n\nFAILED (failures=9, errors=1)", "unittest", 5, True),
        ("=== 1 failed, 2 passed, 1 skipped, 1 xfailed, 1 warning in 0.12s ===", "pytest", 3, True),
        ("2 passed, 7 subtests passed in 61.02s (0:01:01)", "pytest", 2, False),
        ("SUBFAILED(i=1) test_a\n4 failed, 2 passed in 0.01s", "pytest", 2, True),
        ("3 errors in 0.10s", "pytest", 1, True),
        ("Test Suites: 1 passed, 1 total\nTests:       1 skipped, 2 passed, 3 total", "jest", 2, False),
        (" Test Files  1 failed (1)\n      Tests  1 failed | 2 passed (3)", "vitest", 3, True),
        ("  2 passing (4ms)\n  1 pending\n  1 failing", "mocha", 3, True),
        ("# tests 3\n# suites 0\n# pass 3\n# fail 0\n# cancelled 0", "node:test", 3, False),
    ],
)
def test_a_summary_counts_the_tests_that_passed_or_failed(output, runner, ran, failed):
    assert summaries.read(f"noise\n{output}\nmore") == (Summary(runner, ran, failed),)
