import { h } from "./dom.js";

export const SPANS = [["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["1y", "Last year"]];

/** A form whose fields are the view's URL. */
export function filterForm(go, ...fields) {
  const apply = (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    if (!form.isConnected || !form.reportValidity()) return;
    const given = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    const search = given.length ? `?${new URLSearchParams(given)}` : "";
    if (search !== location.search) go(location.pathname + search);
  };
  return h("form.filters", { onchange: apply, onsubmit: apply }, fields, h("button", { hidden: true }, "Apply"));
}

/** Offer a value that came from the URL too, so that the form shows what is in force. */
export function withChosen(options, chosen) {
  return !chosen || options.some(([value]) => String(value) === chosen) ? options : [...options, [chosen, chosen]];
}
