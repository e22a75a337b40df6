// A unified diff, file by file.

import { button, h } from "./dom.js";

// More rows than this at once would freeze the page.
const ROWS_AT_ONCE = 1500;
const OPEN_ROWS = 5000;
const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

/** Inside a hunk the counts decide, since a removed line may itself look like a header. */
export function parseDiff(text) {
  const files = [];
  let file,
    old,
    now,
    oldLeft = 0,
    nowLeft = 0;
  const begin = (name) => files.push((file = { name, rows: [], added: 0, removed: 0 }));
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const hunk = HUNK.exec(line);
    if ((oldLeft > 0 || nowLeft > 0) && /^[-+ ]/.test(line)) {
      const kind = { "+": "added", "-": "removed", " ": "same" }[line[0]];
      file.rows.push({ kind, old: kind !== "added" && old++, now: kind !== "removed" && now++, text: line });
      if (kind !== "added") oldLeft--;
      if (kind !== "removed") nowLeft--;
      if (kind !== "same") file[kind]++;
    } else if (line.startsWith("diff --git ")) {
      begin(line.replace(/^.*? "?b\/(.*?)"?$/, "$1"));
    } else if (/^(---|\+\+\+) /.test(line)) {
      if (!file || (line[0] === "-" && file.rows.some((row) => row.kind === "hunk"))) begin("");
      if (!line.endsWith("/dev/null")) file.name = line.replace(/^... "?(?:[ab]\/)?(.*?)"?\t?$/, "$1");
    } else if (line && !line.startsWith("index ")) {
      if (!file) begin("");
      if (hunk) [old, oldLeft, now, nowLeft] = hunk.slice(1).map((number) => Number(number ?? 1));
      file.rows.push({ kind: hunk ? "hunk" : "about", text: line });
    }
  }
  return files;
}

export function tally(files) {
  const sum = (kind) => files.reduce((total, file) => total + file[kind], 0);
  return h("span.tally", h("span.good", `+${sum("added")}`), h("span.bad", `−${sum("removed")}`));
}

function rowsOf(rows) {
  const shown = rows.slice(0, ROWS_AT_ONCE),
    rest = rows.slice(ROWS_AT_ONCE);
  const more = rest.length > 0 && button(`Show more (${rest.length} lines left)`, () => more.replaceWith(rowsOf(rest)));
  return h(
    ".rows",
    shown.map((row) => h(`.row.${row.kind}`, h("i", row.old), h("i", row.now), h("code", row.text))),
    more,
  );
}

export const diffRows = (text) => rowsOf(parseDiff(text).flatMap((file) => file.rows));

/** A file that folds. Its rows are made when it first opens. */
export function fileBlock(file, open) {
  const element = h("details.file", { open }, h("summary", h("code", file.name), tally([file])));
  const complete = () => element.open && element.children.length === 1 && element.append(rowsOf(file.rows));
  element.addEventListener("toggle", complete);
  complete();
  return element;
}

/** For each file, whether there is room to show it at first. */
export function openAtFirst(files) {
  let rows = 0;
  return files.map((file) => (rows += Math.min(file.rows.length, ROWS_AT_ONCE)) <= OPEN_ROWS);
}

export function diffFiles(text) {
  const files = parseDiff(text);
  return openAtFirst(files).map((open, index) => fileBlock(files[index], open));
}
