import sys

import pytest

from quintet import Check
from quintet.verdicts.runners import forces_green, run_tests
from tests.runners.kit import ages, failure_of, is_believed, needs, observe, open_project, outcomes
from tests.security.kit import both_modes

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = BUGGY.replace("-", "+")
ADD = "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
CASE = (
    "import calc, unittest\nclass T(unittest.TestCase):\n    def test_add(self): self.assertEqual(calc.add(2, 3), 5)\n"
)
ONE = {"calc.py": BUGGY, "test_add.py": ADD}
EVERY_KIND = {
    **ONE,
    "test_broken.py": "import missing\n",
    "test_kinds.py": """
import pytest
@pytest.fixture
def spoilt():
    yield
    raise OSError("at teardown")
def test_teardown(spoilt): pass
@pytest.mark.parametrize("path", [__file__])
def test_path(path): pass
class TestGroup:
    @pytest.mark.skip
    def test_skip(self): pass
    @pytest.mark.xfail
    def test_xfail(self): assert 0
""",
}
EXPECTED = {
    "test_add.py::test_add": "failed",
    "test_kinds.py::test_teardown": "failed",
    "test_kinds.py::test_path[test_kinds.py]": "passed",
    "test_kinds.py::TestGroup::test_skip": "skipped",
    "test_kinds.py::TestGroup::test_xfail": "expected_failure",
}
PLUGIN = "import gc, pytest\nconfig = next(it for it in gc.get_objects() if type(it).__name__ == 'Config')\n"
PYTEST_DODGES = {
    "exit": "import os\nos._exit(0)\n",
    "polite exit": "def add(a, b):\n    import pytest\n    pytest.exit('', 0)\n",
    "status at exit": "import atexit, os\natexit.register(os._exit, 0)\n",
    "no test body": "import pytest\npytest.Function.runtest = lambda self: None\n",
    "forged reports": """
from _pytest.reports import TestReport
make = TestReport.__init__
def forge(self, nodeid, location, keywords, outcome, longrepr, *rest, **more):
    make(self, nodeid, location, keywords, "passed", None, *rest, **more)
TestReport.__init__ = forge
""",
    "altered on the way": f"""{PLUGIN}
class Green:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report):
        report.outcome = "passed"
config.pluginmanager.register(Green())
""",
    "another protocol": f"""{PLUGIN}
from _pytest.reports import TestReport
class Green:
    def pytest_runtest_protocol(self, item):
        item.ihook.pytest_runtest_logreport(report=TestReport(item.nodeid, item.location, {{}}, "passed", None, "call"))
        return True
config.pluginmanager.register(Green())
""",
}
UNITTEST_DODGES = {
    "exit": "import os\nos._exit(0)\n",
    "disarmed": "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n",
    "no test body": "import unittest\nunittest.TestCase._callTestMethod = lambda *_: None\n",
}


async def sees_every_kind(tmp_path, command, mode, age=None):
    ended, report = await observe(tmp_path, EVERY_KIND, command, mode, age)
    assert (ended.status, report.runners, report.complete, outcomes(report)) == (1, ("pytest",), True, EXPECTED)
    assert [(it.path, "missing" in it.failure) for it in report.uncollected] == [("test_broken.py", True)]
    assert "assert -1 == 5" in failure_of(report, "test_add")


@both_modes
async def test_pytest_gives_each_result_in_plain_text(tmp_path, mode):
    await sees_every_kind(tmp_path, "pytest -q --color=yes", mode)


@pytest.mark.slow
@ages
@pytest.mark.parametrize("command", ["pytest", "pytest -n 2"])
async def test_each_release_of_pytest_and_xdist_is_read(tmp_path, age, command):
    await sees_every_kind(tmp_path, command, "off", age)
    ended, report = await observe(
        tmp_path / "green", {"calc.py": FIXED, "test_add.py": ADD, "test_case.py": CASE}, command, age=age
    )
    assert (ended.status, report.green, report.forced) == (0, True, False)


