"""The gate by itself: every kind of check, in every way that it can come out."""

import pytest

from quintet import Check, ErrorClass, Kind, Source, Status, ToolError
from quintet_actors.acceptance.contract import instructions, requirements
from quintet_actors.acceptance.gate import judge, verified_by, worst
from quintet_actors.acceptance.kinds import KINDS
from quintet_actors.acceptance.kinds.base import ClaimFacts, Requirement
from quintet_actors.acceptance.kinds.landed import Obstacle
from quintet_actors.state import reports
from quintet_actors.state.checkpoint import Contract, TaskState, Verifier
from quintet_actors.state.facts import Change, ChangeKind, Exit, FileFact
from quintet_actors.state.plan import Plan, PlanCheck
from quintet_actors.state.todos import Todo, TodoStatus
from quintet_actors.state.yardstick import Review, Trial, Trials, Yardstick

VERIFIER = Verifier(check=Check("make test"))
MAKE, GREEN, RED = VERIFIER.check.command, Exit(status=0), Exit(status=2, output="boom")
ANSWER = Requirement(Kind.OUTPUT_ONLY, Source.PLAN)
TODOS = Requirement(Kind.TODO_CONVERGENCE, Source.TODO)
EXISTS = Requirement(Kind.FILE_EXISTS, Source.CALLER, "a")
CONTENT = Requirement(Kind.CONTENT_MATCH, Source.PLAN, "a", ("x",))
CHANGED = Requirement(Kind.WORKSPACE_CHANGED, Source.CALLER)
PROTECTED = Requirement(Kind.UNCHANGED, Source.CALLER, "tests/**")
PROMISED = Requirement(Kind.UNCHANGED, Source.PLAN, "src")
PLANNED = Requirement(Kind.COMMAND, Source.PLAN, "make test", command=MAKE)
CALLERS = Requirement(Kind.COMMAND, Source.CALLER, "make test", command=MAKE, verifier=VERIFIER)
SUITE = Requirement(Kind.SUITE, Source.CALLER, "make test")
LANDED = Requirement(Kind.LANDED, Source.CALLER)
RUN_ERRORS = ["not_found", "not_executable", "refused", "timed_out", "sandbox_error", "workspace_unstable"]


def todo(status, id="1", **fields):
    return Todo(id=id, content="work", status=TodoStatus(status), **fields)


def todos(*each):
    return {"todos": each}


def file(**fields):
    return {"gathered": dict.fromkeys([EXISTS, CONTENT], FileFact(**fields))}


def change(path, **fields):
    return {"changes": [Change(path=path, kind=ChangeKind.MODIFIED, **fields)]}


def ran(status, *outcomes, **report):
    tests = tuple(
        reports.TestResult(file="t", name=str(n), outcome=reports.TestOutcome(o)) for n, o in enumerate(outcomes)
    )
    return Trial(Exit(status=status), reports.TestReport(runners=("make",), tests=tests, **report))


def verified(now, **more):
    return {"verified": {MAKE: Trials(now=now if isinstance(now, Trial) else Trial(now), **more)}}


def suite(now, **more):
    return {"suite": Trials(now=now, start=ran(1, "passed", "failed"), **more)}


