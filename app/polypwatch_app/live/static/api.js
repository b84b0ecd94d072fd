// Calls to the watch process. The header proves that they come from this page.

export class Refused extends Error {}

export async function call(path, method = "GET", timeoutMs = 1500) {
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "X-PolypWatch": sessionStorage.token ?? "none" },
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (response.status === 401) throw new Refused();
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
