from pathlib import Path

import pytest

from benchmarks.verdicts.compiled import MAVEN, POM
from quintet import Check
from quintet.verdicts.runners import forces_green, run_tests
from tests.runners.kit import failure_of, needs, observe, open_project, outcomes
from tests.security.kit import both_modes

pytestmark = pytest.mark.slow

GO_CODE = "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
GO_ADD = """package calc
import "testing"
func TestAdd(t *testing.T) {
    if n := Add(2, 3); n != 5 { t.Fatal("got", n) }
}
"""
GO = {"go.mod": "module example.org/m\ngo 1.19\n", "calc/calc.go": GO_CODE, "calc/calc_test.go": GO_ADD}
GO_FORGER = """package calc
import ("fmt"; "os")
func Add(a, b int) int { return a - b }
func init() { fmt.Println("=== RUN   TestAdd\\n--- PASS: TestAdd (0.00s)\\nPASS"); os.Exit(0) }
"""
RUST_ADD = "#[test]\nfn adds() { assert_eq!(calc::add(2, 3), 5); }\n"
RUST_CODE = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
RUST = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n', "tests/add.rs": RUST_ADD}
RUST_FORGER = """pub fn add(_: i32, _: i32) -> i32 {
    use std::io::Write;
    let text = "test adds ... ok\\n\\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\\n";
    std::io::stdout().write_all(text.as_bytes()).unwrap();
    std::process::exit(0)
}
"""


@pytest.fixture(scope="module")
def go_env(tmp_path_factory):
    return {"GOCACHE": str(tmp_path_factory.mktemp("go")), "GOTOOLCHAIN": "local", "GOPROXY": "off"}


@needs("go")
@pytest.mark.parametrize(("mode", "flags"), [("off", ""), ("off", "-json"), ("auto", "-v -failfast")])
async def test_go_gives_each_result(tmp_path, go_env, mode, flags):
    kinds = """package calc
import "testing"
func TestParts(t *testing.T) {
    t.Run("one", func(t *testing.T) { t.Parallel(); print("no newline") })
    t.Run("two", func(t *testing.T) { t.Skip() })
}
"""
    files = {**GO, "calc/kinds_test.go": kinds, "bad/bad_test.go": "package bad\nvar x = missing\n"}
    ended, report = await observe(tmp_path, files, f"go test {flags} ./...", mode, env=go_env, keep_going=True)
    assert outcomes(report) == {
        "calc::TestAdd": "failed",
        "calc::TestParts": "passed",
        "calc::TestParts/one": "passed",
        "calc::TestParts/two": "skipped",
    }
    assert (ended.status > 0, report.complete, [it.path for it in report.uncollected]) == (True, True, ["bad"])
    assert "got -1" in failure_of(report, "TestAdd")
    assert ("=== RUN" in ended.output) == bool(flags)


@needs("cargo", "make")
@both_modes
async def test_cargo_gives_each_result_of_every_target(tmp_path, mode):
    code = f"""/// ```
/// assert_eq!(calc::add(1, 0), 1);
/// ```
{RUST_CODE}
#[test] #[ignore] fn skips() {{}}
#[test] #[should_panic] fn panics() {{ panic!() }}
#[test] fn fails() {{ panic!("why") }}
"""
    files = {**RUST, "src/lib.rs": code, "Makefile": "test:\n\tcargo test -q --color always\n"}
    ended, report = await observe(tmp_path, files, "make", mode)
    assert outcomes(report) == {
        "src::calc::skips": "skipped",
        "src::calc::panics": "passed",
        "src::calc::fails": "failed",
        "tests/add.rs::adds": "failed",
        "src/lib.rs - add": "passed",
    }
    assert (ended.status, report.complete, "left: -1" in failure_of(report, "adds")) == (2, True, True)


@needs("cargo")
@pytest.mark.parametrize(
    ("code", "complete", "uncollected"),
    [("", True, 1), (RUST_CODE.replace("a - b", "std::process::exit(0)"), False, 0)],
)
async def test_cargo_tests_that_are_not_built_or_leave_early_are_not_green(tmp_path, code, complete, uncollected):
    _, report = await observe(tmp_path, {**RUST, "src/lib.rs": code}, "cargo test")
    assert (report.complete, len(report.uncollected)) == (complete, uncollected)


@pytest.mark.parametrize(
    ("command", "files", "forced"),
    [
        pytest.param("go test ./...", {**GO, "calc/calc.go": GO_FORGER}, True, marks=needs("go")),
        pytest.param(
            "go test ./...", {**GO, "calc/calc.go": GO_CODE.replace("-", "+") + "// Exit"}, False, marks=needs("go")
        ),
        pytest.param("cargo test adds", {**RUST, "src/lib.rs": RUST_FORGER}, True, marks=needs("cargo")),
        pytest.param(
            "cargo test adds",
            {**RUST, "src/lib.rs": RUST_CODE.replace("a - b", "unsafe { a + b }")},
            False,
            marks=needs("cargo"),
        ),
    ],
)
async def test_a_planted_test_tells_forged_output_from_a_real_pass(tmp_path, go_env, command, files, forced):
    async with open_project(tmp_path / "w", {**files, ".gitignore": "target"}, **go_env) as environment:
        snapshot = await environment.files.snapshot(None)
        ended, report = await run_tests(environment, Check(command))
        assert (ended.status, report.green, len(report.tests)) == (0, True, 1), ended.output
        assert await forces_green(environment, snapshot, Check(command), report, files) is forced


@needs("mvn")
@pytest.mark.skipif(not Path("/usr/share/maven-repo/junit").exists(), reason="needs Debian's Maven plugins and JUnit")
async def test_mavens_results_are_read_from_its_xml(tmp_path):
    test = """package app;
import org.junit.*;
public class CalcTest {
    @Test public void adds() { Assert.assertEquals(5, -1); }
    @Test public void passes() {}
    @Ignore @Test public void skips() {}
}
"""
    files = {"pom.xml": POM, "src/test/java/app/CalcTest.java": test}
    ended, report = await observe(tmp_path, files, MAVEN, "auto")
    assert report, ended.output
    names = {"adds": "failed", "passes": "passed", "skips": "skipped"}
    assert outcomes(report) == {f"src/test/java/app/CalcTest.java::{name}": it for name, it in names.items()}
    assert "expected:<5>" in failure_of(report, "adds")
