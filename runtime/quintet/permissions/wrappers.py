"""The commands that may hide inside another: `env rm`, `xargs rm`, `sh -c 'rm x'`, `git -C . push`."""

import re
from collections.abc import Iterator, Sequence

from . import bash
from .bash import Part, Script, Word

MAX_NESTING = 4  # of `sh -c` within `sh -c`; honest lines have one or two
MAX_LEADING = 32  # words between a wrapper and its command

_TAKES_OPERAND = frozenset({"flock", "chroot", "timeout", "taskset"})
_WRAPPERS = _TAKES_OPERAND | frozenset(
    {"sudo", "doas", "env", "command", "builtin", "exec", "nohup", "setsid", "nice", "ionice", "time", "-p", "stdbuf"}
    | {"xargs", "busybox", "strace", "parallel", "npx", "uvx", "uv", "poetry", "pipenv", "pdm", "hatch", "bundle"}
)
_LEADS = _WRAPPERS | {"run"}
_RUNS_NEXT = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_ANY = Word("", expands=True)


def read_nested(line: str, nesting: int = 0) -> Script:
    """The parts of a line, followed by those of the lines that it hands to another shell."""
    script = bash.read(line)
    parts, understood = list(script.parts), script.understood
    for inner in (inner for part in script.parts for argv in _commands(part) for inner in _lines(argv)):
        if inner.expands or nesting == MAX_NESTING:
            return Script(parts, understood=False)
        nested = read_nested(inner.text, nesting + 1)
        parts += nested.parts
        understood &= nested.understood
        if not understood or len(parts) > bash.MAX_LINE:
            return Script(parts, understood=False)
    return Script(parts, understood)


def readings(part: Part) -> Iterator[Sequence[Word]]:
    """Every way to read a part that an ask or deny rule is tried on."""
    yield part.words
    for program, *arguments in _commands(part):
        yield [program, *arguments]
        name = Word(_name(program))
        yield [name, *arguments]
        yield from ([name, *arguments[start:]] for start in range(1, _leading(arguments) + 1))


def _leading(words: Sequence[Word]) -> int:
    """How many words may come before a subcommand or a wrapped program: options, their values, and the like."""
    after_option = False
    for index, word in enumerate(words[:MAX_LEADING]):
        is_option = word.text.startswith("-")
        if not (is_option or after_option or word.assigns or word.text[:1].isdigit() or _name(word) in _LEADS):
            return index
        after_option = is_option or _name(word) in _TAKES_OPERAND
    return min(len(words), MAX_LEADING)


def _commands(part: Part) -> Iterator[Sequence[Word]]:
    if not (argv := part.argv):
        return
    yield argv
    starts: Sequence[int] = ()
    if _name(argv[0]) in _WRAPPERS:
        starts = range(1, _leading(argv) + 1)
    elif _name(argv[0]) == "find":
        starts = [index for index, word in enumerate(argv, 1) if word.text in _RUNS_NEXT][:MAX_LEADING]
    for start in starts:
        if start < len(argv) and not (argv[start].expands and "$" not in argv[start].text):
            xargs_adds_words = any(_name(word) == "xargs" for word in argv[:start][:MAX_LEADING])
            yield [*argv[start:], _ANY] if xargs_adds_words else argv[start:]


def _name(word: Word) -> str:
    return word.text.rpartition("/")[2]


def _lines(argv: Sequence[Word]) -> Iterator[Word]:
    """The shell code in a command's arguments. A shell that reads its standard input could run anything."""
    name, arguments = _name(argv[0]), argv[1:]
    operands = [word for word in arguments if not word.text.startswith("-")]
    if name in ("eval", "watch"):
        yield Word(" ".join(word.text for word in operands), any(word.expands for word in operands))
    elif name == "trap":
        yield from operands[:1]
    elif name in _SHELLS and any(re.fullmatch(r"-[a-z]*c[a-z]*", word.text) for word in arguments):
        yield from operands[:2]  # the first may be the value of `-o`
    elif name in _SHELLS and not operands and Word("--version") not in arguments:
        yield _ANY
