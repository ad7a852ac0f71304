import { get, useLoad } from "./api.js";
import { button, firstOf, h, loaded, nothingStored, section, table, useState } from "./dom.js";
import { bytes, chainName, count, plural, time } from "./format.js";

const FIRST_ROWS = 10;
const QUICK_TO_CHECK = 200e6; // bytes

const sqlLink = (query, text) => h("p", h("a", { href: `/sql?${new URLSearchParams({ query })}` }, text));
const known = (number) => (number === null ? h("small", "unknown") : count(number));
const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);

export function HealthView({ chains }) {
  const status = useLoad(() => get("status"), [], "health");
  const faults = useLoad(() => get("faults"), [], "health");
  const [checks, setChecks] = useState(0);
  if (status.value?.exists === false && !status.error) return nothingStored();
  // Damage may be the very reason that there is no status.
  const checking = checks > 0 || Boolean(status.error || faults.error) || status.value?.disk_bytes < QUICK_TO_CHECK;
  const files = section("Files", checking ? h(Problems, { key: checks }) : h("p.quiet", "Checking reads the whole store, so it waits to be asked."),
    button(checking ? "Check again" : "Check every file", () => setChecks(checks + 1)));
  return [
    h("h1.unseen", "Health"),
    loaded(status, tiles),
    files,
    status.value && [
      status.value.lag.length > 0 && lagTable(status.value.lag),
      status.value.destinations.length > 0 && destinationTable(status.value.destinations),
      loaded(faults, ({ gaps, rejects }) => [gaps.length > 0 && gapTable(gaps, chains), rejects.length > 0 && rejectTable(rejects)]),
      chainTable(status.value, chains),
      tierTable(status.value),
    ],
  ];
}

function Problems() {
  const check = async () => ({ problems: await get("problems"), at: Date.now() / 1000 });
  return loaded(useLoad(check), ({ problems, at }) => (problems.length
    ? [h("p.loss", { role: "alert" }, `The store is damaged: ${plural(problems.length, "problem")}.`),
      h("ul.problems", problems.map((one) => h("li", h("code", one.path), `: ${one.problem}. ${one.remedy}`)))]
    : h("p", `Every file passed its checks at ${time(at)}.`)));
}

function tile(name, value, detail, worrying = false) {
  return h(worrying ? "div.card.tile.worrying" : "div.card.tile", h("small", name), h("strong.big", value), h("small", detail));
}

function tiles(status) {
  const [lag, gaps] = [sum(status.lag, "messages"), sum(status.chains, "gaps")];
  return h("div.tiles",
    tile("Transactions", count(status.transactions), `${plural(status.blocks, "whole block")}, ${plural(status.alerts, "alert")}`),
    tile("Lag", status.lag.length ? count(lag) : "–", status.lag.length ? "messages waiting, when last measured" : "no Kafka worker", lag > 1000),
    tile("Gaps", count(gaps), `${plural(sum(status.chains, "missing_blocks"), "block")} missing`, gaps > 0),
    tile("Rejects", count(status.rejects), "records that could not be read", status.rejects > 0),
    tile("Disk", bytes(status.disk_bytes), status.bytes_per_day ? `growing by ${bytes(status.bytes_per_day)} a day` : "growth unknown"));
}

function chainTable(status, chains) {
  return section("Chains", table(["Chain", ">Transactions", ">Whole blocks", ">Head", "Newest", ">Gaps"], status.chains.map((chain) =>
    [chainName(chains, chain.chain_id), count(chain.transactions), count(chain.blocks), known(chain.head), h("span.nowrap", time(chain.timestamp)), count(chain.gaps)])));
}

function tierTable({ tiers, ...status }) {
  return section("Tiers and index", table(["Tier", ">Size", "Holds"], [
    ["Hot (LMDB)", bytes(tiers.hot_bytes), "offsets, block hashes, alerts and the learned state"],
    ["Warm (log)", bytes(tiers.warm_bytes), plural(tiers.warm_rows, "row")],
    ["Cold (Parquet)", bytes(tiers.cold_bytes), `${plural(tiers.cold_rows, "row")} in ${plural(tiers.cold_files, "file")}`],
    ["Index", bytes(tiers.index_bytes), tiers.index_segments ? `${plural(tiers.index_behaviours, "behaviour")} in ${plural(tiers.index_segments, "segment")}; newer ones are staged` : "every behaviour is still in staging"],
  ]), h("p.quiet", `${status.data_dir} · format ${status.format_version} · encoder ${status.encoder_version} · ${plural(status.shards, "shard")}`));
}

// A time, and not an age: nothing redraws the page while a dead worker measures nothing.
function lagTable(lag) {
  return section("Lag", table(["Topic", ">Partition", ">Messages", "Measured"], lag.map((one) =>
    [one.topic, one.partition, count(one.messages), h("span.nowrap", time(one.measured_at))])));
}

function destinationTable(destinations) {
  return section("Destinations", table(["Name", ">Waiting", ">Delivered", ">Failed", ">Dropped", ">Too old", "Last problem"], destinations.map((one) =>
    [[one.name, !one.active && h("small", " no longer in the settings")], count(one.waiting), known(one.delivered), count(one.failed), count(one.dropped), count(one.too_old), h("span.loss.breaking", one.problem)])));
}

function gapTable(gaps, chains) {
  return section("Latest gaps", firstOf(gaps, FIRST_ROWS, "listed", (some) => table(["Chain", ">From", ">To", "Block before it", "Cause"], some.map((gap) =>
    [gap.chain_id === null ? "any" : chainName(chains, gap.chain_id), known(gap.first_block), known(gap.last_block), h("span.nowrap", time(gap.time)), gap.cause]))),
  sqlLink("SELECT * FROM gaps", "All gaps in SQL"));
}

function rejectTable(rejects) {
  return section("Latest rejects", firstOf(rejects, FIRST_ROWS, "listed", (some) => table(["Source", ">Line", "Cause", "Record"], some.map((one) =>
    [h("span.breaking", one.source), known(one.line), one.cause, h("code.breaking", one.excerpt?.slice(0, 80))]))),
  sqlLink("SELECT * FROM rejects", "All rejects in SQL"));
}
