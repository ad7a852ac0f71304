import { get, request, useLoad } from "./api.js";
import { button, empty, failure, h, loaded, loading, nothingStored, section, table, useLayoutEffect, useRef, useState } from "./dom.js";
import { plural } from "./format.js";
import { kept, parse, toast } from "./state.js";

const EXAMPLES = {
  "Highest scores": "SELECT hash, round(score, 3) AS score, block_time, protocol, log_count\nFROM transactions\nORDER BY transactions.score DESC\nLIMIT 20",
  "Busiest protocols": "SELECT protocol, count(*) AS transactions, count(DISTINCT from_address) AS senders\nFROM transactions\nGROUP BY protocol\nORDER BY transactions DESC\nLIMIT 20",
  "Most moved tokens": "SELECT token_address, count(*) AS transfers, sum(value) AS total\nFROM token_transfers\nWHERE standard = 'erc20'\nGROUP BY token_address\nORDER BY transfers DESC\nLIMIT 20",
  "Failures by hour": "SELECT date_trunc('hour', block_time) AS hour, count(*) AS transactions,\n       round(avg((status = 0)::INT), 3) AS failed\nFROM transactions\nGROUP BY hour\nORDER BY hour DESC\nLIMIT 48",
  "Latest alerts": "SELECT summary, severity, block_time, hash, incident FROM alerts ORDER BY block_time DESC LIMIT 20",
};
const NUMERIC = /INT$|DOUBLE|FLOAT|^DECIMAL|BIGNUM/;
const LONGEST_CELL = 100;
const DRAFTS_KEPT = 8;
const LONGEST_LINK = 2_000;

const draft = kept("draft", Object.values(EXAMPLES)[0]);
const earlier = kept("drafts", []);
// The visits whose URL has been taken into the draft. On the way back, the draft is the newer of the two.
const taken = kept("sql-visits", []);

/** Put another text in the editor, and keep what the user wrote within reach. */
function replaceDraft(text) {
  const own = draft.value.trim() && !Object.values(EXAMPLES).includes(draft.value) ? [draft.value] : [];
  earlier.set([...new Set([...own, ...earlier.value])].filter((one) => one !== text).slice(0, DRAFTS_KEPT));
  draft.set(text);
}

export function SqlView({ query, visit, chains }) {
  const [text, editor, { result, start, cancel, running }] = [draft.use(), useRef(), useQuery()];
  useLayoutEffect(() => {
    if (query.query && !taken.value.includes(visit)) replaceDraft(query.query);
    taken.set([...taken.value.slice(-50), visit]);
    editor.current.focus({ preventScroll: true });
  }, [visit]);
  const run = () => {
    history.replaceState(history.state, "", draft.value.length < LONGEST_LINK ? `/sql?${new URLSearchParams({ query: draft.value })}` : "/sql");
    start(showRows);
  };
  const link = (name, onclick) => button(name, onclick, "button.link");
  return [h("h1.unseen", "SQL"), h("div.console",
    h("div",
      h("section.card",
        h("textarea.hex", {
          ref: editor, value: text, rows: 7, spellcheck: false, "aria-label": "Query",
          oninput: (event) => draft.set(event.target.value),
          onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && run()),
        }),
        h("div.actions", button(["Run ", h("kbd", "Ctrl ↵")], run, "button.primary"), button("Download CSV", () => start(download)), running && button("Cancel", cancel))),
      h("section.card.result", running ? loading() : result ?? (chains.length ? empty("Nothing has run yet", "Queries are read-only, with limits on time and rows.") : nothingStored()))),
    h("aside",
      earlier.use().length > 0 && section("Earlier drafts", earlier.value.map((one) => link(one, () => replaceDraft(one)))),
      section("Examples", Object.entries(EXAMPLES).map(([name, one]) => link(name, () => (replaceDraft(one), run())))),
      section("Views", h(Schema))))];
}

/** One query at a time: a new one, Cancel, or leaving the view ends the last on the server too. */
function useQuery() {
  const [[result, setResult], [running, setRunning], latest] = [useState(null), useState(false), useRef()];
  useLayoutEffect(() => () => latest.current?.abort(), []);
  const start = async (ask) => {
    latest.current?.abort();
    const { signal } = (latest.current = new AbortController());
    setRunning(true);
    const shown = await ask(draft.value, signal).catch((error) => failure(error));
    if (signal.aborted) return;
    if (shown) setResult(shown);
    setRunning(false);
  };
  const cancel = () => (latest.current.abort(), setRunning(false), setResult(empty("The query was cancelled")));
  return { result, running, start, cancel };
}

function Schema() {
  return loaded(useLoad(() => get("schema")), (schema) => Object.entries(schema).map(([view, columns]) =>
    h("details", { open: view === "transactions" }, h("summary", view),
      Object.entries(columns).map(([name, type]) => h("div.column", h("code", name), h("small", type.toLowerCase()))))));
}

async function showRows(query, signal) {
  const started = performance.now();
  const response = await request("POST", "sql", { query }, signal);
  const [{ columns, types, rows }, cut] = [parse(await response.text()), response.headers.get("Golem-Cut-At")];
  const told = cut ? `The first ${plural(rows.length, "row")}: the result was cut at ${cut}` : plural(rows.length, "row");
  const headers = columns.map((name, at) => (NUMERIC.test(types[at]) ? `>${name}` : ` ${name}`));
  return [h("p.quiet", `${told} · ${Math.round(performance.now() - started)} ms`),
    table(headers, rows.map((row) => row.map((value, at) => cell(value, columns[at]))))];
}

function cell(value, column) {
  if (value === null) return h("small", "null");
  if (/^(tx_)?hash$/.test(column) && /^0x[0-9a-f]{64}$/.test(value)) return h("a", { href: `/tx/${value}` }, value);
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  if (column === "explain_value" || (text.includes("\n") && text.length <= LONGEST_CELL)) return h("pre", text);
  return text.length > LONGEST_CELL ? h("details", h("summary", `${text.slice(0, LONGEST_CELL)}…`), text) : text;
}

async function download(query, signal) {
  const response = await request("POST", "sql", { query, format: "csv" }, signal);
  const [href, cut] = [URL.createObjectURL(await response.blob()), response.headers.get("Golem-Cut-At")];
  Object.assign(document.createElement("a"), { href, download: "golem.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  if (cut) toast(`The CSV was cut at ${cut}. \`golem sql --csv\` has no limit.`);
}
