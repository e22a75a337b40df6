// The list of sessions. It is polled, which also shows runs that other processes drive.

import { request } from "./api.js";
import { button, fill, h } from "./dom.js";
import { age, folder, status } from "./words.js";

const PAGE = 100;
const list = document.getElementById("sessions");
const filter = document.getElementById("filter");

export class Sidebar {
  sessions = [];
  #pages = 1;
  #more = false;
  #current = null;
  #drawn = "";

  constructor(server) {
    this.server = server;
    filter.oninput = () => this.#draw();
  }

  async refresh() {
    const found = new Map();
    let next = null;
    for (let number = 0; number < this.#pages && (number === 0 || next); number++) {
      const page = await request(
        "GET",
        `sessions?${new URLSearchParams({ limit: PAGE, ...(next && { after: next }) })}`,
      );
      for (const info of page.sessions) found.set(info.id, info);
      next = page.next;
    }
    this.sessions = [...found.values()];
    this.#more = next !== null;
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
    const wanted = filter.value.trim().toLowerCase(),
      waiting = this.sessions.filter((info) => info.asks.length).length;
    const rows = this.sessions
      .map((info) => ({
        id: info.id,
        title: info.title || "New session",
        folder: folder(info.workspace, this.server.root),
        age: age(info.updated),
        ...status(info.asks.length ? "waiting" : info.status),
      }))
      .filter((row) => [row.id, row.title, row.folder, row.label].join(" ").toLowerCase().includes(wanted));
    document.title = waiting ? `(${waiting}) Quintet` : "Quintet";
    const drawn = JSON.stringify([rows, this.#current, this.#more, wanted]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const focused = list.contains(document.activeElement) && document.activeElement.hash;
    fill(
      list,
      rows.map((row) => this.#link(row)),
      rows.length === 0 && h("p.empty", wanted ? "No session matches." : "No sessions yet."),
      this.#more && button("Show older", () => (this.#pages++, this.refresh()), "quiet"),
    );
    [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
  }

  #link({ id, title, folder, age, label, tone }) {
    return h(
      "a",
      { href: `#${new URLSearchParams({ session: id })}`, ariaCurrent: id === this.#current ? "page" : null },
      h("span.title", title),
      h("span.about", h(`span.state.${tone}`, label), h("span.folder", folder), h("time", age)),
    );
  }
}
