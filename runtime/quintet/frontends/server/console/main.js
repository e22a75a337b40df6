// Start-up, the address bar, the connection and the keys.

import { get, hasToken, keepToken, pause, sessionPath } from "./api.js";
import { $, fill, h, redraw } from "./dom.js";
import { focusMessageBox, leaveField } from "./focus.js";
import { SessionPage } from "./session.js";
import { Sidebar } from "./sidebar.js";
import { gonePage, signInPage, startPage, waitingPage } from "./start.js";

const POLL_MS = 1500;
const SILENCE_MS = 4000; // a server that takes longer than this is not shown as live
const wanted = () => new URLSearchParams(location.hash.slice(1)).get("session");
let server, sidebar, page;
let signedOut = false;

function present(element, next = null) {
  page?.leave();
  page = next;
  fill($("#page"), element);
  document.body.classList.toggle("connected", Boolean(server));
  if (!page) focusMessageBox();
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

function signOut(why) {
  [server, signedOut] = [null, true];
  present(signInPage(why, signIn));
}

function signIn() {
  [server, signedOut] = [null, false];
  return hasToken() ? poll() : signOut();
}

function showLink(trouble) {
  redraw($("#link"), [trouble], () => (trouble ? h("span.state.warn", "Reconnecting") : h("span.state.good", "Live")));
  redraw($("#offline"), [trouble], () => trouble && `${trouble} Trying again…`);
}

/** Bring all that is shown up to date. Whatever failed before is tried again here. */
async function poll() {
  const silence = setTimeout(showLink, SILENCE_MS, "The server does not answer.");
  try {
    if (server) await Promise.all([sidebar.refresh(), refreshSession()]);
    else await connect();
    showLink("");
  } catch (error) {
    showLink(error.status === 401 ? "" : error.message);
    if (error.status === 401)
      signOut(server ? "The server has another token now." : "The server did not take that token.");
  } finally {
    clearTimeout(silence);
  }
}

async function connect() {
  const about = await get("server");
  sidebar = new Sidebar(about);
  await sidebar.refresh();
  if (server) return; // another poll was quicker
  server = about;
  await navigate();
}

async function navigate() {
  const id = wanted();
  sidebar.select(id);
  present(id ? waitingPage("It shows as soon as the server answers.") : startPage(server, sidebar.recent));
  await refreshSession();
}

async function refreshSession() {
  const id = wanted();
  if (!id) return;
  try {
    const [info, history] = await Promise.all([
      get(sessionPath(id)),
      page?.id !== id && get(sessionPath(id, "history")),
    ]);
    if (id !== wanted() || !server) return;
    if (page?.id === id) page.update(info);
    else if (history) {
      const next = new SessionPage(server, info, history, poll);
      present(next.element, next);
      next.opened();
    }
  } catch (error) {
    if (error.status !== 404) throw error;
    if (id !== wanted() || !server) return;
    window.history.replaceState(null, "", "#gone");
    present(gonePage(server, id));
  }
}

function showList(shown) {
  document.body.classList.toggle("listing", shown);
  $("#menu").ariaExpanded = String(shown);
  $("main").inert = shown && $("#close").checkVisibility();
}

// No key answers an ask, since one may appear just as a key is pressed.
const KEYS = {
  n: () => $("#new").click(),
  j: () => sidebar?.step(1),
  k: () => sidebar?.step(-1),
  f: () => (showList($("#menu").checkVisibility()), $("#search").focus()),
  t: () => page?.show("transcript"),
  d: () => page?.show("diff"),
  "]": () => page?.review.step(1),
  "[": () => page?.review.step(-1),
  a: () => (page?.show("transcript"), $(".ask")?.focus()),
  "/": () => $(".prompt")?.focus(),
  "?": () => $("#keys").showModal(),
};

addEventListener("keydown", (event) => {
  if ($("dialog[open]")) return;
  if (event.key === "Escape") (leaveField(), showList(false));
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("hashchange", () => {
  if (takeToken()) signIn();
  else if (server) navigate().catch(poll);
});
matchMedia("(width < 900px)").onchange = () => showList(false);

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("quintet theme") ?? "";
$("#help").onclick = KEYS["?"];
$("#skip").onclick = () => (showList(false), KEYS["/"]());
$("#menu").onclick = () => (showList(true), $("#close").focus());
$("#close").onclick = () => (showList(false), $("#menu").focus());
addEventListener("click", ({ target }) => {
  if (target === document.body || target.closest("#side a")) showList(false); // the body shows beside the drawer
});
$("#theme").onclick = () => {
  const dark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("quintet theme", (root.style.colorScheme = dark ? "light" : "dark"));
};

takeToken();
await signIn();
for (;;) {
  await pause(POLL_MS);
  if (!signedOut) await poll();
}
