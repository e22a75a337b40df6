// The blocks that the transcript and the side panel are made of.

import { diffRows } from "./diff.js";
import { button, fill, h } from "./dom.js";
import { compact, counted, dollars, spaced, status } from "./words.js";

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
  todo_convergence: "Required todos are done",
  workspace_changed: "The workspace changed",
  file_exists: "Exists",
  content_match: "Has the content",
  unchanged: "Unchanged",
  command: "",
  guards: "The checks' own tooling is unchanged",
};
const SOURCES = { caller: "your check", plan: "its plan", todo: "its todos" };
const PROOFS = {
  caller: "Verified by your checks",
  plan: "Verified only by the agent's own checks",
  nothing: "Not verified: no command checked this",
};

export function mark(state) {
  const [glyph, tone] = MARKS[state];
  return h(`span.mark.${tone}`, { role: "img", ariaLabel: spaced(state), title: spaced(state) }, glyph);
}

/** Code blocks, code spans, headings and bold are set off. Everything else, links and HTML too, stays as written. */
export function prose(text) {
  const blocks = text.trim().split(/\n*^```.*$\n*/m);
  return h(
    ".prose",
    blocks.map((block, index) => block && (index % 2 ? h("pre", block) : h("p", spans(block)))),
  );
}

function spans(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,4} .+)/m).map((part, index) => {
    if (index % 2 === 0) return part;
    return part[0] === "`" ? h("code", part.slice(1, -1)) : h("strong", part.replace(/^#+ |^\*\*|\*\*$/g, ""));
  });
}

export function checkRow(check, { details = false } = {}) {
  const label = CHECKS[check.kind] ?? spaced(check.kind);
  const title = [mark(check.status), h("span.what", label, " ", check.target && h("code", check.target))];
  if (!details) return h("li.check", title);
  const verdict = check.status === "pass" ? SOURCES[check.source] : spaced(check.error_class ?? check.status);
  return h(
    "li.check",
    title,
    h("small", verdict),
    check.detail && check.status !== "skipped" && h("pre", check.detail),
  );
}

/** A contract's `guards` protect the checks' own tools. They share one row, but for those that are unmet. */
export function foldGuards(checks, guards) {
  const isQuiet = (check) => check.kind === "unchanged" && guards.includes(check.target) && !isUnmet(check);
  const first = checks.find(isQuiet);
  return checks
    .filter((check) => check === first || !isQuiet(check))
    .map((check) => (check === first ? { ...check, kind: "guards", target: "", detail: "" } : check));
}

const isUnmet = (check) => !["pass", "skipped", "pending"].includes(check.status);

const report = (checks) =>
  checks.length > 0 &&
  h(
    "ul.checks",
    checks.map((check) => checkRow(check, { details: true })),
  );

export function rejectionCard({ answer, checks, repairs_left }) {
  const passed = checks.filter((check) => check.status === "pass").length;
  return h(
    "section.card.rejection",
    h(
      "header",
      h("strong.bad", "Claim rejected"),
      h("span", `${passed} of ${counted(checks.length, "check")} passed`),
      h("small", `sent back · ${counted(repairs_left, "repair round")} left`),
    ),
    answer && h("blockquote", prose(answer)),
    report(checks.filter(isUnmet)),
  );
}

export function resultCard(result, guards, showDiff) {
  const { label, tone } = status(result.reason),
    { usage } = result;
  const accepted = result.outcome === "accepted",
    tokens = usage.input_tokens + usage.output_tokens;
  const figures = [
    counted(usage.turns, "turn"),
    `${compact(tokens)} tokens`,
    usage.cost != null && dollars(usage.cost),
  ];
  return h(
    `section.card.result.is-${accepted && result.verified_by !== "caller" ? "idle" : tone}`,
    h(
      "header",
      h(`strong.${tone}`, label),
      h("span", accepted ? PROOFS[result.verified_by] : result.message),
      h("small", figures.filter(Boolean).join(" · ")),
    ),
    result.reason.startsWith("budget_") && h("p.warn", "To go on, press Resume and raise that limit."),
    result.reason === "no_progress" && h("p.warn", "To go on, resume it, or send a prompt that steers it."),
    result.answer && prose(result.answer),
    report(foldGuards(result.checks, guards)),
    result.dropped_checks.length > 0 &&
      h("p.warn", `The agent dropped these checks: ${result.dropped_checks.join("; ")}`),
    result.changed_files.length > 0 &&
      h(
        "footer",
        h("span.changed", "Changed ", h("code", result.changed_files.join(", "))),
        button("View diff", showDiff, "show-diff"),
      ),
  );
}

export function planBlock(plan) {
  return [
    h("p.goal", plan.goal),
    h(
      "ol",
      plan.steps.map((step) => h("li", step)),
    ),
    plan.constraints.map((constraint) => h("p.aside", constraint)),
  ];
}

const ASKS = {
  permission_requested: (ask, answer, note) => ({
    title: ["Allow ", h("code", ask.tool), "?"],
    why: ask.reason,
    body: [h(ask.diff ? "code" : "pre", ask.target), ask.diff && diffRows(ask.diff)],
    hint: "If you deny, say why (optional)",
    choices: [
      button("Allow", () => answer({ allow: true }), "primary"),
      button("Allow for this session", () => answer({ allow: true, remember: true })),
      button("Deny", () => answer({ allow: false, text: note.value })),
    ],
  }),
  approval_requested: ({ plan }, answer, note) => ({
    title: "Approve this plan?",
    why: "Nothing is written until you do",
    body: [
      planBlock(plan),
      h(
        "ul.checks",
        plan.verify.map((check) => checkRow(planned(check))),
      ),
    ],
    hint: "What should change? (optional)",
    choices: [
      button("Approve", () => answer({ allow: true }), "primary"),
      button("Send back", () => answer({ allow: false, text: note.value })),
    ],
  }),
  question_asked: (ask, answer, note) => ({
    title: "The agent asks",
    body: [
      prose(ask.question),
      h(
        ".options",
        ask.options.map((text) => button(text, () => answer({ text }))),
      ),
    ],
    hint: "Your reply",
    choices: [button("Reply", () => answer({ text: note.value }), "primary")],
  }),
};

export function planned({ kind, target, contains }) {
  return { kind, target: [target, ...contains.map((token) => `“${token}”`)].join(" "), status: "pending" };
}

/** Enter in the note presses the last button, which is the one that sends it. */
export function askCard(type, ask, answer) {
  const note = h("input");
  const { title, why, body, hint, choices } = ASKS[type](ask, answer, note);
  note.placeholder = note.ariaLabel = hint;
  note.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) choices.at(-1).click();
  };
  const card = h(
    "section.card.ask",
    { tabIndex: -1, role: "alert" },
    h("header", h("strong.warn", title), h("span", why)),
    body,
    h("footer", note, choices),
  );
  const subject = ask.plan?.goal ?? ask.question ?? h("code", `${ask.tool} ${ask.target}`);
  const settle = (verdict, text) => {
    Object.assign(card, { className: "note", role: null });
    fill(card, h("strong", verdict), " ", subject, text && ` — ${text}`);
  };
  return { card, type, settle };
}
