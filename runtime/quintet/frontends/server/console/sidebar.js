// The list of sessions, with those that wait for an answer on top. It is polled, so it shows other processes' runs too.

import { get, sessionLink } from "./api.js";
import { $, button, h, problem, redraw } from "./dom.js";
import { oneTabStop } from "./focus.js";
import { age, folder, status } from "./words.js";

const PAGE = 100;
const TYPING_MS = 200;
const list = $("#sessions");
const search = $("#search");

async function pagesOf(query, most) {
  const sessions = new Map();
  let next = null;
  for (let number = 0; number < most && (number === 0 || next); number++) {
    const page = await get("sessions", { ...query, limit: PAGE, after: next });
    for (const info of page.sessions) sessions.set(info.id, info);
    next = page.next;
  }
  // An attempt is shown in the session that made it, which also has its asks.
  return { sessions: [...sessions.values()], more: next !== null };
}

export class Sidebar {
  #waiting = [];
  #found = { sessions: [], more: false };
  #words = "";
  #pages = 1;
  #current = null;
  #timer;

  constructor(server) {
    this.server = server;
    search.oninput = () => {
      this.#pages = 1;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.refresh().catch(() => {}), TYPING_MS); // the next poll tells of a failure
    };
  }

  /** The folders of the latest sessions, relative to the root. */
  get recent() {
    return this.#found.sessions.map(
      ({ workspace }) => workspace.slice(this.server.root.length).replace(/^\//, "") || ".",
    );
  }

  async refresh() {
    const words = search.value.trim();
    const refused = (error) => {
      if (error.status !== 400) throw error;
      return { sessions: [], refusal: error.message };
    };
    const [waiting, found] = await Promise.all([
      pagesOf({ waiting: true }, Infinity),
      pagesOf({ search: words }, this.#pages).catch(refused),
    ]);
    if (words !== search.value.trim()) return;
    [this.#waiting, this.#found, this.#words] = [waiting.sessions, found, words];
    this.#draw();
  }

  select(id) {
    this.#current = id;
    this.#draw();
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  step(by) {
    const links = [...list.querySelectorAll("a")];
    links[links.findIndex((link) => link.ariaCurrent) + by]?.click();
  }

  #draw() {
    const { sessions, more, refusal } = this.#found;
    const count = this.#waiting.length;
    const pinned = this.#words ? [] : this.#waiting;
    const pinnedIds = new Set(pinned.map(({ id }) => id));
    const rest = sessions.filter(({ id }) => !pinnedIds.has(id));
    const [top, below] = [pinned, rest].map((group) => group.map((info) => this.#row(info)));
    const focused = list.contains(document.activeElement) && document.activeElement.hash;
    document.title = count ? `(${count}) Quintet` : "Quintet";
    redraw($("#menu"), [count], () => ["☰", count > 0 && h("span.count", count)]);
    $("#menu").ariaLabel = count ? `Sessions: ${count} waiting` : "Sessions";
    redraw(list, [JSON.stringify([top, below, more, this.#current, this.#words])], () => [
      top.length > 0 && h("h2", "Waiting for you", h("span.count", count)),
      top.map((row) => this.#link(row)),
      top.length > 0 && below.length > 0 && h("h2", "Recent"),
      below.map((row) => this.#link(row)),
      refusal && problem(refusal),
      !(top.length || below.length || refusal) &&
        h("p.empty", this.#words ? "No session matches." : "No sessions yet."),
      more && button("Show older", () => (this.#pages++, this.refresh()), "quiet"),
    ]);
    [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus({ preventScroll: true });
    oneTabStop(list, "a");
  }

  #row(info) {
    return {
      id: info.id,
      title: info.title || "New session",
      folder: folder(info.workspace, this.server.root),
      age: age(info.updated),
      ...status(info.asks.length ? "waiting" : info.status),
    };
  }

  #link({ id, title, folder, age, label, tone }) {
    return h(
      "a",
      { href: sessionLink(id), ariaCurrent: id === this.#current ? "page" : null },
      h("span.title", title),
      h("span.about", h(`span.state.${tone}`, label), h("span.folder", folder), h("time", age)),
    );
  }
}
