import { h } from "./dom.js";

const ZERO = `0x${"0".repeat(40)}`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 5 });

// The server spells out more of the addresses whose ends are alike.
let spellings = {};
export function spellAs(results) {
  spellings = Object.assign({}, ...results.map((result) => result.short));
}

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const short = (hex) => spellings[hex] ?? `${hex.slice(0, 6)}…${hex.slice(-4)}`;
export const rarity = (oneIn) => (oneIn > 1 ? `1 in ${count(oneIn)}` : null);

export const chainName = (chains, id) => chains.find((chain) => chain.id === id)?.name ?? `chain ${id}`;

export function time(seconds) {
  return seconds === null ? "time unknown" : `${new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

export function duration(seconds) {
  const units = [[31_536_000, "year"], [86_400, "day"], [3_600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([length]) => seconds >= length) ?? [1, "second"];
  return plural(Math.round(seconds / size), unit);
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${compact.format(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function quantity(number) {
  const size = Math.abs(number);
  if (size > 0 && size < 1e-6) return size.toExponential(1);
  if (size >= 1e15) return size.toExponential(2).replace("e+", "e");
  return (size >= 1e5 ? compact : precise).format(size);
}

export const kindName = (kind) => kind.replaceAll("_", " ");

/** As `usd_text` words them, so that a figure and its summary agree. */
export function dollars(usd) {
  const size = Math.abs(usd);
  if (size > 0 && size < 0.01) return "under $0.01";
  return `$${size >= 999_500 ? compact.format(size) : size > 0 && size < 9.995 ? size.toFixed(2) : count(size < 100 ? Math.round(size) : Number(size.toPrecision(3)))}`;
}

/** A party's {usd, partial}. What has no price may be worth anything, of either sign. */
export const worth = ({ usd, partial }) => (usd === null ? h("small", "unpriced") : [dollars(usd), partial && h("small", " and unpriced assets")]);

export const kindChip = (kind) => kind && h("a.chip.kind", { href: `/?kind=${kind}` }, kindName(kind));

export function asset(amount) {
  if (amount.nft) return `× NFT ${amount.symbol ?? short(amount.token)}`;
  return amount.units === null ? `units of ${short(amount.token)}` : amount.symbol;
}

export const sizeOf = (amount) => Number(amount.units ?? amount.raw);

/** Rounded for the eye; the exact figure is in the tooltip. */
export function signedAmount(amount) {
  const lost = amount.raw.startsWith("-");
  return h(lost ? "span.loss" : "span.gain", { title: `${amount.units ?? amount.raw} ${amount.token ?? ""}` },
    `${lost ? "−" : "+"}${quantity(sizeOf(amount))} ${asset(amount)}`);
}

export function addressLink(address, names = {}) {
  if (address === null) return "a new contract";
  if (address === ZERO) return "mint, burn, wrap";
  return h(names[address] ? "a" : "a.hex", { href: `/address/${address}`, title: address }, names[address] ?? short(address));
}

export function transactionUrl(row) {
  return `/tx/${row.hash}?chain_id=${row.chain_id}`;
}

/** A reason, with each transaction that it names as a link. */
export const linked = (reason) => reason.split(/\b(0x[0-9a-f]{64})\b/).map((part, at) => (at % 2 ? h("a.hex", { href: `/tx/${part}`, title: part }, short(part)) : part));

export const nameOrShort = (text) => (/^0x[0-9a-f]{40}$/.test(text) ? short(text) : text);
