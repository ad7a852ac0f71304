import { call, get, keepFresh } from "./api.js";
import { empty, failure, fill, firstOf, h, section, table } from "./dom.js";
import { bytes, count, duration, plural, time } from "./format.js";

const REJECTS = "SELECT source, line, cause FROM rejects LIMIT 20";
const sqlLink = (query, text) => h("p", h("a", { href: `/sql?${new URLSearchParams({ query })}` }, text));

export async function healthView({ chains, signal }) {
  const box = h("div");
  let shown;
  const refresh = async () => {
    const status = await get("status");
    const rejects = status.rejects ? (await call("POST", "sql", { query: REJECTS })).rows : [];
    if (shown !== (shown = JSON.stringify(status))) fill(box, report(status, rejects, chains));
  };
  await refresh();
  keepFresh(signal, () => refresh().catch((error) => ((shown = null), fill(box, failure(error)))));
  return [h("h1.unseen", "Health"), box];
}

function tile(name, value, detail, worrying = false) {
  return h(worrying ? "div.card.tile.worrying" : "div.card.tile", h("small", name), h("strong.big", value), h("small", detail));
}

function report(status, rejects, chains) {
  if (!status.exists) return empty("There is no store yet", `Nothing has been written to ${status.data_dir}.`);
  const { tiers } = status;
  const name = (id) => chains.find((chain) => chain.id === id)?.name ?? (id === null ? "any" : `chain ${id}`);
  const known = (number) => (number === null ? h("small", "unknown") : count(number));
  const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
  const [lag, gaps] = [sum(status.lag, "messages"), sum(status.chains, "gaps")];
  return [
    h("div.tiles",
      tile("Transactions", count(status.transactions), `${plural(status.blocks, "whole block")}, ${plural(status.alerts, "alert")}`),
      tile("Lag", status.lag.length ? count(lag) : "–", status.lag.length ? "messages waiting" : "no Kafka worker", lag > 1000),
      tile("Gaps", count(gaps), `${plural(sum(status.chains, "missing_blocks"), "block")} missing`, gaps > 0),
      tile("Rejects", count(status.rejects), "records that could not be read", status.rejects > 0),
      tile("Disk", bytes(status.disk_bytes), status.bytes_per_day ? `growing by ${bytes(status.bytes_per_day)} a day` : "growth unknown")),
    section("Chains", table(["Chain", ">Transactions", ">Whole blocks", ">Head", "Newest", ">Gaps"], status.chains.map((chain) =>
      [name(chain.chain_id), count(chain.transactions), count(chain.blocks), known(chain.head), time(chain.timestamp), count(chain.gaps)]))),
    section("Tiers and index", table(["Tier", ">Size", "Holds"], [
      ["Hot (LMDB)", bytes(tiers.hot_bytes), "offsets, block hashes, alerts and the learned state"],
      ["Warm (log)", bytes(tiers.warm_bytes), plural(tiers.warm_rows, "row")],
      ["Cold (Parquet)", bytes(tiers.cold_bytes), `${plural(tiers.cold_rows, "row")} in ${plural(tiers.cold_files, "file")}`],
      ["Index", bytes(tiers.index_bytes), tiers.index_segments ? `${plural(tiers.index_behaviours, "behaviour")} in ${plural(tiers.index_segments, "segment")}; newer ones are staged` : "every behaviour is still in staging"],
    ]), h("p.quiet", `${status.data_dir} · format ${status.format_version} · encoder ${status.encoder_version} · ${plural(status.shards, "shard")}`)),
    status.lag.length > 0 && section("Lag", table(["Topic", ">Partition", ">Messages", "Measured"], status.lag.map((one) =>
      [one.topic, one.partition, count(one.messages), `${duration(Math.max(0, Date.now() / 1000 - one.measured_at))} ago`]))),
    status.gaps.length > 0 && section("Latest gaps", firstOf(status.gaps.toReversed(), 5, "listed", (some) => table(["Chain", ">From", ">To", "Cause"],
      some.map((gap) => [name(gap.chain_id), known(gap.first_block), known(gap.last_block), gap.cause]))), sqlLink("SELECT * FROM gaps", "All gaps in SQL")),
    rejects.length > 0 && section("Rejects", table(["Source", ">Line", "Cause"], rejects.map(([source, line, cause]) => [source, known(line), cause])),
      sqlLink("SELECT * FROM rejects", "All rejects in SQL")),
  ];
}
