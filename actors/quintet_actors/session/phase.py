"""The phase table."""

from enum import StrEnum

from ..state.checkpoint import Phase


class Trigger(StrEnum):
    PLAN_SET = "plan_set"
    WRITE = "write"
    CLAIM = "claim"
    REPAIR = "repair"  # also when a run goes on whose verification gave no verdict


TRANSITIONS = {
    (Phase.PLAN, Trigger.PLAN_SET): Phase.EXECUTE,
    (Phase.PLAN, Trigger.WRITE): Phase.EXECUTE,
    (Phase.PLAN, Trigger.CLAIM): Phase.VERIFY,
    (Phase.EXECUTE, Trigger.CLAIM): Phase.VERIFY,
    (Phase.VERIFY, Trigger.REPAIR): Phase.EXECUTE,
}


def next_phase(phase: Phase, trigger: Trigger) -> Phase:
    return TRANSITIONS.get((phase, trigger), phase)
