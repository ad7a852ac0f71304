// The frame around the views. A view is a component of {query, subject, visit, chains}, in a file of its own.
import { render } from "preact";
import { get, keepPolling, locked, poll, token, useLoad } from "./api.js";
import { button, Dialog, empty, h, loaded, useLayoutEffect, useRef } from "./dom.js";
import { HealthView } from "./health.js";
import { lastQueue } from "./inbox.js";
import { AddressView, ReportView } from "./investigation.js";
import { MonitorsView } from "./monitors.js";
import { QueueView } from "./queue.js";
import { go, hexIn, route, useKeys } from "./route.js";
import { SqlView } from "./sql.js";
import { theme, toast, toasted } from "./state.js";
import { Teaching } from "./teach.js";
import { TrafficView } from "./traffic.js";
import { TrailView } from "./trail.js";
import { TransactionView } from "./transaction.js";

// By the first part of the path, which `PAGES` in server.py lists too. A view has either a tab or a subject.
const VIEWS = new Map(Object.entries({
  "": { title: "Queue", View: QueueView, tab: true },
  traffic: { title: "Traffic", View: TrafficView, tab: true },
  sql: { title: "SQL", View: SqlView, tab: true },
  health: { title: "Health", View: HealthView, tab: true, withoutChains: true },
  monitors: { title: "Monitors", View: MonitorsView, tab: true },
  tx: { title: "Transaction", View: TransactionView },
  address: { title: "Address", View: AddressView },
  trail: { title: "Trail", View: TrailView },
  report: { title: "Report", View: ReportView },
}));
const UNKNOWN = { title: "No such page", View: () => empty("There is no such page", h("a", { href: "/" }, "Go to the queue")) };

function Page() {
  const here = route.use();
  const found = VIEWS.get(here.name);
  const { title, View, withoutChains } = found && !found.tab === Boolean(here.subject) ? found : UNKNOWN;
  const chains = useLoad(() => get("chains"), [], "store");
  const main = useRef();
  document.title = `${title} · Golem`;
  document.documentElement.dataset.theme = theme.use();
  useLayoutEffect(() => {
    if (View !== QueueView) scrollTo(0, 0); // the queue keeps its own place
    // Not when the focus is nowhere: it is so between two filters, just as the first changes the URL.
    if (document.activeElement.closest("header")) main.current.focus({ preventScroll: true });
  }, [here]);
  const view = (known) => h(View, { ...here, key: here.subject, chains: known });
  return [
    h(Header, { here }),
    // Health must open when the store is too damaged to list its chains.
    h("main", { tabindex: -1, ref: main }, withoutChains ? view(chains.value ?? []) : loaded(chains, view)),
    h(Teaching),
    locked.use() && h(TokenForm),
    h("div", { id: "toast", role: "status" }, toasted.use()),
  ];
}

function Header({ here }) {
  const [queue, search] = [lastQueue.use(), useRef()];
  const tabs = [...VIEWS].filter(([, view]) => view.tab).map(([name, { title }]) => ({ name, title, url: `/${name}`, ...(!name && queue) }));
  useKeys({
    ...Object.fromEntries(tabs.map((tab, at) => [at + 1, () => go(tab.url, tab.visit)])),
    "/": () => search.current.focus(),
    Escape: here.name !== "" && (() => go(queue.url, queue.visit)),
  });
  const other = theme.value === "dark" ? "Light" : "Dark";
  return h("header",
    h("a.brand", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "", width: 20, height: 20 }), "Golem"),
    h("nav", { "aria-label": "Views" }, tabs.map((tab, at) =>
      h("a", { href: tab.url, "data-visit": tab.visit, title: `Key: ${at + 1}`, "aria-current": tab.name === here.name && "page" }, tab.title))),
    h("form", { id: "go", role: "search", onsubmit: (event) => (event.preventDefault(), open(search.current)) },
      h("input", { ref: search, "aria-label": "Open a transaction hash or an address", placeholder: "Hash, address or explorer link", spellcheck: false, autocomplete: "off" })),
    button(other, () => theme.set(other.toLowerCase())));
}

function open(search) {
  const [hash, address] = [hexIn(search.value, 64), hexIn(search.value, 40)];
  if (!hash && !address) return toast("Paste a transaction hash (64 hex digits), an address (40), or an explorer's link to one.");
  search.value = "";
  go(hash ? `/tx/${hash}` : `/address/${address}`);
}

function TokenForm() {
  const onclose = () => locked.set(false);
  const onsubmit = ({ secret }) => (token.set(secret.value.trim()), onclose(), poll());
  return h(Dialog, { title: token.value ? "The token was refused" : "This server needs its token", onsubmit, onclose },
    h("label", "Token", h("input", { name: "secret", type: "password", required: true })),
    h("div.actions", h("button.primary", "Open")));
}

await keepPolling(); // first, so that no view loads once before the revision is known and once after
render(h(Page), document.getElementById("page"));
