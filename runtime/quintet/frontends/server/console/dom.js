// Every element is made here, and every string goes in through textContent.

// Control and direction characters could make a command look like another, so they are spelt out.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;
const TOAST_MS = 6000;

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

let toastTimer;

export function toast(message, tone = "bad") {
  const element = fill(document.getElementById("toast"), h(`.${tone}`, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), TOAST_MS);
}

/** A button that is off while its action runs, and shows the action's error. */
export function button(label, action, kind = "") {
  const element = h(`button.${kind}`, { type: "button" }, label);
  element.onclick = async ({ detail }) => {
    if (detail > 1) return; // the second half of a double click may land on the next ask's button
    element.disabled = true;
    try {
      await action();
    } catch (error) {
      toast(error.message);
    }
    element.disabled = false;
  };
  return element;
}