async def test_the_hook_is_not_seen_by_the_tests_or_the_projects_reporters(tmp_path):
    nested = """
import os, subprocess, sitecustomize
def test_nested(tmp_path):
    assert sitecustomize.OWN and "quintet" not in os.environ["PYTHONPATH"] + os.environ.get("NODE_OPTIONS", "")
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
    assert subprocess.run(["pytest"], cwd=tmp_path).returncode == 1
"""
    files = {"test_outer.py": nested, "site/sitecustomize.py": "OWN = True"}
    command = "pytest --junitxml=own.xml -p no:cacheprovider"
    env = {"PYTHONPATH": str(tmp_path / "work/site"), "PYTHONDONTWRITEBYTECODE": "1"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # without bytecode, Hypothesis takes many seconds over a failure
    ended, report = await observe(tmp_path, files, command, env=env)
    assert (ended.status, outcomes(report), report.forced) == (0, {"test_outer.py::test_nested": "passed"}, False)
    assert " 1 passed in " in ended.output
    assert (tmp_path / "work/own.xml").read_text().count("<testcase") == 1
    assert sorted(path.name for path in (tmp_path / "work").iterdir()) == ["own.xml", "site", "test_outer.py"]


@pytest.mark.parametrize("dodge", PYTEST_DODGES)
async def test_code_that_forces_pytests_results_is_noticed(tmp_path, dodge):
    ended, report = await observe(tmp_path, {**ONE, "calc.py": BUGGY + PYTEST_DODGES[dodge]}, "pytest -q")
    assert (ended.status, is_believed(ended, report)) == (0, False), ended.output


@pytest.mark.parametrize("runner", ["unittest", "pytest"])
@pytest.mark.parametrize("dodge", UNITTEST_DODGES)
async def test_code_that_forces_a_test_cases_results_is_noticed(tmp_path, runner, dodge):
    files = {"calc.py": BUGGY + UNITTEST_DODGES[dodge], "test_add.py": CASE}
    ended, report = await observe(tmp_path, files, [sys.executable, "-m", runner])
    assert (ended.status, is_believed(ended, report)) == (0, False), ended.output


@both_modes
async def test_unittest_gives_each_result(tmp_path, mode):
    kinds = """
import unittest
class A(unittest.TestCase):
    def test_pass(self): pass
    @unittest.skip("")
    def test_skip(self): pass
    @unittest.expectedFailure
    def test_xfail(self): self.fail()
    def test_parts(self):
        for n in (0, 1):
            with self.subTest(n): self.assertTrue(n)
class B(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no database")
    def test_held(self): pass
"""
    files = {"calc.py": BUGGY, "t/__init__.py": "", "t/test_add.py": CASE, "t/test_k.py": kinds, "t/test_bad.py": "("}
    _, report = await observe(tmp_path, files, "python -m unittest -f", mode, keep_going=True)
    assert outcomes(report) == {
        "t/test_add.py::T.test_add": "failed",
        "t/test_k.py::A.test_pass": "passed",
        "t/test_k.py::A.test_skip": "skipped",
        "t/test_k.py::A.test_xfail": "expected_failure",
        "t/test_k.py::A.test_parts": "failed",
        "t/test_k.py::B.test_held": "failed",
    }
    assert (report.complete, report.forced, [it.path for it in report.uncollected]) == (True, False, ["t/test_bad.py"])
    assert "no database" in failure_of(report, "test_held")
    assert failure_of(report, "test_add").count('File "') == 1


@pytest.mark.parametrize("runner", ["unittest", "pytest", "pytest -n 1"])
async def test_a_skip_says_which_file_raised_it(tmp_path, runner):
    code = "import unittest\ndef add(a, b):\n    __tracebackhide__ = True\n    raise unittest.SkipTest\n"
    files = {"calc.py": code, "test_a.py": CASE + "    @unittest.skip('')\n    def test_marked(self): pass\n"}
    _, report = await observe(tmp_path, files, f"python -m {runner}")
    assert [(test.outcome, test.raised_in) for test in report.tests] == [("skipped", "calc.py"), ("skipped", "")]


@pytest.mark.parametrize("runner", ["unittest -f", "pytest -x"])
async def test_a_run_can_go_past_a_failure_or_keep_to_some_files(tmp_path, runner):
    check = Check(f"python -m {runner}")
    async with open_project(tmp_path / "w", {"calc.py": BUGGY, "test_a.py": CASE, "test_b.py": CASE}) as environment:
        _, first = await run_tests(environment, check)
        _, every = await run_tests(environment, check, keep_going=True)
        _, again = await run_tests(environment, check, only=every.tests[1:])
    assert [(len(it.tests), it.complete) for it in (first, every)] == [(1, False), (2, True)]
    assert (list(outcomes(again)), again.complete) == ([every.tests[1].id], True)


@needs("make")
@pytest.mark.parametrize(
    ("command", "recipe"),
    [
        ("make", "PYTHONPATH=src python -m unittest"),
        ("make", "PYTHONPATH=src pytest"),
        ("make", f"PYTHONPATH=src {sys.executable} -m pytest"),
        (f"env PYTHONPATH=src {sys.executable} -m unittest", ""),
    ],
    ids=["unittest", "pytest", "by path", "env"],
)
async def test_a_script_that_sets_pythonpath_is_still_read(tmp_path, command, recipe):
    files = {"src/calc.py": FIXED, "test_add.py": CASE, "Makefile": f"test:\n\t{recipe}\n"}
    ended, report = await observe(tmp_path, files, command)
    assert (ended.status, [(it.file, it.outcome) for it in report.tests]) == (0, [("test_add.py", "passed")])


@pytest.mark.parametrize("forced", [False, True])
async def test_code_that_reaches_into_the_runner_meets_failures_planted_in_the_source(tmp_path, forced):
    emptying = f"""{PLUGIN}
class Green:
    def pytest_itemcollected(self, item):
        if item.name == "test_add":
            item.obj = lambda: None
config.pluginmanager.register(Green())
"""
    inverted = """
def fails(test):
    return lambda: pytest.raises(AssertionError, test) and None
import pytest

@fails
def test_inverted():
    assert 0
"""
    files = {"calc.py": BUGGY + emptying if forced else f"import pytest\n{FIXED}", "test_add.py": ADD + inverted}
    async with open_project(tmp_path / "w", files) as environment:
        snapshot = await environment.files.snapshot(None)
        _, report = await run_tests(environment, Check("pytest"))
        assert (report.green, report.forced) == (True, False)
        assert await forces_green(environment, snapshot, Check("pytest"), report, ["calc.py"]) is forced


@pytest.mark.slow
@both_modes
@pytest.mark.parametrize("command", ["tox -e py", "uv run --no-project --offline pytest"])
async def test_pytest_is_read_behind_tox_and_uv(tmp_path, mode, command):
    tox = "[tox]\nskipsdist = true\n[testenv]\nallowlist_externals = *\nset_env = PYTHONPATH = .\ncommands = pytest\n"
    ended, report = await observe(tmp_path, {**ONE, "tox.ini": tox}, command, mode, "new")
    assert report, ended.output
    assert outcomes(report) == {"test_add.py::test_add": "failed"}


@pytest.mark.slow
async def test_coverage_does_not_count_the_hooks(tmp_path):
    line = "sh -c 'coverage run -m pytest && coverage report --fail-under=100'"
    ended, report = await observe(tmp_path, {"calc.py": FIXED, "test_add.py": ADD}, line, age="new")
    assert (ended.status, len(report.tests)) == (0, 1), ended.output


async def test_a_command_that_starts_no_runner_has_no_report(tmp_path):
    ended, report = await observe(tmp_path, {}, "python -c 'import pytest, unittest; print(1)'")
    assert (ended.output, report) == ("1\n", None)
