// The queue as the analyst holds it. Rows keep their places; what the server ranks anew waits until it is asked for.
import { get } from "./api.js";
import { kept, shared } from "./state.js";

const PAGE = 25;
const LONGEST_PAGE = 500;
const LOAD_AHEAD = 4;
const INBOXES_KEPT = 4;
const READ_KEPT = 5000;

export const keyOf = (row) => `${row.chain_id}:${row.hash}`;
export const lastQueue = kept("queue", { url: "/" });
export const read = kept("read", [], localStorage);
/** How often this tab has changed a label. */
export const taught = kept("taught", 0);
const saved = kept("inboxes", []);

export function markRead(row) {
  if (!read.value.includes(keyOf(row))) read.set([...read.value.slice(1 - READ_KEPT), keyOf(row)]);
}

export class Inbox {
  // A row that the server no longer lists is `hidden` if this tab's teaching took it out, and else stays as `gone`.
  // `rows` is null until they are loaded; `groups` holds the look-alikes of the open rows.
  static EMPTY = { rows: null, groups: {}, selected: null, more: false, waiting: 0, error: null, taught: 0 };
  #turn = Promise.resolve();

  constructor(visit, filters) {
    const { held = Inbox.EMPTY, scroll = 0 } = saved.value.find((one) => one.visit === visit) ?? {};
    Object.assign(this, { visit, filters, scroll, held: shared(held) });
  }

  save() {
    const others = saved.value.filter((one) => one.visit !== this.visit).slice(1 - INBOXES_KEPT);
    saved.set([...others, { visit: this.visit, held: this.held.value, scroll: this.scroll }]);
  }

  /** Every line in order, as {key, row, leader}: the rows, each followed by its open group. */
  get #everyLine() {
    const { rows, groups } = this.held.value;
    return (rows ?? []).flatMap((row) => [{ key: keyOf(row), row },
      ...(groups[keyOf(row)] ?? []).map((one) => ({ key: `${keyOf(row)}/${keyOf(one)}`, row: one, leader: row }))]);
  }

  get lines() {
    return this.#everyLine.filter(isShown);
  }

  /** The selected line, or the next one if that has been taken out. */
  get current() {
    const all = this.#everyLine;
    const at = Math.max(0, all.findIndex((line) => line.key === this.held.value.selected));
    return all.slice(at).find(isShown) ?? all.findLast(isShown);
  }

  select(key) {
    if (key !== this.held.value.selected) this.#change({ selected: key });
  }

  async step(by) {
    const place = () => this.lines.findIndex((line) => line.key === this.current.key);
    if (!this.current) return;
    const left = this.lines.length - 1 - place();
    if (by > 0 && left < LOAD_AHEAD) {
      const loading = this.#inTurn(() => this.lines.length - 1 - place() < LOAD_AHEAD && this.#loadOn());
      if (!left) await loading;
    }
    markRead(this.current.row);
    this.select((this.lines[place() + by] ?? this.current).key);
  }

  loadOn = () => this.#inTurn(() => this.#loadOn());

  /** Drop what is held, and read the queue from its top. */
  renew = () => this.#inTurn(() => this.#renew());

  /** Open or close a row's look-alikes. */
  toggle = (row) => this.#inTurn(async () => {
    const { [keyOf(row)]: open, ...groups } = this.held.value.groups;
    if (!open && row.count > 1) groups[keyOf(row)] = await get("queue/folded", { cursor: row.cursor });
    this.#change({ groups, selected: keyOf(row) });
  });

  /** Compare the rows with the server's queue as it is now. */
  check = () => this.#inTurn(async () => {
    const { rows, more } = this.held.value;
    if (!rows?.length) return this.#renew();
    const [now, lowest] = [taught.value, rows.at(-1).score];
    const own = now !== this.held.value.taught;
    const listed = await this.#downTo(lowest, rows.length + PAGE);
    const [fresh, known] = [new Map(listed.map((row) => [keyOf(row), row])), new Set(rows.map(keyOf))];
    const unseen = listed.filter((row) => !known.has(keyOf(row)));
    this.#change({
      rows: rows.map((row) => fresh.get(keyOf(row)) ?? { ...row, hidden: own || row.hidden, gone: true }),
      groups: own ? await this.#reopened(fresh) : this.held.value.groups,
      waiting: unseen.filter((row) => row.score > lowest).length,
      more: unseen.some((row) => row.score <= lowest) || (more && listed.length >= rows.length + PAGE),
      taught: now,
    });
    if (own && this.lines.length < PAGE) await this.#loadOn(PAGE - this.lines.length);
  });

  async #renew() {
    const now = taught.value;
    const rows = await get("queue", { ...this.filters, n: PAGE + 1 });
    this.#change({ ...Inbox.EMPTY, rows: rows.slice(0, PAGE), more: rows.length > PAGE, taught: now });
  }

  async #downTo(lowest, expected) {
    const [rows, n] = [[], Math.min(expected, LONGEST_PAGE)];
    for (;;) {
      const page = await get("queue", { ...this.filters, n, after: rows.at(-1)?.cursor });
      rows.push(...page);
      if (page.length < n || page.at(-1).score < lowest) return rows;
    }
  }

  async #loadOn(wanted = PAGE) {
    const { rows, more } = this.held.value;
    if (!more) return;
    const known = new Set(rows.map(keyOf));
    // The cursor of a row that is still listed is of the latest check, so it knows the latest mutes.
    const after = rows.findLast((row) => !row.gone)?.cursor;
    const n = Math.min(wanted + 1 + this.held.value.waiting, LONGEST_PAGE);
    const page = await get("queue", { ...this.filters, n, after });
    const below = page.filter((row) => !known.has(keyOf(row)) && row.score <= rows.at(-1).score);
    this.#change({ rows: [...rows, ...below.slice(0, wanted)], more: page.length === n || below.length > wanted });
  }

  async #reopened(fresh) {
    const groups = { ...this.held.value.groups };
    for (const key of Object.keys(groups).filter((open) => fresh.has(open))) {
      const members = await get("queue/folded", { cursor: fresh.get(key).cursor });
      const still = new Set(members.map(keyOf));
      groups[key] = groups[key].map((row) => ({ ...row, hidden: !still.has(keyOf(row)) }));
    }
    return groups;
  }

  #change(parts) {
    this.held.set({ ...this.held.value, error: null, ...parts });
  }

  #inTurn(work) {
    return (this.#turn = this.#turn.then(work).catch((error) => this.#change({ error: error.message })));
  }
}

const isShown = ({ row, leader }) => !row.hidden && !leader?.hidden;
