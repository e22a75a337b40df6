// Where the keyboard is. On the bare page letters are shortcuts, so the focus never falls there by itself.

import { $ } from "./dom.js";

let last = null;

/** On a touch screen a focused field would bring up the keyboard. */
export function focusMessageBox() {
  if (!matchMedia("(pointer: coarse)").matches) $(".prompt, [name=token]")?.focus({ preventScroll: true });
}

export function leaveField() {
  last = null;
  document.activeElement.blur();
}

addEventListener("focusin", ({ target }) => (last = target));
addEventListener("pointerdown", () => (last = null));
new MutationObserver(() => {
  const fell = [document.body, last].includes(document.activeElement) && last?.checkVisibility() === false;
  if (fell) focusMessageBox();
}).observe(document.body, { childList: true, subtree: true, attributeFilter: ["hidden"] });

/** Make a list one stop for Tab, with the arrows moving inside it. Call it whenever the list is drawn. */
export function oneTabStop(list, selector) {
  const items = [...list.querySelectorAll(selector)];
  const stop = items.find((item) => item === document.activeElement) ?? items.find((item) => item.ariaCurrent);
  for (const item of items) item.tabIndex = item === (stop ?? items[0]) ? 0 : -1;
  list.onkeydown = (event) => {
    const at = items.indexOf(event.target);
    const next = items[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
    oneTabStop(list, selector);
  };
}
