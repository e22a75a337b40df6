// The pages that are not a session: the token, a new run, and a session that cannot be shown.

import { keepToken, post, remove, sessionLink, sessionPath } from "./api.js";
import { MessageBox, sendOnCtrlEnter } from "./composer.js";
import { button, h, problem, scrolling } from "./dom.js";
import { Drafts } from "./drafts.js";
import { ProjectPicker } from "./projects.js";
import { TermsForm, field } from "./terms.js";

export function signInPage(why, retry) {
  const token = h("input", {
    name: "token",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(token.value);
    retry();
  };
  return h(
    "form.page.narrow",
    { onsubmit },
    h("h1", "Connect to Quintet"),
    h("p.aside", "Paste the token that the server printed, or the value of QUINTET_TOKEN."),
    field("Token", token),
    why && problem(why),
    h("footer", h("button.primary", "Connect")),
  );
}

export function startPage(server, recent) {
  const drafts = new Drafts(server, "");
  const box = new MessageBox(drafts);
  const terms = new TermsForm(server, drafts);
  const picker = new ProjectPicker(server, drafts, recent, (check) => terms.addCheck(check));
  const start = async (prompt) => {
    const workspace = await picker.chosen();
    return workspace && terms.submit((given) => startSession(workspace, { prompt, ...given }));
  };
  const submit = button("Start run", () => box.submit(start), "primary");
  box.element.placeholder = "Fix the failing test in…";
  return h(
    ".page",
    { onkeydown: sendOnCtrlEnter(submit) },
    h("h1", "What should the agent do?"),
    h("p.aside", "Its work is accepted only when the checks pass."),
    box.element,
    picker.element,
    terms.element,
    h("footer", h("code.aside", server.model), submit),
  );
}

async function startSession(workspace, run) {
  const { id } = await post("sessions", { workspace });
  try {
    await post(sessionPath(id, "runs"), run);
  } catch (error) {
    if (error.status < 500) await remove(sessionPath(id));
    throw error;
  }
  location.hash = sessionLink(id);
}

export const waitingPage = (words) => h(".page.narrow.late", h("h1", "Opening the session…"), h("p.aside", words));

export function gonePage(server, id) {
  const unsent = new Drafts(server, id).get("message");
  return h(
    ".page.narrow",
    h("h1", "This session is gone"),
    h("p.aside", "It was deleted, or it belongs to another server."),
    unsent && [h("p", "You had not sent this:"), scrolling("pre", unsent)],
    h("footer", h("a.button", { href: "#" }, "Start a new run")),
  );
}
