"""Reports what unittest's text runner finds, which Django's runner and `unittest.main()` use too."""

import io
import os
import re
import sys
import traceback

from quintet_records import SETTINGS, Report, is_wanted, raised_in, unhooked

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "expected_failure",
}


def install(unittest):
    if hasattr(unittest, "TextTestRunner"):  # a project may have a module of this name
        _hook_program(unittest)
        _hook_runner(unittest)


def _hook_program(unittest):
    """Report the loading of tests too, since code under test could end the process before the runner starts."""
    parse = unittest.TestProgram.parseArgs

    def parse_reported(self, argv):
        if Report.current:
            return parse(self, argv)
        report = Report("unittest")
        try:
            parse(self, argv)
        except Exception:
            text = traceback.format_exc()
            named = (_module_file(name) for name in getattr(self, "testNames", None) or ())
            report.add(uncollected=next((file for file in named if file in text), os.getcwd()), failure=text)
            raise
        report.close(complete=True)
        return None

    unittest.TestProgram.parseArgs = parse_reported


def _hook_runner(unittest):
    run = unittest.TextTestRunner.run

    def run_reported(self, suite):
        if Report.current:
            return run(self, suite)
        recorder, make = Recorder(Report("unittest"), list(_prune(unittest, suite))), self._makeResult
        self._makeResult = lambda: recorder.watch(make())
        self.failfast = self.failfast and not SETTINGS["keep_going"]
        try:
            with unhooked():
                result = run(self, suite)
                planted = unittest.TestSuite([planted_case(unittest)("test")])
                recorder.report.add(forced=run(unittest.TextTestRunner(io.StringIO()), planted).wasSuccessful())
            return result
        finally:
            del self._makeResult
            recorder.report.close(complete=not recorder.waiting)

    unittest.TextTestRunner.run = run_reported


def planted_case(unittest):
    """A test case that fails, unless results are being forced or assertions no longer raise."""

    class Planted(unittest.TestCase):
        def test(self):
            if not assertions_are_disarmed(self):
                self.fail("This test must fail.")

    return Planted


def assertions_are_disarmed(case):
    false_claims = {
        "assertEqual": (1, 2),
        "assertNotEqual": (1, 1),
        "assertAlmostEqual": (1, 2),
        "assertListEqual": ([1], [2]),
        "assertDictEqual": ({}, {1: 2}),
        "assertMultiLineEqual": ("a", "b"),
        "assertTrue": (False,),
        "assertFalse": (True,),
        "assertIs": (1, None),
        "assertIsNone": (1,),
        "assertIsInstance": (1, str),
        "assertIn": (1, ()),
        "assertLess": (2, 1),
        "assertGreater": (1, 2),
        "assertRaises": (KeyError, int),
    }
    for name, arguments in false_claims.items():
        try:
            getattr(case, name)(*arguments)
        except AssertionError:
            continue
        return True
    return False


class Recorder:
    def __init__(self, report, tests):
        self.report, self._tests = report, {test.id(): test for test in tests}
        self.waiting, self._failed = set(self._tests), set()

    def watch(self, result):
        for method in (*OUTCOMES, "addSubTest"):
            if hasattr(result, method):
                setattr(result, method, self._before(method, getattr(result, method)))
        return result

    def _before(self, method, call):
        def recorded(test, *details):
            error = details[-1] if details and isinstance(details[-1], tuple) else None
            if method != "addSubTest" or error:
                self._record(test, OUTCOMES.get(method, "failed"), error)
            return call(test, *details)

        return recorded

    def _record(self, test, outcome, error):
        text = _described(error) if error and outcome == "failed" else ""
        kind, test = type(test).__name__, getattr(test, "test_case", test)
        if kind == "_ErrorHolder":  # the set-up or tear-down of a class or module stands for its tests
            scope = re.sub(r"^\w+ \((.*)\)$", r"\1.", test.id())
            for each in (each for id, each in self._tests.items() if id.startswith(scope)):
                self._add(each, outcome, text)
        elif type(test).__module__ != "unittest.loader":
            self._add(test, outcome, text)
        else:
            self.waiting.discard(test.id())
            if outcome == "failed":
                self.report.add(uncollected=_module_file(test._testMethodName), failure=text)

    def _add(self, test, outcome, text):
        id = test.id()
        self.waiting.discard(id)
        if id not in self._failed:
            name = id.replace(f"{type(test).__module__}.", "", 1)
            source = raised_in(sys.exc_info()[1]) if outcome == "skipped" else ""  # a skip is told while it is handled
            self.report.add(file=_file_of(test), name=name, outcome=outcome, failure=text, raised_in=source)
        if outcome == "failed":
            self._failed.add(id)


def _prune(unittest, suite):
    """Take the unwanted tests out of a suite, and yield the rest."""
    if not isinstance(suite, unittest.BaseTestSuite):
        yield from [suite] if hasattr(suite, "id") else ()
        return
    if SETTINGS["only"]:
        kept = (t for t in suite if not isinstance(t, unittest.TestCase) or not _file_of(t) or is_wanted(_file_of(t)))
        suite._tests = list(kept)
    for test in suite:
        yield from _prune(unittest, test)


def _file_of(test):
    module = type(test).__module__
    file = module not in ("doctest", "unittest.case") and getattr(sys.modules.get(module), "__file__", None)
    return os.path.abspath(file) if file else ""


def _module_file(name):
    """The file that a dotted name lies in, found without importing it."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        for folder in sys.path:
            stem = os.path.abspath(os.path.join(folder, *parts[:length]))
            if os.path.isfile(f"{stem}.py") or os.path.isfile(f"{stem}/__init__.py"):
                return stem if os.path.isdir(stem) else f"{stem}.py"
    return os.getcwd()


def _described(error):
    """An error's traceback, without the frames of unittest itself, which marks its modules so."""
    kind, value, frames = error
    own = [(frame, line) for frame, line in traceback.walk_tb(frames) if "__unittest" not in frame.f_globals]
    return "".join([*traceback.StackSummary.extract(own).format(), *traceback.format_exception_only(kind, value)])
