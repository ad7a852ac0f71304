// Routing and keys. A view is an async function of {query, chains, signal, keys, go} that gives nodes.
import { get, Unauthorized } from "./api.js";
import { failure, fill, h, loading, toast } from "./dom.js";
import { healthView } from "./health.js";
import { queueView } from "./queue.js";
import { sqlView } from "./sql.js";
import { trafficView } from "./traffic.js";
import { transactionView } from "./transaction.js";

const VIEWS = {
  "": ["Queue", queueView],
  traffic: ["Traffic", trafficView],
  sql: ["SQL", sqlView],
  health: ["Health", healthView],
  tx: ["Transaction", transactionView],
};
const MOVING_KEYS = ["j", "k", "ArrowDown", "ArrowUp"];
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
let open = new AbortController();
let keys = {};

function go(url) {
  history.pushState(null, "", url);
  scrollTo(0, 0);
  show();
}

async function show() {
  open.abort();
  const { signal } = (open = new AbortController());
  const [, name, hash] = location.pathname.split("/");
  const [title, view] = VIEWS[name];
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const own = (keys = {});
  document.title = `${title} · Golem`;
  for (const tab of tabs) tab.setAttribute("aria-current", tab.pathname === location.pathname ? "page" : "false");
  fill(main, loading());
  let content;
  try {
    content = await view({ query, hash, chains: await get("chains"), signal, keys: own, go });
  } catch (error) {
    content = error instanceof Unauthorized ? tokenForm() : failure(error, show);
  }
  if (signal.aborted) return;
  fill(main, content);
  (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
}

function tokenForm() {
  const input = h("input", { type: "password", "data-focus": true, required: true, pattern: "[ -~]+", "aria-label": "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    show();
  };
  const told = sessionStorage.getItem("token") ? "That token was refused" : "This server needs its token";
  return h("form.state", { onsubmit }, h("strong", told), h("p", input, " ", h("button.primary", "Open")));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") main.focus({ preventScroll: true });
    return;
  }
  const tab = tabs[Number(event.key) - 1];
  const action = keys[event.key] ?? (tab && (() => go(tab.href))) ?? (event.key === "/" && (() => search.focus()));
  if (!action || (event.key === "Enter" && event.target.matches("a, button, summary"))) return;
  event.preventDefault();
  // A held key may move, but must not mute row after row.
  if (!event.repeat || MOVING_KEYS.includes(event.key)) action();
});

const search = document.querySelector("#go input");
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = search.value.trim().toLowerCase();
  if (/^0x[0-9a-f]{64}$/.test(text)) go(`/tx/${text}`);
  else if (/^0x[0-9a-f]{40}$/.test(text)) go(`/?touching=${text}`);
  else return toast("Paste a transaction hash (0x and 64 digits) or an address (0x and 40).");
  search.value = "";
});

const themeButton = document.getElementById("theme");
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  themeButton.textContent = theme === "dark" ? "Light" : "Dark";
}
setTheme(localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
themeButton.addEventListener("click", () => {
  localStorage.setItem("theme", themeButton.textContent.toLowerCase());
  setTheme(localStorage.getItem("theme"));
  if (location.pathname === "/traffic") show(); // a canvas does not follow the style sheet
});

addEventListener("popstate", show);
show();
