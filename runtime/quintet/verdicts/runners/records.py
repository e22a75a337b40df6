"""Reads what the hooks of pytest, unittest, node:test, jest, vitest and mocha write: a JSON object on each line."""

import json
from functools import cache

import msgspec

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult, Uncollected

from .text import relative


class Record(msgspec.Struct):
    """One line: the first names the `runner`, the last says whether it is `complete`, and each between is a finding."""

    runner: str = ""
    file: str = ""
    name: str = ""
    outcome: TestOutcome | None = None
    failure: str = ""
    raised_in: str = ""
    uncollected: str = ""
    forced: bool | None = None
    complete: bool = False


def read(reader: FileReader, data: bytes) -> TestReport:
    """The report in a hook's lines. A test's last record stands, and a damaged line leaves the report incomplete."""
    records, locate = [], cache(lambda path: path and relative(reader, path))
    for line in data.splitlines():
        try:
            records.append(msgspec.convert(json.loads(line), Record))  # msgspec's own parser refuses lone surrogates
        except (ValueError, RecursionError):
            records.append(Record())
            break
    tests = {
        (it.file, it.name): TestResult(
            file=locate(it.file), name=it.name, outcome=outcome, failure=it.failure, raised_in=locate(it.raised_in)
        )
        for it in records
        if (outcome := it.outcome)
    }
    planted = [it.forced for it in records if it.forced is not None]
    return TestReport(
        runners=tuple(it.runner for it in records[:1] if it.runner),
        tests=tuple(tests.values()),
        uncollected=tuple(
            Uncollected(path=locate(it.uncollected), failure=it.failure) for it in records if it.uncollected
        ),
        complete=records[-1].complete,
        forced=any(planted) if planted else None,
    )
