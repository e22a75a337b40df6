"""Which replies say that the work is done."""

import json
from typing import Any

from attrs import evolve

from ..acceptance.contract import nothing_to_prove
from ..ports.context import Opening
from ..ports.model import Completion, Ending
from ..state.checkpoint import AnswerTerms, Checkpoint, PendingClaim
from ..text import well_formed
from ..tool.call import FINISH


def with_typed_finish(opening: Opening, terms: AnswerTerms) -> Opening:
    """The opening as the model is shown it, where `finish` takes the run's `output`. Sub-agents keep the plain one."""
    if terms.schema is None:
        return opening
    tools = list(opening.tools)
    index, finish = next((index, tool) for index, tool in enumerate(tools) if tool.spec.name == FINISH)
    output = {key: value for key, value in terms.schema.items() if key not in ("$schema", "$id")}
    parameters: dict[str, Any] = {
        **finish.spec.parameters,
        **{key: output.pop(key) for key in ("$defs", "definitions") if key in output},
    }
    parameters["properties"] = {**parameters["properties"], "output": output}
    parameters["required"] = [*parameters["required"], "output"]
    tools[index] = evolve(finish, spec=evolve(finish.spec, parameters=parameters))
    return evolve(opening, tools=tools)


def claim_of(reply: Completion, state: Checkpoint) -> PendingClaim | None:
    message, terms = reply.message, state.terms
    if reply.ending is not Ending.COMPLETE or len(message.calls) > 1:
        return None
    if message.calls:
        call, typed = message.calls[0], terms.answer.schema is not None
        return _finish(call.arguments, message.text, typed) if call.name == FINISH else None
    if terms.policy.only_finish_claims:
        return None
    may_answer = message.text.strip() and terms.answer.schema is None
    if state.reminded or (may_answer and nothing_to_prove(terms.contract, state.work)):
        return PendingClaim(message.text if message.text.strip() or not state.reminded else state.answer, plain=True)
    return None


def _finish(arguments: str, text: str, typed: bool) -> PendingClaim | None:
    """The claim in a `finish` call. A malformed one is none, and goes to the ToolActor like any bad call."""
    try:
        fields = json.loads(arguments)
    except (ValueError, RecursionError):
        return None
    output = ""
    if typed and isinstance(fields, dict) and "output" in fields:
        output = well_formed(json.dumps(fields["output"], ensure_ascii=False))
        fields, text = {"summary": ""} | fields, text if text.strip() else output
    match fields:
        case {"summary": str(summary)} if (blocked := fields.get("blocked")) in (None, True, False, "true", "false"):
            return PendingClaim(
                well_formed(summary) if summary.strip() else text, blocked in (True, "true"), output=output
            )
    return None
