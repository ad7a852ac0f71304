import { call, get, request } from "./api.js";
import { empty, failure, fill, h, loading, section, table, toast } from "./dom.js";
import { plural } from "./format.js";

const EXAMPLES = {
  "Highest scores": "SELECT hash, round(score, 3) AS score, block_time, protocol, log_count\nFROM transactions\nORDER BY transactions.score DESC\nLIMIT 20",
  "Busiest protocols": "SELECT protocol, count(*) AS transactions, count(DISTINCT from_address) AS senders\nFROM transactions\nGROUP BY protocol\nORDER BY transactions DESC\nLIMIT 20",
  "Most moved tokens": "SELECT token_address, count(*) AS transfers, sum(value) AS total\nFROM token_transfers\nWHERE standard = 'erc20'\nGROUP BY token_address\nORDER BY transfers DESC\nLIMIT 20",
  "Failures by hour": "SELECT date_trunc('hour', block_time) AS hour, count(*) AS transactions,\n       round(avg((status = 0)::INT), 3) AS failed\nFROM transactions\nGROUP BY hour\nORDER BY hour DESC\nLIMIT 48",
  "Latest alerts": "SELECT * FROM alerts ORDER BY block_time DESC LIMIT 20",
};
const NUMERIC = /INT$|DOUBLE|FLOAT|^DECIMAL|BIGNUM/;
const LONGEST_CELL = 100;

export async function sqlView({ query }) {
  const schema = await get("schema");
  const editor = h("textarea.hex", { rows: 7, spellcheck: "false", "data-focus": true, "aria-label": "Query" });
  const result = h("div.result", empty("Nothing has run yet", "Queries are read-only, with limits on time and rows."));
  editor.value = query.query ?? Object.values(EXAMPLES)[0];
  let asked = 0;

  async function run() {
    const [mine, started] = [++asked, performance.now()];
    history.replaceState(null, "", editor.value.length < 2_000 ? `/sql?${new URLSearchParams({ query: editor.value })}` : "/sql");
    fill(result, loading());
    const shown = await call("POST", "sql", { query: editor.value }).then((rows) => resultTable(rows, performance.now() - started), failure);
    if (mine === asked) fill(result, shown);
  }

  const use = (text) => () => ((editor.value = text), run());
  editor.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());
  return [h("h1.unseen", "SQL"), h("div.console",
    h("div", h("section.card", editor, h("div.actions",
      h("button.primary", { type: "button", onclick: run }, "Run ", h("kbd", "Ctrl ↵")),
      h("button", { type: "button", onclick: () => download(editor.value).catch((error) => fill(result, failure(error))) }, "Download CSV"))),
    h("section.card", result)),
    h("aside",
      section("Examples", Object.entries(EXAMPLES).map(([name, text]) => h("button.link", { type: "button", onclick: use(text) }, name))),
      section("Views", Object.entries(schema).map(([view, columns]) => h("details", { open: view === "transactions" }, h("summary", view),
        Object.entries(columns).map(([name, type]) => h("div.column", h("code", name), h("small", type.toLowerCase()))))))))];
}

function resultTable({ columns, types, rows, truncated }, milliseconds) {
  const told = truncated ? `The first ${plural(rows.length, "row")}; the CSV holds more` : plural(rows.length, "row");
  const headers = columns.map((name, at) => (NUMERIC.test(types[at]) ? `>${name}` : ` ${name}`));
  return [h("p.quiet", `${told} · ${Math.round(milliseconds)} ms`),
    table(headers, rows.map((row) => row.map((value, at) => cell(value, columns[at]))))];
}

function cell(value, column) {
  if (value === null) return h("small", "null");
  if (/^(tx_)?hash$/.test(column) && /^0x[0-9a-f]{64}$/.test(value)) return h("a", { href: `/tx/${value}` }, value);
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.length > LONGEST_CELL ? h("details", h("summary", `${text.slice(0, LONGEST_CELL)}…`), text) : text;
}

async function download(query) {
  const response = await request("POST", "sql", { query, format: "csv" });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: "golem.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  if (response.headers.get("Golem-Truncated") === "true") toast("The CSV was cut at the row limit. `golem sql --csv` has none.");
}
