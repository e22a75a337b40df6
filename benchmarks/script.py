"""The conversation that every contestant holds. Peers import this too, so it needs only the standard library."""

import random
from functools import cache

MODEL = "scripted"
INSTRUCTIONS = "You review source code. Use the tool to read it."
TOOL = "read_page"
WARM_UP = "warm-up"  # begins the names of the tasks that are neither timed nor counted
PAGE_CHARS = 1024
REMARK = ("That", " part", " looks", " right", ",", " so", " I", " will", " go", " on.")
ANSWER = ("I", " have", " read", " every", " page", " and", " found", " nothing", " that", " needs", " to", " change",
          " in", " any", " of", " them.")  # fmt: skip

_WORDS = "account amount batch cache cursor entry header index ledger limit order path record retry total".split()  # noqa: SIM905
_FUNCTION = '''def {0}_{1}(self, {2}: str, {3}: int = {n}) -> dict[str, int]:
    """Return the {1} of each {0}, or raise if the {2} is unknown."""
    if {2} not in self._{4}:
        raise KeyError(f"no {2} named {{{2}!r}}\\n")
    return {{"{1}": self._{4}[{2}] + {3}}}

'''


def prompt(task: str, steps: int) -> str:
    return f"Task {task}: read {steps} pages of the source, one at a time, then say what you found."


async def read_page(page: int) -> str:
    """Read one page of the source."""
    return page_text(page)


def page_text(page: int) -> str:
    """A new string each time, as from a file, so that sessions cannot share its memory."""
    source = _source()
    start = page * 997 % (len(source) - PAGE_CHARS)
    return f"# page {page}\n{source[start : start + PAGE_CHARS]}"[: PAGE_CHARS - 1] + "#"


@cache
def _source() -> str:
    draw = random.Random(0)
    return "".join(_FUNCTION.format(*draw.sample(_WORDS, 5), n=draw.randrange(1000)) for _ in range(1000))
