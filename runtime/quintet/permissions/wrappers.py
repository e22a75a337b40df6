"""The commands that may hide inside another: `env rm`, `xargs rm`, `sh -c 'rm x'`, `git -C . push`."""

import os
import re
from collections.abc import Iterator, Sequence

from . import bash
from .script import Part, Script, Word, joined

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
_IS_A_STREAM = re.compile(r"(^|/)(stdin|fd/\d+)$")
# Neither these nor git's subcommands below run their input or arguments as code.
_INERT = frozenset({"cat", "tee", "echo", "cd", "mkdir", "ls", "wc", "head", "tail", "grep", "diff", "chmod", "date"})
_INERT_IN_GIT = frozenset({"add", "apply", "commit", "diff", "log", "show", "status", "tag"})
_ANY = Word("", expands=True)


def read_nested(line: str, nesting: int = 0) -> Script:
    """The parts of a line, followed by those of the lines that it hands to another shell."""
    script = bash.read(line)
    for inner in [inner for part in script.parts for argv in _commands(part) for inner in _lines(part, argv)]:
        if inner.expands or nesting == MAX_NESTING or len(script.parts) > bash.MAX_LINE:
            script.unread = "code for another shell that is not spelled out"
            break
        nested = read_nested(inner.text, nesting + 1)
        script.parts += nested.parts
        script.texts += nested.texts
        script.has_functions |= nested.has_functions
        script.evaluates |= nested.evaluates
        if nested.unread:
            script.unread = nested.unread
            break
    return script


def runnable_words(script: Script) -> set[str]:
    """All the words of a line that may put a command together and run it, as `python - <<EOF` can. Else none."""
    assigns = any(word.assigns and word.expands for part in script.parts for word in part.words)
    if not (script.texts or script.has_functions or script.evaluates or assigns) or all(map(_is_inert, script.parts)):
        return set()
    text = re.sub(r"""['"]""", "", "\n".join([*script.texts, *(joined(part.words) for part in script.parts)]))
    spellings = {text.replace("\\\n", "").replace("\\", ""), re.sub(r"\\[nt]?", " ", text)}
    return set(re.split(r"(?:[\s,;&|(){}\[\]`=<>@]|:-)+", "\n".join(spellings)))


def _is_inert(part: Part) -> bool:
    texts = [word.text for word in part.words]
    return not part.argv or texts[0] in _INERT or (texts[0] == "git" and not _INERT_IN_GIT.isdisjoint(texts[1:2]))


def readings(part: Part) -> Iterator[Sequence[Word]]:
    """Every way to read a part that an ask or deny rule is tried on."""
    if any(word.in_home for word in part.words):
        for spell in (str, os.path.expanduser):
            yield from readings(Part([Word(spell(word.text)) if word.in_home else word for word in part.words]))
        return
    assignments = part.words[: len(part.words) - len(part.argv)]  # each stays one word, whatever it expands to
    yield [*(Word(word.text, assigns=True) for word in assignments), *part.argv]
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


def _lines(part: Part, argv: Sequence[Word]) -> Iterator[Word]:
    """The shell code in a command's arguments, or on its standard input."""
    name, arguments = _name(argv[0]), argv[1:]
    operands = [word for word in arguments if not word.text.startswith("-")]
    if name in ("eval", "watch"):
        code = operands if name == "watch" else [word for word in arguments if word.text != "--"]
        yield Word(joined(code), any(word.expands for word in code))
    elif name == "trap":
        yield from operands[:1]
    elif name in _SHELLS and any(re.fullmatch(r"-[a-z]*c[a-z]*", word.text) for word in arguments):
        yield from operands[:2]  # the first may be the value of `-o`
    elif name in _SHELLS and Word("--version") not in arguments:
        if any(word.computed for word in operands[:1]):
            yield _ANY
        elif not operands or _names_input(operands) or re.fullmatch(r"-[a-z]*s[a-z]*", arguments[0].text):
            yield _input(part)
    elif name in ("source", ".") and _names_input(operands):
        yield _ANY


def _names_input(operands: Sequence[Word]) -> bool:
    return any(_IS_A_STREAM.search(word.text) for word in operands[:1])


def _input(part: Part) -> Word:
    """A command's here-document, if that is all that it can read. Any other input could hold anything."""
    inputs = [redirect for redirect in part.redirects if "<" in redirect.operator or redirect.operator[0] == "0"]
    return inputs[0].target if len(inputs) == 1 and inputs[0].operator.startswith("<<") else _ANY
