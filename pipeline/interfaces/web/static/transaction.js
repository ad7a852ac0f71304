import { get, useLoad } from "./api.js";
import { argument, callTree, codeChanges } from "./calls.js";
import { empty, facts, firstOf, h, keyed, loaded, meter, nothingStored, section, table, useLayoutEffect, useState } from "./dom.js";
import { flowDiagram } from "./flows.js";
import { addressLink, asset, count, kindChip, linked, nameOrShort, percent, plural, quantity, rarity, short, signedAmount, sizeOf, spellAs, time, transactionUrl, worth } from "./format.js";
import { markRead } from "./inbox.js";
import { trailLinks } from "./investigation.js";
import { hexIn, useKeys } from "./route.js";
import { labelChips, labelNotes, labels, teachingButtons, teachingKeys } from "./teach.js";

const FIRST_LOGS = 20;
const FIRST_PARTIES = 8;
const FIRST_SIDES = 4;
const PAYMENT_GAS = 21_000;

export function TransactionView({ subject, query, chains }) {
  const hash = hexIn(subject, 64);
  if (!hash) return empty("That is no transaction hash", "A hash is 0x and 64 hex digits.");
  return chains.length ? h(Stored, { hash, chain_id: query.chain_id }) : nothingStored();
}

function Stored({ hash, chain_id }) {
  const [missing, setMissing] = useState(false);
  // A stored transaction changes only by what is taught; one that is not stored may arrive.
  const found = useLoad(() => get(`transactions/${hash}`, { chain_id, recall: false }), [chain_id], missing ? "store" : "journal");
  useLayoutEffect(() => setMissing(Boolean(found.error)), [found.error]);
  return loaded(found, (tx) => h(Account, { tx }));
}

function Account({ tx }) {
  const path = `transactions/${tx.hash}`;
  const recalled = useLoad(async () => (tx.stored ? get(path, { chain_id: tx.chain_id }) : tx), [tx.stored]);
  const similar = useLoad(async () => (tx.stored ? get(`${path}/similar`, { k: 6, chain_id: tx.chain_id }) : []), [tx.stored]);
  const unseen = tx.call_count === null && tx.status !== 0 && tx.gas_used !== PAYMENT_GAS;
  useKeys(tx.stored ? teachingKeys(tx) : {});
  useLayoutEffect(() => markRead(tx), []);
  labels.use();
  spellAs([tx]);
  return [
    h("div.title", h("div", h("p.summary", tx.summary), h("h1.hex", tx.hash), marks(tx), onward(tx), labelNotes(tx)), tx.stored && teachingButtons(tx)),
    tx.winners.length + tx.losers.length > 0 && h("div.pair.even", parties("Who lost", tx.losers, "span.loss", tx), parties("Who gained", tx.winners, "span.gain", tx)),
    h("section.card", details(tx)),
    h("div.pair",
      section("Why it is here", h("ul.why", tx.reasons.map((reason) => h("li", linked(reason)))),
        loaded(recalled, ({ familiarity }) => familiarity?.lines.map((line) => h("p.quiet", line)))),
      section("Each signal's share of the score", signals(tx))),
    tx.delegations.length > 0 && section("Changes of code", codeChanges(tx)),
    section("Token flows", tx.flows.length ? flowDiagram(tx) : empty(!tx.logs ? "The logs are unknown" : unseen ? "Nothing was seen to move" : "No value or token moved"),
      unseen && h("p.quiet", "There is no trace, so the native coin moved inside calls is unseen.")),
    tx.net.length > 0 && section("Net changes", firstOf(tx.net, FIRST_PARTIES, "parties", (some) => netChanges(some, tx))),
    tx.calls.length > 0 && section("Calls", callTree(tx)),
    tx.stored && section("Look-alikes", loaded(similar, lookalikes)),
    section("Logs", h(Logs, { tx })),
  ];
}

function onward(tx) {
  if (!tx.stored) return h("p.quiet", "Fetched from the node, scored as if it arrived now, and not stored.");
  return h("div.links", trailLinks(tx.hash, tx.chain_id), h("a", { href: `/report/${tx.hash}?chain_id=${tx.chain_id}` }, "Report"));
}

function marks(tx) {
  return h("div.headline", h("strong.big", tx.score.toFixed(3)), h("span", rarity(tx.rarity)), kindChip(tx.kind),
    tx.alert && h("span.chip.alert", "alert"),
    tx.status === 0 && h("span.chip.alert", "failed"),
    tx.watched.length > 0 && h("span.chip.watch", "watched"),
    tx.muted_by && h("span.chip", `muted as “${tx.muted_by}”`),
    labelChips(tx));
}

