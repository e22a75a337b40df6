// The pages that come before a session: the token, and a new run.

import { keepToken, request, sessionPath } from "./api.js";
import { TermsForm, composer, field } from "./composer.js";
import { h } from "./dom.js";

export function signInPage(problem, retry) {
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
    problem && h("p.bad", { role: "alert" }, problem),
    h("footer", h("button.primary", "Connect")),
  );
}

export function startPage(server, recent, opened) {
  const terms = new TermsForm(server);
  const workspace = h("input.code", { name: "workspace", value: recent[0] ?? ".", spellcheck: false });
  workspace.setAttribute("list", "recent");
  const { box, submit, onkeydown } = composer("Start run", async (prompt) => {
    const { id } = await request("POST", "sessions", { workspace: workspace.value.trim() || "." });
    try {
      await request("POST", sessionPath(id, "runs"), { prompt, ...terms.terms });
    } catch (error) {
      if (error.status < 500) await request("DELETE", sessionPath(id));
      throw error;
    }
    opened(id);
  });
  box.placeholder = "Fix the failing test in…";
  return h(
    ".page",
    { onkeydown },
    h("h1", "What should the agent do?"),
    h("p.aside", "Its work is accepted only when your checks pass."),
    box,
    field("Workspace", workspace, `a folder in ${server.root}`),
    h(
      "datalist",
      { id: "recent" },
      recent.map((value) => h("option", { value })),
    ),
    terms.element,
    h("footer", h("code.aside", server.model), submit),
  );
}
