"""Which words of a task to look for, and how well a file or a line answers them. No I/O."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

# More terms slow the search and blur the ranking.
MAX_TERMS = 16
# A pasted log can be megabytes long; a task names its subject early.
MAX_QUERY = 8000
# A name such as `parse_config` is worth several words of prose.
NAME_WEIGHT = 3.0
# How many times more a term counts in a file's path, and where the file defines it, than it can by being repeated.
PATH_WEIGHT, DEFINITION_WEIGHT = 1.0, 1.0
# Tests, docs and generated files repeat the source's words, but the work is usually in the source.
ASIDE_WEIGHT = 0.6
# The length at which a file's counts are taken at face value, and BM25's usual constants.
USUAL_BYTES, _SATURATION, _LENGTH_EFFECT = 10_000, 1.2, 0.75

_STOP_WORDS = """
about add after again all also and any are because been before being between both bug but can change code could did
does doesn don each every file files fix for from get had has have here how implement into isn issue its just like make
more most need needs new not now one only other our out please same see should some such sure than that the their them
then there these they this those too use used using very want was way were what when where which while who why will
with without work works would you your
"""
_STOP = frozenset(_STOP_WORDS.split())
_WORD = re.compile(r"`?\w{3,80}[`(]?")
_NAME_LIKE = re.compile(r"[^\W_]_|_[^\W_]|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|^`|\($")
_PIECE = re.compile(r"[A-Z]?[a-z]{2,}")
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|ies|es|(?<!s)s)$")
_DEFINITION = re.compile(
    r"(?:def|class|fn|func|function|type|struct|enum|trait|interface|module|const|let|var|val|fun|define)"
    r" (?:\([^()\n]{0,80}\) )?(\w+)"
)
_DEFINITION_CHARS = 100  # the most that it matches before the name
_ASIDE = re.compile(
    r"(?:^|[/_.-])(?:tests?|spec|docs?|examples?|fixtures?|vendor|dist|locales?|changelog|changes|lock|min)[/_.-]"
    r"|\.(?:md|rst|txt|json|svg|csv|po|map|snap|lock|log)$"
)


def terms_of(query: str) -> dict[str, float]:
    """Lower-case terms with their weights: names first, then words without their endings."""
    words = _WORD.findall(query[:MAX_QUERY])
    names = Counter(word.strip("`(").lower() for word in words if _NAME_LIKE.search(word))
    plain = [piece for word in words for piece in (_PIECE.findall(word) if _NAME_LIKE.search(word) else [word])]
    plain = [word.strip("`").lower() for word in plain if len(word) > 2 and not word.isdigit()]
    stems = Counter(_ENDING.sub("", word) for word in plain if word not in _STOP)
    terms = {name: NAME_WEIGHT for name, _ in names.most_common(MAX_TERMS * 2 // 3)}
    for stem, _ in stems.most_common(MAX_TERMS - len(terms)):
        terms.setdefault(stem, 1.0)
    return terms


def by_rarity(terms: Mapping[str, float], found: Iterable[Collection[str]], files: int) -> dict[str, float]:
    """Weigh each term by how few of the files hold it."""
    holders = Counter(term for held in found for term in held)
    return {term: rarity(weight, holders[term], files) for term, weight in terms.items()}


def rarity(weight: float, holders: int, files: int) -> float:
    return weight * math.log(1 + files / (holders + 0.5))


def counts_in(text: str, terms: Iterable[str]) -> dict[str, int]:
    text = text.lower()
    return {term: count for term in terms if (count := text.count(term))}


def file_score(weights: Mapping[str, float], path: str, counts: Mapping[str, int], text: str = "") -> float:
    """BM25, with more for a term in the path. With the file's `text`, its length and its definitions count too."""
    length = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(text) / USUAL_BYTES if text else 1
    score = sum(weights[term] * count / (count + _SATURATION * length) for term, count in counts.items())
    path, text = path.lower(), text.lower()
    score += PATH_WEIGHT * sum(weight for term, weight in weights.items() if term in path)
    score += DEFINITION_WEIGHT * sum(weights[term] for term in counts if text and _defines(text, term))
    return score * ASIDE_WEIGHT if _ASIDE.search(path) else score


def _defines(text: str, term: str) -> bool:
    """Only the text just before each mention is read, since the pattern is slow on a whole file."""
    *befores, _ = re.split(rf" {re.escape(term)}\b", text)
    return any(term in _DEFINITION.findall(f"{before[-_DEFINITION_CHARS:]} {term}") for before in befores)


def line_score(weights: Mapping[str, float], line: str) -> float:
    line = line.lower()
    score = sum(weight for term, weight in weights.items() if term in line)
    if score and (definition := _DEFINITION.search(line)):
        score += DEFINITION_WEIGHT * sum(weight for term, weight in weights.items() if term in definition[1])
    return score