MOVED = Yardstick(as_it_was={"t": None})
WEAKENED = verified(ran(0, "passed"), start=ran(1, "failed"), as_it_was=ran(1, "failed"), yardstick=MOVED)
TYPED, FUNCTION = Requirement(Kind.TYPED_OUTPUT, Source.CALLER), Requirement(Kind.FUNCTION, Source.CALLER, "f")
TABLE = [
    (LANDED, {"gathered": {LANDED: None}}, "pass", None),
    *(
        (LANDED, {"gathered": {LANDED: Obstacle(ErrorClass(name), ("a",))}}, "hard_block", name)
        for name in ("conflict", "unverified", "superseded")
    ),
    (TYPED, {"gathered": {TYPED: None}}, "pass", None),
    (TYPED, {"gathered": {TYPED: ToolError("Too small.")}}, "soft_block", "invalid_output"),
    (FUNCTION, {"gathered": {FUNCTION: "Cite a source."}}, "soft_block", "finding"),
    (FUNCTION, {"gathered": {FUNCTION: KeyError()}}, "fail", "raised"),
    (ANSWER, {"answer": "Done."}, "pass", None),
    (ANSWER, {"answer": " \n"}, "soft_block", "empty_answer"),
    (ANSWER, {"answer": "Done.", "snapshot_error": "full"}, "pass", None),
    (TODOS, todos(todo("completed"), todo("failed", "2", required=False)), "pass", None),
    (TODOS, todos(todo("canceled"), todo("completed", "2", supersedes=("1",))), "pass", None),
    (TODOS, todos(todo("pending")), "soft_block", "todo_open"),
    (TODOS, todos(todo("blocked", blocked_reason="too hard")), "soft_block", "todo_open"),
    (
        TODOS,
        todos(todo("pending"), todo("blocked", "2", blocked_reason="user_input_wait")),
        "hard_block",
        "todo_blocked",
    ),
    (TODOS, todos(todo("canceled")), "fail", "todo_canceled"),
    (TODOS, todos(todo("pending"), todo("failed", "2")), "fail", "todo_failed"),
    (EXISTS, file(exists=True), "pass", None),
    (EXISTS, file(), "soft_block", "file_missing"),
    (EXISTS, file(problem="outside"), "fail", "invalid_path"),
    (Requirement(Kind.FILE_EXISTS, Source.CALLER), {}, "soft_block", "no_artifact"),
    (CONTENT, file(exists=True), "pass", None),
    (CONTENT, file(), "soft_block", "file_missing"),
    (CONTENT, file(exists=True, missing=("x",)), "soft_block", "token_missing"),
    (CONTENT, file(problem="outside"), "fail", "malformed_rule"),
    (Requirement(Kind.CONTENT_MATCH, Source.TODO, "a", ("",)), {}, "fail", "malformed_rule"),
    (CHANGED, change("a"), "pass", None),
    (CHANGED, change("a", ignored=True), "soft_block", "no_change"),
    (CHANGED, {}, "soft_block", "no_change"),
    (CHANGED, {**change("a"), "snapshot_error": "full"}, "fail", "snapshot_failed"),
    (PROTECTED, change("docs/a", protected_by=("docs/**",)), "pass", None),
    (PROTECTED, change("tests/a", protected_by=("tests/**",)), "soft_block", "protected_changed"),
    (PROTECTED, {"snapshot_error": "full"}, "fail", "snapshot_failed"),
    (PROMISED, change("src2/a"), "pass", None),
    (PROMISED, change("src/a"), "soft_block", "protected_changed"),
    (PLANNED, {"fresh": {MAKE: GREEN}}, "pass", None),
    (PLANNED, {"fresh": {MAKE: RED}}, "soft_block", "exit_status"),
    (PLANNED, {}, "soft_block", "no_fresh_fact"),
    (CALLERS, verified(GREEN), "pass", None),
    (CALLERS, {**verified(RED), "fresh": {MAKE: GREEN}}, "soft_block", "exit_status"),
    (CALLERS, {"fresh": {MAKE: GREEN}}, "skipped", "not_reached"),
    (CALLERS, {**verified(GREEN), "snapshot_error": "full"}, "fail", "snapshot_failed"),
    (CALLERS, verified(ran(0, complete=False)), "soft_block", "runner_left_early"),
    (CALLERS, verified(GREEN, start=ran(1, "failed")), "soft_block", "runner_left_early"),
    (CALLERS, verified(ran(0, "failed")), "soft_block", "report_disagrees"),
    (CALLERS, verified(ran(0, "passed", forced=True)), "soft_block", "results_forced"),
    (CALLERS, verified(ran(0, "expected_failure"), start=ran(1, "failed")), "soft_block", "tests_not_run"),
    (CALLERS, verified(ran(0, "passed"), start=ran(0, "passed", "passed")), "soft_block", "tests_not_run"),
    (CALLERS, verified(ran(0, "skipped"), start=ran(0, "skipped")), "pass", None),
    (CALLERS, verified(ran(0), start=ran(1, "failed"), as_it_was=ran(2, "passed"), yardstick=MOVED), "pass", None),
    (CALLERS, verified(GREEN, as_it_was=Trial(RED), yardstick=MOVED), "soft_block", "tests_changed"),
    (CALLERS, verified(GREEN, yardstick=Yardstick(lost=("ruff",))), "soft_block", "tests_changed"),
    (CALLERS, WEAKENED, "soft_block", "tests_changed"),
    (CALLERS, WEAKENED | {"review": Review.HELD}, "hard_block", "tests_changed"),
    (CALLERS, WEAKENED | {"review": Review.APPROVED}, "pass", None),
    (SUITE, {}, "skipped", "not_reached"),
    (SUITE, suite(ran(1, "passed", "failed", "failed")), "pass", None),
    (SUITE, suite(ran(1, "failed", "passed")), "soft_block", "tests_broken"),
    (SUITE, suite(ran(0, "skipped", "passed")), "soft_block", "tests_not_run"),
    (SUITE, suite(ran(0, "passed"), as_it_was=ran(1, "failed"), yardstick=MOVED), "soft_block", "tests_changed"),
    *((CALLERS, verified(Exit(status=None, error=ErrorClass(e))), "fail", e) for e in RUN_ERRORS),
]


