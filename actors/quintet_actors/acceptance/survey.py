"""The former name of `assessment.check_states`."""

from ..ports.environment import Environment
from ..state.checkpoint import RunSpec, TaskState
from ..state.checks import CheckResult
from .assessment import check_states


async def survey(environment: Environment | None, spec: RunSpec, task: TaskState) -> tuple[CheckResult, ...]:
    return await check_states(environment, spec.contract, task)
