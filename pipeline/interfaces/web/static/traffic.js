/* global uPlot */
import { get } from "./api.js";
import { empty, firstOf, h, section, select, table } from "./dom.js";
import { filterForm, SPANS, withChosen } from "./filters.js";
import { count, duration, nameOrShort, percent, time } from "./format.js";

const ALL_TIME = "1000y";
const QUICK_TO_COUNT = 2_000_000;
const FIRST_ROWS = 8;
const SHOWN_FEATURES = 4;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export async function trafficView({ query, chains, signal, go }) {
  if (!chains.length) return empty("Nothing is stored yet", "Traffic appears once transactions are ingested.");
  const busiest = chains.toSorted((a, b) => b.transactions - a.transactions)[0];
  const chain_id = query.chain_id ?? String(busiest.id);
  const since = query.since ?? (busiest.transactions > QUICK_TO_COUNT ? "24h" : ALL_TIME);
  const [buckets, allDrift, allRegimes] = await Promise.all([get("traffic", { chain_id, since }), get("drift", { chain_id }), get("regimes", { chain_id })]);
  const filters = [h("h1.unseen", "Traffic"), filterForm(go,
    select("Chain", "chain_id", withChosen(chains.map((chain) => [chain.id, chain.name]), chain_id), chain_id),
    select("Time", "since", withChosen([[ALL_TIME, "All time"], ...SPANS], since), since))];
  if (!buckets.length) return [filters, empty("No transaction here has a time", "Choose another chain or span.")];

  const { seconds } = buckets[0];
  const range = [buckets[0].time, buckets.at(-1).time + seconds];
  const drift = allDrift.filter((window) => window.time >= range[0]);
  const regimes = allRegimes.filter((period) => period.to_time >= range[0]);
  const names = [...new Set(regimes.map((period) => period.name))];
  const plot = (height, series, data, hooks) => chart({ signal, range, height, series, data, hooks });
  const bars = (label, key, ink, height) => plot(height,
    [{ label, fill: colour(ink), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.85, 60], align: 1 }) }],
    evenly(buckets, key));
  const unit = duration(seconds).replace(/^1 /, "");
  return [
    filters,
    section(`Transactions per ${unit}`, bars("transactions", "transactions", "series-0", 160)),
    section(`Alerts per ${unit}`, bars("alerts", "alerts", "accent", 110)),
    section("Regimes", regimes.length
      ? [plot(80, [], [range], { draw: [(u) => paintRegimes(u, regimes, names)] }), regimeTable(regimes, names)]
      : empty("No regime is known yet", "It needs a few minutes of whole blocks.")),
    section("Drift: each window's distance from those before it", drift.length
      ? [driftChart(drift, plot), driftTable(drift)]
      : empty("No drift has been measured", "It needs a few windows of traffic.")),
  ];
}

/** Put the empty buckets back, so that every bar is one bucket wide. */
function evenly(buckets, key) {
  const [{ time: first, seconds }] = buckets;
  const values = Array((buckets.at(-1).time - first) / seconds + 2).fill(null);
  for (const bucket of buckets) values[(bucket.time - first) / seconds] = bucket[key];
  return [values.map((_, at) => first + at * seconds), values];
}

function chart({ signal, range, height, series, data, hooks }) {
  const box = h("div.chart");
  const axis = { stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, font: "12px system-ui, sans-serif" };
  const plot = new uPlot({
    width: 600,
    height,
    hooks,
    padding: [8, 28, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    cursor: { y: false, drag: { x: false }, sync: { key: "traffic" } },
    legend: { show: series.length > 0 },
    scales: { x: { range: () => range }, y: { range: (_, low, high) => [0, high * 1.08 || 1] } },
    axes: [{ ...axis, size: 28, space: 90, values: (_, times, ...rest) => times.map((at) => tick(at, rest[2])) }, { ...axis, size: 56, space: 26, ...(series[0]?.fill && { filter: wholeOnly }), ...(!series.length && { splits: () => [] }) }],
    series: [{ label: "time", value: (_, at) => (at === null ? "–" : time(at)) }, ...(series.length ? series : [{ show: false }])],
  }, series.length ? data : [...data, [null, null]], box);
  const watcher = new ResizeObserver(() => box.clientWidth && plot.setSize({ width: box.clientWidth, height }));
  watcher.observe(box);
  signal.addEventListener("abort", () => (watcher.disconnect(), plot.destroy()));
  return box;
}

const wholeOnly = (_, splits) => splits.map((split) => (Number.isInteger(split) ? split : null));

function tick(seconds, step) {
  const text = time(seconds);
  return step >= 86_400 ? text.slice(0, 10) : seconds % 86_400 ? text.slice(11, 16) : text.slice(5, 10);
}

function driftChart(drift, plot) {
  const windows = drift.filter((window) => window.protocol === null).toReversed();
  const inks = { healthy: "quiet", warning: "warning", critical: "loss" };
  const series = Object.entries(inks).map(([label, ink]) =>
    ({ label, stroke: colour(ink), paths: () => null, points: { show: true, size: 8, fill: colour(ink) } }));
  const distances = Object.keys(inks).map((severity) => windows.map((window) => (window.severity === severity ? Math.max(0, window.distance) : null)));
  return plot(130, series, [windows.map((window) => window.time), ...distances]);
}

function driftTable(drift) {
  const moved = drift.filter((window) => window.severity !== "healthy");
  if (!moved.length) return h("p.quiet", "Every window looked like the ones before it.");
  return firstOf(moved, FIRST_ROWS, "drifts", (some) => table(["When", "Scope", "Severity", "What moved"], some.map((window) => [
    h("span.nowrap", time(window.time)),
    window.protocol === null ? "whole chain" : nameOrShort(window.protocol),
    h(`span.chip.${window.severity === "critical" ? "alert" : "watch"}`, window.severity),
    window.moved.slice(0, SHOWN_FEATURES).map((shift) => h("div", shift.feature, h("small", ` ${percent(shift.before)} → ${percent(shift.after)}`))),
  ])));
}

const regimeInk = (period, names) => `series-${names.indexOf(period.name) % 6}`;

function paintRegimes(plot, regimes, names) {
  const { ctx, bbox } = plot;
  for (const period of regimes) {
    const [left, right] = [period.from_time, period.to_time].map((at) => Math.max(bbox.left, plot.valToPos(at, "x", true)));
    ctx.fillStyle = colour(regimeInk(period, names));
    ctx.fillRect(left, bbox.top, Math.max(2, right - left), bbox.height);
  }
}

function regimeTable(regimes, names) {
  const signals = Object.keys(regimes[0].signals);
  return firstOf(regimes, FIRST_ROWS, "periods", (some) => table(["Regime", "From", "For", ">First block", ...signals], some.map((period) => [
    [h("span.swatch", { style: { background: `var(--${regimeInk(period, names)})` } }), period.name],
    h("span.nowrap", time(period.from_time)), h("span.nowrap", duration(period.to_time - period.from_time)), count(period.from_block),
    ...signals.map((name) => period.signals[name] ?? h("small", "unknown")),
  ])));
}
