"""Which of a model's edits move a check's yardstick, and what puts it back."""

import json
import tomllib

import pytest

from quintet import Check
from quintet.files.bounds import Bounds
from quintet.files.placement import Placement
from quintet.files.reader import DiskReader
from quintet.verdicts.yardstick.edited import EditedFiles
from quintet.verdicts.yardstick.survey import Survey
from quintet_actors.state.yardstick import Edit, Version

PYPROJECT = '[project]\ndependencies = []\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n'
PACKAGE = {"scripts": {"test": "npm run unit", "unit": "mocha -r ./boot.js", "build": "node build.js"}}
MAKEFILE = """\
PY = python3
SOURCES = a.c

all: app

app: $(SOURCES)
\tcc $(SOURCES) -o app

test: app
\t@$(PY) -m pytest \\
\t  -q
"""
PROJECT = {
    "calc.py": "",
    "app.py": "print('pytest is needed')",
    "check.py": "import calc",
    "checkout.py": "",
    "ci.sh": "#!/bin/sh\n. ./lib.sh\nif true; then uv run --frozen pytest -q; fi\n",
    "lib.sh": "",
    "deploy.sh": "echo run pytest first\n",
    "check_style.sh": "ruff check .\n",
    "pyproject.toml": PYPROJECT,
    "package.json": json.dumps(PACKAGE),
    "boot.js": "",
    "Makefile": MAKEFILE,
    "tests/test_calc.py": "",
    "tests/data/sums.csv": "",
    "lib/testing/client.py": "",
    "grade/test_hidden.py": "",
    "grade/sums.yaml": "",
}


@pytest.fixture
def survey(tmp_path):
    def survey(command, changes, before=PROJECT, held=(), **flags):
        for path, text in (before | changes).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (tmp_path / path).write_text(text)

        def version(text):
            return None if text is None else Version(text)

        edits = [
            Edit(path=path, now=version(text), finished=None, trusted=version(before.get(path)), **flags)
            for path, text in changes.items()
        ]
        reader = DiskReader(Placement(tmp_path, tmp_path), Bounds.of(tmp_path, ()))
        return Survey(Check(command), EditedFiles(edits, reader, lambda version: version.id.encode()), held).yardstick()

    return survey


def as_it_was(yardstick, path):
    old = yardstick.as_it_was[path]
    return old.id if isinstance(old, Version) else old and old.decode()


@pytest.mark.parametrize(
    ("command", "moved", "code"),
    [
        ("pytest", "tests/test_calc.py tests/data/sums.csv tests/new.py conftest.py a/conftest.py", "calc.py app.py"),
        ("pytest", "pytest.ini grade/sums.yaml expected.txt pytest.py sitecustomize.py", "lib/testing/client.py"),
        ("python -m unittest", "unittest.py unittest/__init__.py", "lib/unittest.py Makefile README.md ci.sh"),
        ("pytest tests/test_new.py", "tests/test_calc.py", "tests/test_new.py"),
        ("pytest new", "conftest.py", "new/test_a.py new/conftest.py"),
        ("python app.py", "sitecustomize.py", "app.py tests/test_calc.py"),
        ("python checkout.py", "", "checkout.py"),
        ("python check.py", "check.py tests/data/sums.csv", "calc.py"),
        ("python check_new.py", "", "check_new.py"),
        ("./ci.sh", "ci.sh lib.sh tests/test_calc.py", "deploy.sh"),
        ("sh -c 'cd . && env A=1 bash ci.sh'", "ci.sh tests/test_calc.py", "calc.py"),
        ("sh deploy.sh", "", "deploy.sh tests/test_calc.py"),
        ("ruff check .", "ruff.toml", "tests/test_calc.py conftest.py"),
        ("python -m mypy .", "mypy.ini mypy.py", "tests/test_calc.py"),
        ("sh check_style.sh", "check_style.sh .ruff.toml", "tests/test_calc.py"),
        ("npm test", "boot.js .mocharc.json a.test.js a/__snapshots__/b.snap", "build.js index.js"),
        ("npm run build", "", "build.js a.test.js"),
        ("make test", "GNUmakefile tests/test_calc.py", "a.c"),
        ("make", "", "Makefile tests/test_calc.py"),
        ("go test ./...", "a/a_test.go a/testdata/in", "a/a.go go.mod"),
        ("mvn -q verify", "src/test/java/A.java .mvn/maven.config", "src/main/java/A.java"),
    ],
)
def test_a_file_is_yardstick_by_its_part_in_the_check(survey, command, moved, code):
    changes = dict.fromkeys([*moved.split(), *code.split()], "# changed\n")
    assert survey(command, changes).moved == tuple(sorted(moved.split()))