function parties(title, all, ink, tx) {
  return section(title, all.length ? firstOf(all, FIRST_SIDES, "parties", (some) => h("div.sides", some.map((party) =>
    [h("span", addressLink(party.address, tx.names)), h(`${ink}.number`, worth(party))]))) : h("p.quiet", "Nobody that Golem can see."));
}

function details(tx) {
  const party = (address) => [tx.names[address] && `${tx.names[address]} `, h("a.hex", { href: `/address/${address}?chain_id=${tx.chain_id}` }, address)];
  return facts([
    ["From", party(tx.from_address)],
    [tx.creates ? "Created" : "To", tx.to_address || tx.contract_address ? party(tx.to_address ?? tx.contract_address) : tx.creates ? "a contract" : "no single callee"],
    ["Function", tx.function && h("code", tx.function)],
    ["Protocol", tx.protocol !== tx.to_address && tx.protocol !== tx.names[tx.to_address] && tx.protocol && nameOrShort(tx.protocol)],
    ["Chain", tx.chain],
    ["Block", `${count(tx.block_number)}, position ${tx.tx_index}`],
    ["Time", time(tx.time)],
    ["Nonce", tx.nonce === null ? null : count(tx.nonce)],
    ["Gas used", tx.gas_used === null ? null : count(tx.gas_used)],
    ["Fee", tx.fee && `${quantity(sizeOf(tx.fee))} ${asset(tx.fee)}`],
    ["Of which beyond gas", tx.extra_fee && `${quantity(sizeOf(tx.extra_fee))} ${asset(tx.extra_fee)}`],
    ["Explorer", /^https?:\/\//.test(tx.url) && h("a", { href: tx.url, target: "_blank", rel: "noreferrer" }, `${new URL(tx.url).host} ↗`)],
  ]);
}

function signals(tx) {
  const shown = tx.signals.filter((signal) => signal.share >= 0.005);
  if (!shown.length) return empty("No signal fired");
  return h("div.shares", shown.map((signal) =>
    [h("span", signal.name.replaceAll("_", " ")), meter(signal.share / shown[0].share), h("span.number", percent(signal.share))]));
}

function netChanges(parties, tx) {
  return table(["Party", "Gained", "Lost", ">Net"], parties.map((party) => [
    [addressLink(party.address, tx.names), party.role && h("small", ` ${party.role}`)],
    ...[false, true].map((lost) => h("div.amounts", party.changes.filter((change) => change.raw.startsWith("-") === lost).map(signedAmount))),
    [party.usd < 0 && "−", worth(party)],
  ]));
}

function lookalikes(found) {
  if (!found.length) return empty("Nothing like it is stored");
  return [
    !found.some((one) => one.close) && h("p.quiet", "Nothing is close. These are the nearest."),
    table(["Transaction", ">Likeness", ">Score", ">Block", "Sender", "What they share"], found.map((one) => [
      h("a.hex", { href: transactionUrl(one), title: one.hash }, short(one.hash)),
      percent(one.similarity), one.score.toFixed(3), count(one.block_number), h("a.hex", { href: `/address/${one.from_address}?chain_id=${one.chain_id}` }, one.from_address), one.shared.join(" · "),
    ])),
  ];
}

function Logs({ tx }) {
  const [picked, pick] = useState(0);
  if (!tx.logs?.length) return tx.logs ? empty("It made no logs") : empty("The logs are unknown", "Its source had no receipt. Ingest one to complete it.");
  const nameOf = (log) => log.event ?? (log.topics.length ? `${log.topics[0].slice(0, 10)}…` : "anonymous");
  const numbered = tx.logs.map((log, position) => ({ ...log, position }));
  const byName = [...Map.groupBy(numbered, nameOf)].sort(([, a], [, b]) => b.length - a.length);
  const groups = [["All", numbered], ...byName];
  return [
    byName.length > 1 && h("p", h("select", { "aria-label": "Event", onchange: (event) => pick(event.target.selectedIndex) },
      groups.map(([name, some]) => h("option", `${name}: ${plural(some.length, "log")}`)))),
    keyed(picked, firstOf(groups[picked][1], FIRST_LOGS, "logs", (first) => table([">#", "Contract", "Event", "Arguments"], first.map((log) =>
      [log.position, addressLink(log.address, tx.names), h(log.event ? "strong" : "span.hex", nameOf(log)), logArguments(log, tx.names)])))),
  ];
}

function logArguments(log, names) {
  const raw = [...log.topics.slice(1).map((topic, at) => [`topic ${at + 1}`, topic.replace(/^0x0{24}(?!0{8})/, "0x")]), ["data", log.data]];
  const pairs = log.arguments ? Object.entries(log.arguments) : raw.filter(([, value]) => value !== "0x");
  return h("div.arguments", pairs.map(([name, value]) => h("span", h("small", `${name} `), argument(value, names))));
}
