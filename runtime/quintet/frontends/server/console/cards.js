// The cards that tell how things came out: a rejected claim, a run's result, an undo.

import { evidence, foldGuards, isUnmet, report } from "./checks.js";
import { button, h, redraw, scrolling } from "./dom.js";
import { prose } from "./markdown.js";
import { counted, shortened, spending, status } from "./words.js";

const PROOFS = {
  caller: "Verified by your checks",
  suite: "Every test that passed at the start still passes",
  plan: "Verified only by the agent's own checks",
  nothing: "Not verified: no command checked this",
};
const CHANGED_CHARS = 300;

export const isProven = ({ reason, verified_by }) =>
  reason === "completed" && ["caller", "suite"].includes(verified_by);
export const proofOf = ({ verified_by }) => PROOFS[verified_by];

const passing = (checks) =>
  `${checks.filter(({ status }) => status === "pass").length} of ${counted(checks.length, "check")} passed`;

export function rejectionCard({ answer, checks, repairs_left, tests }) {
  return h(
    "section.card.rejection",
    h(
      "header",
      h("strong.bad", "Claim rejected"),
      h("span", passing(checks)),
      h("small", `sent back · ${counted(repairs_left, "repair round")} left`),
    ),
    answer && h("blockquote", prose(answer)),
    report(checks.filter(isUnmet)),
    evidence(tests),
  );
}

function sentenceOf(result) {
  const { reason, checks, message } = result;
  if (reason === "user_interrupt") return "";
  if (reason.startsWith("acceptance_") && checks.some(isUnmet)) return passing(checks);
  if (reason !== "completed") return message;
  return checks.some((check) => check.self_checked) ? "Passes only with tests that the agent changed" : proofOf(result);
}

function adviceOn({ reason }) {
  if (reason.startsWith("budget_")) return "To go on, raise that limit under Terms, and press Resume.";
  if (["no_progress", "repeat_cycle"].includes(reason)) return "To go on, write what it should try, and press Resume.";
}

/** `actions` are those on the run's changes. `setUndone` strikes the verdict, which no longer holds for the files. */
export function resultCard(result, terms, actions) {
  const { label, tone } = status(result.reason);
  const { changed_files: changed, dropped_checks: dropped } = result;
  const landed = result.checks.some(({ kind, status }) => kind === "landed" && status === "pass");
  const kept = terms?.isolate && !landed;
  const undo = !kept && button("Undo", actions.undo, "take-back");
  const undone = h("strong.pill.idle", { hidden: true });
  const card = h(
    `section.card.result.is-${result.reason === "completed" && !isProven(result) ? "idle" : tone}`,
    h(
      "header",
      undone,
      h(`strong.verdict.${tone}`, label),
      h("span.verdict", sentenceOf(result)),
      h("small", spending(result.usage)),
    ),
    adviceOn(result) && h("p.warn", adviceOn(result)),
    result.answer && prose(result.answer),
    result.output != null && scrolling("pre", JSON.stringify(result.output, null, 2)),
    report(foldGuards(result.checks, terms?.contract.guards ?? [])),
    evidence(result.tests),
    dropped.length > 0 && h("p.warn", `The agent dropped these checks: ${dropped.join("; ")}`),
    changed.length > 0 &&
      h(
        "footer",
        h(
          "span.changed",
          kept ? "Changed only in its private copy: " : "Changed ",
          h("code", shortened(changed.join(", "), CHANGED_CHARS)),
        ),
        button("View diff", actions.showDiff),
        undo,
      ),
  );
  card.setUndone = (own, earlier) => {
    card.classList.toggle("undone", own);
    card.classList.toggle("void", own || earlier);
    undone.hidden = !(own || earlier);
    redraw(undone, [own], () => (own ? "Undone" : "Earlier work undone"));
  };
  return card;
}

/** The files of an undo or a redo, done or still to do. */
export function restoredFiles({ restored, skipped, commit }, verb) {
  return [
    restored.length > 0 && [
      h("p", `${verb} ${counted(restored.length, "file")}:`),
      scrolling("pre.short", restored.join("\n")),
    ],
    skipped.length > 0 && [
      h("p.warn", `Skipped ${counted(skipped.length, "file")}, changed since or not restorable:`),
      scrolling("pre.short", skipped.join("\n")),
    ],
    commit && h("p.warn", "Commits and branches stay: ", h("code", commit), " still holds this work."),
  ];
}

export function undoCard(title, files, timestamp, redo) {
  return h(
    "section.card.undo",
    h("header", h("strong", title), h("small", new Date(timestamp).toLocaleString())),
    restoredFiles(files, "Restored"),
    h("footer.redo", h("span"), button("Redo", redo)),
  );
}
