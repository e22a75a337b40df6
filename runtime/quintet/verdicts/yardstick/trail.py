"""Following a check's command through the scripts and targets on its way, as they were, to the programs it starts."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise

from attrs import Factory, define

from . import makefiles
from .names import BUILD_TOOLS, JVM_GOALS, LINTERS, RUNNERS, TEST_GOALS, says_test

MAX_DEPTH = 20
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "turbo", "lerna"})
# Task runners whose file is taken as a whole.
_TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "nox": ("noxfile.py",),
    "invoke": ("tasks.py",),
}
_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|source|\.")
# Programs, keywords and variables after which the real command is still to come.
_WRAPPER = re.compile(
    r"env|exec|time|timeout|nice|command|xargs|xvfb-run|uvx?|poetry|pipenv|pdm|hatch|pixi|conda|bundle|npx|bunx|c8|nyc"
    r"|cross-env|dotenv|coverage|concurrently|if|then|elif|else|do|while|until|!|\{|\w+=.*|\$.*"
)
_SEPARATORS = re.compile(r"[;&|()]+")
_STARTS_A_RUNNER = re.compile(
    r"""\bpytest\.(console_)?main\b|TextTestRunner|\bget_runner\b|\bnew Mocha\b|\bunittest\.main\((?!\))"""
    r"""|(["']-m["']|(run|call|output|Popen|system|spawn\w*|exec\w*)\()[^)]{0,200}?"""
    r"""["' ](pytest|unittest|jest|mocha|vitest|--test)["' ]"""
)
_HOLDS_TESTS = re.compile(r"""\bunittest\.main\(\)|\bdoctest\.testmod\b|["']node:test["']""")


@define
class Trail:
    """What lies on one command's way. Paths are relative to the workspace."""

    _read: Callable[[str], str | None]
    runs_tests: bool = False  # it starts a runner
    says_test: bool = False  # by the name of a script or a target
    linters: set[str] = Factory(set)
    programs: set[str] = Factory(set)
    named: set[str] = Factory(set)  # every argument, as a path
    tested: set[str] = Factory(set)  # those of them that a runner gets
    arguments: set[str] = Factory(set)  # of the runners, as they are
    loaded: set[str] = Factory(set)  # the modules that a runner is told to load first
    scripts: set[str] = Factory(set)  # the files that are yardstick as a whole
    package_scripts: set[str] = Factory(set)
    make_names: set[str] = Factory(set)  # targets and variables
    _seen: dict[object, bool] = Factory(dict)
    _depth: int = 0

    def follow(self, argv: Sequence[str], cwd: str) -> bool:
        """Follow one command. This and the methods below say whether it leads to a runner, a linter or a check."""
        self.named.update(_paths(argv, cwd))
        for at, word in enumerate(argv):
            name, rest = posixpath.basename(word), argv[at + 1 :]
            if self._program(word, rest, cwd):
                return True
            if at == 0 and not (_WRAPPER.fullmatch(name) or _WRAPPER.fullmatch(word) or name in _PACKAGE_MANAGERS):
                return False
            if name in LINTERS or name in _SHELLS or _INTERPRETER.fullmatch(name):
                return False
        return False

    def _program(self, word: str, rest: Sequence[str], cwd: str) -> bool:
        name = posixpath.basename(word)
        self.programs.add(name)
        steers = any(self._task_file(_join(cwd, file), rest) for file in _TASK_FILES.get(name, ()))
        if _is_runner(name, rest):
            self.runs_tests = True
            self.tested.update(_paths(rest, cwd))
            self.arguments.update(rest)
            self.loaded.update(_options(rest, "-p", "-r", "-c", "--require", "--import", "--file", "--config"))
            if "/" in word:  # the project's own wrapper, such as ./gradlew
                self.scripts.add(_join(cwd, word))
            return True
        if linters := LINTERS & {name, *(rest[:1] if name in BUILD_TOOLS else ())}:
            self.linters |= linters
            return True
        if name in ("make", "gmake", "$MAKE"):
            return self._make(rest, cwd)
        if name in _PACKAGE_MANAGERS:
            return self._package_scripts(rest, cwd)
        if name in _SHELLS or _INTERPRETER.fullmatch(name):
            return self._interpreted(name, rest, cwd)
        return steers or ("/" in word and self._script(_join(cwd, word), cwd, rest))

    def _interpreted(self, name: str, rest: Sequence[str], cwd: str) -> bool:
        for at, word in enumerate(rest[:-1]):
            if name in _SHELLS and re.fullmatch(r"-\w*c", word):
                return self._lines(rest[at + 1], cwd)
            if word == "-m":
                module = _join(cwd, rest[at + 1].replace(".", "/"))
                own = any(self._script(module + end) for end in (".py", "/__main__.py"))
                return self.follow(rest[at + 1 :], cwd) or own
        for at, word in enumerate(rest):
            if self._read(path := _join(cwd, word)) is not None:
                return self._script(path, cwd, rest[at + 1 :], shell=name in (*_SHELLS, "source", "."))
        return False

    def _script(self, path: str, cwd: str = ".", rest: Sequence[str] = (), *, shell: bool = False) -> bool:
        if (text := self._read(path)) is None:
            return False
        if shell or path.endswith(".sh") or re.match(r"#!.*sh\b", text):
            steers = self._once(path, lambda: self._lines(text, cwd))
            if steers or says_test(path):
                sourced = re.findall(r"^\s*(?:source|\.)\s+\S*?([\w./-]+)\"?\s*$", text, re.MULTILINE)
                self.scripts.update(_join(at, name.lstrip("/")) for name in sourced for at in (cwd, _folder(path)))
        else:
            steers = bool(_STARTS_A_RUNNER.search(text))
            if steers or _HOLDS_TESTS.search(text) or "test" in rest[:1]:  # the last is Django's `manage.py test`
                self.runs_tests = True
                self.tested.add(path)
                self.arguments.update(re.findall("doctest", text)[:1])
        self.says_test |= says_test(path)
        if steers := steers or says_test(path):
            self.scripts.add(path)
        return steers

    def _task_file(self, path: str, rest: Sequence[str]) -> bool:
        if (text := self._read(path)) is None:
            return False
        self.says_test |= (named := any(map(says_test, rest)))
        if steers := named or path.endswith("noxfile.py"):
            self._once(path, lambda: self._lines(re.sub(r"(?m)^\s*[-@]\s*", "", text), _folder(path)))
            self.scripts.add(path)
        return steers

    def _package_scripts(self, rest: Sequence[str], cwd: str) -> bool:
        cwd = _join(cwd, next(_options(rest, "--prefix", "-C", "--dir", "--cwd"), "."))
        while (text := self._read(_join(cwd, "package.json"))) is None and cwd != ".":
            cwd = _folder(cwd)
        scripts = {}
        with suppress(ValueError, AttributeError, TypeError):
            scripts = {name: str(line) for name, line in json.loads(text or "{}").get("scripts", {}).items()}
        words = ["test" if word in ("t", "tst") else word for word in rest]
        wanted = [name for name in scripts if any(fnmatchcase(name, word) for word in words)]
        steers = False
        for name in wanted or filter(says_test, words[:3] if _is_recursive(rest) else ()):
            lines = "\n".join(scripts.get(each, "") for each in (f"pre{name}", name, f"post{name}"))
            if "no test specified" in lines:  # as `npm init` left it
                continue
            if self._once((cwd, name), partial(self._lines, lines, cwd)) or says_test(name):
                self.package_scripts |= {f"pre{name}", name, f"post{name}"}
                self.says_test |= says_test(name)
                steers = True
        return steers

    def _make(self, rest: Sequence[str], cwd: str) -> bool:
        cwd = _join(cwd, next(_options(rest, "-C", "--directory"), "."))
        names = [*_options(rest, "-f", "--file")] or makefiles.NAMES
        text = next(filter(None, (self._read(_join(cwd, name)) for name in names)), "")
        for included in " ".join(re.findall(r"^-?include\s+(.*)", text, re.MULTILINE)).split():
            text += "\n" + (self._read(_join(cwd, included)) or "")
        blocks = list(makefiles.blocks(text))
        targets = [name for block in blocks if block.is_rule for name in block.names if name[0] not in ".%"]
        goals = [word for word in rest if word in targets] or ([] if any(map(says_test, rest)) else targets[:1])
        return True in [self._target(goal, blocks, cwd) for goal in goals]

    def _target(self, target: str, blocks: Sequence[makefiles.Block], cwd: str) -> bool:
        values = {block.names[0]: block.body for block in blocks if block.names and not block.is_rule}

        def visit() -> bool:
            steers = says_test(target) and "." not in target and "/" not in target
            self.says_test |= steers
            for rule in (block for block in blocks if block.is_rule and target in block.names):
                needs = _expanded(" ".join(rule.needs), values, set()).split()
                steers |= True in [self._target(need, blocks, cwd) for need in needs]
                for line in (line.strip().lstrip("@+-") for line in rule.body.splitlines()):
                    used: set[str] = set()
                    if self._lines(_expanded(line, values, used), cwd):
                        steers = True
                        self.make_names |= used
                    elif steers:  # a list of source files may grow, but the program stays
                        first = makefiles.VARIABLE.findall(line.partition(" ")[0])
                        self.make_names.update(first, filter(says_test, used))
            if steers:
                self.make_names.add(target)
            return steers

        return self._once((cwd, "make", target), visit)

    def _lines(self, text: str, cwd: str) -> bool:
        steers = False
        for argv in _commands(text):
            if argv[0] == "cd" and argv[1:] and "$" not in argv[1]:
                cwd = _join(cwd, argv[1])
            else:
                steers |= self.follow(argv, cwd)
        return steers

    def _once(self, key: object, visit: Callable[[], bool]) -> bool:
        if key not in self._seen and self._depth < MAX_DEPTH:
            self._seen[key] = False
            self._depth += 1
            self._seen[key] = visit()
            self._depth -= 1
        return self._seen.get(key, False)


def _is_runner(name: str, rest: Sequence[str]) -> bool:
    if name in BUILD_TOOLS:
        goals = TEST_GOALS | JVM_GOALS if name.startswith(("mvn", "gradle")) else TEST_GOALS
        return not goals.isdisjoint(rest[:1] if name == "bun" else rest)
    return name in RUNNERS or (name in ("node", "tsx") and "--test" in rest)


def _is_recursive(rest: Sequence[str]) -> bool:
    return any(word.startswith(("--workspace", "-w", "-r", "--recursive", "--filter", "workspace")) for word in rest)


def _commands(text: str) -> Iterator[list[str]]:
    """The words of each command in shell text. Unlike the reader of permissions, this guesses rather than gives up."""
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            words = line.split()
        argv: list[str] = []
        for word in [*words, ";"]:
            if not _SEPARATORS.fullmatch(word):
                argv.append(word)
            elif argv:
                yield argv
                argv = []


def _expanded(line: str, values: dict[str, str], used: set[str]) -> str:
    def value(found: re.Match[str]) -> str:
        used.add(found[1])
        return values.get(found[1], f"${found[1]}")

    for _ in range(4):  # variables that name variables
        line = makefiles.VARIABLE.sub(value, line)[:20_000]
    return line


def _options(words: Sequence[str], *names: str) -> Iterator[str]:
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return (value for word, value in pairwise(split) if word in names)


def _paths(words: Sequence[str], cwd: str) -> Iterator[str]:
    return (_join(cwd, word.rpartition("=")[2].partition("::")[0]) for word in words)


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _folder(path: str) -> str:
    return posixpath.dirname(path.lstrip("/")) or "."
