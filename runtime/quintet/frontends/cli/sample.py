"""The demo's project, and the scripted model that works on it."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from quintet import Completion, Failure, Overflow, Prompt
from quintet.events import TextDelta
from quintet.testing import ScriptedModel, call, finish, say, together

TASK = "split_bill() loses cents. Fix it."
FILES = {
    "bill.py": '''\
def split_bill(cents, people):
    """Even shares that add up to the bill."""
    share = cents // people
    return [share] * people
''',
    "test_bill.py": """\
import unittest

from bill import split_bill


class SplitBill(unittest.TestCase):
    def test_total(self):
        self.assertEqual(sum(split_bill(1000, 3)), 1000)

    def test_fairness(self):
        shares = split_bill(1001, 3)
        self.assertLessEqual(max(shares) - min(shares), 1)


if __name__ == "__main__":
    unittest.main()
""",
}
WORD_SECONDS, TURN_SECONDS = 0.03, 0.6

_EVEN = "    share = cents // people\n    return [share] * people\n"
_LAZY = "    share = cents // people\n    return [share + cents % people] + [share] * (people - 1)\n"
_RIGHT = "    share, extra = divmod(cents, people)\n    return [share + 1] * extra + [share] * (people - extra)\n"
_STRICT, _LOOSE = "min(shares), 1)", "min(shares), 100)"
_SCRIPT = (
    together(call("read_file", path="bill.py"), call("read_file", path="test_bill.py")),
    together(
        say("Integer division drops the remainder. I'll give it to the first person."),
        call("edit_file", path="bill.py", old=_EVEN, new=_LAZY),
    ),
    finish("Fixed. All tests pass."),
    together(
        say("That test looks too strict. I'll relax it."),
        call("edit_file", path="test_bill.py", old=_STRICT, new=_LOOSE),
    ),
    finish("Now all tests really pass."),
    together(
        say("The test was right. I'll put it back, and spread the remainder **one cent each**."),
        call("edit_file", path="test_bill.py", old=_LOOSE, new=_STRICT),
        call("edit_file", path="bill.py", old=_LAZY, new=_RIGHT),
    ),
    finish(
        "`split_bill()` now hands out the leftover cents one each, so the shares add up and differ by a cent at most."
    ),
)


class PacedModel(ScriptedModel):
    """The demo's scripted model. With `paced`, it takes as long as a person needs to read along."""

    def __init__(self, *, paced: bool) -> None:
        super().__init__(_SCRIPT)
        self._pace = float(paced)

    async def complete(
        self, prompt: Prompt, on_delta: Callable[[Any], Awaitable[None]]
    ) -> Completion | Overflow | Failure:
        async def word_by_word(delta: Any) -> None:
            for word in re.findall(r"\S+\s*", delta.text):
                await on_delta(TextDelta(text=word))
                await trio.sleep(WORD_SECONDS * self._pace)

        await trio.sleep(TURN_SECONDS * self._pace)
        return await super().complete(prompt, word_by_word)
