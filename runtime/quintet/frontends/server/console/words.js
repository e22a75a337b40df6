// How statuses and figures are put to a person.

const STATUSES = {
  new: ["New", "idle"],
  queued: ["Queued", "idle"],
  running: ["Running", "live"],
  waiting: ["Needs you", "warn"],
  suspended: ["Suspended", "idle"],
  crashed: ["Cut off", "warn"],
  undone: ["Undone", "idle"],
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

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
export const spaced = (name) => name.replaceAll("_", " ");
export const compact = (number) => COMPACT.format(number);
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (amount) => `$${amount.toFixed(amount && amount < 0.01 ? 4 : 2)}`;
export const folder = (path, root) =>
  path === root ? path.split("/").at(-1) || "/" : path.slice(root.length).replace(/^\//, "");

function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

/** Such as 1:05, for a clock that runs. */
export function clock(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  return `${whole < 3600 ? Math.floor(whole / 60) : `${Math.floor(whole / 3600)}:${two(whole / 60)}`}:${two(whole)}`;
}

export function spending({ turns, input_tokens, output_tokens, cost }) {
  const figures = [counted(turns, "turn"), `${compact(input_tokens + output_tokens)} tokens`];
  return [...figures, ...(cost == null ? [] : [dollars(cost)])].join(" · ");
}

/** An event's own message is written for the model. */
export function warning({ reason }) {
  return reason === "repeat_cycle"
    ? "The agent keeps making the same calls with the same results. Once more stops the run."
    : "The agent has made no progress for a while. The run stops soon if that goes on.";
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
