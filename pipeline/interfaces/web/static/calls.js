// The call tree, and the accounts whose code a transaction sets.
import { firstOf, h } from "./dom.js";
import { addressLink, asset, count, plural, quantity, sizeOf } from "./format.js";

const FIRST_LINES = 40;
const DEEPEST_INDENT = 16;
const LONGEST_ARGUMENT = 90;
const MAX_UINT = String(2n ** 256n - 1n);
const VERBS = { DELEGATECALL: "delegatecall", CALLCODE: "callcode", STATICCALL: "staticcall", CREATE: "creates", SELFDESTRUCT: "self-destructs to" };

const inUnits = (amount) => h("span", { title: amount.units }, `${quantity(sizeOf(amount))} ${asset(amount)}`);
const party = (address, tx) => (/^0x0+$/.test(address) ? "the zero address" : addressLink(address, tx.names));

export function argument(value, names) {
  if (/^0x[0-9a-f]{40}$/.test(value) && /[^0x]/.test(value)) return addressLink(value, names);
  if (value === MAX_UINT) return h("span", { title: value }, "the maximum");
  const text = value.replace(/^0x0{8,}(?=.)/, "0x0…");
  if (text.length <= LONGEST_ARGUMENT) return h("span.hex", { title: value }, text);
  return h("details", h("summary.hex", `${text.slice(0, 24)}…`), h("span.hex", value));
}

export function callTree(tx) {
  const note = tx.call_count === null ? "As the input asks for them. There is no trace of what ran." : `${plural(tx.call_count, "call")} traced.`;
  return [h("p.quiet", note), firstOf(tx.calls, FIRST_LINES, "lines", (some) => h("div.calls", rows(tx, some.length)))];
}

/** The lines that matter most. Each of the others is counted on the line of its caller. */
function rows(tx, most) {
  const shown = [];
  const path = [];
  for (const line of tx.calls) {
    path.length = line.level;
    const above = path.at(-1);
    if (line.rank < most) shown.push({ ...line, above, level: above ? above.level + 1 : 0 });
    else above.folded += 1 + line.folded;
    path.push(line.rank < most ? shown.at(-1) : above);
  }
  return shown.map((line) => row(line, tx));
}

function row(line, tx) {
  const { above } = line;
  const implied = above && line.from_address === (["DELEGATECALL", "CALLCODE"].includes(above.call_type) ? above.from_address : above.to_address);
  const sent = !line.reverted && (tx.call_count !== null || (line.depth === 0 && tx.status !== 0));
  const values = Object.entries(line.arguments ?? {});
  const isAmount = (at) => line.token_amount && line.token_amount.raw !== MAX_UINT && at === values.length - 1;
  return h("div.call", { style: { "--level": Math.min(line.level, DEEPEST_INDENT) } },
    line.level > DEEPEST_INDENT && h("small", `depth ${line.depth}`),
    !implied && h("span", party(line.from_address, tx), " →"),
    VERBS[line.call_type] && h("span.chip.watch", VERBS[line.call_type]),
    h("span", party(line.to_address, tx), " ", h(line.function ? "strong" : "span.hex", line.function ?? line.selector)),
    line.value && h(sent ? "span.gain" : "span", sent ? "receives " : "would receive ", inUnits(line.value)),
    line.reverted && h("span.loss", line.error ? `failed: ${line.error}` : "undone"),
    line.reenters && h("span.chip.watch", "re-enters"),
    line.repeats > 1 && h("span.chip", `×${count(line.repeats)}${line.varies ? ", the first shown" : ""}`),
    line.unread && h("span.loss", "wraps calls that could not be read"),
    line.fit === "loose" && h("span.loss", "oddly encoded, so the arguments may be misread"),
    line.function && !line.arguments && h("small", "the input does not fit this function"),
    values.map(([name, value], at) => h("span", h("small", `${name} `), isAmount(at) ? inUnits(line.token_amount) : argument(value, tx.names))),
    line.via.map((code) => h("small", "via ", party(code, tx))),
    line.folded > 0 && h("small", `+${count(line.folded)} folded`));
}

export function codeChanges(tx) {
  return [h("p.quiet", "By EIP-7702. Each holds only if its nonce was the account's."),
    firstOf(tx.delegations, FIRST_LINES, "delegations", (some) => h("ul", some.map((one) => h("li",
      one.account ? party(one.account, tx) : "An unknown account",
      /^0x0+$/.test(one.code_address) ? " clears its code" : [" takes the code of ", one.code_address ? party(one.code_address, tx) : "an unknown address"],
      one.void && h("span.loss", ` (void: ${one.void})`)))))];
}
