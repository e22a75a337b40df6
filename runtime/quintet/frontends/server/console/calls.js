// One tool call in the transcript: a line that unfolds, and while it runs, its clock and its output.

import { serverTime } from "./api.js";
import { mark } from "./checks.js";
import { diffRows, parseDiff, tally } from "./diff.js";
import { fill, h, scrolling, ticking } from "./dom.js";
import { clock } from "./words.js";

const LIVE_CHARS = 20_000;
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|\][^\x07\x1b]*(?:\x07|\x1b\\)?)/g;

/** As a terminal would leave it: without colours, and with each line as it was last written. */
function printed(text) {
  const lines = text.replace(ESCAPES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export const stopwatch = (timestamp) =>
  ticking("small.stopwatch", () => clock((serverTime() - Date.parse(timestamp)) / 1000));

export class CallRow {
  #mark = mark("pending");
  #clock = null;
  #live = null;
  #output = "";

  constructor(tool, given) {
    Object.assign(this, { tool, given, target: h("code", subjectOf(given)) });
    this.summary = h("summary", this.#mark, h("b", tool), this.target);
    this.details = h("details", this.summary);
    this.element = h(".call", this.details);
  }

  start(target, timestamp) {
    this.end("in_progress");
    if (target) fill(this.target, target);
    this.summary.append((this.#clock = stopwatch(timestamp)));
  }

  print({ text, skipped }) {
    const live = (this.#live ??= this.element.appendChild(scrolling("pre.output")));
    const atEnd = live.scrollHeight - live.scrollTop - live.clientHeight < 20;
    this.#output = (this.#output + (skipped ? "\n…\n" : "") + text).slice(-LIVE_CHARS);
    fill(live, printed(this.#output).trimEnd());
    if (atEnd) live.scrollTop = live.scrollHeight;
  }

  finish({ output, error, diff }) {
    const { details, given } = this;
    this.end(error ? "failed" : "completed");
    if (diff) this.summary.append(tally(parseDiff(diff)));
    const reported = this.tool === "spawn_agent" && !error; // its report stands below it
    const body = () =>
      diff ? diffRows(diff) : [scrolling("pre.aside", given), !reported && scrolling("pre", printed(output))];
    const unfold = () => details.append(h(".body", body()));
    if (details.open) unfold();
    else details.addEventListener("toggle", unfold, { once: true });
  }

  end(state) {
    this.#mark.replaceWith((this.#mark = mark(state)));
    this.#clock?.remove();
    this.#live?.remove();
    this.#live = null;
  }
}

function subjectOf(given) {
  try {
    const fields = JSON.parse(given);
    const subject = fields.path ?? fields.command ?? fields.todos?.map((todo) => todo.id).join(", ");
    return String(subject ?? Object.values(fields).find((value) => typeof value === "string") ?? "").slice(0, 500);
  } catch {
    return "";
  }
}
