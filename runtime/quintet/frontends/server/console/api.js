// The server's HTTP API. Paths are relative, so the console works under any prefix.

const TOKEN = `quintet token ${location.pathname}`;
const RETRY_MS = 1000;
const READ_MS = 30_000; // after this a read is given up. A write never is, since it may yet take effect
const CLOCK_SLACK_MS = 3000; // the Date header has whole seconds, and takes time to arrive
let clockOffset = 0;

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));
export const sessionPath = (id, action = "") => `sessions/${encodeURIComponent(id)}${action && "/"}${action}`;
export const sessionLink = (id) => `#${new URLSearchParams({ session: id })}`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
/** The time by the server's clock, which stamps the events. */
export const serverTime = () => Date.now() + clockOffset;

async function send(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const offset = Date.parse(response.headers.get("Date")) - Date.now();
  clockOffset = Math.abs(offset) > CLOCK_SLACK_MS ? offset : 0;
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw Object.assign(new Error(failure?.error?.message ?? `HTTP ${response.status}`), { status: response.status });
}

/** Empty fields of the query are left out. */
export async function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return (await send(`${path}?${given}`, { signal: AbortSignal.timeout(READ_MS) })).json();
}

export const post = async (path, body = {}) =>
  (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
export const remove = (path) => send(path, { method: "DELETE" });

/**
 * Hand each batch of a session's events after that seq to `take`, and reconnect until `leaving`. EventSource cannot
 * send a token. A hidden tab lets go of its stream, since a browser has six connections for all its tabs.
 */
export async function follow(id, after, leaving, take) {
  while (!leaving.aborted) {
    if (document.hidden) await new Promise((shown) => addEventListener("visibilitychange", shown, { once: true }));
    const hiding = new AbortController();
    const signal = AbortSignal.any([leaving, hiding.signal]);
    addEventListener("visibilitychange", () => hiding.abort(), { signal });
    for await (const events of batches(`${sessionPath(id, "events")}?after=${after}`, signal)) {
      after = events.findLast((event) => event.seq)?.seq ?? after;
      take(events);
    }
    hiding.abort();
    if (!document.hidden) await pause(RETRY_MS);
  }
}

/** It ends quietly on any failure: the page's own polling finds and shows the cause. */
async function* batches(path, signal) {
  try {
    const reader = (await send(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk; !(chunk = await reader.read()).done && !signal.aborted;) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      yield lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    }
  } catch {
    return;
  }
}
