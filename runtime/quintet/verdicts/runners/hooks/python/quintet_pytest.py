"""A pytest plugin that reports each result, and then runs a planted test that no other reporter hears of."""

import os
import sys
from contextlib import ExitStack, suppress

from quintet_records import SETTINGS, Report, is_wanted, raised_in, unhooked
from quintet_unittest import assertions_are_disarmed, planted_case

PLANTED = "test_that_must_fail"


def install(config):
    """Add this module to pytest's built-in plugins."""
    config.default_plugins = (*config.default_plugins, __name__)
    if SETTINGS["fallback"] in os.environ.get("PYTEST_ADDOPTS", ""):
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(SETTINGS["fallback"], "")


def hook(**options):
    """What `pytest.hookimpl` does. pytest is still being imported when this module is."""

    def mark(function):
        function.pytest_impl = options
        return function

    return mark


@hook(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config):
    recorder = None if Report.current else Recorder(early_config)
    outcome = yield
    if recorder and outcome.excinfo:
        error = outcome.excinfo[1]
        folder = os.path.dirname(getattr(error, "path", "")) or os.getcwd()
        recorder.report.add(uncollected=folder, failure=str(error))


class Recorder:
    def __init__(self, config):
        self.report, self._config, self._stack = Report("pytest"), config, ExitStack()
        self._passed, self._failed, self._waiting, self._ended = set(), set(), set(), False
        self._raised_in = {}
        config.pluginmanager.register(self, "quintet-recorder")
        config.add_cleanup(self._close)

    def _close(self):
        self._stack.close()
        option = self._config.option
        only_lists = any(getattr(option, name, 0) for name in ("help", "version", "collectonly", "markers"))
        self.report.close(complete=only_lists or (self._ended and not self._waiting))

    @hook(tryfirst=True)
    def pytest_configure(self, config):
        if SETTINGS["keep_going"]:
            config.option.maxfail = 0
        # The exit status is still a failure, and the other files' results are known.
        config.option.continue_on_collection_errors = True

    @hook(tryfirst=True)
    def pytest_collection(self):
        self._stack.enter_context(unhooked())  # xdist has started its workers by now

    def pytest_collectreport(self, report):
        if report.failed:
            self.report.add(uncollected=self._file(report.nodeid), failure=report.longreprtext)

    @hook(trylast=True)
    def pytest_collection_modifyitems(self, items):
        if SETTINGS["only"]:
            items[:] = [item for item in items if is_wanted(self._file(item.nodeid))]

    def pytest_collection_finish(self, session):
        if not hasattr(self._config, "workerinput"):  # an xdist worker runs only its share
            self._waiting.update(item.nodeid for item in session.items)

    @hook(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        self._waiting.update(ids)

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        yield
        if call.excinfo:
            self._raised_in[item.nodeid] = raised_in(call.excinfo.value)

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report):
        """Record a result. As a wrapper this sees the report before any plugin can alter it."""
        id, when = report.nodeid, getattr(report, "when", "call")
        if when == "setup":
            self._failed.discard(id)  # a plugin is trying it again
        if id not in self._failed and (when == "call" or not report.passed):
            outcome = _outcome(report)
            text = report.longreprtext if outcome == "failed" else ""
            name, source = id.partition("::")[2] or id, self._raised_in.pop(id, "") if report.skipped else ""
            self.report.add(file=self._file(id), name=name, outcome=outcome, failure=text, raised_in=source)
            self._waiting.discard(id)
            if outcome == "failed":
                self._failed.add(id)
            elif outcome == "passed":
                self._passed.add(id)
        yield

    @hook(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session):
        yield
        self._ended = True
        items = getattr(session, "items", ())  # xdist's controller has none
        last_of_each_kind = {type(item): item for item in items if item.nodeid in self._passed}
        for item in last_of_each_kind.values():
            with suppress(Exception):  # another plugin cannot bear a test that it did not collect
                self.report.add(forced=_passes(_plant(item)))

    def _file(self, id):
        """A test's file. Its id starts with a path under the root folder, or else under the argument that led to it."""
        name, config = id.partition("::")[0], self._config
        places = [os.path.join(str(config.rootdir), name)]
        places += [os.path.join(str(config.invocation_params.dir), a.partition("::")[0], name) for a in config.args]
        return os.path.normpath(next(filter(os.path.exists, places), places[0]))


def _outcome(report):
    if report.skipped:
        return "expected_failure" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.passed else "failed"


def _plant(beside):
    """An item that must fail, in the module of one that passed. It uses no fixtures, which may be costly."""
    import pytest

    module = beside.getparent(pytest.Module)
    if type(beside).__name__ == "TestCaseFunction":
        setattr(module.obj, PLANTED, planted_case(sys.modules["unittest"]))
        [item] = type(beside.parent).from_parent(module, name=PLANTED).collect()
    else:
        item = pytest.Function.from_parent(module, name=PLANTED, callobj=_must_fail)
    item.fixturenames = []
    return item


def _must_fail():
    import pytest

    with suppress(pytest.fail.Exception):
        with pytest.raises(KeyError):
            pass
        return
    unittest = sys.modules.get("unittest")
    assert pytest.approx(1) == 2 or (unittest and assertions_are_disarmed(unittest.TestCase()))


def _passes(item):
    """Run an item by the protocol of pytest, or of whatever the project's code has put in its place."""
    manager, hooks = item.config.pluginmanager, QuietHooks(item.ihook)
    installed = [plugin for plugin, _ in manager.list_plugin_distinfo()]
    item.session.gethookproxy = lambda *_: hooks
    try:
        for protocol in reversed(manager.hook.pytest_runtest_protocol.get_hookimpls()):
            if not (protocol.hookwrapper or getattr(protocol, "wrapper", False) or protocol.plugin in installed):
                arguments = {"item": item, "nextitem": None}
                if protocol.function(*(arguments[name] for name in protocol.argnames)) is not None:
                    break
    finally:
        del item.session.gethookproxy
    return hooks.outcomes.get("call") == "passed" and "failed" not in hooks.outcomes.values()


class QuietHooks:
    """A node's hooks, less those that tell reporters about a test."""

    def __init__(self, hooks):
        self._hooks, self.outcomes = hooks, {}

    def __getattr__(self, name):
        quiet = name in ("pytest_runtest_logstart", "pytest_runtest_logfinish", "pytest_exception_interact")
        return (lambda **_: None) if quiet else getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report):
        self.outcomes[report.when] = report.outcome
