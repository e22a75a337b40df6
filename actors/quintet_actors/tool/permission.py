"""Acting on the guard's ruling."""

from attrs import evolve

from ..courier import Courier, words_of
from ..events import Allow, PermissionRequested, PermissionResolved
from ..messages import Emit
from ..ports import Ports
from ..state.checkpoint import Work
from .port import Access, Ruling, Verdict


async def seek_permission(
    courier: Courier,
    ports: Ports,
    ruling: Ruling,
    tool: str,
    access: Access,
    call_id: str | None = None,
    diff: str = "",
) -> Allow | str:
    """Ask the person if the ruling says so. Gives the consent, or the reason for the denial."""
    if ruling.verdict is Verdict.ALLOW:
        return Allow()
    request_id = ports.new_id()
    if ruling.verdict is Verdict.DENY:
        await courier.post(Emit(PermissionResolved(request_id=request_id, allowed=False, text=ruling.reason)))
        return f"Permission denied for {access}: {ruling.reason}."
    answer = await courier.ask(
        PermissionRequested(
            request_id=request_id, call_id=call_id, tool=tool, target=access.target, reason=ruling.reason, diff=diff
        )
    )
    if isinstance(answer, Allow):
        return answer
    return f"Permission denied for {access}: {ruling.reason}. {words_of(answer) or 'The user said no.'}"


def remembering(work: Work, ruling: Ruling, consent: Allow) -> Work:
    return evolve(work, grants=tuple(dict.fromkeys(work.grants + ruling.grants))) if consent.remember else work