@pytest.mark.parametrize(("check", "facts", "status", "error_class"), TABLE)
def test_a_check_is_judged_by_its_facts(check, facts, status, error_class):
    (result,) = judge([check], ClaimFacts(**facts))
    assert (result.kind, result.target, result.source) == (check.kind, check.target, check.source)
    assert (result.status, result.error_class) == (status, error_class)


def test_the_table_has_every_kind_status_and_error_class():
    checks, _, statuses, error_classes = zip(*TABLE, strict=True)
    assert {check.kind for check in checks} == set(Kind) == set(KINDS)
    assert (set(statuses), set(error_classes)) == (set(Status), {None, *ErrorClass})


@pytest.mark.parametrize(
    ("checks", "facts", "status", "by"),
    [
        ([ANSWER], {}, "pass", "nothing"),
        ([ANSWER, PLANNED], {"fresh": {MAKE: GREEN}}, "pass", "plan"),
        ([PLANNED, CALLERS], verified(GREEN), "pass", "caller"),
        ([PLANNED, CALLERS], {"fresh": {MAKE: GREEN}}, "skipped", "nothing"),
        ([CALLERS], WEAKENED | {"review": Review.ALLOWED}, "pass", "plan"),
        ([PLANNED, SUITE], {"fresh": {MAKE: GREEN}, **suite(ran(0, "passed"))}, "pass", "suite"),
        ([CHANGED, CALLERS], {}, "soft_block", "nothing"),
        ([CHANGED, TODOS], todos(todo("failed")), "fail", "nothing"),
    ],
)
def test_a_report_is_as_good_as_its_worst_check(checks, facts, status, by):
    report = judge(checks, ClaimFacts(answer="Done.", **facts))
    assert (worst(report), verified_by(report)) == (status, by)


def test_the_contract_lists_the_models_checks_and_then_the_callers():
    lint = Verifier(check=Check("make lint"), if_changed=True)
    contract = Contract(verifiers=(VERIFIER, lint), protect=("t",), require_change=True, require_artifact=True)
    task = TaskState(plan=Plan(goal="g", verify=(PlanCheck(kind=Kind.FILE_EXISTS, target="a"),)))
    assert [check.target for check in requirements(contract, task, changed=False)] == ["", "a", "", "t", "make test"]
    assert instructions(contract) == [
        "your plan names a file that you deliver (file_exists)",
        "the workspace has changed",
        "nothing that matches t is added, changed or deleted",
        "`make test` exits with 0",
        "`make lint` exits with 0 (if you change any file)",
    ]
