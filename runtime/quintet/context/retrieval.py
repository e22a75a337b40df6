"""Finding the files and lines that a task is about, by a deadline. There is no index to build or to go stale."""

import hashlib
import heapq
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile

import trio
from attrs import define, field, frozen

from quintet_actors.ports.commands import Commands
from quintet_actors.ports.files import FileReader

from ..files.project import MAX_SEARCHED_BYTES
from ..util.threads import in_thread
from . import ranking
from .files import INSTRUCTION_NAMES, Readable

# Up to this many files are read sooner than ripgrep starts and ends.
FEW_FILES = 200
# How much of ripgrep's output is taken for each second allowed, so that counting it takes a fraction of that time.
MATCH_BYTES_A_SECOND = 1 << 20
# The best files by their counts are read, and ranked again by what they define.
CANDIDATES = 40
# Once this much has been read for that, only files of an ordinary size still are.
RANKING_BYTES, ORDINARY_BYTES = 2 << 20, 64 << 10
# A file that scores less than this share of the best is noise.
MIN_SHARE = 0.2
MAX_LINE = 160

Counts = dict[str, dict[str, int]]  # by path, then by term


@frozen(kw_only=True)
class Hit:
    path: str
    line: int
    hash: str  # the start of the file's SHA-256, which says what version the line is from
    text: str

    def __str__(self) -> str:
        return printable(f"{self.path}:{self.line} [{self.hash}] {self.text}")


def printable(text: str) -> str:
    """The text with `?` for what is not printable, so that a file cannot start a line of its own in the prompt."""
    return "".join(character if character.isprintable() else "?" for character in text)


@define
class Search:
    """A ranked search of a workspace. `begin` it, `finish` it, then ask for `hits`."""

    reader: FileReader
    terms: Mapping[str, float]
    files: list[str]  # shallow ones first
    _walk: Iterator[str]
    listed: bool = False  # `files` is whole
    searched: bool = False  # and every file was searched
    _counts: Counts = field(factory=dict)
    _named: Sequence[str] = ()  # the files whose paths fit the terms best, which are read however far the search came

    @classmethod
    async def begin(cls, reader: FileReader, query: str) -> "Search":
        """List just enough files to tell whether the workspace is `small`."""
        walk = reader.walk()
        return await in_thread(lambda: cls(reader, ranking.terms_of(query), list(islice(walk, FEW_FILES + 1)), walk))

    @property
    def small(self) -> bool:
        return len(self.files) <= FEW_FILES

    async def finish(self, commands: Commands, seconds: float) -> None:
        """List and search as much as the time allows."""
        deadline = time.monotonic() + seconds
        async with trio.open_nursery() as nursery:
            nursery.start_soon(in_thread, partial(self._list, deadline))
            fast = not self.small and await self._find_words(commands, seconds)
        if not fast:
            await in_thread(partial(self._scan, deadline))

    def _list(self, deadline: float) -> None:
        self.files += takewhile(lambda _: time.monotonic() < deadline, self._walk)
        self.listed = time.monotonic() < deadline
        self._named = self._best_paths()

    def _scan(self, deadline: float) -> None:
        for path in dict.fromkeys([*self._named, *self.files]) if self.terms else ():
            if time.monotonic() > deadline:
                return
            if counts := ranking.counts_in(content(self.reader, path).decode(errors="replace"), self.terms):
                self._counts[path] = counts
        self.searched = self.listed

    async def _find_words(self, commands: Commands, seconds: float) -> bool:
        """Search with ripgrep, or return False. Names go first, so that a flood of common words cannot hide them."""
        names = [term for term, weight in self.terms.items() if weight > 1]
        words = [term for term in self.terms if term not in names]
        deadline, whole = time.monotonic() + seconds, True
        for terms in filter(None, (names, words)):
            left = max(deadline - time.monotonic(), 0)
            if (found := await commands.find_words(terms, left, int(seconds * MATCH_BYTES_A_SECOND))) is None:
                return False
            await in_thread(partial(self._count, terms, found[0]))
            whole &= found[1]
        self.searched = whole
        return True

    def _count(self, terms: Sequence[str], occurrences: Mapping[str, str]) -> None:
        for path, text in occurrences.items():
            self._counts.setdefault(path, {}).update(ranking.counts_in(text, terms))

    def _best_paths(self) -> list[str]:
        lowered = [path.lower() for path in self.files]
        holders = {term: [at for at, path in enumerate(lowered) if term in path] for term in self.terms}
        scores = Counter[int]()
        for term, places in holders.items():
            scores.update(dict.fromkeys(places, ranking.rarity(self.terms[term], len(places), len(lowered))))
        return [self.files[at] for at, _ in scores.most_common(CANDIDATES // 2)]

    def hits(self, readable: Readable, files: int, lines: int) -> list[Hit]:
        """The best `lines` of each of the best `files`, best first. This blocks."""
        weights = ranking.by_rarity(self.terms, self._counts.values(), len(self.files))
        known = set(self.files)
        found = (path for path in self._counts if path in known or not self.listed)
        best = heapq.nlargest(4 * CANDIDATES, found, lambda path: ranking.file_score(weights, path, self._counts[path]))
        candidates = [*islice(_shown(best, readable), CANDIDATES), *_shown(self._named, readable)]
        ranked = sorted(self._judge(weights, dict.fromkeys(candidates)), key=lambda each: (-each[0], each[1]))
        good = [each for each in ranked[:files] if each[0] > MIN_SHARE * ranked[0][0]]
        return [hit for _, path, data in good for hit in _lines(weights, path, data, lines)]

    def _judge(self, weights: Mapping[str, float], paths: Iterable[str]) -> Iterator[tuple[float, str, bytes]]:
        left = RANKING_BYTES
        for path in paths:
            if data := content(self.reader, path, min(max(left, ORDINARY_BYTES), MAX_SEARCHED_BYTES)):
                left, text = left - len(data), data.decode(errors="replace")
                yield ranking.file_score(weights, path, ranking.counts_in(text, weights), text), path, data


def content(reader: FileReader, path: str, limit: int = MAX_SEARCHED_BYTES) -> bytes:
    """A text file's bytes. Nothing for a link, or for a file that is binary, huge or gone."""
    with suppress(OSError), reader.open(path) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if size <= limit and b"\0" not in (data := file.read(size)):
            return data
    return b""


def _shown(paths: Iterable[str], readable: Readable) -> Iterator[str]:
    """The paths that may be quoted. Instructions and skills are left out, since they reach the model by other ways."""
    for path in paths:
        if os.path.basename(path) not in (*INSTRUCTION_NAMES, "SKILL.md") and readable(path):
            yield path


def _lines(weights: Mapping[str, float], path: str, data: bytes, limit: int) -> Sequence[Hit]:
    digest = hashlib.sha256(data).hexdigest()[:8]
    whole = data.decode("utf-8-sig", "replace").split("\n")
    lowered = list(map(str.lower, whole))
    telling = sorted({0, *(at for term in weights for at, line in enumerate(lowered) if term in line)})
    lines = {at: " ".join(whole[at][: 2 * MAX_LINE].split())[:MAX_LINE] for at in telling}
    scores = {at: ranking.line_score(weights, line) for at, line in lines.items()}
    first, *rest = heapq.nlargest(limit, scores, scores.__getitem__)
    chosen = [first, *(at for at in rest if scores[at] > MIN_SHARE * scores[first])]
    return [Hit(path=path, line=at + 1, hash=digest, text=lines[at]) for at in chosen]
