"""The caller's checks on the answer itself: its type, and the caller's functions. They end a claim's report."""

from typing import Any

import trio

from ..errors import ToolError
from ..messages import Verify
from ..ports import Ports
from ..ports.plugins import Claim
from ..state.checkpoint import AnswerTerms
from ..state.checks import Kind, Source, Status
from ..text import redacted
from .assessment import Assessment
from .kinds import KINDS
from .kinds.base import Requirement

_OUTPUT = Requirement(Kind.TYPED_OUTPUT, Source.CALLER)


def _requirements(terms: AnswerTerms) -> list[Requirement]:
    functions = [
        Requirement(Kind.FUNCTION, Source.CALLER, name, (about,) if about else ()) for name, about in terms.functions
    ]
    return functions if terms.schema is None else [_OUTPUT, *functions]


def answer_instructions(terms: AnswerTerms) -> list[str]:
    return [KINDS[check.kind].instruction(check) for check in _requirements(terms)]


async def with_answer_checks(found: Assessment, terms: AnswerTerms, ports: Ports, claim: Verify) -> Assessment:
    """Add the checks on the answer. Functions are called in order, and only once all else has passed."""
    if claim.blocked or not (checks := _requirements(terms)):
        return found
    gathered: dict[Requirement, Any] = {}
    output = None
    if _OUTPUT in checks:
        try:
            if not (claim.output and ports.plugins.parse_output):
                raise ToolError("Call finish with `output`.")
            output, gathered[_OUTPUT] = await ports.plugins.parse_output(claim.output), None
        except Exception as error:
            gathered[_OUTPUT] = error
    if gathered.get(_OUTPUT) is None and found.status() is Status.PASS:
        workspace = ports.environment.host_path if ports.environment else None
        seen = Claim(answer=claim.answer, output=output, workspace=workspace, context=ports.user_context)
        for check in (check for check in checks if check.kind is Kind.FUNCTION):
            try:
                with trio.fail_after(terms.timeout):
                    finding = await ports.plugins.functions[check.target](seen)
                gathered[check] = redacted(finding, ports.secrets) if isinstance(finding, str) else finding
            except (Exception, SystemExit) as error:
                gathered[check] = error
    return found.with_checks(checks, gathered)
