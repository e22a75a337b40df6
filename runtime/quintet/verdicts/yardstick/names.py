"""What the names of files and programs say about their part in a check."""

import posixpath
import re

from quintet_actors.acceptance.outputs import is_source

RUNNERS = frozenset({
    "ava", "bats", "ctest", "cucumber-js", "cypress", "doctest", "gotestsum", "jasmine", "jest", "karma",
    "mocha", "_mocha", "nose2", "nosetests", "nox", "phpunit", "playwright", "py.test", "pytest", "qunit", "rspec",
    "tap", "tape", "tox", "trial", "tsd", "unittest", "uvu", "vitest", "ward",
})  # fmt: skip
# These run tests when they are told to `test`, or one of the other goals below.
BUILD_TOOLS = frozenset({
    "bazel", "bun", "cargo", "deno", "dotnet", "go", "gradle", "gradlew", "hatch", "mix", "mvn", "mvnw",
    "react-scripts", "sbt", "swift",
})  # fmt: skip
TEST_GOALS = frozenset({"test", "nextest", "verify"})
JVM_GOALS = frozenset({"build", "check", "install", "package"})
LINTERS = frozenset({
    "basedpyright", "biome", "black", "clippy", "codespell", "compileall", "eslint", "flake8", "gofmt", "golangci-lint",
    "isort", "mypy", "oxlint", "pre-commit", "prettier", "py_compile", "pycodestyle", "pylint", "pyright", "rubocop",
    "ruff", "rustfmt", "shellcheck", "standard", "stylelint", "tsc", "vet", "xo",
})  # fmt: skip
# What Python loads by name when it starts, or when it starts a runner. A new module of that name would stand in for it.
STARTUP_MODULES = frozenset({"sitecustomize", "usercustomize"})
RUNNER_MODULES = frozenset({"_pytest", "coverage", "doctest", "iniconfig", "pluggy", "pytest", "unittest"})
# On the JVM, a project's own classes come before those of its libraries.
RUNNER_PACKAGES = re.compile(r"/(junit/framework|org/(junit|testng|hamcrest|assertj|opentest4j))/")

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAYS_TEST = re.compile(
    r"(run|self|smoke|unit|doc|health|type|pre|post)?(test(s|er|ing|suite|all)?|check(s|er)?|verif(y|ier|ication))"
)
_TEST_FILE = re.compile(
    r"(conftest|tests?|test_.*|.*_tests?)\.py|tests?\.rs|.*_(test|spec)\.(go|rb|exs|c|cc|cpp)|.*\.(snap|ambr|bats)"
    r"|(tests?|spec|test[-_.].*|.*[-_.](test|spec|test-d)|setupTests|(jest|vitest|mocha)[-.]setup)\.[cm]?[jt]sx?"
    r"|(Test[A-Z]\w*|\w+(Tests?|IT|Spec))\.(java|kt|scala|cs|php|swift)"
)
# Only tests use these folders. The plainer names below are also given to code that a project ships.
_TEST_DATA_FOLDER = re.compile(r"__(tests|snapshots|mocks|fixtures)__|test[-_]?(data|cases|fixtures|vectors|helpers)")
_TEST_FOLDER = re.compile(r"(\w+[-_])?tests?|tests?[-_]\w+|testing|specs?|e2e", re.IGNORECASE)
_EXPECTED = frozenset({"expected", "golden", "goldens", "fixture", "fixtures", "snapshots", "approved"})
_DEPENDENCY = re.compile(r"(^|/)(node_modules|site-packages|dist-packages)/")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def says_test(name: str) -> bool:
    """Whether a script's path or a target's name says test, check or verify. `checkout` and `latest` do not."""
    return any(map(_SAYS_TEST.fullmatch, words_of(name)))


def is_dependency(path: str) -> bool:
    return bool(_DEPENDENCY.search(path))


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(posixpath.basename(path)))


def is_expectation(path: str) -> bool:
    """Whether it is data whose name says that a test compares with it."""
    return not is_source(path) and not _EXPECTED.isdisjoint(words_of(path))


def is_test_data(path: str) -> bool:
    if any(map(_TEST_DATA_FOLDER.fullmatch, path.split("/")[:-1])) or is_expectation(path):
        return True
    is_data = path.endswith((".json", ".jsonl", ".csv", ".tsv", ".txt", ".xml", ".dat", ".bin"))
    words = set(words_of(posixpath.basename(path)))
    return is_data and bool(words & {"test", "tests", "cases"}) and not words & {"requirements", "tsconfig", "results"}


def test_folders(path: str) -> list[str]:
    """The folders above a path that are named as a folder of tests might be."""
    names = path.split("/")[:-1]
    return ["/".join(names[: at + 1]) for at, name in enumerate(names) if _TEST_FOLDER.fullmatch(name)]


def module_of(path: str) -> str:
    """The module that a file would be, if its folder were on Python's path."""
    folder, name = posixpath.split(path)
    if not name.endswith((".py", ".pyc", ".so")):
        return ""
    stem = name.partition(".")[0]
    return posixpath.basename(folder) if stem in ("__init__", "__main__") else stem
