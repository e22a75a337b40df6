"""Naming what was kept from a command that failed, since its own message seldom says."""

import re
from collections.abc import Collection

from attrs import define

MAX_NAMED = 8
VARIABLES = (
    "Withheld from commands: {names}. "
    'The user can pass one by name, with `env = ["{first}"]` under [sandbox] in their config.'
)
FILES = 'The sandbox withholds these files: {names}. The user can show one with --allow "read({first})".'


@define
class Withheld:
    """`wording` is VARIABLES or FILES."""

    wording: str
    _told: bool = False

    def note(self, names: Collection[str], said: str, *, check: bool, others: Collection[str] = ()) -> str:
        """Those of `names` and `others` that are mentioned. Failing that, all `names`: for a check, or once."""
        named = [
            name
            for name in {*names, *others}
            if re.search(rf"(?<![\w-]){re.escape(name.rpartition('/')[2])}(?![\w-])", said)
        ]
        if not named and (check or not self._told):
            named, self._told = list(names), True
        return listed(self.wording, named)


def listed(wording: str, names: Collection[str]) -> str:
    shown = sorted(names)[:MAX_NAMED]
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return wording.format(names=", ".join(shown) + more, first=shown[0]) if shown else ""
