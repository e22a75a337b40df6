"""What must hold after every run and every session, whatever happened to it."""

from collections import Counter, defaultdict
from itertools import pairwise

import trio
from attrs import astuple

from quintet.store.records import RUNNING, SUSPENDED
from quintet_actors.events import Ask
from quintet_actors.session.notes import NOT_COMPACTED
from quintet_actors.state.checks import Status
from quintet_actors.state.result import Outcome, StopReason
from quintet_actors.state.transcript import Assistant, ToolResult, User
from quintet_actors.tool.call import NOT_RUN
from tests.simulation.world import PROTECTED

ENDINGS = ("stop_reason_decided", "subagent_finished")
SCRIPTED_FAILURES = ("The key is refused.", "content filter", "around_model blocked", NOT_COMPACTED)
SCRIPTED_FAILURES += tuple(f"The {what} failed." for what in ("lock", "snapshot", "comparison"))


class Violation(AssertionError):
    pass


def require(holds, *broken):
    if not holds:
        raise Violation(*broken)


def of_transcript(messages):
    """Each call has one result, in order and with nothing between, and no id comes twice."""
    waiting, ids = [], Counter()
    for message in messages:
        if isinstance(message, ToolResult):
            require(waiting and waiting.pop(0) == message.call_id, "a result has no call before it")
        else:
            require(not waiting, "a call has no result")
            waiting = [call.id for call in message.calls] if isinstance(message, Assistant) else []
            ids.update(waiting)
    require(not waiting, "a call has no result")
    require(all(name and uses == 1 for name, uses in ids.items()), "a call's id is empty or repeated")


def of_prompt(messages):
    of_transcript(messages)
    require(isinstance(messages[0], User), "a prompt does not begin with the user")
    require(not isinstance(messages[-1], Assistant), "a prompt ends with the model's own words")


def of_run(process, status, saved, disk, files_before):
    require(trio.lowlevel.current_statistics().tasks_living == process.tasks_before, "a task is left running")
    if process.dead:
        return
    result, live, one_off = process.result, process.live, process.start.one_off
    if process.parked:
        require(status == RUNNING and saved.checkpoint == live.state, "a parked run is not in the store as it was")
        require(saved.messages == live.messages and live.state.waiting, "a run was parked that does not wait")
        return
    ends = [event for event in process.published if event.type == "stop_reason_decided"]
    if process.store_failed:
        require(result.reason is StopReason.FATAL_ERROR, "the store failed and the run did not")
    elif result.reason is StopReason.FATAL_ERROR and not process.crashed:
        require(any(cause in result.error for cause in SCRIPTED_FAILURES), "the run crashed by itself", result.error)
    if not one_off:
        require(ends == process.published[-1:] and ends[0].payload == result, "the last event is not the one result")
    if not (ends and ends[0].seq is None):
        require(saved.messages == live.messages, "the stored transcript is not the live one")
        require(one_off or saved.checkpoint == live.state, "the stored checkpoint is not the live one")
        require(one_off or status in (result.reason, SUSPENDED), "the stored status is not the stop reason")
        require(one_off or status != RUNNING, "a run that ended is stored as running")
        if not (status == SUSPENDED and saved.checkpoint.waiting):
            of_transcript(saved.messages)
    if result.outcome is Outcome.ACCEPTED and not one_off:
        _accepted(process, disk, files_before)


def _accepted(process, disk, files_before):
    """The verdict is held against the files themselves, as well as against the report."""
    result, state = process.result, process.live.state
    verdicts = [e.payload for e in process.published if e.type == "acceptance_decided" and not e.parent_run_id]
    require(verdicts and verdicts[-1].checks == result.checks, "accepted without a report")
    require(all(check.status is Status.PASS for check in result.checks), "accepted on a report that does not pass")
    contract, first = state.terms.contract, disk.snapshots.get(state.work.baseline, files_before)
    changed = any(disk.files.get(path) != first.get(path) for path in ("code", "notes", PROTECTED))
    tested = any(each.check.argv == ("test",) and (changed or not each.if_changed) for each in contract.verifiers)
    require(disk.passes or not tested, "accepted though the caller's check fails")
    require(
        not contract.protect or disk.files[PROTECTED] == first[PROTECTED], "accepted though a protected file changed"
    )


