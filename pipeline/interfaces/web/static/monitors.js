// The monitors of the settings, what they fired on, and whether that was delivered.
import { get, useLoad } from "./api.js";
import { empty, h, loaded, section, table } from "./dom.js";
import { addressLink, count, time } from "./format.js";
import { hashLink } from "./investigation.js";

const LISTED = 100;

export function MonitorsView() {
  const monitors = useLoad(() => get("monitors"), [], "store");
  const fired = useLoad(() => get("monitors/fired", { limit: LISTED }), [], "health");
  return [h("h1.unseen", "Monitors"), section("Monitors", loaded(monitors, monitorTable)), section("What fired", loaded(fired, firedTable))];
}

function monitorTable(monitors) {
  if (!monitors.length) return empty("This server's settings have no monitor", "Add ", h("code", "[[monitors]]"), " to ", h("code", "golem.toml"), ".");
  const conditions = (one) => Object.entries(one.conditions).map(([key, value]) => h("div", h("code.breaking", `${key} = ${JSON.stringify(value)}`)));
  return table(["Name", "Addresses", "Conditions", "Tells", ">Alerts", "Last fired"], monitors.map((one) => [
    h("span.breaking", one.name), h("div.amounts", one.addresses.slice(0, 5).map((address) => addressLink(address)), one.addresses.length > 5 && `and ${count(one.addresses.length - 5)} more`),
    conditions(one), one.notify.join(", ") || "nobody", count(one.alerts), h("span.nowrap", one.alerts ? time(one.last_fired) : "never"),
  ]));
}

function firedTable(fired) {
  if (!fired.length) return empty("No monitor's alert is stored");
  const delivery = (one) => Object.entries(one.delivery).map(([name, state]) => h(state === "failed" ? "div.loss" : "div", `${name}: ${state}`));
  return [
    table(["Time", "Monitor", "Severity", "What happened", "Transaction", "Delivery"], fired.map((one) => [
      h("span.nowrap", time(one.timestamp)), one.monitor, one.severity, [one.withdrawn && h("span.chip", "withdrawn"), " ", h("span.breaking", one.summary)],
      one.hash && hashLink(one.hash, one.chain_id), Object.keys(one.delivery).length ? delivery(one) : h("small", "sent to nobody"),
    ])),
    fired.length === LISTED && h("p.quiet", `These are the latest ${LISTED}.`),
  ];
}
