// The message box. In a session, what it does depends on the run: it answers, steers, resumes or starts the next.

import { button, fill, h, redraw } from "./dom.js";
import { focusMessageBox } from "./focus.js";
import { TermsForm } from "./terms.js";
import { shortened } from "./words.js";

export class MessageBox {
  constructor(drafts) {
    this.drafts = drafts;
    this.element = drafts.field("textarea.prompt", "message", { name: "prompt", ariaLabel: "Message to the agent" });
  }

  /** The text stays unless `send` gives true. */
  async submit(send, { optional = false } = {}) {
    const text = this.element.value;
    if (!text.trim() && !optional) return this.element.focus();
    if (!(await send(text))) return;
    if (this.element.value === text) {
      this.element.value = "";
      this.drafts.set("message");
    }
    focusMessageBox();
  }
}

export const sendOnCtrlEnter = (submit) => (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit.click();
};

export class Composer {
  #summary = h("span.chips");
  #send = button("Send", () => this.#box.submit((text) => this.#deliver(text)), "primary");
  #resume = button("Resume", () => this.#box.submit((text) => this.#goOn(text), { optional: true }));
  #toggle = button(
    [h("b", "Terms"), this.#summary],
    () => this.#showTerms(this.#toggle.ariaExpanded !== "true"),
    "quiet.summary",
  );
  #box;
  #state = {};

  /** `act(action, body)` posts to the session. */
  constructor(server, drafts, act) {
    this.act = act;
    this.#box = new MessageBox(drafts);
    this.terms = new TermsForm(server, drafts, () => this.terms && this.#summarise());
    this.element = h(
      ".composer",
      { onkeydown: sendOnCtrlEnter(this.#send) },
      this.terms.element,
      this.#toggle,
      h(".entry", this.#box.element, this.#resume, this.#send),
    );
    this.#showTerms(false);
    this.#summarise();
  }

  /** `ask` is what waits for an answer, and `stop` why the last run can be resumed. */
  update(state) {
    if (state.active !== this.#state.active) this.#showTerms(false);
    const { active, ask, stop } = (this.#state = state);
    const replying = ask?.type === "question_asked";
    redraw(this.#send, [replying], () => (replying ? "Reply" : "Send"));
    this.#resume.hidden = !stop;
    this.#box.element.placeholder =
      (replying && `Your reply to: ${shortened(ask.question.replace(/\s+/g, " "), 60)}`) ||
      (ask && active && "A message for after your answer…") ||
      (active && "Steer the agent…") ||
      (stop ? "A message for Resume, or a new task…" : "Ask for something more…");
  }

  #summarise() {
    const parts = this.terms.summary;
    fill(this.#summary, parts.length ? parts.map((part) => h("span", part)) : "no checks or limits of yours");
  }

  /** During a run they cannot be changed, so only their summary unfolds. */
  #showTerms(shown) {
    this.terms.element.hidden = !shown || Boolean(this.#state.active);
    this.#toggle.ariaExpanded = String(shown);
  }

  async #deliver(text) {
    const { active, ask } = this.#state;
    if (ask?.type === "question_asked") await ask.answer({ text });
    else if (active) await this.act("steer", { text });
    else return this.#start("runs", (terms) => ({ ...terms, prompt: text, conversation: !terms.require_change }));
    return true;
  }

  #goOn(text) {
    const body = ({ attempts, isolate, ...terms }) => ({ ...terms, prompt: text.trim() ? text : undefined });
    return this.#start("resume", body, this.#state.stop);
  }

  async #start(action, body, stop) {
    const taken = await this.terms.submit((terms) => this.act(action, body(terms)), stop);
    this.#showTerms(!taken);
    return taken;
  }
}
