// The parts that views are made of, on Preact. Every text reaches the page through `h`, never as markup.
import { Fragment, h as element } from "preact";
import { useLayoutEffect, useRef, useState } from "./vendor/preact-hooks.mjs";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/preact-hooks.mjs";

// Controls, bidirectional overrides and invisible characters, which could disguise a name.
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff]/g;

function visible(child) {
  if (Array.isArray(child)) return child.map(visible);
  return typeof child === "string" ? child.replace(HIDDEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`) : child;
}

/** h("a.name.other", {href}, ...children), or a component in place of the selector. The properties may be left out. */
export function h(type, ...children) {
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof type !== "string") return element(type, properties, ...visible(children));
  const [tag, ...classes] = type.split(".");
  const names = [...classes, properties.class].filter(Boolean).join(" ");
  return element(tag, { ...properties, class: names || undefined }, ...visible(children));
}

export const keyed = (key, ...children) => h(Fragment, { key }, ...children);
export const button = (text, onclick, selector = "button") => h(selector, { type: "button", onclick }, text);
export const section = (title, ...children) => h("section.card", h("h2", title), ...children);
export const empty = (title, ...hint) => h("div.state", h("strong", title), h("p", hint));
export const loading = () => h("div.state.loading", { "aria-busy": "true" }, "Loading…");
export const meter = (share) => h("span.meter", h("span", { style: { width: `${Math.round(share * 100)}%` } }));

export const nothingStored = () => empty("Nothing is stored yet",
  "Run ", h("code", "golem ingest FILE"), " or ", h("code", "golem follow"), ". This page fills as transactions arrive.");

export function failure(error, retry) {
  return h("div.state.error", { role: "alert" }, h("strong", "That did not work"), h("pre", error.message), retry && button("Try again", retry));
}

/** Draw the result of `useLoad`. A value that could not be refreshed stays, under the error. */
export function loaded({ value, error, retry }, draw) {
  return [error && failure(error, retry), value === undefined ? !error && loading() : draw(value)];
}

/** A header that starts with ">" is a column of numbers. */
export function table(headers, rows) {
  const cell = (tag, column, content) => h(headers[column].startsWith(">") ? `${tag}.number` : tag, content);
  return h("div.scroll", h("table",
    h("thead", h("tr", headers.map((name, column) => cell("th", column, name.replace(/^>/, ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((content, column) => cell("td", column, content)))))));
}

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value !== null && value !== undefined && value !== false);
  return h("dl", known.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** Show the first `limit` items through `draw`, and a button for the rest. */
export const firstOf = (items, limit, noun, draw) => h(FirstOf, { items, limit, noun, draw });

function FirstOf({ items, limit, noun, draw }) {
  const [all, setAll] = useState(false);
  return h("div", draw(all ? items : items.slice(0, limit)),
    !all && limit < items.length && button(`Show all ${items.length.toLocaleString("en")} ${noun}`, () => setAll(true), "button.more"));
}

/** A form in a modal dialog, which is open for as long as it is drawn. */
export function Dialog({ title, onsubmit, onclose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const [opened, before] = [dialog.current, document.activeElement];
    opened.showModal();
    opened.querySelector("input").select();
    return () => (opened.close(), before.focus({ preventScroll: true }));
  }, []);
  return h("dialog", { ref: dialog, "aria-label": title, oncancel: onclose },
    h("form", { onsubmit: (event) => (event.preventDefault(), onsubmit(event.target.elements)) }, h("h2", title), children));
}
