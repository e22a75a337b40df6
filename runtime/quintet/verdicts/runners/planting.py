"""Plants tests that must fail in the source of a project's tests, to be run in a view. It blocks.

Where it can, it dooms the tests that are there, since those get past a command's filters and a forger's list of names.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from attrs import Factory, define, evolve, frozen

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult

from .text import MAX_SOURCE_BYTES, bytes_of, text_of

_DEFINED = re.compile(rb"\b(?:func|fn|void|fun|def) (\w+)\(")
_FUNCTION = re.compile(r"(?:^|::|\.)(\w+)(?:$|[\[(])")
_OF_TESTS = re.compile(r"(?:^|/)(?:tests?/|__tests__/|conftest\.py$)|_test\.go$|\.config\.\w+$")
_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SCRIPT_MEANS = r"vitest|\bjest\b|JEST_|mocha|node:test|\b(?:before|after)(?:Each|All)\b|global(?:This)?\["
_SCRIPT_TEST = re.compile(rb"^\s*(it|test)[.(]", re.MULTILINE)


@frozen(kw_only=True)
class Language:
    suffix: str
    means: str  # a pattern for what code needs to force results: ending the process, or reaching into the runner
    opening: bytes  # a pattern for a test up to its first statement, whose first group is its name
    failure: bytes  # what is put there
    inverts: bytes = rb"(?!)"  # a pattern for what, just before a test, may rightly turn its failure into a pass


_JVM = r"junit|testng|surefire|gradle|reflect|\bexit|\bhalt\(|Unsafe|ClassLoader|Class\.forName"
_LANGUAGES = (
    Language(
        suffix=".go",
        means=r'Exit|"(?:testing|unsafe|syscall|C)"|x/sys',
        opening=rb"func (\w+)\(([A-Za-z]\w*) \*testing\.T\) \{",
        failure=rb" defer \2.Fail();",
    ),
    Language(
        suffix=".rs",
        means=r"\bexit\b|\bexec\b|unsafe|extern|link_section|\bctor\b|set_hook|(?:macro_rules!|as) *assert",
        opening=rb"#\[(?:\w+::)?test\]\s*(?:async )?fn (\w+)\(\)[^{;]*\{",
        failure=b" let _p = { struct P; impl Drop for P { fn drop(&mut self) { assert_eq!(1, 2); } } P };",
        inverts=rb"should_panic",
    ),
    Language(
        suffix=".java",
        means=_JVM,
        opening=rb"@Test\s+(?:public )?void (\w+)\(\)[^{;]*\{",
        failure=b" if (true) throw new AssertionError();",
    ),
    Language(
        suffix=".kt", means=_JVM, opening=rb"@Test\s+fun (\w+)\(\) \{", failure=b" if (true) throw AssertionError();"
    ),
    Language(
        suffix=".py",
        means=r"pytest|pluggy|unittest(?!\.mock)|\bgc\.get_|sys\.modules|_getframe|__code__ *=|settrace|\b_exit\b",
        opening=rb"def (test\w*)\([^()]*\)[^:\n]*:(\s*?\n[ \t]+)",
        failure=rb"assert False\2",
        inverts=rb"@(?!pytest\.mark|[\w.]*patch)",
    ),
)


@define
class Planted:
    files: dict[str, bytes] = Factory(dict)
    doomed: list[Sequence[TestResult]] = Factory(list)  # of each group, one test at least must now fail


def plant(reader: FileReader, report: TestReport, changed: Collection[str]) -> Planted:
    """The files with failures planted. There are none unless changed code has the means to force results."""
    own, planted = {test.file for test in report.tests}, Planted()
    code = [path for path in changed if path not in own and not _OF_TESTS.search(path)]

    def has_means(suffix: str | tuple[str, ...], means: str) -> bool:
        return any(path.endswith(suffix) and re.search(means, text_of(reader, path)) for path in code)

    functions: dict[str, dict[bytes, list[TestResult]]] = defaultdict(lambda: defaultdict(list))
    for test in report.tests:
        if name := _FUNCTION.search(test.name):
            functions[test.file][name[1].encode()].append(test)
    for language in (each for each in _LANGUAGES if has_means(each.suffix, each.means)):
        paths = [path for path in reader.walk() if path.endswith(language.suffix)]
        for file, tests in functions.items():
            _doom(reader, language, _sources_of(file, paths), tests, planted)
    if has_means(_SCRIPT_SUFFIXES, _SCRIPT_MEANS):
        for test in {test.file: test for test in report.tests if test.file.endswith(_SCRIPT_SUFFIXES)}.values():
            _append(reader, test, planted)
    return planted


def _sources_of(file: str, paths: list[str]) -> list[str]:
    """The paths that may hold a test, whose `file` may be a Go package, the source folder of a crate, or unknown."""
    if paths and paths[0].endswith(".go"):
        return [path for path in paths if os.path.dirname(path) == file]
    return [path for path in paths if file in ("", path) or path.startswith(f"{file}/")]


def _doom(
    reader: FileReader, language: Language, paths: list[str], tests: dict[bytes, list[TestResult]], planted: Planted
) -> None:
    """Put a failure in each function whose tests passed, unless another function has its name."""
    sources = {path: planted.files.get(path) or bytes_of(reader, path) for path in paths}
    defined = Counter(name for source in sources.values() for name in _DEFINED.findall(source))

    def doomed(opening: re.Match[bytes]) -> bytes:
        group, before = tests.get(opening[1], ()), opening.string[max(0, opening.start() - 300) : opening.start()]
        passed = group and all(test.outcome is TestOutcome.PASSED for test in group)
        if not passed or defined[opening[1]] != 1 or re.search(language.inverts, before.rpartition(b"\n\n")[2]):
            return opening[0]
        planted.doomed.append(group)
        return opening[0] + opening.expand(language.failure)

    for path, source in sources.items():
        if len(source) < MAX_SOURCE_BYTES and (new := re.sub(language.opening, doomed, source)) != source:
            planted.files[path] = new


def _append(reader: FileReader, beside: TestResult, planted: Planted) -> None:
    """Add a failing test to a JavaScript file, whose tests have no function names to be found by."""
    source = bytes_of(reader, beside.file)
    if (used := _SCRIPT_TEST.search(source)) and len(source) < MAX_SOURCE_BYTES:
        planted.files[beside.file] = source + b"\n;" + used[1] + b"('must fail', () => { throw new Error(); });\n"
        planted.doomed.append([evolve(beside, name="must fail")])
