// Every text reaches the page through `h`, as a text node, and never as markup.

// Controls, bidirectional overrides and invisible characters, which could disguise a name.
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff]/g;

function visible(text) {
  return String(text).replace(HIDDEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : visible(child)));
}

/** h("a.name.other", {href}, ...children); the properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

export function section(title, ...children) {
  return h("section.card", h("h2", title), children);
}

export function empty(title, ...hint) {
  return h("div.state", h("strong", title), h("p", hint));
}

export function failure(error, retry) {
  return h("div.state.error", { role: "alert" }, h("strong", "That did not work"), h("pre", error.message),
    retry && h("button", { type: "button", onclick: retry }, "Try again"));
}

export function loading() {
  return h("div.state.loading", { "aria-busy": "true" }, "Loading…");
}

/** Show `loading`, then what `make` resolves to, or its error. */
export function later(make) {
  const box = h("div");
  const load = async () => {
    fill(box, loading());
    try {
      fill(box, await make());
    } catch (error) {
      fill(box, failure(error, load));
    }
  };
  load();
  return box;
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

export function select(label, name, options, chosen) {
  return h("label", label, h("select", { name },
    options.map(([value, text]) => h("option", { value, selected: String(value) === (chosen ?? "") }, text))));
}

/** Show the first `limit` items through `render`, and a button for the rest. */
export function firstOf(items, limit, noun, render) {
  const box = h("div");
  const show = (count) => fill(box, render(items.slice(0, count)), count < items.length &&
    h("button.more", { type: "button", onclick: () => show(items.length) }, `Show all ${items.length.toLocaleString("en")} ${noun}`));
  show(limit);
  return box;
}

export function meter(share) {
  return h("span.meter", h("span", { style: { width: `${Math.round(share * 100)}%` } }));
}

let toastTimer;
export function toast(...content) {
  const box = document.getElementById("toast");
  fill(box, content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), 10_000);
}
