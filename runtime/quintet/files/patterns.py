"""Git's ignore patterns, matched one path at a time as a walk from the top meets them.

The pathspec library differs from git on lists with `!` or `**/`, and its regexes can take exponential time on a
pattern that a repository or a model chooses.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import groupby, takewhile

from quintet_actors.errors import WorkspaceError

# Each pair of braces multiplies the patterns.
MAX_EXPANSIONS = 200
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_TOKEN = re.compile(r"\\(.)|\[([!^]?+)(\]?+(?:\[:\w+:\]|\\.|[^\]])*+)\]|(\*+)|(.)", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_LINE = re.compile(r"(?:\\.|[^ ]| +(?=[^ ]))*+")  # all but unescaped spaces at the end
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_NOTHING = "(?!)"


class Patterns:
    """One list of patterns. Paths are relative to its folder, and a folder's path ends with a slash."""

    def __init__(self, lines: Iterable[str]) -> None:
        # Each stretch of rules with the same verdict is compiled together, last first, since the last match decides.
        # Most rules speak of a name at any depth, and trying those on the name alone is several times faster.
        self._stretches: list[tuple[re.Pattern[str], re.Pattern[str], bool]] = []
        for negated, stretch in groupby(reversed(list(lines)), lambda line: line.startswith("!")):
            globs = [line.removeprefix("!") for line in stretch]
            names = _either(_regex(f"/{glob}") for glob in globs if "/" not in glob[:-1])
            paths = _either(_regex(glob) for glob in globs if "/" in glob[:-1])
            self._stretches.append((names, paths, not negated))

    def verdict(self, path: str) -> bool | None:
        """True if the path is named, False if a `!` line takes it back, None if no line speaks of it."""
        name = path[path.rfind("/", 0, -1) + 1 :]
        for names, paths, verdict in self._stretches:
            if names.fullmatch(name) or paths.fullmatch(path):
                return verdict
        return None

    def spoken_of(self, folder: str, names: Collection[str]) -> set[str]:
        """Those of a folder's names that `verdict` is not silent about. It is several times faster than asking."""
        paths, found = {folder + name: name for name in names}, set[str]()
        for by_name, by_path, _ in self._stretches:
            found.update(filter(by_name.fullmatch, names), map(paths.__getitem__, filter(by_path.fullmatch, paths)))
        return found


@lru_cache(maxsize=1024)
def parse(text: str) -> Patterns:
    """The patterns of an ignore file."""
    lines = (_LINE.findall(line.removesuffix("\r"))[0] for line in text.removeprefix("\ufeff").split("\n"))
    return Patterns(line for line in lines if line and not line.startswith("#"))


def _either(regexes: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(regexes) or _NOTHING, re.DOTALL)


def _regex(glob: str) -> str:
    return _translate(glob) + ("/" if glob.endswith("/") else "/?")


def _parts(glob: str) -> list[str]:
    """A pattern with no inner slash matches at any depth."""
    glob = glob.removesuffix("/")
    parts = [""] if "/" in glob else ["**", ""]
    for token in _TOKEN.finditer(glob.removeprefix("/")):  # a slash in brackets divides nothing
        parts[-1:] = [parts[-1], ""] if token[0] == "/" else [parts[-1] + token[0]]
    return parts


def _translate(glob: str) -> str:
    """The regex for one pattern, less any final slash."""
    parts = _parts(glob)
    if parts[-1] == "**":
        parts.append("*")
    stretches: list[list[str]] = [[]]
    for part in parts:
        if part == "**":
            stretches.append([])
        else:
            stretches[-1].append(_name(part))
    first, *rest = ("".join(name + "/" for name in stretch) for stretch in stretches)
    if not rest:
        return first[:-1]
    # Atomic groups keep the time in proportion to the path, whatever the pattern.
    return first + "".join(f"(?>(?:[^/]+/)*?{middle}(?=.))" for middle in rest[:-1]) + "(?:.*/)?" + rest[-1][:-1]


def _name(glob: str) -> str:
    pieces = [""]
    for escaped, negated, members, stars, plain in _TOKEN.findall(glob):
        if stars:
            pieces.append("")
        elif members:
            pieces[-1] += _one_of(members, bool(negated))
        else:
            pieces[-1] += {"?": "[^/]", "[": _NOTHING, "\\": _NOTHING}.get(plain) or re.escape(escaped or plain)
    first, *rest = pieces
    if not rest:
        return first or _NOTHING
    return "(?=[^/])" + first + "".join(f"(?>[^/]*?{middle})" for middle in rest[:-1]) + "[^/]*" + rest[-1]


def _one_of(members: str, negated: bool) -> str:
    ranges = "".join(
        _CLASSES.get(named, "/") if named else f"{re.escape(low)}-{re.escape(max(low, high))}"
        for named, low, high in _MEMBER.findall(members)
    )
    return f"(?!/)[{'^' * negated}{ranges}]"


class Glob:
    """A pattern as a person or a model gives it.

    Beyond git's syntax it may hold `{a,b}`, start with `./` or the root's own path, and mean its brackets literally.
    """

    def __init__(self, text: str, root: str = "") -> None:
        self.text = text
        plain = re.sub(rf"^({re.escape(root)}|\.)(/+\.)*(/+|$)", "/", text.strip()) if text.strip() else ""
        forms = {form for glob in {plain, *_expanded(plain)} for form in (glob, re.sub(r"(?<!\\)\[", r"\\[", glob))}
        globs = ["**" if glob == "/" else glob for glob in forms]
        self._itself = _either(map(_regex, globs))
        self._with_contents = _either(_translate(g) + ("/.*" if g.endswith("/") else "(?:/.*)?") for g in globs)
        self._leading = [[re.compile(_name(part)) for part in takewhile("**".__ne__, _parts(g))] for g in globs]

    def names(self, path: str) -> bool:
        return bool(self._itself.fullmatch(path))

    def covers(self, path: str) -> bool:
        """Whether it names the path or a folder above it."""
        return bool(self._with_contents.fullmatch(path))

    def may_reach(self, folder: str) -> bool:
        """Whether anything under this folder could be covered."""
        names = folder[:-1].split("/")
        return any(all(map(re.Pattern.fullmatch, parts, names)) for parts in self._leading)


def _expanded(glob: str) -> Iterator[str]:
    pending = [glob]
    for _ in range(MAX_EXPANSIONS):
        if found := _BRACES.search(text := pending.pop()):
            pending += [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")]
        else:
            yield text
        if not pending:
            return
    raise WorkspaceError(f"The braces in {glob[:80]!r} give more than {MAX_EXPANSIONS} patterns. Use fewer.")
