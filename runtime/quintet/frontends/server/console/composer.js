// The form that starts a run, with its checks and limits.

import { button, h } from "./dom.js";
import { commandLine, spaced } from "./words.js";

const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
const LIMITS = {
  max_turns: "Turns",
  max_seconds: "Seconds",
  max_tool_calls: "Tool calls",
  max_tokens: "Tokens",
  max_cost: "Dollars",
};

export const field = (label, control, hint) => h("label.field", h("span", label, hint && h("small", hint)), control);

export class TermsForm {
  #checks = h("textarea.code", { name: "checks", rows: 2, placeholder: "pytest -q", spellcheck: false });
  #protect = h("textarea.code", { name: "protect", rows: 2, placeholder: "tests/**", spellcheck: false });
  #plan = h("input", { name: "plan", type: "checkbox" });
  #change = h("input", { name: "require_change", type: "checkbox" });
  #known = new Map(); // a line that is left alone keeps its folder, variables and timeout
  #profile;
  #verify;
  #limits;

  constructor(server) {
    const select = (name, usual, others) =>
      h(
        "select",
        { name },
        h("option", { value: "" }, usual),
        others.map((value) => h("option", { value }, spaced(value))),
      );
    this.#profile = select(
      "profile",
      server.profile,
      server.profiles.filter((name) => name !== server.profile),
    );
    this.#verify = select("verify", "task only", server.verifications.slice(1));
    this.#limits = Object.keys(LIMITS).map((name) =>
      h("input", { name, type: "number", min: 0, step: "any", placeholder: server.budget[name] ?? "no limit" }),
    );
    this.element = h(
      ".terms",
      h(
        ".pair",
        field("Checks", this.#checks, "must pass; one a line"),
        field("Protected", this.#protect, "must not change"),
      ),
      h(".toggles", h("label", this.#plan, "Approve the plan first"), h("label", this.#change, "Require a change")),
      h(
        "details",
        h("summary", "Profile and budget"),
        h(".pair", field("Profile", this.#profile), field("Verification", this.#verify)),
        h(
          ".pair",
          this.#limits.map((input) => field(LIMITS[input.name], input)),
        ),
      ),
    );
  }

  /** A follow-up is held to the last run's checks, unless the person changes them. */
  adopt({ contract, policy }) {
    const own = contract.verifiers.filter((verifier) => !verifier.if_changed);
    this.#known = new Map(own.map(({ check }) => [commandLine(check), check]));
    this.#checks.value = [...this.#known.keys()].join("\n");
    this.#protect.value = contract.protect.filter((glob) => !contract.guards.includes(glob)).join("\n");
    this.#profile.value = policy.name;
    this.#profile.selectedIndex = Math.max(this.#profile.selectedIndex, 0);
  }

  showLimits() {
    this.element.hidden = false;
    this.element.querySelector("details").open = true;
    this.#limits[0].focus();
  }

  get limits() {
    const given = this.#limits.filter((input) => input.value).map((input) => [input.name, input.valueAsNumber]);
    return { profile: this.#profile.value || null, budget: Object.fromEntries(given) };
  }

  get terms() {
    return {
      checks: lines(this.#checks.value).map((line) => this.#known.get(line) ?? line),
      protect: lines(this.#protect.value),
      plan: this.#plan.checked,
      require_change: this.#change.checked,
      verify: this.#verify.value || null,
      ...this.limits,
    };
  }
}

/** A text box and its button. The text stays until `send` has succeeded. */
export function composer(label, send) {
  const box = h("textarea.prompt", { name: "prompt", ariaLabel: "Message to the agent" });
  const submit = button(
    label,
    async () => {
      const text = box.value;
      if (!text.trim()) return box.focus();
      await send(text);
      if (box.value === text) box.value = "";
    },
    "primary",
  );
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit.click();
  };
  return { box, submit, onkeydown };
}
