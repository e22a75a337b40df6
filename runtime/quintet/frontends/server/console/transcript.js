// The conversation. Each event adds or changes one element, so an event costs the same however long the run is.

import { askCard, mark, prose, rejectionCard, resultCard } from "./cards.js";
import { diffRows, parseDiff, tally } from "./diff.js";
import { fill, h, inert } from "./dom.js";
import { compact, status } from "./words.js";

const VERDICTS = { permission_requested: ["Denied", "Allowed"], approval_requested: ["Sent back", "Approved"] };

export class Transcript {
  element = h(".transcript");
  asks = new Map();
  #calls = new Map();
  #drafts = new Map(); // by run id: the reply that is being streamed
  #children = new Map(); // by run id: a sub-agent's own list
  #guards = [];
  #checking = null;
  #held = ""; // an answer that passed, which the result will show

  constructor(answer, showDiff) {
    Object.assign(this, { answer, showDiff });
  }

  take(event) {
    if (Object.hasOwn(Transcript.prototype, event.type)) this[event.type](event.payload, event);
  }

  #add(event, element) {
    (this.#children.get(event.run_id) ?? this.element).append(element);
    return element;
  }

  #note(event, ...words) {
    return this.#add(event, h(".note", words));
  }

  run_started({ prompt, resumed_from, terms }, event) {
    if (event.parent_run_id) {
      this.#children.set(
        event.run_id,
        this.#add(event, h(".subagent", h(".note", h("strong", "Sub-agent"), " ", prompt))),
      );
      return;
    }
    this.#abandon();
    this.#guards = terms.contract.guards;
    if (resumed_from) this.#note(event, resumed_from === event.run_id ? "Picked up after a crash" : "Resumed");
    if (prompt) this.user_message({ text: prompt }, event);
  }

  user_message({ text }, event) {
    this.#add(event, h(".user", text));
  }

  #draft(event) {
    if (!this.#drafts.has(event.run_id))
      this.#drafts.set(event.run_id, this.#add(event, h(".draft", h("p.aside"), h("p"))));
    return this.#drafts.get(event.run_id);
  }

  #dropDraft(runId) {
    this.#drafts.get(runId)?.remove();
    this.#drafts.delete(runId);
  }

  reasoning_delta({ text }, event) {
    this.#draft(event).firstChild.append(inert(text));
  }

  text_delta({ text }, event) {
    this.#draft(event).lastChild.append(inert(text));
  }

  reply_restarted({ reason, attempt }, event) {
    this.#dropDraft(event.run_id);
    this.#note(event, `Retrying (attempt ${attempt}): ${reason}`);
  }

  assistant_message({ text, reasoning, calls }, event) {
    this.#dropDraft(event.run_id);
    if (reasoning) this.#add(event, h("details.thought", h("summary", "Reasoning"), h("p.aside", reasoning)));
    if (text.trim()) this.#add(event, prose(text));
    if (calls.length === 1 && calls[0].name === "finish") return; // a claim, which its verdict shows
    for (const call of calls) this.#call(event, call.id, call.name, call.arguments);
  }

  #call(event, id, tool, given) {
    const key = `${event.parent_run_id ? event.run_id : ""} ${id}`; // a resumed run has another id, and the same calls
    if (!this.#calls.has(key)) {
      const target = h("code", subjectOf(given));
      const summary = h("summary", mark("pending"), h("b", tool), target);
      this.#calls.set(key, { key, given, target, summary, row: this.#add(event, h("details.call", summary)) });
    }
    return this.#calls.get(key);
  }

  tool_started({ call_id, tool, target, arguments: given }, event) {
    const call = this.#call(event, call_id, tool, given);
    call.summary.firstChild.replaceWith(mark("in_progress"));
    if (target) fill(call.target, target);
  }

  tool_finished({ call_id, tool, output, error, diff }, event) {
    if (tool === "finish" && !error) return;
    const { key, row, summary, given } = this.#call(event, call_id, tool, "");
    this.#calls.delete(key);
    summary.firstChild.replaceWith(mark(error ? "failed" : "completed"));
    if (diff) summary.append(tally(parseDiff(diff)));
    const body = () => (diff ? [diffRows(diff)] : [h("pre.aside", given), h("pre", output)]);
    row.addEventListener("toggle", () => row.append(...body()), { once: true });
    if (row.open) row.toggleAttribute("open", false);
  }

  permission_requested(ask, event) {
    const made = askCard(event.type, ask, (answer) => this.answer({ request_id: ask.request_id, ...answer }));
    this.asks.set(ask.request_id, made);
    this.#add(event, made.card);
  }

  approval_requested(ask, event) {
    this.permission_requested(ask, event);
  }

  question_asked(ask, event) {
    this.permission_requested(ask, event);
  }

  permission_resolved({ request_id, allowed, text }, event) {
    const ask = this.asks.get(request_id);
    this.asks.delete(request_id);
    if (ask) ask.settle(VERDICTS[ask.type]?.[Number(allowed)] ?? "Asked", text);
    else this.#note(event, h("strong", "Denied"), " ", text);
  }

  check_started({ target }, event) {
    this.#checking?.remove();
    this.#checking = this.#add(
      event,
      h(".call", h(".line", mark("in_progress"), h("b", "checking"), h("code", target))),
    );
  }

  acceptance_decided(decision, event) {
    this.#checking?.remove();
    if (decision.repairing) this.#add(event, rejectionCard(decision));
    else if (!event.parent_run_id) this.#held = decision.answer;
  }

  /** The run goes on after its verdict when the person has said more meanwhile. */
  phase_changed(_, event) {
    if (this.#held) this.#add(event, prose(this.#held));
    this.#held = "";
  }

  progress_warning({ message }, event) {
    this.#add(event, h(".note.warning", message));
  }

  notice({ message }, event) {
    this.#note(event, message);
  }

  skill_activated({ name }, event) {
    this.#note(event, "Skill ", h("code", name));
  }

  compact_applied({ tokens_before, tokens_after }, event) {
    this.#note(event, `Compacted from ${compact(tokens_before)} to ${compact(tokens_after)} tokens`);
  }

  subagent_finished({ result }, event) {
    this.#dropDraft(event.run_id);
    this.#note(event, h("strong", status(result.reason).label), " ", result.answer);
  }

  stop_reason_decided(result, event) {
    this.#abandon();
    this.#add(event, resultCard(result, this.#guards, this.showDiff));
  }

  /** What a crash or a stop left half done. The server has the diff of the last run only. */
  #abandon() {
    for (const runId of this.#drafts.keys()) this.#dropDraft(runId);
    for (const { summary } of this.#calls.values()) summary.firstChild.replaceWith(mark("skipped"));
    for (const ask of this.asks.values()) ask.settle("Not answered");
    this.asks.clear();
    this.#held = "";
    this.#checking?.remove();
    this.element.querySelector(".show-diff")?.remove();
  }
}

function subjectOf(given) {
  try {
    const fields = JSON.parse(given);
    const subject = fields.path ?? fields.command ?? fields.todos?.map((todo) => todo.id).join(", ");
    return String(subject ?? Object.values(fields).find((value) => typeof value === "string") ?? "").slice(0, 500);
  } catch {
    return "";
  }
}
