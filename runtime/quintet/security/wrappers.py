"""The commands that may hide inside another: `env rm`, `xargs rm`, `sh -c 'rm x'`, `git -C . push`."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from . import bash
from .bash import Part, Script, Word

MAX_NESTING = 4  # of `sh -c` within `sh -c`; honest lines have one or two
MAX_WRAPPER_WORDS = 32  # how far behind a wrapper its command is looked for

_WRAPPERS = frozenset(
    {"sudo", "doas", "env", "command", "builtin", "exec", "nohup", "setsid", "nice", "ionice", "timeout", "time", "-p"}
    | {"stdbuf", "xargs", "flock", "busybox", "chroot", "strace", "taskset", "parallel", "watch", "npx", "uvx"}
)
_RUNS_NEXT = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_RUNNERS = frozenset({"uv", "poetry", "pipenv", "pdm", "hatch", "conda", "bundle", "npm", "pnpm", "yarn"})
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_ANY = Word("", expands=True)


def unfold(line: str, nesting: int = 0) -> Script:
    """The parts of a line, followed by those of the lines that it hands to another shell."""
    script = bash.read(line)
    parts, understood = list(script.parts), script.understood
    for inner in (inner for part in script.parts for argv in _commands(part) for inner in _lines(argv)):
        if inner.expands or nesting == MAX_NESTING:
            return Script(parts, understood=False)
        nested = unfold(inner.text, nesting + 1)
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
        name = Word(posixpath.basename(program.text))
        yield [name, *arguments]
        for index, word in enumerate(arguments[:MAX_WRAPPER_WORDS]):  # options, and their values, before a subcommand
            if not word.text.startswith("-") and not (index and arguments[index - 1].text.startswith("-")):
                break
            yield [name, *arguments[index + 1 :]]


def _commands(part: Part) -> Iterator[Sequence[Word]]:
    if not (argv := part.argv):
        return
    yield argv
    name, texts = posixpath.basename(argv[0].text), [word.text for word in argv]
    if name in _WRAPPERS or (name in _RUNNERS and not {"run", "exec"}.isdisjoint(texts[1:2])):
        tail = [_ANY] if name == "xargs" else []
        yield from (argv[start:] + tail for start in range(1, min(len(argv), MAX_WRAPPER_WORDS)))
    elif name == "find":
        starts = [index for index, text in enumerate(texts[:-1], 1) if text in _RUNS_NEXT]
        yield from (argv[start:] for start in starts[:MAX_WRAPPER_WORDS])


def _lines(argv: Sequence[Word]) -> Iterator[Word]:
    """The shell code in a command's arguments. A shell that reads its standard input could run anything."""
    name, arguments = posixpath.basename(argv[0].text), argv[1:]
    operands = [word for word in arguments if not word.text.startswith("-")]
    if name in ("eval", "watch"):
        yield Word(" ".join(word.text for word in operands), any(word.expands for word in operands))
    elif name == "trap":
        yield from operands[:1]
    elif name in _SHELLS and any(re.fullmatch(r"-[a-z]*c[a-z]*", word.text) for word in arguments):
        yield from operands[:2]  # the first may be the value of `-o`
    elif name in _SHELLS and not operands and Word("--version") not in arguments:
        yield _ANY
