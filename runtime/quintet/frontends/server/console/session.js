// One session's page.

import { follow, request, sessionPath } from "./api.js";
import { TermsForm, composer } from "./composer.js";
import { diffFiles, parseDiff, tally } from "./diff.js";
import { button, fill, h, toast } from "./dom.js";
import { advance, panel } from "./panel.js";
import { Transcript } from "./transcript.js";
import { counted, folder, status } from "./words.js";

const PHASES = ["plan", "execute", "verify"];
// A reader this near the end wants to stay there.
const NEAR_END_PX = 60;
const DRAW_MS = 30;
const DIFF_MS = 500;

export class SessionPage {
  #leaving = new AbortController();
  #parts = {
    head: h(".head"),
    status: h(".status"),
    actions: h(".actions"),
    panel: h("aside.panel"),
    diff: h(".diff"),
  };
  #tabs = {
    transcript: button("Transcript", () => this.show("transcript"), "tab"),
    diff: button("Diff", () => this.show("diff"), "tab"),
  };
  #transcript = new Transcript(
    (answer) => this.#post("answer", answer),
    () => this.show("diff"),
  );
  #scroller = h(".scroller", { tabIndex: 0 });
  #pinned = true;
  #top = 0;
  #run = null;
  #timers = {};
  #drawn = {};
  #terms;
  #composer;

  constructor(server, info, changed) {
    Object.assign(this, { server, info, changed, id: info.id });
    this.#terms = new TermsForm(server);
    this.#composer = composer("Send", (text) => this.#send(text));
    const { box, submit, onkeydown } = this.#composer,
      { head, status, actions, panel } = this.#parts;
    const more = button(
      "Checks and limits",
      () => (this.#terms.element.hidden = !this.#terms.element.hidden),
      "quiet.idle-only",
    );
    this.#terms.element.hidden = true;
    this.element = h(
      ".session",
      h("header", head, status, h(".tabs", Object.values(this.#tabs)), actions),
      this.#scroller,
      h(".composer", { onkeydown }, this.#terms.element, h(".entry", box, more, submit)),
      panel,
    );
    this.#scroller.onscroll = () => this.#scrolled();
    this.show("transcript");
    this.#draw();
    follow(this.id, this.#leaving.signal, (events) => this.#take(events)).catch((error) => toast(error.message));
  }

  leave() {
    this.#leaving.abort();
  }

  update(info) {
    this.info = info;
    this.#soon("draw", DRAW_MS, () => this.#draw());
  }

  show(tab) {
    this.tab = tab;
    for (const [name, element] of Object.entries(this.#tabs)) element.ariaPressed = String(name === tab);
    fill(this.#scroller, tab === "diff" ? this.#parts.diff : this.#transcript.element);
    this.#scroller.scrollTop = tab === "diff" ? 0 : this.#scroller.scrollHeight;
    if (tab === "diff") this.#loadDiff();
  }

  /** Only scrolling up lets go of the end. New content also moves the end away. */
  #scrolled() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    this.#pinned = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (this.#pinned && scrollTop >= this.#top);
    this.#top = scrollTop;
  }

  get #status() {
    if (["crashed", "queued"].includes(this.info.status) || !this.#run) return this.info.status;
    return this.#run.result?.reason ?? (this.#transcript.asks.size ? "waiting" : "running");
  }

  get #active() {
    return ["running", "waiting", "queued"].includes(this.#status);
  }

  #take(events) {
    for (const event of events) {
      this.#transcript.take(event);
      this.#run = advance(this.#run, event);
      if (event.type === "run_started" && !event.parent_run_id) this.#terms.adopt(event.payload.terms);
      if (event.type === "stop_reason_decided" || (event.type === "tool_finished" && this.tab === "diff")) {
        this.#soon("diff", DIFF_MS, () => this.#loadDiff());
      }
    }
    this.#soon("draw", DRAW_MS, () => this.#draw());
  }

  #soon(name, delay, action) {
    this.#timers[name] ??= setTimeout(() => {
      this.#timers[name] = null;
      if (!this.#leaving.signal.aborted) action();
    }, delay);
  }

  /** Only what has changed is drawn again, so that focus and selections last. */
  #redraw(part, inputs, content) {
    if (this.#drawn[part]?.every((input, index) => input === inputs[index])) return;
    this.#drawn[part] = inputs;
    fill(this.#parts[part], content());
  }

  #draw() {
    const { info } = this,
      run = this.#run,
      state = this.#status,
      { label, tone } = status(state);
    this.#redraw("head", [info.title, run?.sandbox], () => [
      h("h1", { title: info.title }, info.title || "New session"),
      h(
        "p",
        h("code", folder(info.workspace, this.server.root)),
        h("span", run?.model ?? info.model),
        run && (run.sandbox === "none" ? h("span.warn", "no sandbox") : h("span", "sandboxed")),
        h("code", info.id),
      ),
    ]);
    this.#redraw("status", [state, run?.phase], () => [
      this.#active &&
        h(
          "ol.phases",
          PHASES.map((phase) => h("li", { ariaCurrent: phase === run?.phase ? "step" : null }, phase)),
        ),
      h(`span.pill.${tone}`, { role: "status" }, label),
    ]);
    this.#redraw("actions", [state], () => this.#actions(state));
    this.#redraw("panel", [run], () => panel(run));
    this.element.classList.toggle("active", this.#active);
    this.#composer.box.placeholder = this.#active ? "Steer the agent…" : "Ask for something more…";
    if (this.#pinned && this.tab === "transcript") this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #actions(state) {
    if (this.#active) return button("Interrupt", () => this.#post("interrupt"));
    return [
      !["new", "completed"].includes(state) && button("Resume", () => this.#resume(state)),
      state !== "new" && button("Undo", () => this.#undo(), "quiet"),
      button("Delete", () => this.#delete(), "quiet"),
    ];
  }

  async #post(action, body = {}) {
    const reply = await request("POST", sessionPath(this.id, action), body);
    this.changed();
    return reply;
  }

  async #send(text) {
    await (this.#active ? this.#post("steer", { text }) : this.#post("runs", { prompt: text, ...this.#terms.terms }));
    this.#terms.element.hidden = true;
    this.show("transcript");
  }

  async #resume(state) {
    const { limits } = this.#terms;
    if (!state.startsWith("budget_") || !this.#terms.element.hidden) return this.#post("resume", limits);
    this.#terms.showLimits();
    toast("Limits are totals. Raise the one that ran out, then resume.", "warn");
  }

  async #undo() {
    if (!confirm("Take back the last run's changes to the workspace?")) return;
    const { restored, skipped } = await this.#post("undo");
    const left = skipped.length ? ` Left as they are: ${skipped.join(", ")}` : "";
    toast(`Restored ${counted(restored.length, "file")}.${left}`, left ? "warn" : "good");
  }

  async #delete() {
    if (!confirm("Delete this session and its history? The workspace stays as it is.")) return;
    await request("DELETE", sessionPath(this.id));
    location.hash = "";
    this.changed();
  }

  async #loadDiff() {
    try {
      const { diff } = await request("GET", sessionPath(this.id, "diff")),
        files = parseDiff(diff);
      fill(this.#tabs.diff, "Diff", files.length > 0 && tally(files));
      this.#redraw("diff", [diff], () =>
        files.length ? diffFiles(files) : h("p.empty", "The last run changed no file."),
      );
    } catch (error) {
      this.#redraw("diff", [error.message], () => h("p.empty.bad", error.message));
    }
  }
}
