export class Unauthorized extends Error {}

export async function request(method, path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const token = sessionStorage.getItem("token");
  const options = { method, headers: token ? { Authorization: `Bearer ${token}` } : {} };
  if (method === "POST") {
    options.headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(Object.fromEntries(given));
  }
  const query = method === "POST" || !given.length ? "" : `?${new URLSearchParams(given)}`;
  const response = await fetch(`/api/${path}${query}`, options).catch(() => {
    throw new Error("The server does not answer. Is `golem serve` still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new (response.status === 401 ? Unauthorized : Error)(error);
}

// An integer beyond 2^53 keeps its digits.
function exact(_, value, context) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}

// And goes back as the same number.
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

export async function call(method, path, parameters) {
  return JSON.parse(await (await request(method, path, parameters)).text(), exact);
}

export const get = (path, parameters) => call("GET", path, parameters);

/** Call `refresh` every few seconds while the view is open and seen. Calls never overlap. */
export function keepFresh(signal, refresh, seconds = 4) {
  setTimeout(async () => {
    if (signal.aborted) return;
    if (!document.hidden) await refresh();
    keepFresh(signal, refresh, seconds);
  }, seconds * 1000);
}
