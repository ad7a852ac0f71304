// Where the page is, and what the keys do there.
import { useLayoutEffect } from "./dom.js";
import { shared } from "./state.js";

const MOVING_KEYS = ["j", "k", "ArrowDown", "ArrowUp"];

/** `visit` names the entry of the history, so that a view can find what it kept for it. */
function read(visit = history.state?.visit ?? Math.random().toString(36).slice(2)) {
  const path = location.pathname.replace(/(?<=.)\/+$/, "");
  history.replaceState({ visit }, "", location.origin + path + location.search);
  const [, name, ...rest] = path.split("/");
  return { name, subject: rest.join("/"), query: Object.fromEntries(new URLSearchParams(location.search)), visit, url: path + location.search };
}

export const route = shared(read());
history.scrollRestoration = "manual"; // a view is drawn too late for the browser's own
addEventListener("popstate", () => route.set(read()));

export function go(url, visit) {
  history.pushState(null, "", url);
  route.set(read(visit));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href, link.dataset.visit);
});

/** The parameters that a view knows. Links gather others on their way. */
export const only = (query, names) => Object.fromEntries(names.filter((name) => query[name]).map((name) => [name, query[name]]));

/** The hash or the address in a text: bare, without 0x, or in an explorer's link. */
export function hexIn(text, digits) {
  const found = text.trim().match(new RegExp(`^(?:\\S*[/=#])?(?:0x)?([0-9a-f]{${digits}})(?:[/?#&]\\S*)?$`, "i"));
  return found && `0x${found[1].toLowerCase()}`;
}

const keymaps = new Set();

/** Bind keys for as long as the component is drawn. */
export function useKeys(keys) {
  useLayoutEffect(() => (keymaps.add(keys), () => keymaps.delete(keys)));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") document.querySelector("main").focus({ preventScroll: true });
    return;
  }
  const action = [...keymaps].find((keys) => keys[event.key])?.[event.key];
  if (!action || (event.key === "Enter" && event.target.matches("a, button, summary"))) return;
  event.preventDefault();
  // A held key may move, but must not mute row after row.
  if (!event.repeat || MOVING_KEYS.includes(event.key)) action();
});
