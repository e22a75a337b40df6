"""The settings of runners and linters: files of their own, and their parts of files that hold other things too."""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any

Keys = tuple[str, ...]  # a path of patterns into nested tables

_TESTS = "tests"
_JS = "{}.config.*", ".{}rc", ".{}rc.*", ".{}ignore"
# By tool, the names of the files that hold nothing but its settings. Any tool also has those of `_JS`, and NAME.toml.
_FILES = {
    _TESTS: (
        "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc", "tox.toml", "nose2.cfg", ".noserc",
        "jest.config.*", "vitest.config.*", "vitest.workspace.*", "vitest.projects.*", ".mocharc*", "mocha.opts",
        "ava.config.*", ".taprc", "jasmine.json", "karma.conf.*", "playwright.config.*", "cypress.config.*", ".nycrc*",
        ".c8rc*", "node.config.json", "nextest.toml", "junit-platform.properties", "maven.config", "phpunit.xml*",
        ".rspec", "go.env",
    ),
    "flake8": (".flake8",),
    "pylint": ("pylintrc",),
    "pyright": ("pyrightconfig.json",),
    "biome": ("biome.json*",),
    "golangci-lint": (".golangci.*",),
    "pre-commit": (".pre-commit-config.yaml",),
    "rubocop": (".rubocop*.yml",),
}  # fmt: skip
_STRICTNESS = "strict*", "no[A-Z]*", "skipLibCheck", "checkJs", "allowUn*"
_TEST_KEYS: dict[str, Sequence[Keys]] = {
    "pyproject.toml": [
        *(("tool", name) for name in ("pytest", "coverage", "tox", "poe", "taskipy")),
        ("tool", "pdm", "scripts"),
        ("tool", "hatch", "envs", "*", "scripts"),
        ("project", "entry-points", "pytest11"),
    ],
    "setup.cfg": [("tool:pytest",), ("pytest",), ("coverage:*",), ("tox:*",), ("testenv*", "commands*")],
    "tox.ini": [("pytest",), ("coverage:*",), ("tox",), ("testenv*", "[!de]*"), ("testenv*", "e[!x]*")],
    "package.json": [(name,) for name in ("jest", "mocha", "ava", "tap", "c8", "nyc", "config")],
    "Cargo.toml": [
        ("test",), ("package", "autotests"), ("profile", "test"), ("workspace", "default-members"),
        *(("lib", name) for name in ("test", "doctest", "harness")),
    ],
    "config.toml": [("target", "*", "runner"), ("alias",), ("env",), ("build", "rustc*")],  # in .cargo
}  # fmt: skip
_POM_PARTS = re.compile(
    r"<plugin>(?:(?!</plugin>).)*?(?:surefire|failsafe).*?</plugin>"
    r"|<(skip\w*|test\w*|maven\.test[\w.]*|surefire[\w.]*)>.*?</\1>",
    re.DOTALL,
)
_NPMRC_PARTS = re.compile(r"^\s*(?:script-shell|node-options|ignore-scripts|if-present)\b.*\n?", re.MULTILINE)
_GRADLE_PARTS = re.compile(r"^(?:tasks\b[^\n{]*[tT]est[^\n{]*|test\b[^\n{]*)(?:\{[^\n]*\}|\{.*?^\}|$)", re.M | re.S)
_COMMENTS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


def is_settings_file(name: str, linters: Collection[str], *, tests: bool) -> bool:
    patterns = [*_FILES[_TESTS]] if tests else []
    for linter in linters:
        forms = (*_JS, "{}.toml", ".{}.toml", "{}.ini", ".{}.ini", ".{}.cfg")
        patterns += [*_FILES.get(linter, ()), *(form.format(linter) for form in forms)]
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def steering_keys(path: str, linters: Collection[str], scripts: Collection[str], *, tests: bool) -> list[Keys]:
    """The parts of a mixed file that steer a check."""
    name = path.rpartition("/")[2]
    keys = [*_TEST_KEYS.get(name, ())] if tests and (name != "config.toml" or ".cargo/" in path) else []
    if name == "package.json":
        keys += [("scripts", script) for script in scripts] + [(f"{linter}*",) for linter in linters]
    elif name == "pyproject.toml":
        keys += [("tool", linter) for linter in linters]
    elif name in ("setup.cfg", "tox.ini"):
        keys += [(f"{linter}*",) for linter in linters]
    elif name == "Cargo.toml" and "clippy" in linters:
        keys += [("lints",), ("workspace", "lints")]
    elif fnmatchcase(name, "tsconfig*.json") and "tsc" in linters:
        keys += [("exclude",), ("include",), ("files",), *(("compilerOptions", key) for key in _STRICTNESS)]
    return keys


def with_old_keys(name: str, old: str, new: str, keys: Sequence[Keys]) -> str | None:
    """The new file with these parts as they were. None if they still are."""
    load, dump = _FORMATS[name.rpartition(".")[2]]
    try:
        was, now = load(old), load(new)
        merged = now
        for path in keys:
            merged = _merged(was, merged, path)
        return None if merged == now else dump(merged)
    except (ValueError, configparser.Error, RecursionError):
        return old


def with_old_parts(name: str, old: str, new: str) -> str | None:
    """Like `with_old_keys`, for a file that is code or has no parser here. Its parts are found by patterns."""
    if name == "pom.xml":
        parts = _POM_PARTS
    elif name == ".npmrc":
        parts = _NPMRC_PARTS
    elif name.startswith("build.gradle"):
        parts = _GRADLE_PARTS
    elif name.startswith("vite.config.") and re.search(r"\btest\s*:", old + new):
        return old
    else:
        return None
    was, now = ([found[0] for found in parts.finditer(text)] for text in (old, new))
    if was == now:
        return None
    waiting = iter(was)
    return old if len(was) > len(now) else parts.sub(lambda _: next(waiting, ""), new)


def _merged(old: Any, new: Any, keys: Keys) -> Any:
    """`new`, but for what is at the keys in `old`. None stands for nothing."""
    if not keys:
        return old
    was, now = (side if isinstance(side, dict) else {} for side in (old, new))
    merged = dict(now)
    for key in (key for key in {**was, **now} if key == keys[0] or fnmatchcase(key, keys[0])):
        merged[key] = _merged(was.get(key), now.get(key), keys[1:])
        if merged[key] is None:
            del merged[key]
    return new if merged == now else merged


def _load_ini(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _dump_ini(data: dict[str, Any]) -> str:
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(data)
    parser.write(text)
    return text.getvalue()


def _dump_toml(data: dict[str, Any]) -> str:
    import tomli_w

    return tomli_w.dumps(data)


def _load_json(text: str) -> Any:
    return json.loads(_COMMENTS.sub(lambda found: found[1] or "", text) or "{}")


_FORMATS: dict[str, tuple[Callable[[str], Any], Callable[[Any], str]]] = {
    "toml": (tomllib.loads, _dump_toml),
    "json": (_load_json, lambda data: json.dumps(data, indent=2) + "\n"),
    "cfg": (_load_ini, _dump_ini),
    "ini": (_load_ini, _dump_ini),
}
