// Where the latest run stands: its contract, plan, todos, budget and progress.

import { serverTime } from "./api.js";
import { planBlock } from "./asks.js";
import { checkRow, foldGuards, mark, planned } from "./checks.js";
import { h, ticking } from "./dom.js";
import { secondsOn } from "./state.js";
import { clock, commandLine, compact, counted, dollars, spaced } from "./words.js";

const NEARLY_SPENT = 0.8;

export function panel(run, active) {
  if (!run) return [];
  const done = run.todos?.filter((todo) => todo.status === "completed").length;
  return [
    contract(run),
    run.plan && section("Plan", run.plan.approved && "approved", planBlock(run.plan)),
    run.todos?.length > 0 && section("Todos", `${done} of ${run.todos.length}`, h("ul.checks", run.todos.map(todoRow))),
    budget(run, active),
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
    ...(contract.suite ? [{ kind: "suite", target: commandLine(contract.suite.check) }] : []),
    ...(plan?.verify ?? []).map(planned),
  ];
  const known = checks?.length ? checks : promised.map((check) => ({ ...check, status: "pending" }));
  const rows = foldGuards(known, contract.guards).map((check) => checkRow(check));
  const otherwise = contract.find_suite ? "The project's tests, if it has any, must not break." : "No checks were set.";
  const remark = !result && `${counted(repairsLeft ?? policy.repair_rounds, "repair")} left`;
  return section("Acceptance", remark, rows.length ? h("ul.checks", rows) : h("p.aside", otherwise));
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

function budget({ terms: { budget, policy }, usage, spent, clock: time }, active) {
  const timer = () => gauge("Time", active ? secondsOn(time, serverTime()) : time.seconds, budget.max_seconds, clock);
  return (
    usage &&
    section(
      "Budget",
      policy.name,
      gauge("Turns", usage.turns, budget.max_turns ?? policy.turns),
      spent && gauge("Context", spent.prompt_tokens, spent.context_window),
      gauge("Tokens", usage.input_tokens + usage.output_tokens, budget.max_tokens),
      gauge("Tool calls", usage.tool_calls, budget.max_tool_calls),
      ticking("", timer),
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
