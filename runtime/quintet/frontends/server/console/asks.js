// What the agent asks of a person: a permission, a plan, its changes to tests, or a question.

import { checkRow, planned } from "./checks.js";
import { diffFiles, diffRows } from "./diff.js";
import { button, fill, h, scrolling } from "./dom.js";
import { prose } from "./markdown.js";
import { shortened } from "./words.js";

// The rights that a command may ask for: the question, and what a yes means.
const RIGHTS = {
  network: ["Let this command use the network?", "It can then download code, and send out whatever it can read."],
  git: ["Let this command change the repository?", "It can then commit, and change branches and the index."],
  push: ["Push to a remote?", "Undo cannot take a push back."],
  drop: ["Let this command drop your git work?", "It would remove or rewrite branches, tags or stashes of yours."],
};
const SUBJECT_CHARS = 200;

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

/** The call's arguments, less what the target and the diff show already. */
function argumentsOf({ arguments: given, target, diff, kind }) {
  if (diff) return null;
  const isNews = ([name, value]) => value !== target && name !== kind;
  const others = Object.entries(JSON.parse(given || "{}")).filter(isNews);
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  return (
    others.length > 0 &&
    h(
      "dl.arguments",
      others.map(([name, value]) => [h("dt", name), h("dd", h("pre", shown(value)))]),
    )
  );
}

// Each gives the card's parts. Its last choice is the one that Enter in the note makes.
const KINDS = {
  permission_requested: (ask) => ({
    title: RIGHTS[ask.kind]?.[0] ?? ["Allow ", h("code", ask.tool), "?"],
    why: RIGHTS[ask.kind]?.[1] ?? ask.reason,
    subject: h("code", shortened(`${ask.tool} ${ask.target}`, SUBJECT_CHARS)),
    body: [ask.target && h(ask.diff ? "code" : "pre", ask.target), argumentsOf(ask), ask.diff && diffRows(ask.diff)],
    hint: "A note to the agent (Enter denies)",
    choices: {
      Allow: { allow: true },
      "Allow for this session": { allow: true, remember: true },
      Deny: { allow: false },
    },
    verdicts: ["Denied", "Allowed"],
  }),
  approval_requested: ({ plan }) => ({
    title: "Approve this plan?",
    why: "Nothing is written until you do",
    subject: plan.goal,
    body: [
      planBlock(plan),
      plan.verify.length > 0 &&
        h(
          "ul.checks",
          plan.verify.map((check) => checkRow(planned(check))),
        ),
    ],
    hint: "A note to the agent (Enter sends it back)",
    choices: { Approve: { allow: true }, "Send back": { allow: false } },
    verdicts: ["Sent back", "Approved"],
  }),
  test_changes_requested: ({ tests, files, diff }) => ({
    title: "Accept these changes to the tests?",
    why: "The work passes only with them",
    subject: ["the changes to ", h("code", shortened(files.join(", "), SUBJECT_CHARS))],
    body: [
      tests.length > 0 && [h("p.aside", "These do not pass as they were:"), scrolling("pre.short", tests.join("\n"))],
      diff ? diffFiles(diff) : h("pre", files.join("\n")),
    ],
    hint: "A note to the agent (Enter refuses)",
    choices: { "Accept the changes": { allow: true }, Refuse: { allow: false } },
    verdicts: ["Refused", "Accepted"],
  }),
  question_asked: ({ question, options }, answer) => ({
    title: "The agent asks",
    why: "Reply in the box below",
    subject: question,
    body: [
      prose(question),
      options.length > 0 &&
        h(
          ".options",
          options.map((text) => button(text, () => answer({ text }))),
        ),
    ],
    verdicts: ["Not answered", "Asked"],
  }),
};

export class AskCard {
  element = h("section.card.ask", { tabIndex: -1, role: "alert" });
  #parts;

  /** `send` takes the body of an answer. */
  constructor(type, ask, drafts, send) {
    Object.assign(this, { type, id: ask.request_id, question: ask.question, drafts, send });
    const { title, why, body, choices } = (this.#parts = KINDS[type](ask, (given) => this.answer(given)));
    fill(this.element, h("header", h("strong.warn", title), h("span", why)), body, choices && this.#footer());
  }

  #footer() {
    const { hint, choices } = this.#parts;
    const note = this.drafts.field("input", `note ${this.id}`, { name: "note", placeholder: hint, ariaLabel: hint });
    const buttons = Object.entries(choices).map(([label, given], index) =>
      button(label, () => this.answer({ ...given, text: note.value }), index ? "" : "primary"),
    );
    note.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing && note.value.trim()) buttons.at(-1).click();
    };
    return h("footer", note, buttons);
  }

  attribute(asker) {
    this.element.querySelector("header")?.append(h("small", asker));
  }

  async answer(given) {
    await this.send({ request_id: this.id, ...given });
    this.drafts.set(`note ${this.id}`);
  }

  /** Without an outcome, nobody answered. */
  settle({ allowed, text, unanswered } = { unanswered: true }) {
    const verdict = unanswered ? "Not answered" : this.#parts.verdicts[Number(allowed)];
    Object.assign(this.element, { className: "note", role: null });
    fill(this.element, h("strong", verdict), " ", this.#parts.subject, text && ` — ${text}`);
  }
}
