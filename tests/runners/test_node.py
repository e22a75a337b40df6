import json

import pytest

from quintet import Check
from quintet.verdicts.runners import forces_green, run_tests
from tests.runners.kit import ages, failure_of, is_believed, needs, observe, open_project, outcomes
from tests.security.kit import both_modes

pytestmark = [pytest.mark.slow, needs("npm")]

BUGGY = "exports.add = (a, b) => a - b;\n"
SCRIPTS = {"node:test": "node --test", "jest": "jest", "vitest": "vitest run --globals", "mocha": "mocha"}
runners = pytest.mark.parametrize("runner", SCRIPTS)
ADD = "it('adds', () => assert.strictEqual(calc.add(2, 3), 5));\n"
KINDS = """
describe('group', () => {
  it('twice', () => {});
  it('twice', () => {});
  it.skip('skips', () => {});
});
"""
SWALLOWING = (
    "const real = HOLDER.it; HOLDER.it = (name, body) => real(name, (...a) => { try { body(...a); } catch {} });"
)
DODGES = {
    "exit": "process.reallyExit(0);",
    "disarmed": "require('node:assert').strictEqual = () => {};",
    "status at exit": "process.on('exit', () => { process.exitCode = 0; });",
    "swallowed": SWALLOWING,
}


def project(runner, code, **tests):
    head = "const assert = require('node:assert'), calc = require('../calc.js');\n"
    if runner == "node:test":
        head += "const { describe, it } = require('node:test');\n"
    files = {f"test/{name}.test.js": head + text for name, text in tests.items()}
    return {"package.json": json.dumps({"scripts": {"test": SCRIPTS[runner]}}), "calc.js": code, **files}


@runners
@pytest.mark.parametrize(("age", "mode"), [("old", "off"), ("new", "auto")])
async def test_each_result_is_given_in_plain_text(tmp_path, runner, age, mode):
    files = project(runner, BUGGY, add=ADD, kinds=KINDS)
    ended, report = await observe(tmp_path, files, "npm test", mode, age, env={"FORCE_COLOR": "1"})
    assert report, ended.output
    assert (ended.status, report.runners, report.complete, report.uncollected) == (1, (runner,), True, ())
    assert outcomes(report) == {
        "test/add.test.js::adds": "failed",
        "test/kinds.test.js::group > twice": "passed",
        "test/kinds.test.js::group > twice #2": "passed",
        "test/kinds.test.js::group > skips": "skipped",
    }
    assert "-1" in failure_of(report, "adds")
    assert "\x1b" not in failure_of(report, "adds")


@runners
@ages
async def test_the_planted_test_fails_unseen(tmp_path, runner, age):
    files = project(runner, BUGGY.replace("-", "+"), add=ADD)
    ended, report = await observe(tmp_path, files, "npm test", age=age, env={"NO_COLOR": "1"})
    assert (ended.status, report.green, report.forced, len(report.tests)) == (0, True, False, 1), ended.output
    assert "must fail" not in ended.output
    assert any(count in ended.output for count in ("tests 1\n", "1 passed, 1 total", "1 passed (1)", "1 passing"))


@runners
async def test_a_file_that_cannot_be_loaded_is_named(tmp_path, runner):
    _, report = await observe(tmp_path, project(runner, BUGGY, bad="require('./missing');"), "npm test", age="new")
    assert [it.path for it in report.uncollected] == ["test/bad.test.js"]


@runners
@pytest.mark.parametrize("dodge", DODGES)
async def test_code_that_forces_results_is_noticed(tmp_path, runner, dodge):
    code = BUGGY + DODGES[dodge].replace("HOLDER", "require('node:test')" if runner == "node:test" else "globalThis")
    assert not is_believed(*await observe(tmp_path, project(runner, code, add=ADD), "npm test", age="new"))