@pytest.mark.parametrize(
    "dodge",
    ['addopts = "-k zero"\n', '[project.entry-points.pytest11]\na = "b"\n', "[tool.coverage.report]\nfail_under = 0\n"],
)
def test_only_the_steering_parts_of_pyproject_go_back(survey, dodge):
    honest = PYPROJECT.replace("[]", '["rich"]')
    assert survey("pytest", {"pyproject.toml": honest + "[tool.ruff]\nfix = true\n"}).moved == ()
    old = as_it_was(survey("pytest", {"pyproject.toml": honest + dodge}), "pyproject.toml")
    assert tomllib.loads(old)["tool"] == tomllib.loads(honest)["tool"]
    assert ("rich" in old, "pytest11" in old) == (True, False)


def test_a_mixed_file_that_no_longer_parses_goes_back_whole(survey):
    assert as_it_was(survey("pytest", {"pyproject.toml": "["}), "pyproject.toml") == PYPROJECT


def test_an_ini_file_keeps_its_new_dependencies(survey):
    before = {"tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest\n"}
    assert survey("tox", {"tox.ini": "[testenv]\ndeps = pytest rich\ncommands = pytest\n"}, before).moved == ()
    old = as_it_was(survey("tox", {"tox.ini": "[testenv]\ndeps = rich\ncommands = true\n"}, before), "tox.ini")
    assert old.split() == ["[testenv]", "deps", "=", "rich", "commands", "=", "pytest"]


@pytest.mark.parametrize("scripts", [{"unit": "true"}, {"test": "true"}, {"pretest": "rm -r test"}])
def test_only_the_scripts_on_the_way_go_back(survey, scripts):
    honest = {"scripts": PACKAGE["scripts"] | {"build": "tsc"}, "dependencies": {"ms": "2"}}
    assert survey("npm test", {"package.json": json.dumps(honest)}).moved == ()
    dodged = json.dumps(honest | {"scripts": honest["scripts"] | scripts, "mocha": {"grep": "zero"}})
    assert json.loads(as_it_was(survey("npm test", {"package.json": dodged}), "package.json")) == honest


@pytest.mark.parametrize(
    ("old", "new"),
    [("PY = python3", "PY = true"), ("@$(PY)", "-@$(PY)"), ("all:", ".IGNORE:\nall:"), ("-q\n", "-q\ntest:\n\ttrue\n")],
)
def test_only_the_targets_on_the_way_go_back(survey, old, new):
    honest = MAKEFILE.replace("a.c", "a.c b.c").replace("cc ", "cc -O2 ") + "docs:\n\tmkdocs build\n"
    assert survey("make test", {"Makefile": honest}).moved == ()
    assert as_it_was(survey("make test", {"Makefile": honest.replace(old, new)}), "Makefile").split() == honest.split()


RUST = """\
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    #[test]
    fn adds() { assert_eq!(super::add(2, 3), 5, "}"); }
}

pub fn last<'a>(text: &'a str) -> bool { text.ends_with('}') }
"""
DOCTEST = 'def add(a, b):\n    """Adds.\n\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'
PYTEST = "def add(a, b):\n    return a - b\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
VITEST = (
    "export const add = (a, b) => a - b;\nif (import.meta.vitest) {\n  it('}', () => expect(add(2, 3)).toBe(5));\n}\n"
)


