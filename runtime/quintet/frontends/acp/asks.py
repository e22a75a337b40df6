"""Putting a run's asks to the person at the editor."""

from collections.abc import Mapping

import acp
from acp import schema

from quintet import Allow, Answer, Ask, Deny, Reply
from quintet.events import ApprovalRequested, QuestionAsked, TestChangesRequested

from .updates import EditorView

_NO_FORMS = "The editor cannot show an open question. To ask it, call finish with blocked=true and put it in summary."
_DECLINED = Deny("The user chose not to answer.")
_PERMISSION: dict[str, Answer] = {"Allow": Allow(), "Allow for this session": Allow(remember=True), "Deny": Deny()}
_APPROVAL: dict[str, Answer] = {
    "Approve the plan": Allow(),
    "Reject": Deny("The user rejects this plan. Call finish with blocked=true, and ask what should change."),
}
_REVIEW: dict[str, Answer] = {"Approve the changed tests": Allow(), "Reject": Deny()}


class Cancelled(Exception):
    """The editor says that the prompt is cancelled."""


class Asker:
    def __init__(self, editor: acp.Client, session_id: str, *, has_forms: bool) -> None:
        self._editor, self._session_id, self._has_forms = editor, session_id, has_forms

    async def ask(self, ask: Ask, view: EditorView) -> Answer:
        if not isinstance(ask, QuestionAsked):
            answers = {ApprovalRequested: _APPROVAL, TestChangesRequested: _REVIEW}.get(type(ask), _PERMISSION)
            return await self._choose(view.card_for(ask), answers)
        if self._has_forms:
            return await self._fill_in(ask)
        if ask.options:
            replies: dict[str, Answer] = {option: Reply(option) for option in ask.options}
            return await self._choose(view.card_for(ask), {**replies, "Skip the question": _DECLINED})
        return Deny(_NO_FORMS)

    async def _choose(self, call: schema.ToolCallUpdate, answers: Mapping[str, Answer]) -> Answer:
        options = [_option(name, answer) for name, answer in answers.items()]
        response = await self._editor.request_permission(session_id=self._session_id, tool_call=call, options=options)
        if not isinstance(response.outcome, schema.AllowedOutcome):
            raise Cancelled
        return answers.get(response.outcome.option_id, Deny("The editor chose an option that was not offered."))

    async def _fill_in(self, ask: QuestionAsked) -> Answer:
        hint = f"For example: {'; '.join(ask.options)}" if ask.options else None
        field = schema.ElicitationStringPropertySchema(title="Your answer", description=hint)
        form = schema.ElicitationSchema(type="object", properties={"answer": field}, required=["answer"])
        mode = schema.ElicitationFormSessionMode(session_id=self._session_id, requested_schema=form)
        match await self._editor.create_elicitation(message=ask.question, mode=mode):
            case schema.AcceptElicitationResponse(content={"answer": str(text)}):
                return Reply(text)
        return _DECLINED


def _option(name: str, answer: Answer) -> schema.PermissionOption:
    if isinstance(answer, Deny):
        return schema.PermissionOption(option_id=name, name=name, kind="reject_once")
    always = answer == Allow(remember=True)
    return schema.PermissionOption(option_id=name, name=name, kind="allow_always" if always else "allow_once")
