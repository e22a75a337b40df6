// Every element is made here, and every string goes in through textContent.

// Control and direction characters could make a command look like another, so they are spelt out.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;
const TICK_MS = 500;

export function inert(text) {
  return String(text)
    .replace(/\r(?=\n|$)/g, "")
    .replace(UNSEEN, (mark) => `‹U+${hex(mark)}›`);
}

const hex = (mark) => mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");

function nodes(children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  return shown.map((child) =>
    child instanceof Node ? child : Object.assign(new Text(), { textContent: inert(child) }),
  );
}

/** h("p.note", { title: "…" }, "text", element, [more]). The properties are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

export const $ = (selector) => document.querySelector(selector);

/** Fill an element again only when one of the inputs has changed, so that focus and selections last. */
export function redraw(element, inputs, content) {
  if (element.drawnFrom?.every((input, index) => input === inputs[index])) return;
  element.drawnFrom = inputs;
  fill(element, content());
}

/** An element whose content follows the clock. */
export function ticking(selector, content) {
  return h(`${selector}.ticking`, { tick: content }, content());
}

setInterval(() => document.querySelectorAll(".ticking").forEach((each) => fill(each, each.tick())), TICK_MS);

/** Text that may scroll, which a keyboard must be able to reach. */
export const scrolling = (selector, ...content) => h(selector, { tabIndex: 0 }, content);

export const problem = (message) => h("p.problem", { role: "alert" }, message);

/**
 * A button that is busy while its action runs. It is not disabled, since it would lose the focus. An error is shown
 * below the button's row until that row's next action.
 */
export function button(label, action, kind = "") {
  const element = h(`button.${kind}`, { type: "button" }, label);
  element.onclick = async ({ detail }) => {
    // The second half of a double click may land on the next ask's button.
    if (element.ariaDisabled || (detail > 1 && !kind.includes("repeats"))) return;
    const row = element.parentElement;
    row.shownProblem?.remove();
    element.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      row.after((row.shownProblem = problem(error.message)));
    }
    element.ariaDisabled = null;
  };
  return element;
}

/** Ask before doing something. Without an `action` it only informs. */
export function confirmation(title, content, label, action) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  const agree = action && button(label, () => action().then(() => dialog.close()), "primary");
  document.body.append(fill(dialog, h("h2", title), content, h("footer", cancel, agree)));
  dialog.showModal();
  cancel.focus();
}
