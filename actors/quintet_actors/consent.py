"""Getting consent for an access, by the guard's ruling and, if need be, from the person."""

from collections.abc import Awaitable, Callable

from attrs import evolve

from .events import Allow, Answer, Ask, Deny, PermissionRequested, PermissionResolved, words_of
from .messages import Emit
from .ports import Ports
from .ports.tool import Access, Ruling, Verdict
from .session_link import SessionLink
from .state.checkpoint import TaskState


async def seek_permission(
    link: SessionLink,
    ports: Ports,
    ruling: Ruling,
    tool: str,
    access: Access,
    call_id: str | None = None,
    diff: str = "",
    *,
    arguments: str = "",
    ask: Callable[[Ask], Awaitable[Answer]] | None = None,
) -> Allow | str:
    """Ask the person if the ruling says so. Gives the consent, or the reason for the denial."""
    if ruling.verdict is Verdict.ALLOW:
        return Allow()
    request_id = ports.new_id()
    if ruling.verdict is Verdict.DENY:
        await link.post(Emit(PermissionResolved(request_id=request_id, allowed=False, text=ruling.reason)))
        return f"Permission denied for {access}: {ruling.reason}."
    answer = await (ask or link.ask)(
        PermissionRequested(
            request_id=request_id,
            call_id=call_id,
            tool=tool,
            target=access.target,
            reason=ruling.reason,
            arguments=arguments,
            diff=diff,
            kind=ruling.kind,
        )
    )
    if isinstance(answer, Allow):
        return answer
    if isinstance(answer, Deny) and answer.unanswered:
        return f"Not run: {access} needs approval, as {ruling.reason}. {answer.reason}"
    return f"Permission denied for {access}: {ruling.reason}. {words_of(answer) or 'The user said no.'}"


def remembering(work: TaskState, ruling: Ruling, consent: Allow) -> TaskState:
    return evolve(work, grants=tuple(dict.fromkeys(work.grants + ruling.grants))) if consent.remember else work
