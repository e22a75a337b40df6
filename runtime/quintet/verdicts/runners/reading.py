"""From all that a check's runners left to one report. It blocks."""

import re
from collections.abc import Iterator, Sequence

from attrs import evolve

from quintet_actors.ports.files import FileReader
from quintet_actors.state.checks import Check
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult
from quintet_actors.text import clip, well_formed

from ...util.terminal_text import plain
from . import cargo, go, junit, records

FAILURE_CHARS = 3_000
# Where a test ran more than once, as under several interpreters, the first of these that it had stands.
_STANDS = (TestOutcome.FAILED, TestOutcome.PASSED, TestOutcome.EXPECTED_FAILURE, TestOutcome.SKIPPED)
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}")


def read_reports(
    reader: FileReader, check: Check, left: Sequence[bytes], output: str, started: int
) -> TestReport | None:
    output = plain(output)
    parts = list(_parts(reader, left, output)) or cargo.read(reader, check.cwd, output)
    parts = parts or junit.find(reader, str(check.command), output, started)
    return _merged(parts, reader.root) if parts else None


def _parts(reader: FileReader, left: Sequence[bytes], output: str) -> Iterator[TestReport]:
    for data in left:
        if data.startswith(b"{"):
            yield records.read(reader, data)
        elif data.startswith(b"<"):
            yield from junit.read(reader, [data], "pytest")
        else:  # a shell hook's: what it is, the folder, and the output
            kind, folder, text = [*data.decode(errors="replace").split("\n", 2), "", ""][:3]
            if kind == "go build":
                yield go.read_build(reader, folder, output)
            elif kind == "go test":
                yield go.read_package(reader, folder, plain(text))
            elif kind == "cargo test":
                yield from cargo.read(reader, folder, plain(text))


def _merged(parts: Sequence[TestReport], root: str) -> TestReport:
    def tidy(text: str) -> str:
        return well_formed(plain(text)).replace(f"file://{root}/", "").replace(f"{root}/", "")

    def short(failure: str) -> str:
        return clip(tidy(failure).strip(), FAILURE_CHARS) if failure else ""

    tests: dict[str, TestResult] = {}
    for found in (test for part in parts for test in part.tests):
        name = _ADDRESS.sub("0x", tidy(found.name))
        test = evolve(found, file=well_formed(found.file), name=name, failure=short(found.failure))
        tests[test.id] = min(
            tests.get(test.id, test), test, key=lambda it: (_STANDS.index(it.outcome), not it.raised_in)
        )
    uncollected = {well_formed(each.path): each for part in parts for each in part.uncollected}
    planted = [part.forced for part in parts if part.forced is not None]
    return TestReport(
        runners=tuple(sorted({runner for part in parts for runner in part.runners})),
        tests=tuple(sorted(tests.values(), key=lambda test: test.file)),
        uncollected=tuple(evolve(it, path=path, failure=short(it.failure)) for path, it in sorted(uncollected.items())),
        complete=all(part.complete for part in parts),
        forced=any(planted) if planted else None,
    )
