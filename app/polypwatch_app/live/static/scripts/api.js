// Calls to the watch process. The header proves that they come from this page.

const DISK_TIMEOUT_MS = 60_000;

/** The process answered, and said no. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function call(path, { query, method, body, timeoutMs = DISK_TIMEOUT_MS } = {}) {
  const address = query ? `api/${path}?${new URLSearchParams(query)}` : `api/${path}`;
  const headers = { "X-PolypWatch": sessionStorage.token ?? "none" };
  if (body) headers["Content-Type"] = "application/json";
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(address, { method, headers, body: JSON.stringify(body), signal })
    .catch(() => Promise.reject(new Error("PolypWatch does not answer")));
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ detail: `HTTP ${response.status}` }));
  throw new Refusal(response.status, answer.detail);
}

export const get = async (path, query) => (await call(path, { query })).json();

let lastChange = Promise.resolve();

/** Changes arrive in the order in which they were made: a typed case before the End after it. */
export function post(path, query, body) {
  const send = () => call(path, { query, body, method: "POST" });
  lastChange = lastChange.then(send, send);
  return lastChange;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
