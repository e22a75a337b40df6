// The conversation. Each event adds or changes one element, so an event costs the same however long the run is.

import { AskCard } from "./asks.js";
import { Attempts } from "./attempts.js";
import { CallRow, stopwatch } from "./calls.js";
import { rejectionCard, resultCard, undoCard } from "./cards.js";
import { mark } from "./checks.js";
import { fill, h, scrolling } from "./dom.js";
import { prose } from "./markdown.js";
import { ASK_TYPES } from "./state.js";
import { compact, status, warning } from "./words.js";

const PARSED_DRAFT_CHARS = 20_000; // a longer reply is plain text until it is whole

export class Transcript {
  element = h(".events");
  asks = new Map(); // by request id: those that are open
  #asked = new Map(); // and those that are not resolved. An ask may outlast its run, and be made again
  #resolved = new Set();
  #calls = new Map();
  #drafts = new Map(); // by run id: the reply that is being streamed
  #children = new Map(); // by run id: a sub-agent's own list
  #said = new Map(); // by run id: its last words, which a verdict or a report may repeat
  #attempts = null;
  #checking = null;
  #held = ""; // an answer that passed, which the result will show

  /** `session` has the `state`, the `drafts`, and the actions that cards offer. */
  constructor(session) {
    this.session = session;
  }

  take(event) {
    if (ASK_TYPES.includes(event.type)) this.#ask(event);
    else if (Object.hasOwn(Transcript.prototype, event.type)) this[event.type](event.payload, event);
  }

  /** The server's list of open asks. It alone knows those of a run that is `cutOff`. */
  setOpenAsks(open, cutOff) {
    for (const ask of open) if (!this.asks.has(ask.request_id)) this.#ask(ask);
    for (const [id, card] of this.asks) {
      if (cutOff && !open.some((ask) => ask.request_id === id)) (card.settle(), this.asks.delete(id));
    }
  }

  /** Show what has streamed in since the last time. */
  drawDrafts() {
    for (const draft of [...this.#drafts.values()].filter(({ stale }) => stale)) {
      const { element, reasoning, text } = Object.assign(draft, { stale: false });
      fill(
        element,
        reasoning && h("p.aside", reasoning),
        text.length < PARSED_DRAFT_CHARS ? prose(text) : h("p", text),
      );
    }
  }

  #add(event, element) {
    (this.#children.get(event.run_id) ?? this.element).append(element);
    return element;
  }

  #note(event, ...words) {
    return this.#add(event, h(".note", words));
  }

  run_started({ prompt, resumed_from }, event) {
    if (event.parent_run_id) {
      const list = this.#add(event, h(".subagent", h(".note", h("strong", "Sub-agent"), " ", prompt)));
      return this.#children.set(event.run_id, list);
    }
    this.abandon();
    if (resumed_from) this.#note(event, resumed_from === event.run_id ? "Picked up after a crash" : "Resumed");
    else this.#attempts = null;
    if (prompt) this.user_message({ text: prompt }, event);
  }

  user_message({ text }, event) {
    this.#add(event, (text.length > 300 || text.includes("\n") ? scrolling : h)(".user", text));
  }

