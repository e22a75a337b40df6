// Checks, and the evidence of tests.

import { h, scrolling } from "./dom.js";
import { spaced } from "./words.js";

const MARKS = {
  pass: ["✓", "good"],
  completed: ["✓", "good"],
  fail: ["✕", "bad"],
  failed: ["✕", "bad"],
  soft_block: ["✕", "bad"],
  hard_block: ["!", "warn"],
  blocked: ["!", "warn"],
  skipped: ["–", "idle"],
  canceled: ["–", "idle"],
  pending: ["", "open"],
  in_progress: ["", "busy"],
};
const CHECKS = {
  output_only: "Gives an answer",
  typed_output: "The answer has the required form",
  todo_convergence: "Required todos are done",
  workspace_changed: "The workspace changed",
  file_exists: "Exists",
  content_match: "Has the content",
  unchanged: "Unchanged",
  command: "",
  function: "",
  suite: "No test broke in",
  landed: "Applied to the workspace",
  guards: "The checks' own tooling is unchanged",
};
const SOURCES = { caller: "your check", plan: "its plan", todo: "its todos" };
const CAUSES = {
  exit_status: "failed",
  not_found: "no such program",
  not_reached: "not run",
  no_fresh_fact: "not run",
};
// A check's detail is written for the model. These are its phrases that would not do for a person.
const REPHRASED = [
  [/ Run exactly this command, .*/, ""],
  [/\nPut that back and mend the code\.\n.*/, ""],
  [/^Declare what you deliver: .*/, "The agent has named no file that it delivers."],
  [/^Call finish with `output`\./, "The agent gave no output."],
  [/^Put back as they were/, "Changed"],
  [/(?<=^(?:These|None of these) failed before )you began/m, "the run"],
  [/^The user does not approve that/m, "You refused that"],
  [/^Only the user can/m, "Only you can"],
  [/The user approved that\./, "You approved that."],
];
const TEST_LISTS = {
  broken: ["broken", "bad"],
  fixed: ["fixed", "good"],
  added: ["added", "good"],
  changed: ["changed", "warn"],
  removed: ["removed", "warn"],
  still_failing: ["still failing", "warn"],
  flaky: ["flaky", "warn"],
};

export const isUnmet = (check) => !["pass", "skipped", "pending"].includes(check.status);

export function mark(state) {
  const [glyph, tone] = MARKS[state];
  return h(`span.mark.${tone}`, { role: "img", ariaLabel: spaced(state), title: spaced(state) }, glyph);
}

export function checkRow(check, { details = false } = {}) {
  const label = CHECKS[check.kind] ?? spaced(check.kind);
  const title = [mark(check.status), h("span.what", label, " ", check.target && h("code", check.target))];
  if (!details) return h("li.check", title);
  const detail = REPHRASED.reduce((text, [phrase, words]) => text.replace(phrase, words), check.detail);
  return h(
    "li.check",
    title,
    h("small", remarkOn(check)),
    detail && check.status !== "skipped" && scrolling("pre", detail),
  );
}

function remarkOn({ kind, status, source, error_class, self_checked }) {
  if (status !== "pass") return CAUSES[error_class] ?? spaced(error_class ?? status);
  if (self_checked) return "with tests that the agent changed";
  return ["suite", "landed", "output_only"].includes(kind) ? "" : SOURCES[source];
}

export const report = (checks) =>
  checks.length > 0 &&
  h(
    "ul.checks",
    checks.map((check) => checkRow(check, { details: true })),
  );

/** A contract's `guards` protect the checks' own tools. They share one row, but for those that are unmet. */
export function foldGuards(checks, guards) {
  const isQuiet = (check) => check.kind === "unchanged" && guards.includes(check.target) && !isUnmet(check);
  const first = checks.find(isQuiet);
  return checks
    .filter((check) => check === first || !isQuiet(check))
    .map((check) => (check === first ? { ...check, kind: "guards", target: "", detail: "" } : check));
}

export function planned({ kind, target, contains }) {
  return { kind, target: [target, ...contains.map((token) => `“${token}”`)].join(" "), status: "pending" };
}

/** How the tests came out, against how they stood before the work. */
export function evidence(tests) {
  if (!tests) return null;
  const lists = Object.entries(TEST_LISTS).filter(([name]) => tests[name]?.length);
  const counts = lists.map(([name, [label, tone]]) => h(`span.${tone}`, `${tests[name].length} ${label}`));
  const tally = [h("b", "Tests"), h("span", `${tests.passed} passed`), counts];
  if (!lists.length) return h(".evidence", h("p.counts", tally));
  return h(
    "details.evidence",
    { open: tests.broken.length > 0 },
    h("summary.counts", tally),
    h(
      "dl",
      lists.map(([name, [label, tone]]) => [h(`dt.${tone}`, label), h("dd", scrolling("pre", tests[name].join("\n")))]),
    ),
  );
}
