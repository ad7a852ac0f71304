// Fields that are the view's URL. They stay drawn while it changes, so they keep the focus.
import { h, useLayoutEffect, useRef, useState } from "./dom.js";
import { time } from "./format.js";
import { go } from "./route.js";

const SPANS = [["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["1y", "Last year"]];

/** Give the makers of the fields for the parameters in `query`. */
export function fieldsOf(query) {
  const apply = (name, value) => {
    if ((query[name] ?? "") === value) return;
    const search = new URLSearchParams(Object.entries({ ...query, [name]: value }).filter(([, given]) => given));
    go(location.pathname + (search.size ? `?${search}` : ""));
  };
  const choice = (label, name, options) => {
    const value = query[name] ?? "";
    // A value that came from the URL is offered too, so that the form shows what is in force.
    const offered = options.some(([one]) => String(one) === value) ? options : [...options, [value, value]];
    return h("label", label, h("select", { name, value, onchange: (event) => apply(name, event.target.value) },
      offered.map(([one, text]) => h("option", { value: String(one) }, text))));
  };
  return {
    choice,
    chain: (chains, ...first) => choice("Chain", "chain_id", [...first, ...chains.map((chain) => [chain.id, chain.name])]),
    since: (always) => choice("Time", "since", [[always, "All time"], ...SPANS]),
    text: (label, name, options) => h(TextField, { label, name, value: query[name] ?? "", apply, ...options }),
    check: (label, name) => h("label.check",
      h("input", { name, type: "checkbox", checked: query[name] === "true", onchange: (event) => apply(name, event.target.checked ? "true" : "") }), label),
  };
}

/** `read` makes a value of what was typed, or null if that is not what `wants` says. */
function TextField({ label, name, value, apply, placeholder, wide, read = (text) => text, wants }) {
  const [input, [wrong, setWrong]] = [useRef(), useState(false)];
  useLayoutEffect(() => void ((input.current.value = value), setWrong(false)), [value]);
  const onchange = () => {
    const typed = input.current.value.trim();
    const given = typed && read(typed);
    setWrong(given === null);
    if (given !== null) apply(name, given);
  };
  return h(wide ? "label.wide" : "label", h("span", label, wrong && h("span.loss", ` is not applied: it needs ${wants}`)),
    h("input", { ref: input, name, placeholder, onchange, "aria-invalid": wrong, spellcheck: false, autocomplete: "off" }));
}

/** A span counts back from the newest stored block, which may be years ago. */
export function spanNote(chains) {
  const times = chains.map((chain) => chain.timestamp).filter((known) => known !== null);
  return h("p.quiet.span", times.length ? `Counted back from the newest stored block, at ${time(Math.max(...times))}.` : "No stored block has a time.");
}
