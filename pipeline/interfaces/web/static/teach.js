// Labelling, muting and undoing, for any view. A toast says only what the server's labels show to have happened.
import { call, get, useFresh, revision } from "./api.js";
import { button, h } from "./dom.js";
import { short } from "./format.js";
import { keyOf, markRead, taught } from "./inbox.js";
import { LabelDialog } from "./label_dialog.js";
import { kept, same, shared, toast } from "./state.js";

const UNDOS_KEPT = 50;
const MUTED = "muted";
const VERDICTS = ["important", "boring"];

export const labels = shared([]);
/** The key of the row whose change was just undone. */
export const undone = shared(null);
const undoable = kept("undo", []);
const editing = shared(null);
let last = Promise.resolve();

const labelsOf = (row, among = labels.value) => among.filter((one) => keyOf(one) === keyOf(row));
const content = ({ hash, chain_id, label, note, mute, author }) => ({ hash, chain_id, label, note: note ?? "", mute, author: author ?? null });
const nameOf = (one) => `${keyOf(one)} ${one.label}`;
const without = (some, others) => some.filter((one) => !others.some((other) => same(one, other)));
const put = (one) => call("POST", "labels", content(one));
const remove = ({ hash, chain_id, label }) => call("DELETE", `labels/${hash}`, { chain_id, label });

async function reload() {
  labels.set(await get("labels"));
  return labels.value.map(content);
}

/** Run changes one after another, so that a quick undo follows what it undoes. */
function inTurn(work) {
  const running = last.then(work);
  last = running.catch(() => {});
  return running;
}

/** `act` changes the labels and gives those it touched; `tell` words the outcome. What really changed can be undone. */
const change = (row, act, tell) => inTurn(async () => {
  const before = await reload();
  const touched = new Set([row, ...[await act(before)].flat()].map(keyOf));
  const [old, now] = [before, await reload()].map((all) => all.filter((one) => touched.has(keyOf(one))));
  const [added, taken] = [without(now, old), without(old, now)];
  markRead(row);
  if (!added.length && !taken.length) return toast(`Nothing changed: ${short(row.hash)} was that way already.`);
  undoable.set([...undoable.value.slice(1 - UNDOS_KEPT), { row: keyOf(row), added, taken }]);
  taught.set(taught.value + 1);
  toast(await tell(), button(["Undo ", h("kbd", "u")], undo));
});

const orToast = (work) => work.catch((error) => toast(error.message));

const undo = () => inTurn(async () => {
  if (!undoable.value.length) return toast("Nothing to undo.");
  const [{ row, added, taken }, now] = [undoable.value.at(-1), await reload()];
  // A label that somebody has changed since is theirs now.
  const theirs = new Set(without(now, [...added, ...taken]).map(nameOf));
  const restoring = without(taken, now).filter((one) => !theirs.has(nameOf(one)));
  const removing = without(added, without(added, now)).filter((one) => !taken.some((old) => nameOf(old) === nameOf(one)));
  for (const one of removing) await remove(one);
  for (const one of restoring) await put(one);
  undoable.set(undoable.value.slice(0, -1));
  taught.set(taught.value + 1);
  undone.set(row);
  toast(removing.length || restoring.length ? "Undone." : "Nothing was undone: that label has been changed elsewhere since.");
  await reload().catch(() => {}); // the next revision brings them
}).catch((error) => toast(`The undo failed, and can be tried again. ${error.message}`, button(["Undo ", h("kbd", "u")], undo)));

/** Give a label. Whatever `given` leaves out stays as the label had it. */
function give(row, label, given = {}) {
  const act = (before) => put({ hash: row.hash, chain_id: row.chain_id, label, mute: false, ...labelsOf(row, before).find((one) => one.label === label), ...given });
  return change(row, act, () => {
    if (!given.mute) return `Labelled ${short(row.hash)} “${label}”.`;
    const stays = labelsOf(row).some((one) => one.label === "important");
    return stays ? `${short(row.hash)} stays in the queue, since it is important. Its look-alikes are muted.` : `Muted ${short(row.hash)} and its look-alikes.`;
  });
}

/** A row may be muted by other transactions' labels. One that says more than "muted" is kept. */
function unmute(row) {
  let examples;
  const act = async () => {
    examples = await get(`transactions/${row.hash}/mutes`, { chain_id: row.chain_id });
    for (const one of examples) await (one.label === MUTED && !one.note ? remove(one) : put({ ...one, mute: false }));
    return examples;
  };
  return change(row, act, () => `Unmuted ${[...new Set(examples.map((one) => short(one.hash)))].join(", ")}, with look-alikes.`);
}

const edit = (row, name) => editing.set({ row, name: name ?? labelsOf(row).find((one) => ![MUTED, ...VERDICTS].includes(one.label))?.label ?? "" });

const actions = (row) => [
  ["l", "Label", () => edit(row)],
  ["i", "Important", () => orToast(give(row, "important"))],
  ["b", "Boring", () => orToast(give(row, "boring"))],
  // Not on `m`: pressed twice, that would take back what it has just done.
  row.muted_by ? ["M", "Unmute", () => orToast(unmute(row))] : ["m", "Mute", () => orToast(give(row, MUTED, { mute: true }))],
];

export const teachingKeys = (row) => ({ u: undo, ...(row && Object.fromEntries(actions(row).map(([key, , act]) => [key, act]))) });

export const teachingButtons = (row) => h("div.actions", actions(row).map(([key, name, onclick]) => h("button", { type: "button", title: `Key: ${key}`, onclick }, name)));

export const labelChips = (row) => labelsOf(row).map((one) => h("span.chip.label", { key: one.label },
  h("button", { type: "button", title: "Edit", onclick: () => edit(row, one.label) }, one.label),
  h("button", { type: "button", "aria-label": `Remove the label ${one.label}`, onclick: () => orToast(change(row, () => remove(one), () => `Removed “${one.label}”.`)) }, "×")));

export const labelNotes = (row) => labelsOf(row).filter((one) => one.note).map((one) => h("p.note", h("small", `${one.label}${one.author ? `, by ${one.author}` : ""}: `), one.note));

/** Keeps `labels` fresh, and holds the dialog. */
export function Teaching() {
  const [open, all] = [editing.use(), labels.use()];
  useFresh(() => inTurn(reload).catch(() => {}), [], revision.use().journal); // the view says when the server is away
  return open && h(LabelDialog, { ...open, all, own: labelsOf(open.row), save: (name, given) => give(open.row, name, given), close: () => editing.set(null) });
}
