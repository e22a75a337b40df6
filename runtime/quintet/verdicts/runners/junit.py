"""Reads the JUnit XML that a check wrote in the workspace, as Maven, Gradle and most other runners can."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult, Uncollected

from .text import bytes_of, numbered, relative

MAX_FOLDERS = 5_000  # that are searched for reports, shallow ones first
MAX_REPORT_BYTES = 64 << 20
_NO_REPORTS = {"node_modules", "venv", "site-packages", "__pycache__", "src", "classes", "test-classes", "deps"}
_SOURCE = re.compile(r"(.+)\.(?:java|kt|scala|groovy|py|php|rb|cs)")
_UNBUILT = re.compile(r"COMPILATION ERROR|Execution failed for task '[\w:-]*:compile\w*'")
_GRADLE_TESTS = re.compile(r":\w*[tT]est UP-TO-DATE|\bgradlew? (?!.*-x test).*\b(?:test|check|build)\b")
_LINTERS = ("org.eslint.", "org.ruff.")  # their "tests" are findings, which go once mended


def find(reader: FileReader, command: str, output: str, started: int) -> list[TestReport]:
    """The reports written since `started`. Gradle keeps those of a task that is up to date, and so vouches for them."""
    vouched = bool(_GRADLE_TESTS.search(f"{command}\n{output}")) and "BUILD FAILED" not in output
    reports = []
    for path in _xml_files(reader):
        fresh = (info := reader.info(path)) and (info.changed >= started or (vouched and "/test-results/" in path))
        if fresh and b"<testsuite" in bytes_of(reader, path, 4096):
            reports.append(bytes_of(reader, path, MAX_REPORT_BYTES))
    found = read(reader, reports, "junit")
    if unbuilt := _UNBUILT.search(output):
        uncollected = Uncollected(path=".", failure=output[unbuilt.start() :])
        found.append(TestReport(runners=("junit",), uncollected=(uncollected,)))
    return found


def _xml_files(reader: FileReader) -> Iterator[str]:
    waiting = deque(["."])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        folders, files = reader.entries(folder := waiting.popleft())
        yield from (f"{folder}/{name}" for name in files if name.endswith(".xml"))
        inner = (f"{folder}/{name}" for name in folders if name not in _NO_REPORTS and not name.startswith("."))
        waiting.extend(path for path in inner if reader.resolve(path).endswith(path[1:]))  # which a link does not


def read(reader: FileReader, documents: Sequence[bytes], runner: str) -> list[TestReport]:
    sources: dict[str, list[str]] = defaultdict(list)  # by the name without its suffix
    for path in reader.walk() if documents else ():
        if source := _SOURCE.fullmatch(path.rpartition("/")[2]):
            sources[source[1]].append(path)
    reports = []
    for data in documents:
        cases = None
        with suppress(ElementTree.ParseError, ValueError, LookupError):
            cases = [it for it in ElementTree.fromstring(data).iter("testcase") if not _name(it).startswith(_LINTERS)]
        results = [(case, _result(reader, case, sources)) for case in cases or ()]
        unloaded = [test for case, test in results if case.find("error[@message='collection failure']") is not None]
        tests = tuple(numbered(test for _, test in results if test not in unloaded))
        uncollected = tuple(Uncollected(path=test.file or ".", failure=test.failure) for test in unloaded)
        if cases != []:
            reports.append(TestReport(runners=(runner,), tests=tests, uncollected=uncollected, complete=bool(cases)))
    return reports


def _name(case: ElementTree.Element) -> str:
    return case.get("name", "")


def _result(reader: FileReader, case: ElementTree.Element, sources: dict[str, list[str]]) -> TestResult:
    outcome, failure = TestOutcome.PASSED, ""
    if faults := [*case.findall("failure"), *case.findall("error")]:
        outcome, failure = TestOutcome.FAILED, "\n".join(it.text or it.get("message", "") for it in faults)
    elif (skipped := case.find("skipped")) is not None or case.get("status") in ("notrun", "disabled"):
        expected = skipped is not None and skipped.get("type") == "pytest.xfail"
        outcome = TestOutcome.EXPECTED_FAILURE if expected else TestOutcome.SKIPPED
    owner = case.get("classname", "")
    file, inner = _source_of(owner or _name(case), sources)
    if not file:
        file, inner = case.get("file", "") and relative(reader, case.get("file", "")), [owner] if owner else []
    return TestResult(file=file, name="::".join([*inner, _name(case)]), outcome=outcome, failure=failure)


def _source_of(dotted: str, sources: dict[str, list[str]]) -> tuple[str, list[str]]:
    """The one file that a class's name leads to, and the rest of that name."""
    parts = re.split(r"[.$\\]", dotted)
    for length in range(len(parts), 0, -1):
        ending = "/" + "/".join(parts[:length])
        paths = [path for path in sources.get(parts[length - 1], ()) if f"/{path}".rpartition(".")[0].endswith(ending)]
        if len(paths) == 1:
            return paths[0], parts[length:]
    return "", []
