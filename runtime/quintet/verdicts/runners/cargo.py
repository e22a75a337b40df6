"""Reads the output of `cargo test`. The file of a unit test is the folder of its crate's source."""

import os
import re

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult, Uncollected

from .text import numbered, relative

_RUNNER = ("cargo test",)
_TARGET = re.compile(r"^ {3,}(Running (?:unittests )?\S+ \(.*\)|Running `.*/deps/.*`|Doc-tests \S+)$", re.MULTILINE)
_STARTED = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_RESULT = re.compile(r"\btest (\S+|\S+ - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)?")
_SUMMARY = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.MULTILINE)
_FAILURE = re.compile(r"^---- (.+) stdout ----\n((?:(?!---- |failures:$).*\n)*)", re.MULTILINE)
_OUTCOMES = {"ok": TestOutcome.PASSED, "ignored": TestOutcome.SKIPPED}


def read(reader: FileReader, folder: str, output: str) -> list[TestReport]:
    """The report in this output, if it is that of `cargo test`."""
    before, *rest = _TARGET.split(output)
    if unbuilt := re.search(r"^error: could not compile .*\btest\b", before, re.MULTILINE):
        failure = before[max(before.find("error"), 0) : unbuilt.end()]
        return [TestReport(runners=_RUNNER, uncollected=(Uncollected(path=relative(reader, folder), failure=failure),))]
    tests, complete = [], True
    for heading, text in zip(rest[::2], rest[1::2], strict=True):
        found, ended = _read_target(*_place(reader, folder, heading), text)
        tests += found
        complete &= ended
    return [TestReport(runners=_RUNNER, tests=tuple(numbered(tests)), complete=complete)] if rest else []


def _place(reader: FileReader, folder: str, heading: str) -> tuple[str, str]:
    """A target's file, and what its tests' names start with."""
    binary = re.search(r"/deps/(\w+)-[0-9a-f]+", heading)
    source = re.match(r"Running (unittests )?([^`\s]+) \(", heading)
    if source and reader.info(path := relative(reader, f"{folder}/{source[2]}")):
        return (os.path.dirname(path), f"{binary[1]}::" if binary else "") if source[1] else (path, "")
    return "", f"{binary[1]}::" if binary else ""


def _read_target(file: str, prefix: str, text: str) -> tuple[list[TestResult], bool]:
    """One target's tests, and whether all ended. Their output may split a line, so failures and counts decide."""
    running, _, failures = text.partition("\nfailures:\n")
    said, summaries = dict(_FAILURE.findall(failures)), _SUMMARY.findall(text)
    tests = []
    for name, word in _RESULT.findall(running.partition("\nsuccesses:\n")[0]):
        unspoken = TestOutcome.PASSED if summaries and f"\n    {name}\n" not in failures else TestOutcome.FAILED
        outcome = TestOutcome.FAILED if word == "FAILED" else _OUTCOMES.get(word, unspoken)
        stable = re.sub(r" \(line \d+\)$", "", name)
        tests.append(TestResult(file=file, name=prefix + stable, outcome=outcome, failure=said.get(name, "")))
    started = [int(count) for count in _STARTED.findall(text)]
    return tests, started == [sum(map(int, summary)) for summary in summaries]
