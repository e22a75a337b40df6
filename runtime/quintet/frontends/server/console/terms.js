// The terms of a run: its checks, switches and limits. They start as the last run's, with the person's edits on top.

import { h, problem } from "./dom.js";
import { commandLine, compact, counted, dollars, spaced } from "./words.js";

// Each limit's label, how it reads in a summary, and the stop reason when it is used up.
const LIMITS = {
  max_turns: ["Turns", (most) => counted(most, "turn"), "budget_hard_turn"],
  max_seconds: ["Seconds", (most) => `${most} s`, "budget_wall_time"],
  max_tool_calls: ["Tool calls", (most) => counted(most, "tool call"), "budget_tool_calls"],
  max_tokens: ["Tokens", (most) => `${compact(most)} tokens`, "budget_observed_tokens"],
  max_cost: ["Dollars", dollars, "budget_cost"],
  context_window: ["Context", (most) => `${compact(most)} context`, "budget_estimated_prompt"],
};
const MAX_ATTEMPTS = 8;
const SWITCHES = {
  plan: "Approve the plan first",
  require_change: "Require a change",
  isolate: "Work in a private copy",
  allow_test_changes: "Accept changed tests unasked",
};
// The field that a refusal of the server's is about.
const REFUSALS = {
  checks: /^(The|A) check\b|\$\.checks/,
  protect: /^Cannot protect|\$\.protect/,
  verify: /verification profile/,
  profile: /\bprofile\b/,
  attempts: /\battempts\b/,
  isolate: /\bisolate/,
};

const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);

export const field = (label, control, hint) => h("label.field", h("span", label, hint && h("small", hint)), control);

/** Show what is wrong beside the field, until it is edited. */
export function complain(control, message) {
  const shown = problem(message);
  control.withdraw?.();
  control.withdraw = () => (shown.remove(), (control.ariaInvalid = null));
  control.addEventListener("input", control.withdraw, { once: true });
  control.ariaInvalid = "true";
  control.closest("label").append(shown);
  control.closest("details")?.toggleAttribute("open", true);
  control.focus();
}

export class TermsForm {
  #controls = {};
  #known = new Map(); // a line that is left alone keeps its folder, variables and timeout
  #last = {}; // the last run's terms, as the fields' values

