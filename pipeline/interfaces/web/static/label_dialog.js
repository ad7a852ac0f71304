// Giving or editing a label. The dialog closes only once the server has taken it.
import { button, Dialog, h, useState } from "./dom.js";
import { short } from "./format.js";

export function LabelDialog({ row, name: first, all, own, save, close }) {
  const [[name, setName], [edits, setEdits], [error, setError]] = [useState(first), useState({}), useState(null)];
  const old = own.find((one) => one.label.toLowerCase() === name.trim().toLowerCase());
  const { note, mute } = { note: old?.note ?? "", mute: old?.mute ?? false, ...edits };
  const onsubmit = () => save(old?.label ?? name, { note, mute }).then(close, setError);
  return h(Dialog, { title: `Label ${short(row.hash)}`, onsubmit, onclose: close },
    h("label", "Name", h("input", { value: name, oninput: (event) => setName(event.target.value), required: true, list: "known-labels", autocomplete: "off" })),
    h("datalist", { id: "known-labels" }, [...new Set(all.map((one) => one.label))].map((value) => h("option", { value }))),
    h("label", "Note", h("textarea", { value: note, rows: 3, oninput: (event) => setEdits({ ...edits, note: event.target.value }), onkeydown: submitOnEnter })),
    h("label.check", h("input", { type: "checkbox", checked: mute, onchange: (event) => setEdits({ ...edits, mute: event.target.checked }) }), "Take its look-alikes out of the queue"),
    error && h("p.loss", { role: "alert" }, `Not saved: ${error.message}`),
    h("div.actions", button("Cancel", close), h("button.primary", "Save")));
}

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
