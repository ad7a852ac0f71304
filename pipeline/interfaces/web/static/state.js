// Values that outlive a view.
import { useLayoutEffect, useState } from "./dom.js";

// An integer beyond 2^53 keeps its digits.
function exact(_, value, context) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}

// And goes back as the same number.
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

export const parse = (text) => JSON.parse(text, exact);
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** `value` reads it, `set` changes it, and `use` reads it in a component that is then redrawn with it. */
export function shared(value) {
  const redraws = new Set();
  const box = {
    value,
    set(next) {
      box.value = next;
      for (const redraw of redraws) redraw({});
    },
    use() {
      const [[, redraw], drawn] = [useState(), box.value];
      useLayoutEffect(() => {
        redraws.add(redraw);
        if (box.value !== drawn) redraw({});
        return () => redraws.delete(redraw);
      }, [box]);
      return drawn;
    },
  };
  return box;
}

/** A shared value that also outlives a reload. */
export function kept(name, initial, storage = sessionStorage) {
  const read = () => parse(storage.getItem(`golem.${name}`)) ?? initial;
  const box = shared(read());
  const { set } = box;
  addEventListener("storage", (event) => event.key === `golem.${name}` && set(read())); // from another tab
  box.set = (next) => {
    set(next);
    try {
      storage.setItem(`golem.${name}`, JSON.stringify(next));
    } catch {
      storage.removeItem(`golem.${name}`); // it is full, and an older value would mislead
    }
  };
  return box;
}

export const theme = kept("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light", localStorage);

export const toasted = shared(null);
let toastTimer;
export function toast(...content) {
  toasted.set(content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toasted.set(null), 10_000);
}
