// Choosing the project for a run: a field that completes, over the list of what lies under the server's root.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { complain, field } from "./terms.js";
import { commandLine, counted } from "./words.js";

const SHOWN = 6;
const TYPING_MS = 150;

export class ProjectPicker {
  #names = [];
  #found = new Map(); // by name: a promise of the project
  #list = h(".projects", { id: "projects", role: "listbox", ariaLabel: "Projects" });
  #about = h(".about");
  #input;
  #timer;

  /** `recent` names come first. `useAsCheck` takes a project's test command. */
  constructor(server, drafts, recent, useAsCheck) {
    Object.assign(this, { server, drafts, useAsCheck });
    this.#input = drafts.field("input.code", "workspace", {
      name: "workspace",
      role: "combobox",
      ariaAutoComplete: "list",
      autocomplete: "off",
      spellcheck: false,
      placeholder: "Type or choose a folder",
      oninput: () => (clearTimeout(this.#timer), (this.#timer = setTimeout(() => this.#draw(), TYPING_MS))),
      onkeydown: (event) => this.#key(event),
    });
    this.#input.setAttribute("aria-controls", "projects");
    this.element = h(".picker", field("Project", this.#input, `in ${server.root}`), this.#list, this.#about);
    this.#draw();
    get("projects").then(
      ({ projects }) => {
        this.#names = [...new Set([...recent.filter((name) => projects.includes(name)), ...projects])];
        if (projects.length === 1) this.#input.value ||= projects[0];
        this.#draw();
      },
      (error) => fill(this.#about, error.message),
    );
  }

  /** The chosen folder. If there is none, that is said beside the field. */
  async chosen() {
    const name = this.#input.value.trim();
    if (!name) return complain(this.#input, "Choose the project to work in.");
    try {
      return (await get("project", { workspace: name })).workspace;
    } catch (error) {
      if (![400, 403, 404].includes(error.status)) throw error;
      complain(this.#input, error.message);
    }
  }

  #project(name) {
    if (!this.#found.has(name))
      this.#found.set(
        name,
        get("project", { workspace: name }).catch(() => null),
      );
    return this.#found.get(name);
  }

  #choose(name) {
    this.drafts.set("workspace", (this.#input.value = name));
    this.#input.withdraw?.();
    this.#draw();
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
    event.preventDefault();
    if (this.#list.drawnFor !== this.#input.value) this.#draw();
    const options = [...this.#list.children];
    const at = options.findIndex((option) => option.ariaSelected === "true");
    if (event.key === "Enter") return options[Math.max(at, 0)]?.click();
    const next = options.at(event.key === "ArrowDown" ? (at + 1) % options.length : Math.max(at, 0) - 1);
    for (const option of options) option.ariaSelected = String(option === next);
    this.#input.ariaActiveDescendantElement = next;
  }

  #draw() {
    clearTimeout(this.#timer);
    const typed = (this.#list.drawnFor = this.#input.value).trim();
    const known = this.#names.includes(typed);
    const matches = this.#names.filter((name) => known || name.toLowerCase().includes(typed.toLowerCase()));
    const shown = matches.slice(0, SHOWN);
    if (known && !shown.includes(typed)) shown[SHOWN - 1] = typed;
    fill(
      this.#list,
      shown.map((name) => this.#option(name, name === typed)),
    );
    this.#list.hidden = !shown.length;
    this.#input.ariaExpanded = String(shown.length > 0);
    fill(
      this.#about,
      matches.length > SHOWN && `${counted(matches.length - SHOWN, "more project")}: type to find one.`,
    );
    if (typed && (known || !matches.length)) this.#describe(typed);
  }

  #option(name, selected) {
    const tests = h("small");
    this.#project(name).then((project) =>
      fill(tests, project && (project.suite ? h("code", commandLine(project.suite)) : "no tests found")),
    );
    const label = name === "." ? `${this.server.root.split("/").at(-1)} (the root)` : name;
    return h(
      "",
      { role: "option", ariaSelected: String(selected), onclick: () => this.#choose(name) },
      h("b", label),
      tests,
    );
  }

  async #describe(name) {
    const project = await this.#project(name);
    if (!project || name !== this.#input.value.trim()) return;
    if (!project.suite)
      return fill(this.#about, "No tests were found here. Give a check, or nothing verifies the work.");
    fill(
      this.#about,
      h("span", "With no check, no test may break in ", h("code", commandLine(project.suite))),
      button("Require all to pass", () => this.useAsCheck(project.suite)),
    );
  }
}