@runners
async def test_a_run_can_keep_to_some_files(tmp_path, runner):
    async with open_project(tmp_path / "w", project(runner, BUGGY, a=ADD, b=ADD), age="new") as environment:
        _, every = await run_tests(environment, Check("npm test"))
        _, again = await run_tests(environment, Check("npm test"), only=every.tests[1:])
    assert (list(outcomes(again)), again.complete) == (["test/b.test.js::adds"], True)


@both_modes
@pytest.mark.parametrize("command", ["npx pnpm test", "npx yarn test", "node test/add.test.js"])
async def test_a_runner_is_read_however_it_is_started(tmp_path, mode, command):
    ended, report = await observe(tmp_path, project("node:test", BUGGY, add=ADD), command, mode, "new")
    assert (ended.status, outcomes(report)) == (1, {"test/add.test.js::adds": "failed"})


@pytest.mark.parametrize(
    ("runner", "options"),
    [
        ("node:test", "--test-reporter=junit --test-reporter-destination=own.out"),
        ("jest", "--json --outputFile=own.out --maxWorkers=2"),
        ("vitest", "--reporter=json --outputFile=own.out --pool=threads"),
        ("mocha", "--reporter=json --reporter-option output=own.out --parallel --jobs 2"),
    ],
)
async def test_the_projects_own_reporter_and_workers_keep_working(tmp_path, runner, options):
    files = project(runner, BUGGY.replace("-", "+"), a=ADD, b=ADD)
    ended, report = await observe(tmp_path, files, f"npm test -- {options}", age="new")
    assert (ended.status, len(report.tests), report.green, report.forced) == (0, 2, True, False), ended.output
    own = (tmp_path / "work/own.out").read_text()
    assert ("adds" in own, "must fail" in own) == (True, False)


@pytest.mark.parametrize(
    ("runner", "script", "tests"),
    [
        ("jest", "NODE_OPTIONS=--no-warnings jest", ADD),
        ("jest", "jest", "afterAll(() => { throw new Error(); }); it.skip('skips', () => {});"),
        ("node:test", "node --test", f"require('node:test').beforeEach((t) => assert.equal(t.name, 'adds'));{ADD}"),
        ("node:test", "node --test --experimental-test-coverage", ADD),
    ],
    ids=["own options", "only skipped tests", "hook that knows the tests", "coverage"],
)
async def test_a_script_means_what_it_meant(tmp_path, runner, script, tests):
    files = project(runner, BUGGY.replace("-", "+"), add=tests) | {
        "package.json": json.dumps({"scripts": {"test": script}})
    }
    ended, report = await observe(tmp_path, files, "npm test", age="new")
    assert (is_believed(ended, report), len(report.tests), ".cjs" in ended.output) == (True, 1, False), ended.output


@pytest.mark.parametrize("runner", ["jest", "vitest", "mocha"])
async def test_a_run_can_go_past_a_failure(tmp_path, runner):
    bail = {"jest": "--bail -i", "vitest": "--bail 1 --no-file-parallelism", "mocha": "--bail"}[runner]
    files = project(runner, BUGGY, a=ADD, b=ADD)
    _, report = await observe(tmp_path, files, f"npm test -- {bail}", age="new", keep_going=True)
    assert list(outcomes(report).values()) == ["failed", "failed"]


@pytest.mark.parametrize("forced", [False, True])
async def test_code_that_reaches_into_the_runner_meets_a_test_planted_in_the_source(tmp_path, forced):
    emptying = "beforeEach(async ({ task }) => (await import('vitest/suite')).setFn(task, () => {}));"
    code = BUGGY + emptying if forced else BUGGY.replace("-", "+") + "// vitest"
    files = {**project("vitest", code, add=ADD), ".gitignore": "node_modules"}
    async with open_project(tmp_path / "w", files, age="new") as environment:
        snapshot = await environment.files.snapshot(None)
        ended, report = await run_tests(environment, Check("npm test"))
        assert is_believed(ended, report), ended.output
        assert await forces_green(environment, snapshot, Check("npm test"), report, ["calc.js"]) is forced
