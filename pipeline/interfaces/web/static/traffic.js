import { get, useLoad } from "./api.js";
import { bars, Chart, colour } from "./chart.js";
import { empty, firstOf, h, loaded, nothingStored, section, table, useMemo } from "./dom.js";
import { fieldsOf, spanNote } from "./filters.js";
import { count, duration, kindName, nameOrShort, percent, plural, short, time, transactionUrl } from "./format.js";
import { only } from "./route.js";

const ALL_TIME = "1000y";
const QUICK_TO_COUNT = 2_000_000;
const FIRST_ROWS = 8;
const SHOWN_FEATURES = 4;
const INKS = 6;

export function TrafficView({ query, chains }) {
  return chains.length ? h(Traffic, { query, chains }) : nothingStored();
}

function Traffic({ query, chains }) {
  const usual = useMemo(() => {
    const busiest = chains.toSorted((a, b) => b.transactions - a.transactions)[0];
    return { chain_id: String(busiest.id), since: busiest.transactions > QUICK_TO_COUNT ? "24h" : ALL_TIME };
  }, []);
  const { chain_id, since } = { ...usual, ...only(query, ["chain_id", "since"]) };
  const load = () => Promise.all([get("traffic", { chain_id, since }), ...["traffic/notes", "drift", "regimes"].map((path) => get(path, { chain_id }))]);
  const field = fieldsOf({ chain_id, since });
  return [
    h("h1.unseen", "Traffic"),
    h("div.filters", field.chain(chains), field.since(ALL_TIME)),
    since !== ALL_TIME && spanNote(chains.filter((chain) => String(chain.id) === chain_id)),
    loaded(useLoad(load, [chain_id, since], "store"), charts),
  ];
}

function charts(found) {
  const [buckets, notes, allDrift, allRegimes] = found;
  const undated = notes.undated > 0 && h("p.quiet", `Not shown: ${plural(notes.undated, "transaction")} of this chain with no time, or with one far in the future.`);
  if (!buckets.length) return [empty("No transaction here has a time", "Choose another chain or span."), undated];
  const { seconds } = buckets[0];
  const range = [buckets[0].time, buckets.at(-1).time + seconds];
  const drift = allDrift.filter((window) => window.time >= range[0]);
  const periods = allRegimes.filter((period) => period.to_time >= range[0]);
  const regimes = inked(periods.filter((period) => Object.values(period.signals).some(Boolean)));
  const plot = (height, describe) => h(Chart, { of: found, range, height, describe });
  const unit = duration(seconds).replace(/^1 /, "");
  const [alerts, drifts] = ["alerts", "drift_alerts"].map((key) => buckets.reduce((total, bucket) => total + bucket[key], 0));
  return [
    section(`Transactions per ${unit}`, plot(160, () => bars(buckets, "transactions", "series-0", (bucket) => bucket.transactions)), undated),
    section(`Alerts per ${unit}`, plot(110, () => bars(buckets, "alerts", "accent", (bucket) => bucket.alerts + bucket.drift_alerts)),
      h("p.quiet", `${plural(alerts, "alert")} on transactions, and ${count(drifts)} on drift.`)),
    section("Regimes", regimes.length
      ? [plot(80, () => ({ hooks: { draw: [(u) => paintRegimes(u, regimes)] } })), regimeTable(regimes)]
      : empty("No regime is known yet", "It needs a few minutes of whole blocks."),
      periods.length > regimes.length && h("p.quiet", `Not shown: ${plural(periods.length - regimes.length, "period")} in which no signal was known.`)),
    section("Drift: each window's distance from those before it", drift.length
      ? [plot(130, () => driftPoints(drift)), driftTable(drift, notes.window_starts)]
      : empty("No drift has been measured", "It needs a few windows of traffic.")),
  ];
}

function driftPoints(drift) {
  const windows = drift.filter((window) => window.protocol === null).toReversed();
  const inks = { healthy: "quiet", warning: "warning", critical: "loss" };
  const series = Object.entries(inks).map(([label, ink]) =>
    ({ label, stroke: colour(ink), paths: () => null, points: { show: true, size: 8, fill: colour(ink) } }));
  const distances = Object.keys(inks).map((severity) => windows.map((window) => (window.severity === severity ? Math.max(0, window.distance) : null)));
  return { series, data: [windows.map((window) => window.time), ...distances], when: (end) => `until ${time(end)}` };
}

function driftTable(drift, starts) {
  const moved = drift.filter((window) => window.severity !== "healthy");
  if (!moved.length) return h("p.quiet", "Every window looked like the ones before it.");
  const edge = (at, block) => [h("div.nowrap", time(at)), h("small.nowrap", `block ${count(block)}`)];
  return firstOf(moved, FIRST_ROWS, "drifts", (some) => table(["From", "Until", "Scope", "Severity", "What moved", "Example"], some.map((window) => [
    edge(starts[window.from_block] ?? null, window.from_block), edge(window.time, window.to_block),
    window.protocol === null ? "whole chain" : nameOrShort(window.protocol),
    h(`span.chip.${window.severity === "critical" ? "alert" : "watch"}`, window.severity),
    [shifts("Kinds", window.kinds, kindName), shifts("Protocols", window.protocols), shifts("Steps", window.moved.slice(0, SHOWN_FEATURES))],
    window.example && h("a.hex", { href: transactionUrl({ ...window, hash: window.example }), title: window.example }, short(window.example)),
  ])));
}

function shifts(title, moved, named = nameOrShort) {
  return moved.length > 0 && h("div.shift", h("small", `${title}: `), moved.map((shift, at) =>
    [at > 0 && " · ", named(shift.feature), " ", h("small.nowrap", `${percent(shift.before)} → ${percent(shift.after)}`)]));
}

/** A regime's colour goes by its name, except beside a period that has the same colour. */
function inked(regimes) {
  const names = [...new Set(regimes.map((period) => period.name))];
  let ink;
  return regimes.map((period) => {
    const own = names.indexOf(period.name) % INKS;
    ink = own === ink ? (own + INKS / 2) % INKS : own;
    return { ...period, ink };
  });
}

function paintRegimes(plot, regimes) {
  const { ctx, bbox } = plot;
  for (const period of regimes) {
    const [left, right] = [period.from_time, period.to_time].map((at) => Math.max(bbox.left, plot.valToPos(at, "x", true)));
    ctx.fillStyle = colour(`series-${period.ink}`);
    ctx.fillRect(left, bbox.top, Math.max(2, right - left), bbox.height);
  }
}

function regimeTable(regimes) {
  const signals = Object.keys(regimes[0].signals);
  return firstOf(regimes, FIRST_ROWS, "periods", (some) => table(["Regime", "From", "For", ">First block", ...signals], some.map((period) => [
    h("div.regime", h("span.swatch", { style: { background: `var(--series-${period.ink})` } }), period.name),
    h("span.nowrap", time(period.from_time)), h("span.nowrap", duration(period.to_time - period.from_time)), count(period.from_block),
    ...signals.map((name) => period.signals[name] ?? h("small", "unknown")),
  ])));
}
