// The server's HTTP API. Paths are relative, so the console works under any prefix.

const TOKEN = `quintet token ${location.pathname}`;
const RETRY_MS = 1000;

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));
export const sessionPath = (id, action = "") => `sessions/${encodeURIComponent(id)}${action && "/"}${action}`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function send(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw Object.assign(new Error(failure?.error?.message ?? `HTTP ${response.status}`), { status: response.status });
}

export async function request(method, path, body) {
  const response = await send(path, { method, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

/**
 * Hand each batch of a session's events to `take`, and reconnect until `leaving`. EventSource cannot send a token.
 * A hidden tab lets go of its stream, since a browser has six connections for all its tabs.
 */
export async function follow(id, leaving, take) {
  let after = 0;
  while (!leaving.aborted) {
    if (document.hidden) await new Promise((shown) => addEventListener("visibilitychange", shown, { once: true }));
    const hiding = new AbortController(),
      signal = AbortSignal.any([leaving, hiding.signal]);
    addEventListener("visibilitychange", () => hiding.abort(), { signal });
    try {
      for await (const events of batches(await send(`${sessionPath(id, "events")}?after=${after}`, { signal }))) {
        after = events.findLast((event) => event.seq)?.seq ?? after;
        take(events);
      }
    } catch (error) {
      if (error.status === 400 || error.status === 404) throw error;
    } finally {
      hiding.abort();
    }
    if (!document.hidden) await pause(RETRY_MS);
  }
}

async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
  }
}
