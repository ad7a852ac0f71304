// Labelling, muting and undoing, for the queue and for one transaction.
import { call, get } from "./api.js";
import { h, toast } from "./dom.js";
import { short } from "./format.js";

const undoable = [];
let last = Promise.resolve();

/** Run changes one after another, so that a quick undo follows what it undoes. */
function inTurn(change) {
  last = last.then(change).catch((error) => toast(error.message));
}

const place = (row) => ({ hash: row.hash, chain_id: row.chain_id });
const remove = ({ hash, chain_id, label }) => call("DELETE", `labels/${hash}`, { chain_id, label });
const restore = ({ hash, chain_id, label, note, mute, author }) =>
  call("POST", "labels", { hash, chain_id, label, note, mute, author });

async function labelsOf(row) {
  return (await get("labels", { chain_id: row.chain_id })).filter((label) => label.hash === row.hash);
}

/** `current` gives the row to act on, and `refresh` redraws the view. */
export function teaching(current, refresh) {
  const undo = () => inTurn(async () => {
    if (!undoable.length) return toast("Nothing to undo.");
    const { row, before } = undoable.pop();
    const now = await labelsOf(row);
    const among = (labels) => (one) => labels.some((other) => JSON.stringify(one) === JSON.stringify(other));
    for (const label of now) if (!among(before)(label)) await remove(label);
    for (const label of before) if (!among(now)(label)) await restore(label);
    toast("Undone.");
    await refresh(row);
  });
  const change = (row, told, act) => row && inTurn(async () => {
    const before = await labelsOf(row);
    await act();
    undoable.push({ row, before });
    toast(told, h("button", { type: "button", onclick: undo }, "Undo ", h("kbd", "u")));
    await refresh();
  });
  const give = (row, label, options = {}) => row && change(row,
    options.mute ? `Muted ${short(row.hash)} and its look-alikes.` : `Labelled ${short(row.hash)} “${label}”.`,
    () => call("POST", "labels", { ...place(row), label, ...options }));
  const actions = [
    ["l", "Label", (row) => row && ask(row, give)],
    ["i", "Important", (row) => give(row, "important")],
    ["b", "Boring", (row) => give(row, "boring")],
    ["m", "Mute", (row) => give(row, "muted", { mute: true })],
  ];
  return {
    keys: { u: undo, ...Object.fromEntries(actions.map(([key, , act]) => [key, () => act(current())])) },
    buttons: (row) => h("div.actions", actions.map(([key, name, act]) =>
      h("button", { type: "button", title: `Key: ${key}`, onclick: () => act(row) }, name))),
    chip: (row, label, note) => h("span.chip.label", { title: note }, label, h("button", {
      type: "button",
      "aria-label": `Remove the label ${label}`,
      onclick: () => change(row, `Removed “${label}”.`, () => remove({ ...place(row), label })),
    }, "×")),
  };
}

function ask(row, give) {
  const known = h("datalist", { id: "known-labels" });
  const onsubmit = (event) => {
    event.preventDefault();
    const { label, note, mute } = event.target.elements;
    give(row, label.value, { note: note.value, mute: mute.checked });
    dialog.close();
  };
  const dialog = h("dialog", { "aria-label": "Label", onclose: () => dialog.remove() }, h("form", { onsubmit },
    h("h2", `Label ${short(row.hash)}`),
    h("label", "Name", h("input", { name: "label", required: true, list: known.id, autocomplete: "off" })), known,
    h("label", "Note", h("input", { name: "note", autocomplete: "off" })),
    h("label.check", h("input", { name: "mute", type: "checkbox" }), "Take its look-alikes out of the queue"),
    h("div.actions", h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), h("button.primary", "Save"))));
  document.body.append(dialog);
  dialog.showModal();
  get("labels").then((labels) => {
    known.append(...[...new Set(labels.map((one) => one.label))].map((value) => h("option", { value })));
  }, () => {}); // only suggestions are lost
}
