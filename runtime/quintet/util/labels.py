"""Short words for verdicts, costs and times, for front ends and reports."""

from quintet_actors.state.result import Result, StopReason, VerifiedBy

_LABELS: dict[VerifiedBy | StopReason | None, tuple[str, str]] = {
    VerifiedBy.CALLER: ("✓ VERIFIED", "green"),
    VerifiedBy.SUITE: ("✓ NO REGRESSIONS", "green"),
    VerifiedBy.PLAN: ("◐ SELF-CHECKED", "cyan"),
    VerifiedBy.NOTHING: ("? UNVERIFIED", "yellow"),
    None: ("! INCOMPLETE", "yellow"),
    StopReason.ACCEPTANCE_BLOCKED: ("! BLOCKED", "yellow"),
    StopReason.USER_INTERRUPT: ("! INTERRUPTED", "yellow"),
    StopReason.ACCEPTANCE_FAILED: ("✗ REJECTED", "red"),
    StopReason.FATAL_ERROR: ("✗ ERROR", "red"),
}
COLOURS = dict(_LABELS.values())  # of each label, from the best to the worst


def label_of(result: Result) -> str:
    key = result.verified_by if result.reason is StopReason.COMPLETED else result.reason
    return _LABELS.get(key, _LABELS[None])[0]


def dollars(cost: float) -> str:
    return f"${cost:.{4 if 0 < cost < 0.01 else 2}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"
