// A run's attempts, side by side. Each is a session of its own.

import { get, sessionLink, sessionPath } from "./api.js";
import { isProven, proofOf } from "./cards.js";
import { checkRow, evidence, isUnmet } from "./checks.js";
import { fileBlock, parseDiff } from "./diff.js";
import { fill, h, problem } from "./dom.js";
import { prose } from "./markdown.js";
import { spending, status } from "./words.js";

export class Attempts {
  element = h("section.attempts", { ariaLabel: "Attempts" });
  #cards = new Map(); // by session id

  /** An attempt that has started, or with a `reason` has ended. */
  show(attempt) {
    const { session_id: id, number, model, reason, usage, chosen } = attempt;
    const shown = this.#cards.get(id) ?? { card: this.element.appendChild(h("article")), work: h(".work") };
    const { label, tone } = status(reason ?? "running");
    this.#cards.set(id, shown);
    shown.card.className = `card attempt ${chosen ? "is-good" : ""}`;
    shown.card.style.order = number;
    fill(
      shown.card,
      h("header", h("a", { href: sessionLink(id) }, `Attempt ${number}`), chosen && h("strong.good", "Chosen")),
      h("p", h(`span.state.${tone}`, label), " ", h("code.aside", model)),
      reason === "completed" && h(`p.${isProven(attempt) ? "good" : "aside"}`, proofOf(attempt)),
      usage && h("small", spending(usage)),
      shown.work,
    );
    shown.number = number;
    if (reason) shown.loading ??= workOf(id).then((work) => fill(shown.work, work));
  }

  /** The number of the attempt that makes this ask, which its event does not say. */
  async asker(requestId) {
    for (const [id, { number, loading }] of this.#cards) {
      const info = !loading && (await get(sessionPath(id)).catch(() => null));
      if (info?.asks?.some((ask) => ask.request_id === requestId)) return number;
    }
  }
}

async function workOf(id) {
  try {
    const [{ result }, { diff }] = await Promise.all([get(sessionPath(id)), get(sessionPath(id, "diff"))]);
    const files = parseDiff(diff);
    return [
      result?.answer && prose(result.answer),
      result?.checks.some(isUnmet) &&
        h(
          "ul.checks",
          result.checks.filter(isUnmet).map((check) => checkRow(check)),
        ),
      evidence(result?.tests),
      files.map((file) => fileBlock(file, false)),
    ];
  } catch (error) {
    return problem(error.status === 404 ? "This attempt was deleted." : error.message);
  }
}