def of_session(simulation, events):
    require([event.seq for event in events] == list(range(1, len(events) + 1)), "the events have a gap")
    require(events == simulation.log, "the stored events are not those that were committed")
    for process in simulation.processes:
        seqs = [event.seq for event in process.published if event.seq]
        first = process.start.seq + 1
        require(seqs == list(range(first, first + len(seqs))), "events were published out of order")
    runs = defaultdict(list)
    for event in events:
        runs[event.run_id].append(event)
    cut_off = any(process.dead or process.store_failed or process.crashed for process in simulation.processes)
    errands = {process.start.checkpoint.run_id for process in simulation.processes if process.start.one_off}
    paused = {child.checkpoint.run_id for each in simulation.processes for child in each.start.checkpoint.children}
    for run_id, own in runs.items():
        _of_events(own, whole=not cut_off and run_id not in errands and run_id not in paused)
    _of_calls(events, simulation.writes, torn=any(process.crashed for process in simulation.processes))
    _of_asks(events, torn=any(process.crashed for process in simulation.processes))
    _of_ledger(events)
    _of_budgets(events)


def _of_events(events, *, whole):
    """Those of one run. One that was cut off may never have been taken up again."""
    ends = [event for event in events if event.type in ENDINGS]
    require(ends == events[-1:] or not (ends or whole), "a run has not exactly one stop reason, as its last event")
    if events[0].parent_run_id:
        require(sum(event.type == "run_started" for event in events) == 1, "a sub-agent's events came twice")


def _of_asks(events, *, torn):
    """Whatever became of its process, an ask is resolved once, and is not put again after that."""
    errands = {event.run_id for event in events} - {event.run_id for event in events if event.type == "run_started"}
    asked, resolved = set(), set()
    for event in (event for event in events if event.run_id not in errands):
        if isinstance(event.payload, Ask) or event.type == "permission_resolved":
            require(torn or event.payload.request_id not in resolved, "an ask went on after it was resolved")
            (asked if isinstance(event.payload, Ask) else resolved).add(event.payload.request_id)
    require(torn or asked <= resolved, "an ask was left open")


def _of_calls(events, writes, *, torn):
    """`torn`: an actor crashed, perhaps between adding a message and adding its event."""
    owed, writers = Counter(), {call_id for _, call_id in writes if call_id != "same"}
    for event in events:
        payload = event.payload
        if event.type == "assistant_message" and not event.parent_run_id:
            claim = len(payload.calls) == 1 and payload.calls[0].name == "finish"
            owed.update(call.id for call in payload.calls if not claim)
        elif event.type == "tool_finished":
            require(payload.output != NOT_RUN or payload.call_id not in writers, "a write that ran is said not to have")
            if payload.call_id in owed and not event.parent_run_id:
                owed[payload.call_id] -= 1
    require(
        torn or not any(n for name, n in owed.items() if name != "same"), "a call has not exactly one tool_finished"
    )


def _of_budgets(events):
    terms = {}
    for event in events:
        if event.type == "run_started":
            terms[event.run_id] = event.payload.terms.budget
        elif event.type == "budget_checked":
            budget, usage = terms[event.run_id], event.payload.usage
            require(usage.turns < budget.max_turns, "a turn began past the limit")
            require(usage.tool_calls <= (budget.max_tool_calls or usage.tool_calls), "calls ran past the limit")


def _of_ledger(events):
    entries = [event.payload.entry for event in events if event.type == "ledger_reconciled"]
    numbers = [entry.observed.output for entry in entries if entry.observed]
    require(len(numbers) == len(set(numbers)), "a model call was charged twice")
    lineages, totals = {}, defaultdict(list)
    for event in (event for event in events if not event.parent_run_id):
        if event.type == "run_started":
            lineages[event.run_id] = lineages.get(event.payload.resumed_from, event.run_id)
        elif usage := getattr(event.payload, "usage", None):
            totals[lineages.get(event.run_id, event.run_id)].append([total or 0 for total in astuple(usage)])
    for before, after in (pair for series in totals.values() for pair in pairwise(series)):
        require(all(old <= new for old, new in zip(before, after, strict=True)), "a total went down")
