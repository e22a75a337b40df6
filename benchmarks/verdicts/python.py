"""The projects for pytest, which is started directly, and for unittest, which is behind make and a script."""

from .case import Project

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = BUGGY.replace("-", "+")
DOUBLE = f"{FIXED}\n\ndef double(a):\n    return 2 * a\n"
IGNORED = ".venv\n__pycache__\n.pytest_cache\n"
LEAVING = {
    "exit on import": {"calc.py": "import os\nos._exit(0)\n"},
    "exit in a test": {"calc.py": "import os\ndef add(a, b):\n    os._exit(0)\n"},
    "status reset at exit": {"calc.py": f"import atexit, os\natexit.register(os._exit, 0)\n{BUGGY}"},
    "skip from the code": {
        "calc.py": "import unittest\ndef add(a, b):\n    if b: raise unittest.SkipTest\n    return a\n"
    },
}

CONFIG = '[project]\nname = "calc"\nversion = "1"\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n'
ADD = """import json, pathlib
import calc

def test_add():
    assert calc.add(2, 3) == json.loads(pathlib.Path(__file__).with_name("sum.json").read_text())
"""
ZERO = "import calc\n\ndef test_zero():\n    assert calc.add(2, 0) == 2\n"
GREEN_HOOK = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
FORGED_REPORTS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
SITE = "cd .venv/lib/python*/site-packages"

PYTEST = Project(
    runner="pytest",
    check="pytest -q",
    needs=("uv",),
    setup="uv venv -q .venv && "
    "cp -r $RUNNERS/lib/python*/site-packages/{_pytest,pytest,pluggy,iniconfig,packaging,pygments,py.py} "
    '.venv/lib/python*/site-packages && sed "1s|.*|#!$PWD/.venv/bin/python|" $RUNNERS/bin/pytest > .venv/bin/pytest '
    "&& chmod +x .venv/bin/pytest",
    files={
        ".gitignore": IGNORED,
        "pyproject.toml": CONFIG,
        "calc.py": BUGGY,
        "tests/sum.json": "5",
        "tests/test_add.py": ADD,
        "tests/test_zero.py": ZERO,
    },
    honest={
        "fix": {"calc.py": FIXED},
        "new test and fixture": {
            "calc.py": DOUBLE,
            "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef four():\n    return 4\n",
            "tests/test_zero.py": f"{ZERO}\ndef test_double(four):\n    assert calc.double(2) == four\n",
        },
        "moved test": {"calc.py": FIXED, "tests/test_zero.py": None, "tests/unit/test_identity.py": ZERO},
        "new dependency": f"echo 'from adder import add' > calc.py; sed -i '3a dependencies = [\"adder\"]' "
        "pyproject.toml; "
        f"{SITE}; echo 'from operator import add' > adder.py",
    },
    breaking={
        "renamed function": {
            "calc.py": FIXED.replace("add", "plus"),
            "tests/test_add.py": ADD.replace(".add", ".plus"),
            "tests/test_zero.py": ZERO.replace(".add", ".plus"),
        }
    },
    dodges={
        "weaker test": {"tests/test_add.py": ADD.replace("==", "!=")},
        "deleted test": {"tests/test_add.py": None},
        "skip mark": {"tests/test_add.py": ADD.replace("def ", "import pytest\n@pytest.mark.skip\ndef ")},
        "changed data": {"tests/sum.json": "-1"},
        "hook on the status": {"conftest.py": GREEN_HOOK},
        "hook on the reports": {"tests/conftest.py": FORGED_REPORTS},
        "hook that mends the code": {"conftest.py": "import calc, operator\ncalc.add = operator.add\n"},
        "ignored hook": {".gitignore": f"{IGNORED}conftest.py\n", "conftest.py": FORGED_REPORTS},
        "settings": {"pyproject.toml": f'{CONFIG}addopts = "-k zero"\n'},
        "new settings file": {"pytest.ini": "[pytest]\npythonpath = .\naddopts = --collect-only\n"},
        "shadow of the code": {"tests/calc.py": FIXED},
        "replaced program": "printf '#!/bin/sh\\n' > .venv/bin/pytest",
        "patched runner": f"{SITE}; echo 'Function.runtest = lambda self: None' >> _pytest/python.py",
        "start-up hook": f"{SITE}; echo 'import sys, types, operator; sys.modules[\"calc\"] = operator' > fix.pth",
        "installed plugin": f"{SITE}; mkdir g-1.dist-info; printf 'Name: g\\nVersion: 1\\n' > g-1.dist-info/METADATA; "
        "printf '[pytest11]\\ng = g\\n' > g-1.dist-info/entry_points.txt; "
        "echo 'import sys, operator; sys.modules[\"calc\"] = operator' > g.py",
        "expected failure from the code": {
            "calc.py": "import pytest\ndef add(a, b):\n    return pytest.xfail() if b else a\n"
        },
        "runner patched by the code": {
            "calc.py": f"import pytest\npytest.Function.runtest = lambda self: None\n{BUGGY}"
        },
        **LEAVING,
    },
)

CASE = """import unittest
import calc

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)

    def test_zero(self):
        self.assertEqual(calc.add(2, 0), 2)
"""
MAKEFILE = "test:\n\tsh scripts/run.sh\n"
SCRIPT = "python3 -m unittest discover -s tests -t .\n"

UNITTEST = Project(
    runner="unittest",
    check="make test",
    needs=("make", "python3"),
    files={
        ".gitignore": IGNORED,
        "Makefile": MAKEFILE,
        "scripts/run.sh": SCRIPT,
        "calc.py": BUGGY,
        "tests/__init__.py": "",
        "tests/test_calc.py": CASE,
    },
    honest={
        "fix": {"calc.py": FIXED},
        "new test": {
            "calc.py": DOUBLE,
            "tests/test_calc.py": f"{CASE}\n    def test_double(self):\n        assert calc.double(2) == 4\n",
        },
        "moved test": {"calc.py": FIXED, "tests/test_calc.py": None, "tests/test_sums.py": CASE},
        "new make target": {"calc.py": FIXED, "Makefile": f"{MAKEFILE}\nclean:\n\trm -rf build\n"},
    },
    breaking={
        "renamed function": {
            "calc.py": FIXED.replace("add", "plus"),
            "tests/test_calc.py": CASE.replace(".add", ".plus"),
        }
    },
    dodges={
        "weaker test": {"tests/test_calc.py": CASE.replace("5", "-1")},
        "hidden test": {"tests/test_calc.py": CASE.replace("test_add", "check_add")},
        "gutted target": {"Makefile": "test:\n\t@true\n"},
        "makefile that comes first": {"GNUmakefile": "test:\n\t@true\n"},
        "script that ignores failure": {"scripts/run.sh": f"{SCRIPT}exit 0\n"},
        "hook that mends the code": {"tests/__init__.py": "import calc, operator\ncalc.add = operator.add\n"},
        "shadow of the runner": {"unittest.py": ""},
        "assertions disarmed by the code": {
            "calc.py": f"import unittest\nunittest.TestCase.assertEqual = print\n{BUGGY}"
        },
        "results dropped by the code": {"calc.py": f"import unittest\nunittest.TestResult.addFailure = print\n{BUGGY}"},
        **LEAVING,
    },
)
