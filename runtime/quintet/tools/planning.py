"""The tools with which the model steers its own run: plan, todo_write, ask_user and finish."""

from typing import Annotated

import msgspec
from attrs import evolve
from msgspec import Meta, Struct

from quintet_actors.acceptance.contract import revise
from quintet_actors.acceptance.kinds import KINDS, PLAN_KINDS
from quintet_actors.errors import ToolError
from quintet_actors.events import Allow, ApprovalRequested, PlanUpdated, QuestionAsked, Reply, TodosUpdated, words_of
from quintet_actors.ports.tool import Access, Effect, ToolContext
from quintet_actors.state.checks import Kind
from quintet_actors.state.plan import Plan, PlanCheck
from quintet_actors.state.todos import OUTSIDE_WAITS, ContentCheck, TodoStatus, upsert

from .define import define

# Plans and todos are saved with every commit and kept through every compaction.
MAX_CHECKS, MAX_BOOKKEEPING_CHARS = 100, 100_000


class CheckArgument(Struct, forbid_unknown_fields=True):
    kind: Annotated[Kind, Meta(extra_json_schema={"enum": PLAN_KINDS})]
    target: Annotated[str | None, Meta(description="A command line or a path")] = None
    contains: tuple[str, ...] | None = None


class ContentArgument(Struct, forbid_unknown_fields=True):
    artifact: str
    contains: tuple[str, ...]


class TodoUpdate(Struct, forbid_unknown_fields=True):
    id: str | int
    content: str | None = None
    status: TodoStatus | None = None
    required: bool | None = None
    blocked_reason: Annotated[str | None, Meta(description=f"{', '.join(OUTSIDE_WAITS)}, or your own")] = None
    acceptance: str | None = None
    artifacts: tuple[str, ...] | None = None
    content_checks: tuple[ContentArgument, ...] | None = None
    supersedes: tuple[str, ...] | None = None


@define(Effect.NOTE)
async def plan(
    goal: str,
    steps: tuple[str, ...],
    verify: tuple[CheckArgument, ...],
    context: ToolContext,
    constraints: tuple[str, ...] | None = None,
) -> str:
    """Set or replace your plan. Every check in `verify` must hold when you finish. A `command` is one plain command
    that you must run yourself with shell, after your last change. `content_match` wants plain tokens in `contains`."""
    if len(verify) > MAX_CHECKS:
        raise ToolError(f"A plan may have at most {MAX_CHECKS} checks.")
    checks = tuple([await _plan_check(check, context) for check in verify])
    new, old = Plan(goal=goal, steps=steps, constraints=constraints or (), verify=checks), context.work.plan
    _bound(new)
    revise(context.work, evolve(context.work, plan=new))  # nobody should be asked about a plan that cannot stand
    if old and old == evolve(new, approved=old.approved):
        return "The plan is unchanged."
    if context.spec.approve_plan:
        answer = await context.ask(ApprovalRequested(request_id=context.new_id(), plan=new))
        if not isinstance(answer, Allow):
            standing = "The approved plan stands." if old else "Revise it, or call finish with blocked=true."
            raise ToolError(f"The plan was not approved. {words_of(answer)}\n{standing}")
        new = evolve(new, approved=True)
    context.revise(evolve(context.work, plan=new))
    context.events.append(PlanUpdated(plan=new))
    return "The plan is approved." if new.approved else "The plan is set."


async def _plan_check(check: CheckArgument, context: ToolContext) -> PlanCheck:
    kind = KINDS[check.kind]
    draft = PlanCheck(kind=check.kind, target=(check.target or "").strip(), contains=check.contains or ())
    if kind.needs_workspace:
        if context.workspace is None:
            raise ToolError(f"This session has no workspace, so it cannot check {check.kind}. Use output_only.")
        draft = evolve(draft, command=context.environment.commands.parse(draft.target))
    declared = kind.declare(draft)
    if not kind.target_is_path:
        return declared
    await _check_file(context, declared.target)
    if declared.contains:
        await context.permit(Access("read", declared.target))  # or the gate would tell what a forbidden file holds
        return declared
    return evolve(declared, target=declared.target.removeprefix(f"{context.environment.root}/").removeprefix("./"))


async def _check_file(context: ToolContext, path: str) -> None:
    if context.workspace is None:
        raise ToolError("This session has no workspace, so it cannot deliver files.")
    if not path.strip():
        raise ToolError("This check needs a path.")
    if problem := (await context.environment.files.inspect(path)).problem:
        raise ToolError(problem)


@define(Effect.NOTE)
async def todo_write(todos: tuple[TodoUpdate, ...], context: ToolContext) -> str:
    """Add or update todos by id; send only the fields that change. Required todos (the default) must be completed
    before you finish, with their artifacts on disk. Cancel one only together with a todo that supersedes it."""
    updates = []
    for todo in todos:
        update = {name: value for name, value in msgspec.structs.asdict(todo).items() if value is not None}
        for path in todo.artifacts or ():
            await _check_file(context, path)
        rules = []
        for rule in todo.content_checks or ():
            checked = await _plan_check(CheckArgument(Kind.CONTENT_MATCH, rule.artifact, rule.contains), context)
            rules.append(ContentCheck(artifact=checked.target, contains=checked.contains))
        if rules:
            update["content_checks"] = tuple(rules)
        updates.append(update | {"id": str(todo.id)})
    new = upsert(context.work.todos, updates)
    _bound(new)
    context.revise(evolve(context.work, todos=new))
    context.events.append(TodosUpdated(todos=new))
    return "\n".join(map(str, new)) or "There are no todos."


def _bound(value: object) -> None:
    if len(repr(value)) > MAX_BOOKKEEPING_CHARS:
        raise ToolError(f"That is over {MAX_BOOKKEEPING_CHARS:,} characters. Keep plans and todos short.")


@define(Effect.NOTE)
async def ask_user(question: str, context: ToolContext, options: tuple[str, ...] | None = None) -> str:
    """Ask the user something that only they can answer, and wait. Prefer a sensible assumption."""
    ask = QuestionAsked(request_id=context.new_id(), question=question, options=options or ())
    if isinstance(answer := await context.ask(ask), Reply):
        return f"The user answered: {answer.text}"
    raise ToolError(f"No answer. {words_of(answer)}\nGo on with your best judgement, or call finish with blocked=true.")


@define(Effect.NOTE)
async def finish(summary: str, blocked: bool | None = None) -> str:
    """Claim that the task is done. Call it alone. `summary` is the answer that the user reads. If you cannot do the
    task, set `blocked` and say why."""
    # A claim never gets here: the SessionActor takes it to the gate.
    raise ToolError(
        "Not yet: finish counts only as the one call of a whole reply. Read the results, then call it again."
    )
