// An address, and the report of an incident. The server words every sentence.
import { call, get, poll, useLoad } from "./api.js";
import { button, empty, facts, h, loaded, nothingStored, section, table } from "./dom.js";
import { count, plural, short, time, transactionUrl } from "./format.js";
import { hexIn } from "./route.js";
import { toast } from "./state.js";

export const partyLink = (address, { names, chain_id }) =>
  (address === null ? "no single payer" : h("a", { href: `/address/${address}?chain_id=${chain_id}`, title: address }, names[address] ?? short(address)));
export const hashLink = (hash, chain_id) => h("a.hex", { href: transactionUrl({ hash, chain_id }), title: hash }, short(hash));
export const remarks = (notes) => notes.map((note) => h("p.quiet", note));

/** Links to the trails of a hash or an address. */
export const trailLinks = (start, chain_id) => [
  h("a", { href: `/trail/${start}?chain_id=${chain_id}` }, "Follow the money"),
  h("a", { href: `/trail/${start}?chain_id=${chain_id}&back=1` }, "Trace it back"),
];

export function AddressView({ subject, query, chains }) {
  const address = hexIn(subject, 40);
  if (!address) return empty("That is no address", "An address is 0x and 40 hex digits.");
  return chains.length ? h(Address, { address, chain_id: query.chain_id }) : nothingStored();
}

function Address({ address, chain_id }) {
  const found = useLoad(() => get(`addresses/${address}`, { chain_id }), [chain_id], "journal");
  return loaded(found, (one) => [
    h("div.title",
      h("div", one.name && h("p.summary", one.name), h("h1.hex", one.address),
        h("div.links", trailLinks(address, one.chain_id), h("a", { href: `/?touching=${address}` }, "In the queue"),
          /^https?:\/\//.test(one.url) && h("a", { href: one.url, target: "_blank", rel: "noreferrer" }, `${new URL(one.url).host} ↗`),
          one.watched && h("span.chip.watch", "watched"))),
      nameForm(one)),
    section(`In the stored history of ${one.chain}`, one.first_seen ? history(one) : empty("No transaction touches it"), remarks(one.notes)),
    one.counterparties.length > 0 && section(`Counterparties: ${one.counterparties.length} of ${count(one.counterparty_count)}`,
      table(["Party", "Received from it", "Sent to it", ">Transactions"], one.counterparties.map((party) =>
        [partyLink(party.address, one), h("span.gain", party.received), h("span.loss", party.sent), count(party.transactions)]))),
    one.alerts.length > 0 && section("Alerts", table(["Time", "Severity", "What happened", "Transaction"], one.alerts.map((alert) =>
      [h("span.nowrap", time(alert.timestamp)), alert.severity, alert.summary ?? alert.reasons[0], alert.hash && hashLink(alert.hash, alert.chain_id)]))),
    one.labels.length > 0 && section("Labels", table(["Label", "Note", "Transaction"], one.labels.map((label) =>
      [label.label, h("span.breaking", label.note), hashLink(label.hash, label.chain_id)]))),
  ]);
}

function history(one) {
  const seen = (at) => [`block ${count(at.block_number)}, ${time(at.time)}, `, hashLink(at.hash, one.chain_id)];
  return facts([
    ["First seen", seen(one.first_seen)],
    ["Last seen", seen(one.last_seen)],
    ["Funded by", one.funding ? [partyLink(one.funded_by, one), ` with ${one.funding.words}, `, hashLink(one.funding.hash, one.chain_id)] : "not shown"],
    ["Deployed by", one.deployment && [partyLink(one.deployed_by, one), " in ", seen(one.deployment)]],
    ["Deployed", one.deployed.length > 0 && h("div.amounts", one.deployed.map((made) => partyLink(made, one)))],
    ["Totals of", plural(one.transactions, "transaction")],
    ["Received", one.received || "nothing seen, dust aside"],
    ["Sent", one.sent || "nothing seen, dust and fees aside"],
  ]);
}

function nameForm({ address, chain_id }) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const [form, name] = [event.target, event.target.elements.called.value.trim()];
    try {
      await (name ? call("POST", "names", { address, name, chain_id }) : call("DELETE", `names/${address}`));
      form.reset();
      toast(name ? `Named “${name}”.` : "Its name was taken back.");
      poll();
    } catch (error) {
      toast(error.message);
    }
  };
  return h("form.actions", { onsubmit },
    h("input", { name: "called", "aria-label": "Name", placeholder: "A name; empty takes it back", size: 26, maxlength: 60, autocomplete: "off" }), h("button", "Name it"));
}

export function ReportView({ subject, query, chains }) {
  const hash = hexIn(subject, 64);
  if (!hash) return empty("That is no transaction hash", "A hash is 0x and 64 hex digits.");
  return chains.length ? h(Report, { hash, chain_id: query.chain_id }) : nothingStored();
}

function Report({ hash, chain_id }) {
  const found = useLoad(() => get(`transactions/${hash}/report`, { chain_id }), [chain_id], "journal");
  return loaded(found, (report) => [
    h("div.title", h("div", h("h1", report.title), h("div.links", h("a", { href: transactionUrl(report) }, "The transaction"), trailLinks(hash, report.chain_id))),
      h("div.actions", button("Download Markdown", () => download(report), "button.primary"))),
    report.sections.map((part) => section(part.heading, part.paragraphs.map((text) => h("p.breaking", text)),
      part.rows.length > 0 && table(part.columns, part.rows.map((row) => row.map((text) => cell(text, report.chain_id)))), remarks(part.remarks))),
  ]);
}

function cell(text, chain_id) {
  if (/^0x[0-9a-f]{64}$/.test(text)) return hashLink(text, chain_id);
  return /^0x[0-9a-f]{40}$/.test(text) ? h("a.hex", { href: `/address/${text}?chain_id=${chain_id}` }, text) : h(text.length < 22 ? "span.nowrap" : "span.breaking", text);
}

function download({ hash, markdown }) {
  const href = URL.createObjectURL(new Blob([markdown], { type: "text/markdown" }));
  Object.assign(document.createElement("a"), { href, download: `report-${hash.slice(0, 10)}.md` }).click();
  URL.revokeObjectURL(href);
}
