// What a session's events add up to: its runs, and where the latest one stands.

import { warning } from "./words.js";

export const ASK_TYPES = ["permission_requested", "approval_requested", "test_changes_requested", "question_asked"];

export class SessionState {
  run = null; // the latest. It is replaced, never changed, so that a change is seen at a glance
  tasks = []; // a run and its resumes are one task, with one diff. `undone` is the seq of its undo
  #byRun = new Map();

  taskOf(runId) {
    return this.#byRun.get(runId);
  }

  /** Whether work that a verdict of this task rested on was undone after that seq. */
  undermined(task, seq) {
    return this.tasks.slice(0, this.tasks.indexOf(task)).some(({ undone }) => undone > seq);
  }

  take(event) {
    const { type, payload, run_id, parent_run_id } = event;
    if (type === "run_started" && !parent_run_id) return this.#start(event);
    if (type === "changes_undone" || type === "changes_redone") {
      for (const task of payload.run_ids.flatMap((id) => this.taskOf(id) ?? []))
        task.undone = type === "changes_undone" && event.seq;
    }
    const task = this.taskOf(run_id);
    if (type === "stop_reason_decided" && task) {
      Object.assign(task, { undone: false, changed: task.changed || payload.changed_files.length > 0 });
    }
    const changes = this.run && (this.#clockAfter(event) ?? (!parent_run_id && this.#changesBy(event)));
    if (changes) this.run = { ...this.run, ...changes };
  }

  /** A resumed run keeps its plan, todos and totals. One with no prompt is a single call, and sets no terms. */
  #start({ payload, run_id, phase, timestamp }) {
    const { prompt, resumed_from } = payload;
    if (!prompt && !resumed_from) return;
    if (!this.taskOf(resumed_from)) this.tasks.push({ runId: run_id, prompt, changed: false, undone: false });
    const task = this.taskOf(resumed_from) ?? this.tasks.at(-1);
    task.terms = payload.terms;
    this.#byRun.set(run_id, task);
    const kept = resumed_from ? this.run : null;
    const clock = { seconds: kept?.clock.seconds ?? 0, since: Date.parse(timestamp) };
    this.run = { ...kept, ...payload, phase, clock, result: null, warning: null, progress: null };
  }

  #changesBy(event) {
    const { type, payload, timestamp } = event;
    switch (type) {
      case "phase_changed":
        return { phase: payload.phase };
      case "budget_checked":
        return {
          usage: payload.usage,
          spent: payload,
          clock: { seconds: payload.seconds, since: Date.parse(timestamp) },
        };
      case "ledger_reconciled":
        return { usage: payload.usage };
      case "plan_updated":
        return { plan: payload.plan };
      case "todos_updated":
        return { todos: payload.todos };
      case "progress_evaluated":
        return { progress: payload, ...(payload.score === "business" && { warning: null }) };
      case "progress_warning":
        return { warning: warning(payload) };
      case "acceptance_decided":
        return { checks: payload.checks, repairsLeft: payload.repairs_left };
      case "stop_reason_decided":
        return { result: payload, usage: payload.usage, checks: payload.checks, clock: this.#stoppedClock(event) };
    }
  }

  /** A run's time leaves out its waits for a person. */
  #clockAfter(event) {
    if (ASK_TYPES.includes(event.type)) return { clock: this.#stoppedClock(event) };
    if (event.type !== "permission_resolved" || this.run.result) return null;
    return { clock: { ...this.#stoppedClock(event), since: Date.parse(event.timestamp) } };
  }

  #stoppedClock({ timestamp }) {
    return { seconds: secondsOn(this.run.clock, Date.parse(timestamp)), since: null };
  }
}

export const secondsOn = ({ seconds, since }, now) => seconds + (since ? Math.max(now - since, 0) / 1000 : 0);
