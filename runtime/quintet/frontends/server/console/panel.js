// Where the latest run stands: its contract, plan, todos, budget and progress.

import { checkRow, foldGuards, mark, planBlock, planned } from "./cards.js";
import { h } from "./dom.js";
import { commandLine, compact, counted, dollars, duration, spaced } from "./words.js";

const NEARLY_SPENT = 0.8;

/** The state after one more event. A resumed run keeps its plan, todos and totals. */
export function advance(run, { type, payload, phase, parent_run_id }) {
  if (parent_run_id) return run;
  if (type === "run_started") {
    return { ...(payload.resumed_from && run), ...payload, phase, result: null, warning: null, progress: null };
  }
  const changes = {
    phase_changed: { phase: payload.phase },
    budget_checked: { usage: payload.usage, spent: payload },
    ledger_reconciled: { usage: payload.usage },
    plan_updated: { plan: payload.plan },
    todos_updated: { todos: payload.todos },
    progress_evaluated: { progress: payload, ...(payload.score === "business" && { warning: null }) },
    progress_warning: { warning: payload.message },
    acceptance_decided: { checks: payload.checks, repairsLeft: payload.repairs_left },
    stop_reason_decided: { result: payload, usage: payload.usage },
  }[type];
  return run && changes ? { ...run, ...changes } : run;
}

export function panel(run) {
  if (!run) return [];
  const done = run.todos?.filter((todo) => todo.status === "completed").length;
  return [
    contract(run),
    run.plan && section("Plan", run.plan.approved && "approved", planBlock(run.plan)),
    run.todos?.length > 0 && section("Todos", `${done} of ${run.todos.length}`, h("ul.checks", run.todos.map(todoRow))),
    budget(run),
    progress(run),
  ];
}

const section = (title, remark, ...content) => h("section", h("h2", title, h("small", remark)), content);

function contract({ terms: { contract, policy }, checks, plan, repairsLeft, result }) {
  const promised = [
    ...(contract.require_change ? [{ kind: "workspace_changed" }] : []),
    ...contract.artifacts.map((target) => ({ kind: "file_exists", target })),
    ...contract.protect.map((target) => ({ kind: "unchanged", target })),
    ...contract.verifiers.map(({ check }) => ({ kind: "command", target: commandLine(check) })),
    ...(plan?.verify ?? []).map(planned),
  ];
  const known = checks ?? promised.map((check) => ({ ...check, status: "pending" }));
  const rows = foldGuards(known, contract.guards).map((check) => checkRow(check));
  const remark = !result && `${counted(repairsLeft ?? policy.repair_rounds, "repair")} left`;
  return section("Acceptance", remark, rows.length ? h("ul.checks", rows) : h("p.aside", "No checks were set."));
}

function todoRow({ status, content, required, blocked_reason }) {
  const remark = blocked_reason ? spaced(blocked_reason) : !required && "optional";
  return h(`li.check.${status}`, mark(status), h("span.what", content), remark && h("small", remark));
}

function gauge(label, used, limit, shown = compact) {
  const share = Math.min(used / limit, 1),
    bar = h(`i.${share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "live"}`);
  bar.style.width = `${100 * share}%`;
  return h(
    ".gauge",
    h("span", label),
    h("span.figure", shown(used), limit && h("small", ` / ${shown(limit)}`)),
    limit && h(".bar", { role: "meter", ariaLabel: label, ariaValueNow: used, ariaValueMax: limit }, bar),
  );
}

function budget({ terms: { budget, policy }, usage, spent }) {
  return (
    usage &&
    section(
      "Budget",
      policy.name,
      gauge("Turns", usage.turns, budget.max_turns ?? policy.turns),
      spent && gauge("Context", spent.prompt_tokens, spent.context_window),
      gauge("Tokens", usage.input_tokens + usage.output_tokens, budget.max_tokens),
      gauge("Tool calls", usage.tool_calls, budget.max_tool_calls),
      spent && gauge("Time", spent.seconds, budget.max_seconds, duration),
      usage.cost != null && gauge("Cost", usage.cost, budget.max_cost, dollars),
    )
  );
}

function progress({ terms: { policy }, progress, warning }) {
  return (
    progress &&
    section(
      "Progress",
      "",
      warning && h("p.note.warning", warning),
      gauge("Turns without progress", progress.streak, policy.no_progress_limit),
      progress.repeats > 1 && gauge("Repeats", progress.repeats, policy.repeats),
    )
  );
}
