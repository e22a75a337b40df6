"""Reads the output of `go test`. A test's file is its package's folder."""

import re
from pathlib import PurePosixPath

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult, Uncollected

from .text import relative, text_of

_RUNNER = ("go test",)
_OUTCOMES = {"PASS": TestOutcome.PASSED, "FAIL": TestOutcome.FAILED, "SKIP": TestOutcome.SKIPPED}
_SWITCH = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_UNBUILT = re.compile(r"FAIL(?:\t|\\t)(\S+) \[(?:build|setup) failed\]")
_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)


def read_package(reader: FileReader, folder: str, output: str) -> TestReport:
    """One test binary's verbose output. A test that began and has no result has failed."""
    said: dict[str, list[str]] = {}
    outcomes: dict[str, TestOutcome] = {}
    current, ended = "", False
    for line in output.splitlines():
        if (switch := _SWITCH.search(line)) and not line.startswith(" "):
            current = switch[2]
            if switch[1] == "RUN":
                said.setdefault(current, [])
        elif (result := _RESULT.search(line)) and result[2] in said:
            current = result[2]
            if outcomes.get(current) is not TestOutcome.FAILED:  # `-count` repeats tests
                outcomes[current] = _OUTCOMES[result[1]]
        elif line in ("PASS", "FAIL"):
            ended = True
        elif current in said:
            said[current].append(line)
    file, tests = relative(reader, folder), []
    for name, lines in said.items():
        outcome = outcomes.get(name, TestOutcome.FAILED)
        failure = "\n".join(lines) if outcome is TestOutcome.FAILED else ""
        tests.append(TestResult(file="" if file == "." else file, name=name, outcome=outcome, failure=failure))
    # A TestMain may rightly decide to run nothing.
    return TestReport(runners=_RUNNER, tests=tuple(tests), complete=not said or (ended and len(outcomes) == len(said)))


def read_build(reader: FileReader, folder: str, output: str) -> TestReport:
    """The packages that `go test`, started in `folder`, could not build."""
    paths = {_folder_of(reader, PurePosixPath(folder), package) for package in _UNBUILT.findall(output)}
    failure = "\n".join(line for line in output.splitlines() if ".go:" in line and not line.startswith(" "))
    return TestReport(runners=_RUNNER, uncollected=tuple(Uncollected(path=path, failure=failure) for path in paths))


def _folder_of(reader: FileReader, start: PurePosixPath, package: str) -> str:
    for folder in (start, *start.parents):
        if (module := _MODULE.search(text_of(reader, f"{folder}/go.mod"))) and package.startswith(module[1]):
            return relative(reader, f"{folder}/{package.removeprefix(module[1])}")
    return relative(reader, str(start))
