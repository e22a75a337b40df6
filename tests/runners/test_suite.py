import pytest

from quintet.verdicts.runners.suite import find_suite
from tests.runners.kit import open_project

PLAIN = "def test_a(): pass\n"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
NPM = '{"scripts": {"test": "jest"}}'


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": PLAIN}, "python3 -m pytest -q"),
        ({"tests/test_a.py": PLAIN, "src/app/__init__.py": ""}, "PYTHONPATH=src pytest -q"),
        ({"test_a.py": CASE, "pytest.ini": "[pytest]\npythonpath = ."}, "pytest -q"),
        ({"test_a.py": CASE}, "python3 -m unittest"),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests"),
        ({"tests.py": CASE}, "python3 -m unittest"),
        ({"commands/test.py": "def handle(): pass"}, None),
        ({"package.json": f"\ufeff{NPM}\r\n"}, "npm test"),
        ({"package.json": NPM.replace("jest", "vitest")}, "CI=true npm test"),
        ({"package.json": NPM, "a.js": "", "b.js": "", "tools/test_a.py": PLAIN}, "npm test"),
        ({"Cargo.toml": "", "Makefile": "test:\n"}, "cargo test"),
        ({"go.mod": ""}, "go test ./..."),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
        ({"package.json": NPM.replace("jest", "echo no test specified"), "Makefile": "test := 1\n"}, None),
        ({"package.json": "[", "app.py": "", "README.md": "Run pytest."}, None),
    ],
)
async def test_a_projects_files_name_its_suite(tmp_path, files, command):
    async with open_project(tmp_path / "w", files) as environment:
        found = await find_suite(environment.files)
        await environment.files.snapshot(None)  # whose listings then stand in for a walk
        assert await find_suite(environment.files) == found
    assert (found and str(found.command)) == command
