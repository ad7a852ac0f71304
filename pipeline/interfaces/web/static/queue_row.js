// One line of the queue.
import { h, meter } from "./dom.js";
import { addressLink, chainName, count, dollars, kindChip, linked, nameOrShort, plural, rarity, short, time, transactionUrl } from "./format.js";
import { labelChips, labelNotes, teachingButtons } from "./teach.js";

const SHOWN_REASONS = 2;

export function queueRow({ key, row, leader }, { inbox, chains, place, selected, read, members }) {
  const reasons = row.reasons.slice(0, SHOWN_REASONS);
  const callee = row.protocol && row.protocol !== row.to_address ? { [row.to_address]: nameOrShort(row.protocol) } : {};
  const states = [leader && "member", read && "read", row.gone && "gone"].filter(Boolean).join(" ");
  return h("li.row", { key, class: states, tabindex: -1, "aria-current": selected, "data-hash": row.hash, onfocusin: () => inbox.select(key) },
    h("span.rank", { title: read ? "Read" : "Not read yet" }, place ?? "↳"),
    h("div.score", h("strong", row.score.toFixed(3)), meter(row.score), h("small", rarity(row.rarity)),
      row.usd >= 1 && h("strong", { title: "At stake" }, dollars(row.usd))),
    h("div.story",
      h("div.headline", h("a.lead", { href: transactionUrl(row) }, row.summary),
        kindChip(row.kind),
        row.gone && h("span.chip.watch", { title: "A reorg, a mute, the span of time or a worse look-alike took it out." }, "no longer in the queue"),
        row.alert && h("span.chip.alert", "alert"),
        (row.count > 1 || members) && groupButton(row, members, inbox),
        row.watched.length > 0 && h("span.chip.watch", "watched"),
        row.muted_by && h("span.chip", `muted as “${row.muted_by}”`),
        labelChips(row)),
      h("ul.reasons", reasons.map((reason) => h("li", linked(reason)))),
      labelNotes(row),
      h("div.meta", h("a.hex", { href: transactionUrl(row), title: row.hash, tabindex: -1 }, short(row.hash)),
        h("span", time(row.time)), h("span", `${chainName(chains, row.chain_id)}, block ${count(row.block_number)}`),
        h("span", addressLink(row.from_address), " → ", addressLink(row.to_address, callee), row.function && [" ", h("code", row.function)]))),
    teachingButtons(row));
}

function groupButton(row, members, inbox) {
  const part = members && members.length < row.count - 1 && `, ${count(members.length)} shown`;
  return h("button.chip.group", { type: "button", title: "Key: e", "aria-expanded": Boolean(members), onclick: () => inbox.toggle(row) },
    `+${plural(row.count - 1, "look-alike")}`, part);
}
