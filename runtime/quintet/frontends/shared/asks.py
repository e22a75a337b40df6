"""The answers that front ends give when no person does."""

from quintet import Ask, Deny
from quintet.events import PermissionRequested

NOBODY = Deny("Nobody is here to answer.", unanswered=True)


def yes_settles(ask: Ask) -> bool:
    """Whether `--yes` answers it. A plan, a question, the network, a push or a dropped ref is for a person."""
    return isinstance(ask, PermissionRequested) and not ask.needs_person
