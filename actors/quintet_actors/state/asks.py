"""What a checkpoint keeps of an ask, so that the ask and its answer outlive the process."""

from typing import Literal

from attrs import frozen


@frozen(kw_only=True)
class AskRecord:
    """An ask of the batch or the claim that is under way. When that is taken up again, an equal ask is this one."""

    request_id: str
    call_id: str  # of the call that waits for it; empty for a claim
    fingerprint: str  # of all that the person is shown
    question: bool  # it wants a reply, not a yes
    expires: float | None = None  # POSIX time
    outcome: Literal["open", "allow", "remember", "deny", "reply", "unanswered"] = "open"
    text: str = ""
    announced: bool = False  # its outcome has had its event

    def is_open(self, now: float) -> bool:
        return self.outcome == "open" and (self.expires is None or now < self.expires)
