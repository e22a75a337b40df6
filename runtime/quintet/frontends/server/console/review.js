// The diff of a run or of the whole session, with a list of its files. It keeps its place, also through a reload.

import { get, sessionPath } from "./api.js";
import { fileBlock, openAtFirst, parseDiff, tally } from "./diff.js";
import { button, fill, h, problem, redraw } from "./dom.js";
import { Drafts } from "./drafts.js";
import { oneTabStop } from "./focus.js";
import { counted, shortened } from "./words.js";

const [LATEST, ALL] = ["", "all"];

export class Review {
  total = h("span"); // for the tab
  #choice = h("select", { name: "run", ariaLabel: "Whose changes", onchange: () => this.choose(this.#choice.value) });
  #list = h("nav.file-list", { ariaLabel: "Changed files" });
  #jump = h("select.jump", { ariaLabel: "Go to a file", onchange: () => this.#goTo(this.#jump.selectedIndex) });
  #files = h(".files", { tabIndex: 0, onscroll: () => this.#scrolled() });
  #position = h("small.position");
  #undo = button("Undo", () => this.session.undo(this.#selection), "quiet");
  #undone = h("span.pill.idle", { hidden: true });
  #blocks = [];
  #at = 0;
  #jumpedTo = null; // the last files may be too short to reach the top
  #shown = null;
  #memory;

  constructor(server, session) {
    this.session = session;
    this.#memory = new Drafts(server, `${session.id} diff`, sessionStorage);
    this.chosen = this.#memory.get("chosen") ?? LATEST;
    const arrow = (glyph, ariaLabel, by) =>
      Object.assign(
        button(glyph, () => this.step(by), "repeats"),
        { ariaLabel, title: ariaLabel },
      );
    const fold = button("Fold all", () => this.#foldAll(), "quiet.fold");
    const steps = [arrow("↑", "Previous file", -1), arrow("↓", "Next file", 1)];
    this.element = h(
      ".diff",
      h(".toolbar", this.#choice, this.#undone, this.#jump, this.#position, steps, fold, this.#undo),
      this.#list,
      this.#files,
    );
  }

  get #selection() {
    return { [LATEST]: {}, [ALL]: { all: true } }[this.chosen] ?? { run_id: this.chosen };
  }

  get #place() {
    return this.#memory.get(`place ${this.chosen}`) ?? { top: 0, open: [] };
  }

  #remember(changes) {
    this.#memory.set(`place ${this.chosen}`, { ...this.#place, ...changes });
  }

  choose(runId) {
    this.#memory.set("chosen", (this.chosen = runId));
    this.drawChoices();
    return this.load();
  }

  drawChoices() {
    const { tasks } = this.session.state;
    if (tasks.length !== this.#memory.get("runs")) {
      this.#memory.set("runs", tasks.length);
      if (![LATEST, ALL].includes(this.chosen)) this.choose(LATEST); // a new run's work is what one looks for next
    }
    const label = ({ prompt, undone }, index) =>
      `Run ${index + 1}${undone ? " (undone)" : ""}: ${shortened(prompt, 60)}`;
    const runs = tasks.map((task, index) => [task.runId, label(task, index), task.changed]);
    const choices = [[LATEST, "Latest changes"], [ALL, "Whole session"], ...runs.filter(([, , changed]) => changed)];
    redraw(this.#choice, [JSON.stringify(choices)], () =>
      choices.map(([value, words]) => h("option", { value }, words)),
    );
    this.#choice.value = this.chosen;
    const changed = tasks.filter((task) => task.changed);
    const shown =
      { [LATEST]: changed.slice(-1), [ALL]: changed }[this.chosen] ??
      changed.filter(({ runId }) => runId === this.chosen);
    const undone = this.session.active && this.chosen === LATEST ? [] : shown.filter((task) => task.undone);
    const wholly = undone.length > 0 && undone.length === shown.length;
    redraw(this.#undone, [wholly], () => (wholly ? "Undone" : "Partly undone"));
    this.#undone.hidden = !undone.length;
    this.total.className = wholly ? "undone" : "";
    this.#undo.hidden = this.session.active || wholly || !this.#blocks.length;
  }

  async load() {
    const { chosen } = this;
    try {
      const { diff } = await get(sessionPath(this.session.id, "diff"), this.#selection);
      if (chosen === this.chosen && this.#shown !== chosen + diff) this.#draw(parseDiff(diff));
      this.#shown = chosen === this.chosen ? chosen + diff : this.#shown;
    } catch (error) {
      if (!this.#shown?.startsWith(chosen)) fill(this.#files, problem(error.message));
    }
    this.drawChoices();
  }

  #draw(files) {
    const { top, open } = this.#place;
    const [folded, usual] = [new Map(open), openAtFirst(files)];
    this.#blocks = files.map((file, index) => {
      const block = fileBlock(file, folded.get(file.name) ?? usual[index]);
      block.ontoggle = () => {
        if (block.open === (folded.get(file.name) ?? usual[index])) return;
        this.#remember({ open: [...folded.set(file.name, block.open)] });
      };
      return block;
    });
    fill(this.total, files.length > 0 && tally(files));
    fill(this.#files, files.length ? this.#blocks : h("p.empty", "No file was changed."));
    fill(
      this.#jump,
      files.map(({ name }) => h("option", name)),
    );
    fill(
      this.#list,
      files.length > 0 && h("p", counted(files.length, "file"), tally(files)),
      files.map((file, index) => this.#entry(file, index)),
    );
    this.element.classList.toggle("bare", !files.length);
    this.#files.scrollTop = top;
    this.#scrolled();
  }

  #entry(file, index) {
    const name = file.name.split("/").at(-1);
    const label = h("span", name, " ", h("small", file.name.slice(0, -name.length - 1)));
    return Object.assign(
      button([label, tally([file])], () => this.#goTo(index), "quiet"),
      { title: file.name },
    );
  }

  step(by) {
    this.#goTo(Math.min(Math.max(this.#at + by, 0), this.#blocks.length - 1));
  }

  #goTo(index) {
    if (!this.#blocks[index]) return;
    this.#files.scrollTop = this.#blocks[index].offsetTop;
    this.#jumpedTo = this.#files.scrollTop;
    this.#point(index);
  }

  #foldAll() {
    const open = !this.#blocks.some((block) => block.open);
    for (const block of this.#blocks) block.open = open;
  }

  #scrolled() {
    const top = this.#files.scrollTop;
    this.#remember({ top });
    if (top !== this.#jumpedTo)
      this.#point(
        Math.max(
          this.#blocks.findLastIndex((block) => block.offsetTop <= top + 1),
          0,
        ),
      );
  }

  #point(index) {
    const entries = [...this.#list.querySelectorAll("button")];
    this.#at = this.#jump.selectedIndex = index;
    entries.forEach((entry, at) => (entry.ariaCurrent = at === index ? "true" : null));
    entries[index]?.scrollIntoView({ block: "nearest" });
    oneTabStop(this.#list, "button");
    fill(this.#position, entries.length > 0 && `${index + 1} of ${entries.length}`);
  }
}
