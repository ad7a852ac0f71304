// The token-flow diagram: a column a party, a row a route, in the order of first use.
import { firstOf, h } from "./dom.js";
import { addressLink, asset, plural, quantity, signedAmount, sizeOf } from "./format.js";

const MOST_COLUMNS = 7;
const FIRST_ROUTES = 24;
const SHOWN_CHANGES = 4;
const COLOURS = 6;
const OTHERS = "others";

/** The sender and the callee, then those who gained or lost, then the busiest. */
function chooseParties(tx) {
  const weight = new Map();
  const add = (address, amount) => weight.set(address, (weight.get(address) ?? 0) + amount);
  for (const flow of tx.flows) for (const address of [flow.from_address, flow.to_address]) add(address, 1 / tx.flows.length);
  for (const party of tx.net) add(party.address, (party.role ? 100 : 0) + Math.min(1, party.changes.length) / 4);
  const all = [...weight.keys()];
  const room = all.length > MOST_COLUMNS ? MOST_COLUMNS - 1 : MOST_COLUMNS;
  const kept = new Set(all.toSorted((a, b) => weight.get(b) - weight.get(a)).slice(0, room));
  const own = [tx.from_address, tx.to_address ?? tx.contract_address];
  const shown = [...new Set([...own, ...all])].filter((address) => kept.has(address));
  return { columns: all.length > room ? [...shown, OTHERS] : shown, hidden: all.length - shown.length };
}

/** Add up the moves of one asset between two columns. */
function routesOf(flows, columns) {
  const column = (address) => (columns.includes(address) ? columns.indexOf(address) : columns.length - 1);
  const routes = new Map();
  for (const flow of flows) {
    const [from, to] = [column(flow.from_address), column(flow.to_address)];
    const key = `${from} ${to} ${flow.amount.token}`;
    const route = routes.get(key) ?? routes.set(key, { from, to, amount: flow.amount, total: 0, moves: 0 }).get(key);
    route.total += sizeOf(flow.amount);
    route.moves += 1;
  }
  return [...routes.values()];
}

function partyHead(address, tx, hidden) {
  if (address === OTHERS) return h("div.party", h("strong", plural(hidden, "other")), h("small", "see net changes"));
  const net = tx.net.find((party) => party.address === address);
  const changes = net?.changes ?? [];
  const role = address === tx.from_address ? "sender" : address === (tx.to_address ?? tx.contract_address) ? "callee" : null;
  return h("div.party", h("strong", addressLink(address, tx.names)), role && h("small", role),
    changes.slice(0, SHOWN_CHANGES).map(signedAmount),
    changes.length > SHOWN_CHANGES && h("small", `and ${changes.length - SHOWN_CHANGES} more`));
}

function arrow(route, colour) {
  const [left, right] = [Math.min(route.from, route.to), Math.max(route.from, route.to)];
  const direction = route.from === route.to ? "loop" : route.from < route.to ? "right" : "left";
  // Each party has two grid columns, so that an arrow can start and end under its middle.
  const span = left === right ? `${2 * left + 1} / span 2` : `${2 * left + 2} / ${2 * right + 2}`;
  return h("div.route", h(`div.arrow.${direction}`, { style: { gridColumn: span, "--ink": `var(--series-${colour % COLOURS})` } },
    h("span", `${quantity(route.total)} ${asset(route.amount)}`, route.moves > 1 && h("small", ` in ${route.moves} transfers`))));
}

export function flowDiagram(tx) {
  const { columns, hidden } = chooseParties(tx);
  const routes = routesOf(tx.flows, columns);
  const tokens = [...new Set(routes.map((route) => route.amount.token))];
  return h("div.sideways", h("div.flows", { style: { "--parties": columns.length } },
    h("div.parties", columns.map((address) => partyHead(address, tx, hidden))),
    firstOf(routes, FIRST_ROUTES, "routes", (some) => h("div.routes", some.map((route) => arrow(route, tokens.indexOf(route.amount.token)))))));
}
