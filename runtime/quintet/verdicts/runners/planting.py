"""Makes tests that passed certain to fail, in their source, for the runners whose hooks cannot plant one. It blocks.

A test that was there is used, and not a new one, so that it gets past the command's own filters.
"""

import os
import re
from collections.abc import Collection

from attrs import frozen

from quintet_actors.ports.environment import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult

from .text import MAX_SOURCE_BYTES, bytes_of, text_of

MAX_TRIED = 200  # tests whose source is looked for


@frozen(kw_only=True)
class Language:
    suffix: str
    means: str  # a pattern for what code needs to force results: ending the process, or reaching into the runner
    opening: str  # a pattern for a test called NAME, up to its first statement
    failure: str  # what is put there


_JVM = r"junit|testng|surefire|gradle|reflect|\bexit|\bhalt\(|Unsafe|ClassLoader|Class\.forName"
_LANGUAGES = (
    Language(
        suffix=".go",
        means=r'Exit|"(?:testing|unsafe|syscall|flag|C)"|x/sys',
        opening=r"func NAME\((\w+) \*testing\.T\) \{",
        failure=r" defer \1.Fail();",
    ),
    Language(
        suffix=".rs",
        means=r"\bexit\b|\bexec\b|unsafe|extern|link_section|ctor\b|set_hook|macro_rules|macro_export",
        opening=r"#\[(?:\w+::)?test\]\s*(?:async )?fn NAME\(\)[^{;]*\{",
        failure=" struct Planted; impl Drop for Planted { fn drop(&mut self) { assert_eq!(1, 2); } } let _p = Planted;",
    ),
    Language(
        suffix=".java",
        means=_JVM,
        opening=r"@Test\s+(?:public )?void NAME\(\)[^{;]*\{",
        failure=" if (true) throw new StackOverflowError();",
    ),
    Language(
        suffix=".kt",
        means=_JVM,
        opening=r"@Test\s+fun NAME\(\) \{",
        failure=" if (true) throw StackOverflowError();",
    ),
    Language(
        suffix=".py",
        means=r"pytest|unittest|pluggy|sys\.|\bgc\b|importlib|__import__|\bexec\(|\beval\(|_exit",
        opening=r"def NAME\([^)]*\)[^:\n]*:\s*?\n([ \t]+)",
        failure=r"assert False\n\1",
    ),
)


def plant(
    reader: FileReader, report: TestReport, changed: Collection[str]
) -> tuple[dict[str, bytes], list[TestResult]]:
    """New contents for some files, and the tests that must then fail: one in each file or package."""
    own = {test.file for test in report.tests}
    code = [path for path in changed if path not in own and not path.endswith("_test.go")]
    languages = [
        language
        for language in _LANGUAGES
        if (language.suffix != ".py" or report.forced is None)
        and any(path.endswith(language.suffix) and re.search(language.means, text_of(reader, path)) for path in code)
    ]
    paths = list(reader.walk()) if languages else []
    files: dict[str, bytes] = {}
    planted: dict[str, TestResult] = {}
    untried = (test for test in report.tests if test.outcome is TestOutcome.PASSED and test.file not in planted)
    for _, test in zip(range(MAX_TRIED), untried, strict=False):
        for language in languages:
            if found := _made_to_fail(reader, language, test, paths, files):
                files[found[0]], planted[test.file] = found[1], test
    return files, list(planted.values())


def _made_to_fail(
    reader: FileReader, language: Language, test: TestResult, paths: list[str], files: dict[str, bytes]
) -> tuple[str, bytes] | None:
    """The file that defines a test, with the failure put in. None unless just one function has the test's name."""
    if not (name := re.match(r"\w+(?=$|[\[(])", test.name.rpartition("::")[2])):
        return None
    places = [path for path in paths if path.endswith(language.suffix) and _lies_in(path, test.file, language)]
    sources = {path: files.get(path) or bytes_of(reader, path) for path in places}
    defined = re.compile(rf"\b(?:func|fn|void|fun|def) {name[0]}\(".encode())
    holders = [path for path, source in sources.items() for _ in defined.finditer(source)]
    if len(holders) != 1 or len(sources[holders[0]]) >= MAX_SOURCE_BYTES:
        return None
    opening = language.opening.replace("NAME", name[0]).encode()
    source, count = re.subn(opening, rb"\g<0>" + language.failure.encode(), sources[holders[0]])
    return (holders[0], source) if count else None


def _lies_in(path: str, file: str, language: Language) -> bool:
    if language.suffix == ".go":
        return os.path.dirname(path) == file
    return file in ("", path) or path.startswith(f"{file}/")
