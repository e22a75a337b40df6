"""Sorting a model's edits into code and yardstick, for one check. It blocks."""

import json
import posixpath
import re
import stat
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property

from quintet_actors.acceptance.outputs import is_source
from quintet_actors.state.checks import Check
from quintet_actors.state.yardstick import Edit, Version, Yardstick

from ...files.diffs import ABSENT, Side, unified
from . import inline, makefiles, names, packages, settings
from .edited import EditedFiles
from .trail import Trail

MAX_DIFF_CHARS = 200_000
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "build.gradle")
# Where settings name the modules that a runner loads first.
_LOADED = re.compile(
    r"""(?:setupFiles\w*|global(?:Setup|Teardown)|require|pytest_plugins|test(?:Environment|Runner|Sequencer)"""
    r"""|testResultsProcessor|reporters?)["']?\s*[:=]\s*(\[[^\]]*\]|\([^)]*\)|\S+)|\s-p\s*(\S+)"""
)
_SETTINGS = re.compile(r"pyproject\.toml|conftest\.py|(pytest|tox)\.ini|\.mocharc.*|(jest|vitest)\.config.*")


class Survey:
    """One check's survey of the edits. `held` are the files in which a runner has found tests."""

    def __init__(self, check: Check, files: EditedFiles, held: Collection[str]) -> None:
        self._files, self._edits, self._reader, self._text = files, files.edits, files.reader, files.text
        self._held = {*held, *filter(None, map(files.resolved, held if files.edits else ()))}
        self._holds_tests = cache(self._look_for_tests)
        self._trail = trail = Trail(self._files.old_text)
        trail.follow([word.removeprefix(f"{files.reader.root}/") for word in check.argv], check.cwd)
        # A script called check.sh that starts only a linter inspects the tests, and is not measured by them.
        self._tests = trail.runs_tests or bool(held) or (trail.says_test and not trail.linters)

    def yardstick(self) -> Yardstick:
        was = {path: old for path, edit in self._edits.items() if (old := self._as_it_was(edit)) != edit.now}
        lost = [path for path, old in was.items() if isinstance(old, Version) and self._files.load(old) is None]
        test_files = {
            path for path in was if not self._files.is_new(path) and (self._has_tests(path) or path.endswith(".sh"))
        }
        return Yardstick(
            runs_tests=self._trail.runs_tests,
            builds=not (self._tests or self._trail.linters),
            code=frozenset(self._edits.keys() - was.keys()),
            as_it_was={path: old for path, old in was.items() if path not in lost},
            lost=tuple(lost),
            patched=tuple(path for path in was if self._edits[path].patched),
            only_adds=not any(self._edits[path].trusted or self._edits[path].patched for path in was),
            test_files=frozenset(test_files - self._trail.scripts),
            diff=self._diff(was),
        )

    def _as_it_was(self, edit: Edit) -> bytes | Version | None:
        """What a view with the old yardstick has at this path. For code, that is `edit.now`."""
        if edit.patched:  # if what was there is unknown, the check must do without the file
            return edit.trusted
        if edit.installed:
            return packages.as_it_was(
                edit, self._files, self._trail.programs, judges=self._tests or bool(self._trail.linters)
            )
        if names.is_dependency(edit.path) or (edit.trusted is None and self._is_the_task(edit.path)):
            return edit.now
        if self._is_yardstick(edit):
            return edit.trusted
        mixed = self._mixed(edit)
        return edit.now if mixed is None else mixed.encode(errors="surrogateescape")

    def _is_the_task(self, path: str) -> bool:
        """Whether the command names a file or a folder of tests that was not there, so that there is no old one."""
        if path in self._trail.tested and names.is_test_file(path):
            return True
        folders = [folder for folder in self._trail.tested if path.startswith(f"{folder}/")]
        return any(all(map(self._files.is_new, self._files.files_under(folder))) for folder in folders)

    def _is_yardstick(self, edit: Edit) -> bool:
        path, trail = edit.path, self._trail
        folder, name = posixpath.split(path)
        if path in trail.scripts or (path in trail.named and names.is_expectation(path) and edit.trusted):
            return True
        if edit.trusted is None and self._stands_in(path):
            return True
        if name in makefiles.NAMES and edit.trusted is None and trail.make_names:
            return any(self._files.old_text(posixpath.join(folder, other)) for other in makefiles.NAMES)
        if settings.is_settings_file(name, trail.linters, tests=self._tests):
            return True
        if not self._tests or (edit.ignored and edit.trusted is None and not is_source(path)):
            return False
        if name == "entry_points.txt" and folder.endswith("-info"):
            return "pytest11" in self._text(edit.now)
        if path in self._held and (names.says_test(path) or not is_source(path)) and not self._has_examples(edit):
            return True
        return (
            names.is_test_file(path)
            or names.is_test_data(path)
            or any(map(self._holds_tests, names.test_folders(path)))
            or self._is_beside_tests(path)
            or path in self._loaded
        )

    def _stands_in(self, path: str) -> bool:
        """Whether a new file would be found in place of a runner or a linter, or be loaded at start-up."""
        if self._tests and names.RUNNER_PACKAGES.search(path):
            return True
        tools = (names.RUNNERS | names.LINTERS | {"node", "python", "python3"}) & self._trail.programs
        modules = names.STARTUP_MODULES | tools | (names.RUNNER_MODULES if self._tests else set())
        depth = path.removeprefix("src/").removesuffix("/__init__.py").removesuffix("/__main__.py").count("/")
        near = depth == 0 or posixpath.dirname(path) in self._trail.named or "customize" in path
        return (near and names.module_of(path) in modules) or posixpath.basename(path) in tools

    def _mixed(self, edit: Edit) -> str | None:
        """A file that is part yardstick, with that part as it was. None if that part has not moved."""
        name, trail = posixpath.basename(edit.path), self._trail
        if keys := settings.steering_keys(edit.path, trail.linters, trail.package_scripts, tests=self._tests):
            return settings.with_old_keys(name, self._text(edit.trusted), self._text(edit.now), keys)
        if trail.make_names and (name in makefiles.NAMES or name.endswith(".mk") or edit.path in trail.named):
            return makefiles.with_old_blocks(self._text(edit.trusted), self._text(edit.now), trail.make_names)
        if not (self._tests or trail.package_scripts):
            return None
        if name in ("pom.xml", ".npmrc") or name.startswith(("build.gradle", "vite.config.")):
            return settings.with_old_parts(name, self._text(edit.trusted), self._text(edit.now))
        return self._with_old_tests(edit) if self._tests and edit.now else None

    def _with_old_tests(self, edit: Edit) -> str | None:
        path, known = edit.path, edit.path in self._held or edit.path in self._trail.tested
        doctests = known or any("doctest" in word for word in (*self._trail.arguments, *self._trail.programs))
        if not path.endswith((".rs", ".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx")) and not doctests:
            return None
        if not (old := self._text(edit.trusted or self._moved_from(edit))):
            return None
        new = self._text(edit.now)
        if path.endswith(".rs"):
            mixed = inline.rust(old, new)
        elif path.endswith(".py"):
            mixed = inline.python(old, new, functions=known, doctests=doctests)
        elif not is_source(path):
            mixed = new if inline.examples_in(old) == inline.examples_in(new) else old
        else:
            mixed = inline.javascript(old, new) if known or "import.meta.vitest" in old else new
        return None if mixed == new else mixed

    def _moved_from(self, edit: Edit) -> Version | None:
        """The deleted source file that has the most function names in common with a new one."""

        def functions(version: Version | None) -> set[str]:
            return set(re.findall(r"\b(?:fn|def|function) (\w+)", self._text(version)))

        suffix = posixpath.splitext(edit.path)[1]
        gone = [each.trusted for each in self._edits.values() if not each.now and each.path.endswith(suffix)]
        best = max(gone[:50], key=lambda version: len(functions(version) & functions(edit.now)), default=None)
        return best if best and 2 * len(functions(best) & functions(edit.now)) > len(functions(best)) else None

    def _has_examples(self, edit: Edit) -> bool:
        return bool(inline.examples_in(self._text(edit.trusted)))

    def _has_tests(self, path: str) -> bool:
        return path in self._held or (names.is_test_file(path) and is_source(path) and "conftest" not in path)

    def _look_for_tests(self, folder: str) -> bool:
        """Whether a folder that is named for tests is one. `django/test` and `numpy/testing` are the project's code."""
        above, name = posixpath.split(folder)
        at_the_top = not above or any(self._reader.info(f"{above}/{manifest}") for manifest in _MANIFESTS)
        if name == "tests" or (name == "test" and (at_the_top or above.endswith("src"))):
            return True
        return any(self._has_tests(path) and not self._files.is_new(path) for path in self._files.files_under(folder))

    def _is_beside_tests(self, path: str) -> bool:
        """Whether it is in a folder, below the top, whose code is nothing but tests."""
        if not (folder := posixpath.dirname(path)):
            return False
        code = [f"{folder}/{name}" for name in self._reader.entries(folder)[1] if is_source(name)]
        code = [each for each in code if not self._files.is_new(each) and not each.endswith("__init__.py")]
        return bool(code) and not is_source(path) and all(map(names.is_test_file, code))

    @cached_property
    def _loaded(self) -> set[str]:
        """The set-up files and plugins that the runner is told to load."""
        files = [name for name in self._reader.entries(".")[1] if _SETTINGS.fullmatch(name)]
        text = "\n".join(self._files.old_text(name) or "" for name in (*files, "tests/conftest.py"))
        with suppress(ValueError, AttributeError):
            text += json.dumps(
                [json.loads(self._files.old_text("package.json") or "").get(key) for key in ("jest", "mocha")]
            )
        values = " ".join(" ".join(found) for found in _LOADED.findall(text)).replace("<rootDir>/", "")
        words = {*re.findall(r"[\w./-]+", values), *self._trail.loaded}
        forms = {form for word in words for form in (word, f"{word}.js", f"{word.replace('.', '/')}.py")}
        return set(map(posixpath.normpath, forms))

    def _diff(self, was: dict[str, bytes | Version | None]) -> str:
        """What the model did to the moved files: first to those that were there, and last to installed ones."""

        def side(version: Version | None) -> Side:
            return Side(stat.S_IFREG | 0o644, self._files.load(version)) if version else ABSENT

        text = ""
        for edit in sorted((self._edits[path] for path in was), key=lambda edit: (edit.installed, not edit.trusted)):
            if len(text) < MAX_DIFF_CHARS:
                text += unified(edit.path, side(edit.trusted), side(edit.now))
        return text