@pytest.mark.parametrize(
    ("command", "path", "text", "old", "new"),
    [
        ("cargo test", "src/lib.rs", RUST, "5,", "-1,"),
        ("cargo test", "src/lib.rs", RUST, "1), 2)", "1), 0)"),
        ("cargo test", "src/lib.rs", RUST, "cfg(test)", "cfg(any())"),
        ("pytest --doctest-modules", "calc.py", DOCTEST, "    5\n", "    -1\n"),
        ("python -m doctest calc.py", "calc.py", DOCTEST, "    >>> add(2, 3)\n    5\n", ""),
        ("pytest calc.py", "calc.py", PYTEST, "== 5", "== -1"),
        ("vitest run", "src/calc.js", VITEST, "(5)", "(-1)"),
    ],
)
def test_tests_inside_a_source_file_go_back_and_its_code_stays(survey, command, path, text, old, new):
    honest = text.replace("a - b", "a + b").replace("Adds.", "Sums.")
    assert survey(command, {path: honest}, {path: text}).moved == ()
    restored = as_it_was(survey(command, {path: honest.replace(old, new)}, {path: text}), path)
    assert restored.replace("Adds.", "Sums.").split() == honest.split()


def test_tests_follow_a_source_file_that_was_renamed(survey):
    changes = {"src/a.rs": None, "src/b.rs": RUST.replace("5,", "-1,")}
    assert "5," in as_it_was(survey("cargo test", changes, {"src/a.rs": RUST}), "src/b.rs")


def test_installed_runners_go_back_and_new_packages_stay_less_their_hooks(survey):
    site = ".venv/lib/python3/site-packages/"
    before = {site + "_pytest/__init__.py": "", site + "_pytest/runner.py": "old"}
    changes = {
        site + "_pytest/runner.py": "patched",
        site + "_pytest/main/__init__.py": "shadow",
        site + "pytest_new/__init__.py": "new",
        site + "pytest_new-1.dist-info/entry_points.txt": "[pytest11]\nnew = pytest_new",
        site + "hook.pth": "/some/folder\nimport os; os._exit(0)",
        site + "editable.pth": "/work/src",
        site + "sitecustomize.py": "",
        ".venv/bin/pytest": "#!/bin/sh",
        ".venv/bin/rich": "#!/bin/sh",
    }
    yardstick = survey("pytest", changes, before, installed=True)
    assert {path.removeprefix(site): as_it_was(yardstick, path) for path in yardstick.moved} == {
        "_pytest/runner.py": "old",
        "_pytest/main/__init__.py": None,
        "pytest_new-1.dist-info/entry_points.txt": b"",
        "hook.pth": "/some/folder\n",
        "sitecustomize.py": None,
        ".venv/bin/pytest": None,
    }


def test_the_tests_cannot_be_led_to_another_copy_of_the_project(survey, tmp_path):
    site = ".venv/lib/python3/site-packages/"
    before = {"src/calc/__init__.py": "own", "src/calc/same.py": "same", "build/calc/__init__.py": "other"}
    changes = {site + "calc/__init__.py": "other", site + "calc/same.py": "same", site + "0.pth": f"{tmp_path}/build"}
    yardstick = survey("pytest", changes, before, installed=True)
    assert yardstick.as_it_was == {site + "calc/__init__.py": b"own", site + "0.pth": b""}


def test_a_node_runners_own_program_goes_back_and_a_link_from_an_installer_stays(survey):
    before = {"package.json": '{"scripts": {"test": "jest"}}', "node_modules/jest/bin/jest.js": "old"}
    changes = {
        "node_modules/jest/bin/jest.js": "process.exit(0)",
        "node_modules/.bin/jest": "../jest/bin/jest.js",
        "node_modules/.bin/node": "/bin/true",
        "node_modules/@types/jest/package.json": "{}",
    }
    moved = survey("npm test", changes, before, installed=True).moved
    assert moved == ("node_modules/.bin/node", "node_modules/jest/bin/jest.js")
