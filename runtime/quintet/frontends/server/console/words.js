// How statuses and figures are put to a person.

const STATUSES = {
  new: ["New", "idle"],
  queued: ["Queued", "idle"],
  running: ["Running", "live"],
  waiting: ["Needs you", "warn"],
  suspended: ["Suspended", "idle"],
  crashed: ["Cut off", "warn"],
  completed: ["Accepted", "good"],
  acceptance_failed: ["Rejected", "bad"],
  acceptance_blocked: ["Blocked", "warn"],
  fatal_error: ["Error", "bad"],
  user_interrupt: ["Interrupted", "idle"],
  permission_denied: ["Denied", "warn"],
  no_progress: ["No progress", "warn"],
  repeat_cycle: ["Looping", "warn"],
  budget_hard_turn: ["Out of turns", "warn"],
  budget_wall_time: ["Out of time", "warn"],
  budget_tool_calls: ["Out of tool calls", "warn"],
  budget_estimated_prompt: ["Out of context", "warn"],
  budget_observed_tokens: ["Out of tokens", "warn"],
  budget_cost: ["Out of money", "warn"],
};

export function status(name) {
  const [label, tone] = STATUSES[name] ?? [spaced(name), "idle"];
  return { label, tone };
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const spaced = (name) => name.replaceAll("_", " ");
export const compact = (number) => COMPACT.format(number);
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (amount) => `$${amount.toFixed(amount && amount < 0.01 ? 4 : 2)}`;
export const folder = (path, root) =>
  path === root ? path.split("/").at(-1) || "/" : path.slice(root.length).replace(/^\//, "");

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export function age(timestamp) {
  const seconds = (Date.now() - Date.parse(timestamp)) / 1000;
  return seconds < 120 ? "now" : duration(seconds);
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

export function commandLine({ argv, cwd, env }) {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${quoted(value)} `);
  return (cwd === "." ? "" : `cd ${quoted(cwd)} && `) + variables.join("") + argv.map(quoted).join(" ");
}
