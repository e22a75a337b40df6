// Start-up, the address bar and the keys.

import { hasToken, keepToken, pause, request, sessionPath } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { SessionPage } from "./session.js";
import { Sidebar } from "./sidebar.js";
import { signInPage, startPage } from "./start.js";

const POLL_MS = 1500;
const $ = (selector) => document.querySelector(selector);
const fragment = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
let server, sidebar, page;

function present(element, next = null) {
  page?.leave();
  page = next;
  fill($("#main"), element);
  document.body.classList.toggle("connected", Boolean(server));
  if (!page) $("#main :is(textarea, input)")?.focus();
}

/** The token comes in the fragment, which is never sent, and leaves the address bar at once. */
function takeToken() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) {
    history.replaceState(null, "", location.pathname);
    keepToken(decodeURIComponent(token));
  }
  return token;
}

function signOut(problem) {
  server = null;
  present(signInPage(problem, connect));
}

async function connect() {
  if (!hasToken()) return signOut();
  try {
    server = await request("GET", "server");
  } catch (error) {
    return signOut(error.status === 401 ? "The server did not take that token." : error.message);
  }
  sidebar = new Sidebar(server);
  await refresh();
  await navigate();
}

async function refresh() {
  try {
    await sidebar.refresh();
    fill($("#link"), h("span.state.good", "Live"));
    const info = sidebar.sessions.find(({ id }) => id === page?.id);
    if (info) page.update(info);
  } catch (error) {
    fill($("#link"), h("span.state.warn", "Reconnecting"));
    if (error.status === 401) signOut("The server has another token now.");
  }
}

async function navigate() {
  if (!server) return;
  const id = fragment("session");
  sidebar.select(id);
  const info = id && (await request("GET", sessionPath(id)).catch((error) => toast(error.message)));
  if (id !== fragment("session")) return;
  if (info) {
    const next = new SessionPage(server, info, refresh);
    return present(next.element, next);
  }
  const recent = sidebar.sessions.map(({ workspace }) => workspace.slice(server.root.length).replace(/^\//, "") || ".");
  present(
    startPage(server, [...new Set(recent)], (session) => {
      location.hash = new URLSearchParams({ session });
      refresh();
    }),
  );
}

// No key answers an ask, since one may appear just as a key is pressed.
const KEYS = {
  n: () => $("#new").click(),
  j: () => sidebar?.step(1),
  k: () => sidebar?.step(-1),
  f: () => $("#filter").focus(),
  t: () => page?.show("transcript"),
  d: () => page?.show("diff"),
  a: () => (page?.show("transcript"), $(".ask")?.focus()),
  "/": () => $(".prompt")?.focus(),
  "?": () => $("#keys").showModal(),
};

addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("hashchange", () => (takeToken() ? connect() : navigate()));

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("quintet theme") ?? "";
$("#help").onclick = KEYS["?"];
$("#theme").onclick = () => {
  const dark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("quintet theme", (root.style.colorScheme = dark ? "light" : "dark"));
};

takeToken();
await connect();
for (;;) {
  await pause(POLL_MS);
  if (server) await refresh();
}
