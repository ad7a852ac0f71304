import { get, keepFresh } from "./api.js";
import { empty, failure, fill, h, meter, select } from "./dom.js";
import { filterForm, SPANS, withChosen } from "./filters.js";
import { addressLink, count, nameOrShort, plural, rarity, short, spellAs, time, transactionUrl } from "./format.js";
import { teaching } from "./teach.js";

const PAGE = 25;
const MOST = 500;
const SHOWN_REASONS = 3;
const KEYS = [["j k", "move"], ["↵", "open"], ["l", "label"], ["i", "important"], ["b", "boring"], ["m", "mute"], ["u", "undo"]];

// Kept across views, so that coming back from a transaction finds the same row.
let selectedHash = null;

export async function queueView({ query, chains, signal, keys, go }) {
  const list = h("div");
  const live = h("span.live");
  let rows = [];
  let wanted = PAGE;
  let selected = 0;
  let asked = 0;
  const teach = teaching(() => rows[selected], refresh);

  function choose(position, scroll = false) {
    selected = Math.max(0, Math.min(rows.length - 1, position));
    selectedHash = rows[selected]?.hash;
    list.querySelectorAll("li.row").forEach((item, at) => {
      item.setAttribute("aria-current", String(at === selected));
      if (scroll && at === selected) item.focus();
    });
  }

  async function refresh(toSelect) {
    const mine = ++asked;
    try {
      const fresh = await get("queue", { ...query, n: wanted });
      if (mine !== asked) return;
      fill(live, "Live");
      live.classList.remove("off");
      if (toSelect) selectedHash = toSelect.hash;
      const outline = (some) => JSON.stringify(some.map(({ cursor, ...row }) => row));
      if (!rows.length || outline(fresh) !== outline(rows)) draw(fresh);
    } catch (error) {
      fill(live, "Not updating");
      live.classList.add("off");
      live.title = error.message;
      if (!rows.length) fill(list, failure(error, () => refresh()));
    }
  }

  function draw(fresh) {
    rows = fresh;
    spellAs(rows);
    const hadFocus = list.contains(document.activeElement);
    const more = () => ((wanted = Math.min(MOST, wanted + PAGE)), refresh());
    fill(list, rows.length ? h("ol.queue", rows.map((row, at) => queueRow(row, chains, teach, () => choose(at)))) : nothing(query, chains),
      rows.length >= wanted && wanted < MOST && h("button.more", { type: "button", onclick: more }, "Show more"));
    const same = rows.findIndex((row) => row.hash === selectedHash);
    choose(same < 0 ? selected : same);
    if (hadFocus) list.querySelectorAll("li.row")[selected]?.focus({ preventScroll: true });
  }

  const step = (by) => () => choose(selected + by, true);
  const open = () => rows.length && go(transactionUrl(rows[selected]));
  Object.assign(keys, teach.keys, { j: step(1), k: step(-1), ArrowDown: step(1), ArrowUp: step(-1), Enter: open, o: open });
  await refresh();
  keepFresh(signal, refresh);
  return [h("h1.unseen", "Queue"), filters(query, chains, go, live), list,
    h("footer.keys", KEYS.map(([key, does]) => h("span", key.split(" ").map((one) => h("kbd", one)), does)))];
}

function filters(query, chains, go, live) {
  return filterForm(go,
    select("Chain", "chain_id", withChosen([["", "All chains"], ...chains.map((chain) => [chain.id, chain.name])], query.chain_id), query.chain_id),
    select("Time", "since", withChosen([["", "All time"], ...SPANS], query.since), query.since),
    h("label.wide", "Touching", h("input.hex", { name: "touching", value: query.touching, placeholder: "0x… address", pattern: "\\s*0x[0-9a-fA-F]{40}\\s*", title: "0x and 40 hex digits", spellcheck: "false" })),
    h("label", "Label", h("input", { name: "label", value: query.label, placeholder: "any" })),
    h("label.check", h("input", { name: "muted", type: "checkbox", value: "true", checked: query.muted === "true" }), "Muted only"),
    live);
}

function nothing(query, chains) {
  if (!chains.length) return empty("Nothing is stored yet", "Run ", h("code", "golem ingest FILE"), " or ", h("code", "golem follow"), ". Rows appear here as they arrive.");
  if (!Object.keys(query).length) return empty("Everything is muted", h("a", { href: "/?muted=true" }, "See what was muted"));
  return empty("Nothing matches these filters", h("a", { href: "/" }, "Clear them"));
}

function queueRow(row, chains, teach, onfocusin) {
  const chain = chains.find((known) => known.id === row.chain_id)?.name ?? `chain ${row.chain_id}`;
  const [lead, ...rest] = row.reasons.slice(0, SHOWN_REASONS);
  const callee = row.protocol && row.protocol !== row.to_address ? { [row.to_address]: nameOrShort(row.protocol) } : {};
  return h("li.row", { tabindex: -1, onfocusin, "data-hash": row.hash },
    h("span.rank", row.rank),
    h("div.score", h("strong", row.score.toFixed(3)), meter(row.score), h("small", rarity(row.rarity))),
    h("div.story",
      h("div.headline", h("a.lead", { href: transactionUrl(row) }, lead ?? "nothing stands out"),
        row.alert && h("span.chip.alert", "alert"),
        row.count > 1 && h("span.chip", `+${plural(row.count - 1, "look-alike")}`),
        row.watched.length > 0 && h("span.chip.watch", "watched"),
        row.muted_by && h("span.chip", `muted as “${row.muted_by}”`),
        row.labels.map((label) => teach.chip(row, label))),
      rest.length > 0 && h("ul.reasons", rest.map((reason) => h("li", reason))),
      h("div.meta", h("a.hex", { href: transactionUrl(row), title: row.hash, tabindex: -1 }, short(row.hash)),
        h("span", time(row.time)), h("span", `${chain}, block ${count(row.block_number)}`),
        h("span", addressLink(row.from_address), " → ", addressLink(row.to_address, callee), row.function && [" ", h("code", row.function)]))),
    teach.buttons(row));
}
