import { get, revision, useFresh, useLoad } from "./api.js";
import { button, empty, failure, h, loading, nothingStored, useLayoutEffect, useMemo } from "./dom.js";
import { fieldsOf, spanNote } from "./filters.js";
import { count, kindName, spellAs, transactionUrl } from "./format.js";
import { Inbox, keyOf, lastQueue, read, taught } from "./inbox.js";
import { queueRow } from "./queue_row.js";
import { go, hexIn, only, useKeys } from "./route.js";
import { labels, teachingKeys, undone } from "./teach.js";

const FILTERS = ["chain_id", "since", "touching", "label", "kind", "min_usd", "muted", "fold"];
const LEAST_DOLLARS = [1e3, 1e4, 1e5, 1e6, 1e7];
const KEYS = [["j k", "move"], ["↵", "open"], ["e", "look-alikes"], ["l", "label"], ["i", "important"], ["b", "boring"], ["m", "mute"], ["u", "undo"], ["n", "new rows"]];

export function QueueView({ query, url, visit, chains }) {
  const filters = only(query, FILTERS);
  const inbox = useMemo(() => new Inbox(visit, filters), [visit]);
  const { rows, more, waiting, error, groups } = inbox.held.use();
  const [now, seen, changes] = [revision.use(), new Set(read.use()), taught.use()];
  const { lines, current } = inbox;
  const kinds = Object.keys(useLoad(() => get("kinds")).value ?? {});
  labels.use();
  useFresh(inbox.check, [inbox, changes], now.store);
  usePlace(inbox, url);

  const renew = () => inbox.renew().then(() => scrollTo(0, 0));
  const step = (by) => () => inbox.step(by).then(() => showSelected(true));
  const open = () => current && go(transactionUrl(current.row));
  useKeys({
    ...teachingKeys(current?.row), j: step(1), k: step(-1), ArrowDown: step(1), ArrowUp: step(-1), Enter: open, o: open, n: renew,
    e: () => current && inbox.toggle(current.leader ?? current.row),
  });
  spellAs(lines.map((line) => line.row));
  const trouble = now.error ?? error;
  let place = 0;
  return [
    h("h1.unseen", "Queue"),
    filterBar(filters, chains, kinds, h("span.live", { class: trouble && "off", title: trouble }, trouble ? "Not updating" : "Live")),
    h("div.fresh", waiting > 0 && button([`${count(waiting)} new `, h("kbd", "n")], renew, "button.primary")),
    lines.length > 0 && h("ol.queue", lines.map((line) => queueRow(line, {
      inbox, chains, place: line.leader ? null : ++place, selected: line.key === current.key, read: seen.has(keyOf(line.row)), members: groups[line.key],
    }))),
    error ? [failure({ message: error }, inbox.check), !rows && clearFilters(filters)] : !rows ? loading() : !lines.length && !waiting && nothing(filters, chains),
    more && button("Show more", inbox.loadOn, "button.more"),
    h("footer.keys", KEYS.map(([key, does]) => h("span", key.split(" ").map((one) => h("kbd", one)), does))),
  ];
}

/** Keep the scroll and the selection across views and reloads, and go back to a row whose change was undone. */
function usePlace(inbox, url) {
  useLayoutEffect(() => {
    const [onscroll, onhide] = [() => (inbox.scroll = scrollY), () => inbox.save()];
    lastQueue.set({ url, visit: inbox.visit });
    scrollTo(0, inbox.scroll);
    addEventListener("scroll", onscroll);
    addEventListener("pagehide", onhide);
    return () => (removeEventListener("scroll", onscroll), removeEventListener("pagehide", onhide), inbox.save());
  }, [inbox]);
  const restored = undone.use();
  useLayoutEffect(() => {
    if (!restored) return;
    undone.set(null);
    inbox.check().then(() => {
      const line = inbox.lines.find((one) => keyOf(one.row) === restored);
      if (line) inbox.select(line.key);
      if (line) showSelected(false);
    });
  }, [restored]);
}

function showSelected(focus) {
  // After the drawing, which Preact has queued.
  queueMicrotask(() => {
    const item = document.querySelector("li.row[aria-current=true]");
    item?.scrollIntoView({ block: "nearest" });
    if (focus && !document.activeElement.matches("input, select, dialog *")) item?.focus({ preventScroll: true });
  });
}

function filterBar(filters, chains, kinds, live) {
  const field = fieldsOf(filters);
  return [
    h("div.filters", field.chain(chains, ["", "All chains"]), field.since(""),
      field.choice("Kind", "kind", [["", "Any kind"], ...kinds.map((kind) => [kind, kindName(kind)])]),
      field.choice("At stake", "min_usd", [["", "Any amount"], ...LEAST_DOLLARS.map((usd) => [usd, `$${count(usd)}+`])]),
      field.text("Touching", "touching", { wide: true, placeholder: "an address, or its link", read: (text) => hexIn(text, 40), wants: "an address" }),
      field.text("Label", "label", { placeholder: "any" }), field.check("Muted only", "muted"), live),
    filters.since && spanNote(chains.filter((chain) => !filters.chain_id || String(chain.id) === filters.chain_id)),
  ];
}

const clearFilters = (filters) => Object.keys(filters).length > 0 && h("p.state", h("a", { href: "/" }, "Clear the filters"));

function nothing(filters, chains) {
  if (!chains.some((chain) => chain.transactions)) return nothingStored();
  if (!Object.keys(filters).length) return empty("Everything is muted or gone", h("a", { href: "/?muted=true" }, "See what was muted"));
  return empty("Nothing matches these filters", h("a", { href: "/" }, "Clear them"));
}
