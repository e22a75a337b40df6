"""Records of what a turn achieved. Tools and adapters make them; the ProgressActor only scores them."""

from enum import StrEnum

from attrs import frozen


class EvidenceKind(StrEnum):
    WRITE_APPLIED = "write_applied"
    VERIFY_PASSED = "verify_passed"
    TASK_STATE_CHANGED = "task_state_changed"
    PHASE_ADVANCED = "phase_advanced"
    NEW_INFO = "new_info_non_dup"


@frozen(kw_only=True)
class Evidence:
    """One thing that a turn achieved. It counts only the first time that its kind and key are seen in a run."""

    kind: EvidenceKind
    key: str
