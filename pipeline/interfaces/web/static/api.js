// Asking the server, and asking again only when its store has changed.
import { useLayoutEffect, useMemo, useRef, useState } from "./dom.js";
import { kept, parse, same, shared } from "./state.js";

const POLL_MS = 2000;
const REST = 3; // a view that keeps itself fresh rests this many times as long as the server worked

export const token = kept("token", "");
export const locked = shared(false);
/** {store, journal, health} change with what they name; `error` says why they are unknown. */
export const revision = shared({});

export async function request(method, path, parameters = {}, signal = null) {
  const sent = token.value;
  // A header holds bytes, and the server reads them as UTF-8.
  const bearer = String.fromCharCode(...new TextEncoder().encode(sent));
  const options = { method, signal, headers: sent ? { Authorization: `Bearer ${bearer}` } : {} };
  if (method === "POST") {
    options.headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(parameters);
  }
  const given = method === "POST" ? [] : Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const response = await fetch(`/api/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`, options).catch(() => {
    throw new Error("The server does not answer. Is `golem serve` still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (sent === token.value) locked.set(true);
    revision.set({ error: "This server needs its token." });
    throw new Error(revision.value.error);
  }
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Error(error);
}

export const call = async (...asked) => parse(await (await request(...asked)).text());
export const get = (path, parameters) => call("GET", path, parameters);

export async function poll() {
  const now = await get("revision").catch((error) => ({ error: error.message }));
  if (!same(now, revision.value)) revision.set(now);
}

export async function keepPolling() {
  if (!document.hidden && !locked.value) await poll();
  setTimeout(keepPolling, POLL_MS);
}

/** Run `work` when `about` changes, at once, and again when `version` does, without crowding the server. */
export function useFresh(work, about, version) {
  const latest = useRef();
  latest.current = work;
  const job = useMemo(() => ({}), about);
  useLayoutEffect(() => () => (job.ended = true), [job]);
  const run = async () => {
    job.wanted = true;
    if (job.running) return;
    job.running = true;
    while (job.wanted && !job.ended) {
      const started = performance.now();
      job.wanted = false;
      await latest.current(job);
      await new Promise((done) => setTimeout(done, Math.min(REST * (performance.now() - started), 30_000)));
    }
    job.running = false;
  };
  useLayoutEffect(() => void run(), [job, version]);
  return job;
}

/** Give {value, error, retry} for `load`. It is called anew with `about`, and when the part `follows` of the revision changes. */
export function useLoad(load, about = [], follows = null) {
  const now = revision.use();
  const [[, redraw], [tries, setTries]] = [useState(), useState(0)];
  const job = useFresh(async (own) => {
    try {
      const value = await load();
      if (!same(value, own.value)) own.value = value;
      own.error = null;
    } catch (error) {
      own.error = error;
    }
    if (!own.ended) redraw({});
  }, [...about, tries], follows ? now[follows] : now.error);
  return { value: job.value, error: job.error, retry: () => setTries(tries + 1) };
}
