// One session's page.

import { follow, get, post, remove, sessionLink, sessionPath } from "./api.js";
import { restoredFiles } from "./cards.js";
import { Composer } from "./composer.js";
import { button, confirmation, h, redraw } from "./dom.js";
import { Drafts } from "./drafts.js";
import { panel } from "./panel.js";
import { Review } from "./review.js";
import { ASK_TYPES, SessionState } from "./state.js";
import { Transcript } from "./transcript.js";
import { folder, status } from "./words.js";

const PHASES = ["plan", "execute", "verify"];
const CUT_OFF = ["crashed", "suspended"];
const CHANGING = ["stop_reason_decided", "changes_undone", "changes_redone"];
const TURNING = ["run_started", "stop_reason_decided", "permission_resolved", ...ASK_TYPES];
// A reader this near the end wants to stay there.
const NEAR_END_PX = 60;
const DRAW_MS = 50;
const DIFF_MS = 500;
const STALLED_MS = 3000; // for which the stream may lag behind the server's own count

export class SessionPage {
  state = new SessionState();
  #parts = { head: h(".head"), status: h(".status"), actions: h(".actions") };
  #panel = h("aside.panel", { tabIndex: 0, ariaLabel: "The run" });
  #tabs = Object.fromEntries(
    ["Transcript", "Diff", "Details"].map((label) => {
      const name = label.toLowerCase();
      return [name, button(label, () => this.show(name), `tab.${name}-tab`)];
    }),
  );
  #transcript = new Transcript(this);
  #more = h(
    ".more",
    button("Show earlier", () => this.#loadEarlier()),
  );
  #scroller = h(
    ".scroller",
    { tabIndex: 0, onscroll: () => this.#scrolled() },
    h(".transcript", this.#more, this.#transcript.element),
  );
  #resized = new ResizeObserver(() => this.#pinned && (this.#scroller.scrollTop = this.#scroller.scrollHeight));
  #pinned = true;
  #top = 0;
  #timers = {};
  #stream;
  #seq; // of the last event taken
  #earlier; // the seq before the first event shown
  #adopted;
  #composer;
  #view;

  /** `history` is the last page of its events. `changed` is called after each action. */
  constructor(server, info, history, changed) {
    Object.assign(this, { server, info, changed, id: info.id, drafts: new Drafts(server, info.id) });
    this.#view = new Drafts(server, `${info.id} view`, sessionStorage);
    this.#composer = new Composer(server, this.drafts, (action, body) => this.#send(action, body));
    this.review = new Review(server, this);
    this.#tabs.diff.append(this.review.total);
    const { head, status, actions } = this.#parts;
    const header = h("header", head, status, h(".tabs", Object.values(this.#tabs)), actions);
    this.element = h(".session", header, this.#scroller, this.review.element, this.#composer.element, this.#panel);
    this.#seq = this.#earlier = history.earlier;
    for (const event of history.outline) this.state.take(event);
    this.#take(history.events);
  }

  /** It is on the screen now. */
  opened() {
    this.#draw();
    this.show(this.#view.get("tab") ?? "transcript");
    for (const element of [this.#scroller, this.#scroller.firstChild]) this.#resized.observe(element);
    this.#follow();
  }

  leave() {
    this.#stream.abort();
    this.#resized.disconnect();
    Object.values(this.#timers).forEach(clearTimeout);
  }

  update(info) {
    this.info = info;
    this.#soon("draw", DRAW_MS, () => this.#draw());
    if (info.seq > this.#seq) this.#soon("stalled", STALLED_MS, () => info.seq > this.#seq && this.#follow());
  }

  show(tab) {
    this.#view.set("tab", (this.element.dataset.tab = tab));
    for (const [name, element] of Object.entries(this.#tabs)) element.ariaPressed = String(name === tab);
    if (tab === "diff") this.review.load();
  }

  showDiff(runId) {
    this.review.choose(runId);
    this.show("diff");
  }

  get active() {
    return ["running", "queued"].includes(this.#status);
  }

  async act(action, body) {
    const reply = await post(sessionPath(this.id, action), body);
    this.changed();
    return reply;
  }

  undo(selection) {
    return this.#takeBack("undo", "Undo these changes?", selection);
  }

  redo() {
    return this.#takeBack("redo", "Bring back what the last undo took?", {});
  }

  async #takeBack(action, question, selection) {
    const files = await post(sessionPath(this.id, action), { ...selection, dry_run: true });
    const listed = restoredFiles(files, "This restores");
    if (!files.restored.length) return confirmation(`There is nothing to ${action}`, listed);
    confirmation(question, listed, "Restore the files", async () => {
      const { saved_in } = await this.#send(action, selection);
      if (saved_in) confirmation("Some files were not put back", h("p", "Their versions are in ", h("code", saved_in)));
    });
  }

  /** An action whose outcome shows at the end of the transcript. */
  async #send(action, body) {
    const reply = await this.act(action, body);
    this.#pinned = true;
    this.show("transcript");
    return reply;
  }

  #delete() {
    confirmation(
      "Delete this session?",
      h("p", "Its history goes. The workspace stays as it is."),
      "Delete it",
      async () => {
        await remove(sessionPath(this.id));
        this.drafts.clear();
        location.hash = "";
        this.changed();
      },
    );
  }

  #follow() {
    this.#stream?.abort();
    this.#stream = new AbortController();
    follow(this.id, this.#seq, this.#stream.signal, (events) => this.#take(events));
  }

  #take(events) {
    for (const event of events) {
      this.#seq = event.seq ?? this.#seq;
      this.state.take(event);
      this.#transcript.take(event);
      if (CHANGING.includes(event.type) || (event.type === "tool_finished" && this.element.dataset.tab === "diff")) {
        this.#soon("diff", DIFF_MS, () => this.review.load());
      }
    }
    // What the message box does must change in the same moment as the card that shows why.
    if (this.element.isConnected && events.some(({ type }) => TURNING.includes(type))) this.#draw();
    else this.#soon("draw", DRAW_MS, () => this.#draw());
  }

  async #loadEarlier() {
    const { events, earlier } = await get(sessionPath(this.id, "history"), { until: this.#earlier });
    const older = new Transcript(this);
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    for (const event of events) older.take(event);
    older.abandon();
    this.#more.after(older.element);
    this.#earlier = earlier;
    this.#draw();
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  /** Only scrolling up lets go of the end. New content also moves the end away. */
  #scrolled() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    this.#pinned = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (this.#pinned && scrollTop >= this.#top);
    this.#top = scrollTop;
  }

  #soon(name, delay, action) {
    this.#timers[name] ??= setTimeout(() => ((this.#timers[name] = null), action()), delay);
  }

  /** The server's word, unless events have come since. */
  get #status() {
    const { run } = this.state;
    return this.info.seq >= this.#seq || !run ? this.info.status : (run.result?.reason ?? "running");
  }

  #draw() {
    const { info, active } = this;
    const { run } = this.state;
    if (info.seq === this.#seq) this.#transcript.setOpenAsks(info.asks, CUT_OFF.includes(info.status));
    const asks = [...this.#transcript.asks.values()];
    const ask = asks.find(({ question }) => question) ?? asks[0];
    const ending = this.#status === "undone" ? run.result?.reason : this.#status;
    const stop = !active && !["new", "completed"].includes(ending) && ending;
    if (run && run.terms !== this.#adopted) this.#composer.terms.adopt((this.#adopted = run.terms));
    this.#drawHeader(run, ask ? "waiting" : this.#status);
    const undone = this.#status === "undone";
    redraw(this.#panel, [run, active, undone], () => panel(undone ? { ...run, checks: null } : run, active));
    for (const card of this.#scroller.querySelectorAll(".result")) {
      card.setUndone(Boolean(card.task.undone), this.state.undermined(card.task, card.seq));
    }
    this.#transcript.drawDrafts();
    this.#composer.update({ active, ask, stop });
    this.review.drawChoices();
    this.#more.hidden = !this.#earlier;
    this.element.classList.toggle("active", active);
    this.element.classList.toggle("redoable", !active && this.state.tasks.some(({ undone }) => undone));
  }

  #drawHeader(run, state) {
    const { info, active } = this;
    const { label, tone } = status(state);
    const parent = info.metadata.attempt_of;
    redraw(this.#parts.head, [info.title, run?.terms], () => [
      h("h1", { title: info.title }, info.title || "New session"),
      h(
        "p",
        h("code", folder(info.workspace, this.server.root)),
        parent && h("a", { href: sessionLink(parent) }, "one of several attempts"),
        run?.terms.isolate && h("span", "private copy"),
        run && (run.sandbox === "none" ? h("span.warn", "no sandbox") : h("span.minor", "sandboxed")),
        h("span.minor", run?.model ?? info.model),
        h("code.minor", info.id),
      ),
    ]);
    redraw(this.#parts.status, [state, run?.phase], () => [
      active &&
        h(
          "ol.phases",
          PHASES.map((phase) => h("li", { ariaCurrent: phase === run?.phase ? "step" : null }, phase)),
        ),
      h(`span.pill.${tone}`, { role: "status" }, label),
    ]);
    redraw(this.#parts.actions, [active], () =>
      active ? button("Interrupt", () => this.act("interrupt")) : button("Delete", () => this.#delete(), "quiet"),
    );
  }
}
