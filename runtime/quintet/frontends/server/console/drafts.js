// What a person has typed and not yet sent. It outlasts the tab, since a new token's link opens another one.

import { h } from "./dom.js";

export class Drafts {
  #key;
  #storage;

  /** `page` is a session's id, or empty for the start page. */
  constructor(server, page, storage = localStorage) {
    this.#key = `quintet draft ${JSON.stringify([location.pathname, server.root, page])}`;
    this.#storage = storage;
  }

  get #all() {
    return JSON.parse(this.#storage.getItem(this.#key)) ?? {};
  }

  get(name) {
    return this.#all[name];
  }

  /** Without a value, the draft is dropped. */
  set(name, value) {
    const text = JSON.stringify({ ...this.#all, [name]: value });
    try {
      if (text === "{}") this.clear();
      else this.#storage.setItem(this.#key, text);
    } catch {
      // The browser's storage is full. The text is still in its field.
    }
  }

  clear() {
    this.#storage.removeItem(this.#key);
  }

  /** A field that starts with its draft, and keeps it. */
  field(selector, name, properties) {
    const element = h(selector, { ...properties, value: this.get(name) ?? "" });
    element.addEventListener("input", () => this.set(name, element.value || undefined));
    return element;
  }
}