  #stream(event, part, text) {
    const draft = this.#drafts.get(event.run_id) ?? { element: this.#add(event, h(".draft")), reasoning: "", text: "" };
    this.#drafts.set(event.run_id, Object.assign(draft, { [part]: draft[part] + text, stale: true }));
  }

  #dropDraft(runId) {
    this.#drafts.get(runId)?.element.remove();
    this.#drafts.delete(runId);
  }

  reasoning_delta({ text }, event) {
    this.#stream(event, "reasoning", text);
  }

  text_delta({ text }, event) {
    this.#stream(event, "text", text);
  }

  reply_restarted({ reason, attempt }, event) {
    this.#dropDraft(event.run_id);
    this.#note(event, `Retrying (attempt ${attempt}): ${reason}`);
  }

  assistant_message({ text, reasoning, calls }, event) {
    this.#dropDraft(event.run_id);
    if (reasoning) this.#add(event, h("details.thought", h("summary", "Reasoning"), h("p.aside", reasoning)));
    const work = calls.filter(({ name }) => name !== "finish"); // a claim is shown by its verdict
    const element = text.trim() && this.#add(event, prose(text));
    if (element) this.#said.set(event.run_id, { text: text.trim(), element, last: !work.length });
    for (const call of work) this.#call(event, call.id, call.name, call.arguments);
  }

  /** An answer is shown once. Earlier words that it repeats give way, but for a claim that was rejected. */
  #once(answer, { run_id }) {
    const said = this.#said.get(run_id);
    this.#said.set(run_id, { text: answer.trim() });
    if (!said?.element) return said?.text === answer.trim() ? "" : answer;
    if (said.last ? answer.includes(said.text) : answer.trim() === said.text) said.element.remove();
    return answer;
  }

  #call(event, id, tool, given) {
    const key = `${event.parent_run_id ? event.run_id : ""} ${id}`; // a resumed run has another id, and the same calls
    if (!this.#calls.has(key)) {
      this.#calls.set(key, Object.assign(new CallRow(tool, given), { key }));
      this.#add(event, this.#calls.get(key).element);
    }
    return this.#calls.get(key);
  }

  tool_started({ call_id, tool, target, arguments: given }, event) {
    if (tool !== "finish") this.#call(event, call_id, tool, given).start(target, event.timestamp);
  }

  tool_output(output, event) {
    this.#call(event, output.call_id, "shell", "").print(output);
  }

  tool_finished(result, event) {
    if (result.tool === "finish" && !result.error) return;
    const call = this.#call(event, result.call_id, result.tool, "");
    this.#calls.delete(call.key);
    call.finish(result);
  }

  #ask(event) {
    const id = event.payload.request_id;
    if (this.#resolved.has(id) || this.asks.has(id)) return;
    const card = new AskCard(event.type, event.payload, this.session.drafts, async (answer) => {
      await this.session.act("answer", answer);
      const text = answer.allow ? "" : answer.text; // a note beside a yes is shown as a message
      if (this.asks.has(id)) this.permission_resolved({ request_id: id, allowed: answer.allow ?? true, text }, event);
    });
    this.#checking?.remove();
    this.#asked.get(id)?.element.remove();
    this.#asked.set(id, card);
    this.asks.set(id, card);
    this.#add(event, card.element);
    this.#attempts?.asker(id).then((number) => number && card.attribute(`Attempt ${number}`));
  }

  permission_resolved(outcome, event) {
    const id = outcome.request_id;
    if (this.#asked.has(id)) this.#asked.get(id).settle(outcome);
    else if (!outcome.allowed && !outcome.unanswered) this.#note(event, h("strong", "Denied"), " ", outcome.text);
    this.asks.delete(id);
    this.#resolved.add(id);
  }

  check_started({ target }, event) {
    const line = h(".line", mark("in_progress"), h("b", "checking"), h("code", target), stopwatch(event.timestamp));
    this.#checking?.remove();
    this.#checking = this.#add(event, h(".call", line));
  }

  acceptance_decided(decision, event) {
    this.#checking?.remove();
    if (decision.repairing)
      this.#add(event, rejectionCard({ ...decision, answer: this.#once(decision.answer, event) }));
    else if (!event.parent_run_id) this.#held = decision.answer;
  }

  /** The run goes on after its verdict when the person has said more meanwhile. */
  phase_changed(_, event) {
    if (this.#held) this.#add(event, prose(this.#once(this.#held, event)));
    this.#held = "";
  }

  progress_warning(payload, event) {
    this.#add(event, h(".note.warning", warning(payload)));
  }

  notice({ message }, event) {
    this.#note(
      event,
      message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part)),
    );
  }

  skill_activated({ name }, event) {
    this.#note(event, "Skill ", h("code", name));
  }

  compact_applied({ tokens_before, tokens_after, summary }, event) {
    const words = `Compacted from ${compact(tokens_before)} to ${compact(tokens_after)} tokens`;
    this.#add(event, summary ? h("details.thought", h("summary", words), prose(summary)) : h(".note", words));
  }

  subagent_finished({ result }, event) {
    this.#dropDraft(event.run_id);
    this.#add(event, prose(this.#once(result.answer, event)));
    this.#note(event, h("strong", result.reason === "completed" ? "Reported back" : status(result.reason).label));
  }

  attempt_started(attempt, event) {
    if (!this.#attempts) this.#add(event, (this.#attempts = new Attempts()).element);
    this.#attempts.show(attempt);
  }

  attempt_finished({ attempt }, event) {
    this.attempt_started(attempt, event);
  }

  changes_undone(files, event) {
    this.#add(
      event,
      undoCard("Changes undone", files, event.timestamp, () => this.session.redo()),
    );
  }

  changes_redone(files, event) {
    this.#add(
      event,
      undoCard("Changes redone", files, event.timestamp, () => this.session.redo()),
    );
  }

  stop_reason_decided(result, event) {
    const { session } = this;
    const task = session.state.taskOf(event.run_id) ?? { runId: event.run_id };
    const actions = { showDiff: () => session.showDiff(task.runId), undo: () => session.undo({ run_id: task.runId }) };
    this.abandon();
    for (const attempt of result.attempts ?? []) this.attempt_started(attempt, event);
    const answer = this.#once(result.answer, event) || (result.reason === "completed" && result.answer);
    const card = resultCard({ ...result, answer }, task.terms, actions);
    this.#add(event, Object.assign(card, { task, seq: event.seq }));
  }

  /** What a crash or a stop left half done. */
  abandon() {
    for (const runId of this.#drafts.keys()) this.#dropDraft(runId);
    for (const call of this.#calls.values()) call.end("skipped");
    for (const ask of this.asks.values()) ask.settle();
    this.asks.clear();
    this.#held = "";
    this.#checking?.remove();
  }
}
