// A trail as a graph: a column for each hop, with the value always running from left to right.
import { get, useLoad } from "./api.js";
import { empty, firstOf, h, loaded, nothingStored, section, table } from "./dom.js";
import { count, dollars, plural, time } from "./format.js";
import { hashLink, partyLink, remarks } from "./investigation.js";
import { go, hexIn } from "./route.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [150, 62, 98, 14];
const MOST_IN_COLUMN = 10;
const FIRST_ROWS = 25;
const HOPS = [1, 2, 3, 5, 10, 20];
const ENDINGS = { rests: "rests here", origin: "source unseen", hub: "hub, not followed", hop_limit: "goes further", not_followed: "not followed" };

export function TrailView({ subject, query, chains }) {
  const start = hexIn(subject, 64) ?? hexIn(subject, 40);
  if (!start) return empty("That is no hash or address", "A hash has 64 hex digits, and an address 40.");
  return chains.length ? h(Trail, { start, query }) : nothingStored();
}

function Trail({ start, query }) {
  const { chain_id, back, hops } = query;
  const found = useLoad(() => get(`trails/${start}`, { chain_id, back, hops }), [chain_id, back, hops], "journal");
  const choose = (name, label, now, options) => h("label", label,
    h("select", { value: now, onchange: (event) => go(`/trail/${start}?${new URLSearchParams({ ...query, [name]: event.target.value })}`) },
      options.map(([value, text]) => h("option", { value }, text))));
  return loaded(found, (trail) => [
    h("div.title",
      h("div", h("p.summary", trail.back ? "Where the money came from" : "Where the money went"), h("h1.hex", start),
        h("div.links", start.length > 42
          ? [h("a", { href: `/tx/${start}?chain_id=${trail.chain_id}` }, "The transaction"), h("a", { href: `/report/${start}?chain_id=${trail.chain_id}` }, "Report")]
          : h("a", { href: `/address/${start}?chain_id=${trail.chain_id}` }, "The address"))),
      h("div.actions", choose("back", "Direction", Number(trail.back), [[0, "Forward"], [1, "Back"]]),
        choose("hops", "Hops", trail.hops, [...new Set([...HOPS, trail.hops])].map((n) => [n, n])))),
    h("section.card", trail.steps.length ? graph(trail) : empty("The stored history shows no value to follow"), remarks(trail.notes)),
    trail.ends.length > 0 && section("Where it ends", firstOf(trail.ends, FIRST_ROWS, "parts", (some) => table([">Hop", "Address", "Amount", "Why"], some.map((end) =>
      [end.hop, partyLink(end.address, trail), end.words, end.why])))),
    trail.steps.length > 0 && section("Transfers", firstOf(trail.steps, FIRST_ROWS, "transfers", (some) => table([">Hop", "From", "To", "Amount", ">Block", "Time", "Transaction"], some.map((step) =>
      [step.hop, partyLink(step.from_address, trail), step.swap ? "swapped" : partyLink(step.to_address, trail), step.words, count(step.block_number), h("span.nowrap", time(step.time)), hashLink(step.hash, step.chain_id)])))),
  ]);
}

/** An address stands in the column where the trail first meets it. */
function layout({ steps, back }) {
  const [nodes, edges] = [new Map(), new Map()];
  const meet = (address, column) => nodes.get(address) ?? nodes.set(address, { address, column, usd: 0, swaps: 0 }).get(address);
  for (const step of steps) {
    const payer = back ? -step.hop : step.hop - 1;
    if (step.swap) {
      meet(step.to_address, back ? payer : step.hop).swaps += 1;
      continue;
    }
    const [from, to] = [meet(step.from_address, payer), meet(step.to_address, payer + 1)];
    const key = `${from.address} ${to.address}`;
    const edge = edges.get(key) ?? edges.set(key, { from, to, usd: 0, steps: [] }).get(key);
    edge.steps.push(step);
    for (const each of [edge, from, to]) each.usd += step.value_usd ?? 0;
  }
  const columns = [...Map.groupBy(nodes.values(), (node) => node.column)].sort(([a], [b]) => a - b)
    .map(([, column]) => column.sort((a, b) => b.usd - a.usd).slice(0, MOST_IN_COLUMN));
  columns.forEach((column, across) => column.forEach((node, down) => Object.assign(node, { x: across * (WIDTH + ACROSS), y: down * (HEIGHT + DOWN) })));
  const shown = columns.flat();
  return { nodes: shown, hidden: nodes.size - shown.length, edges: [...edges.values()].filter(({ from, to }) => "x" in from && "x" in to) };
}

function graph(trail) {
  const { nodes, edges, hidden } = layout(trail);
  const [width, height] = [Math.max(...nodes.map((node) => node.x)) + WIDTH, Math.max(...nodes.map((node) => node.y)) + HEIGHT];
  const largest = Math.max(1, ...edges.map((edge) => edge.usd));
  return [
    h("div.scroll", h("div.graph", { style: { width: `${width}px`, height: `${height + DOWN}px` } },
      h("svg", { width, height: height + DOWN, "aria-hidden": "true" },
        h("marker", { id: "tip", viewBox: "0 0 10 10", refX: 0, refY: 5, markerWidth: 12, markerHeight: 12, markerUnits: "userSpaceOnUse", orient: "auto" }, h("path", { d: "M0 0L10 5L0 10z" })),
        edges.map((edge) => arrow(edge, largest))),
      nodes.map((node) => box(node, trail)))),
    hidden > 0 && h("p.quiet", `The graph leaves out ${count(hidden)} of the smaller parties. The tables have them all.`),
  ];
}

function arrow({ from, to, usd, steps }, largest) {
  const onward = to.x > from.x;
  const [x1, y1, x2, y2] = [from.x + (onward ? WIDTH : 0), from.y + HEIGHT / 2, onward ? to.x - 12 : to.x + WIDTH + 12, to.y + HEIGHT / 2 + (onward ? 0 : 18)];
  const bend = (onward ? ACROSS : -ACROSS) / 3;
  const partial = steps.some((step) => step.value_usd === null);
  // The label stands at the end that the fewest other arrows share.
  const [x, y] = [onward ? x2 - 30 : x2 + 30, (from.y > to.y ? y1 : y2) - 8];
  return h("g.edge", h("title", steps.map((step) => step.words).join("\n")),
    h("path", { d: `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`, "stroke-width": 1 + 4 * Math.sqrt(usd / largest), "marker-end": "url(#tip)" }),
    h("text", { x, y }, usd ? dollars(usd) + (partial ? "+" : "") : "unpriced"));
}

function box(node, trail) {
  const ends = trail.ends.filter((end) => end.address === node.address);
  const told = (end) => `${end.value_usd === null ? "unpriced" : dollars(end.value_usd)}: ${ENDINGS[end.ending] ?? end.ending}`;
  const said = [node.swaps > 0 && plural(node.swaps, "swap"), ...ends.map(told)];
  return h("div.node", { class: ends[0]?.ending, style: { left: `${node.x}px`, top: `${node.y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` } },
    partyLink(node.address, trail), h("small", said.filter(Boolean).join(" · ")));
}