  constructor(server, drafts, changed = () => {}) {
    Object.assign(this, { server, drafts, changed });
    const make = (selector, name, properties, ...content) =>
      (this.#controls[name] = h(selector, { name, spellcheck: false, ...properties }, content));
    const list = (name, placeholder) => make("textarea.code", name, { rows: 2, placeholder });
    const number = (name, placeholder, properties) =>
      make("input", name, { type: "number", placeholder, ...properties });
    const option = (value) => h("option", { value }, spaced(value));
    const select = (name, usual, others) =>
      make("select", name, {}, h("option", { value: "" }, usual), others.map(option));
    const limit = (name) =>
      number(name, server.budget[name] ?? (name === "context_window" ? "auto" : "no limit"), {
        step: ["max_cost", "max_seconds"].includes(name) ? "any" : 1,
        max: server.budget[name] ?? "",
      });
    const toggle = (name) => h("label.toggle", make("input", name, { type: "checkbox" }), SWITCHES[name]);
    const profiles = server.profiles.filter((name) => name !== server.profile);
    this.element = h(
      ".terms",
      { oninput: ({ target }) => this.#edited(target) },
      h(
        ".fields",
        field("Checks", list("checks", "pytest -q"), "must pass; one a line"),
        field("Protected", list("protect", "tests/**"), "must not change"),
      ),
      h(".toggles", ["plan", "require_change", "isolate"].map(toggle)),
      h(
        "details",
        h("summary", "Limits, attempts and more"),
        h(
          ".fields.small",
          Object.entries(LIMITS).map(([name, [label]]) => field(label, limit(name))),
        ),
        h(
          ".fields.small",
          field("Attempts", number("attempts", 1, { step: 1, max: MAX_ATTEMPTS })),
          field("Profile", select("profile", server.profile, profiles)),
          field("Verification", select("verify", "task only", server.verifications.slice(1))),
        ),
        h(
          ".fields",
          field("Test suite", make("input.code", "suite", { placeholder: "auto" }), "a command, auto or off"),
          field("Files to deliver", make("textarea.code", "artifacts", { rows: 1 }), "one a line"),
        ),
        h(".toggles", toggle("allow_test_changes")),
      ),
    );
    this.#show();
  }

  /** Take the terms of the session's last run. */
  adopt({ contract, policy, budget, approve_plan, isolate, attempts }) {
    const own = contract.verifiers.filter((verifier) => !verifier.if_changed);
    const suite = contract.suite?.confined && this.#lineOf(contract.suite.check);
    this.#last = {
      ...budget,
      checks: own.map(({ check }) => this.#lineOf(check)).join("\n"),
      protect: contract.protect.filter((glob) => !contract.guards.includes(glob)).join("\n"),
      artifacts: contract.artifacts.join("\n"),
      suite: suite || (contract.suite || contract.find_suite ? "" : "off"),
      verify: contract.require_artifact ? "create_file" : "",
      profile: policy.name === this.server.profile ? "" : policy.name,
      plan: approve_plan,
      require_change: contract.require_change,
      allow_test_changes: contract.allow_test_changes,
      isolate: isolate && !(attempts > 1),
      attempts: attempts > 1 ? attempts : "",
    };
    this.#show();
  }

  addCheck(check) {
    const { checks } = this.#controls;
    checks.value = [...new Set([...lines(checks.value), this.#lineOf(check)])].join("\n");
    this.#edited(checks);
  }

  /** The edits have been sent, and the run's own terms take their place. */
  sent() {
    for (const name of ["terms", "checks"]) this.drafts.set(name);
    for (const control of Object.values(this.#controls)) control.withdraw?.();
  }

  #lineOf(check) {
    this.#known.set(commandLine(check), check);
    return commandLine(check);
  }

  #edited({ name, type, checked, value }) {
    this.drafts.set("terms", { ...this.drafts.get("terms"), [name]: type === "checkbox" ? checked : value });
    this.drafts.set(
      "checks",
      [...this.#known.values()].filter(({ env }) => Object.keys(env).length),
    );
    this.changed();
  }

  #show() {
    const values = { ...this.#last, ...this.drafts.get("terms") };
    for (const check of this.drafts.get("checks") ?? []) this.#lineOf(check);
    for (const [name, control] of Object.entries(this.#controls)) {
      if (control.type === "checkbox") control.checked = Boolean(values[name]);
      else control.value = values[name] ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.changed();
  }

  /** The body of a request. */
  get terms() {
    const { checks, protect, artifacts, suite, verify, profile, attempts } = this.#controls;
    const check = (line) => this.#known.get(line) ?? line;
    const limits = Object.keys(LIMITS).filter((name) => this.#controls[name].value);
    const switches = Object.keys(SWITCHES).filter((name) => this.#controls[name].checked || this.#last[name]);
    return {
      checks: lines(checks.value).map(check),
      protect: lines(protect.value),
      artifacts: lines(artifacts.value),
      suite: check(suite.value.trim()) || (this.#last.suite ? "auto" : undefined),
      verify: verify.value || undefined,
      profile: profile.value || (this.#last.profile ? this.server.profile : undefined),
      attempts: attempts.valueAsNumber > 1 ? attempts.valueAsNumber : undefined,
      budget: Object.fromEntries(limits.map((name) => [name, this.#controls[name].valueAsNumber])),
      ...Object.fromEntries(switches.map((name) => [name, this.#controls[name].checked])),
    };
  }

  /** The terms in a few words each. */
  get summary() {
    const { terms } = this;
    return [
      ...lines(this.#controls.checks.value).map((line) => h("code", line)),
      ...Object.keys(SWITCHES).map((name) => terms[name] && SWITCHES[name]),
      terms.attempts && counted(terms.attempts, "attempt"),
      ...Object.entries(terms.budget).map(([name, most]) => LIMITS[name][1](most)),
      ...terms.protect.map((glob) => `protects ${glob}`),
      ...terms.artifacts.map((path) => `delivers ${path}`),
      terms.suite === "off" && "no test suite",
      terms.profile,
    ].filter(Boolean);
  }

  /** The first field that cannot be sent as it is, with the reason. `stop` is that of a run to be resumed. */
  fault(stop) {
    for (const control of Object.values(this.#controls).filter(({ type }) => type === "number")) {
      const { badInput, stepMismatch, rangeOverflow } = control.validity;
      if (badInput || control.valueAsNumber <= 0) return [control, "Give a number above zero."];
      if (stepMismatch) return [control, "Give a whole number."];
      if (rangeOverflow) return [control, `This server allows at most ${control.max}.`];
    }
    return stop && this.#faultOfResume(stop);
  }

  #faultOfResume(stop) {
    const spent = this.#controls[Object.keys(LIMITS).find((name) => LIMITS[name][2] === stop)];
    if (spent && this.#last[spent.name] >= spent.valueAsNumber) return [spent, "This is used up. Raise it to go on."];
    const before = (name) => lines(String(this.#last[name] ?? ""));
    const now = (name) => lines(this.#controls[name].value);
    const dropped =
      ["checks", ...Object.keys(LIMITS)].find((name) => before(name).length && !now(name).length) ??
      ["protect", "artifacts"].find((name) => before(name).some((line) => !now(name).includes(line)));
    return dropped && [this.#controls[dropped], "A resumed run cannot drop this. Send starts a new run without it."];
  }

  /** The field that a refusal is about, if any, with the reason. */
  faultIn({ status, message }) {
    if (![400, 403].includes(status)) return null;
    const { suite } = this.#controls;
    const name =
      /\bbudget\.(\w+)/.exec(message)?.[1] ?? Object.keys(REFUSALS).find((key) => REFUSALS[key].test(message));
    if (name === "checks" && suite.value.trim() && message.includes(suite.value.trim())) return [suite, message];
    return this.#controls[name] && [this.#controls[name], message.replace(/^budget\.\w+/, "This")];
  }

  /** Call `send` with the terms, unless they are at fault. Gives whether they were taken. */
  async submit(send, stop) {
    let fault = this.fault(stop);
    try {
      if (!fault) await send(this.terms);
    } catch (error) {
      if (!(fault = this.faultIn(error))) throw error;
    }
    if (fault) {
      this.element.hidden = false;
      complain(...fault);
    } else this.sent();
    return !fault;
  }
}
