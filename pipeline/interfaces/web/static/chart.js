/* global uPlot */
// A chart over time. It is a canvas, which follows neither the style sheet nor Preact, so it is made anew with either.
import { h, useLayoutEffect, useRef } from "./dom.js";
import { time } from "./format.js";
import { theme } from "./state.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** `describe` gives {series, data, hooks, when}, and is called again when `of` changes. `when` words a time for the legend. */
export function Chart({ of, range, height, describe }) {
  const box = useRef();
  useLayoutEffect(() => {
    const element = box.current;
    const plot = draw(element, range, height, describe());
    const watcher = new ResizeObserver(() => element.clientWidth && plot.setSize({ width: element.clientWidth, height }));
    watcher.observe(element);
    return () => (watcher.disconnect(), plot.destroy());
  }, [of, theme.use()]);
  return h("div.chart", { ref: box });
}

function draw(box, range, height, { series = [], data = [range, [null, null]], hooks, when = time }) {
  const axis = { stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, font: "12px system-ui, sans-serif" };
  return new uPlot({
    width: box.clientWidth,
    height,
    hooks,
    padding: [8, 28, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    cursor: { y: false, drag: { x: false }, sync: { key: "traffic" } },
    legend: { show: series.length > 0 },
    scales: { x: { range: () => range }, y: { range: (_, low, high) => [0, high * 1.08 || 1] } },
    axes: [
      { ...axis, size: 28, space: 90, values: (_, times, ...rest) => times.map((at) => tick(at, rest[2])) },
      { ...axis, size: 56, space: 26, ...(series[0]?.fill && { filter: wholeOnly }), ...(!series.length && { splits: () => [] }) },
    ],
    series: [{ label: "time", value: (_, at) => (at === null ? "–" : when(at)) }, ...(series.length ? series : [{ show: false }])],
  }, data, box);
}

const wholeOnly = (_, splits) => splits.map((split) => (Number.isInteger(split) ? split : null));

function tick(seconds, step) {
  const text = time(seconds);
  return step >= 86_400 ? text.slice(0, 10) : seconds % 86_400 ? text.slice(11, 16) : text.slice(5, 10);
}

/** Bars of `valueOf(bucket)`. Each stands on its bucket's middle, as the cursor reads out the nearest point. */
export function bars(buckets, label, ink, valueOf) {
  const [{ time: first, seconds }] = buckets;
  const values = Array((buckets.at(-1).time - first) / seconds + 1).fill(0);
  for (const bucket of buckets) values[(bucket.time - first) / seconds] = valueOf(bucket);
  return {
    series: [{ label, fill: colour(ink), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.85, 60] }) }],
    data: [values.map((_, at) => first + (at + 0.5) * seconds), values],
    when: (middle) => `from ${time(middle - seconds / 2)}`,
  };
}
