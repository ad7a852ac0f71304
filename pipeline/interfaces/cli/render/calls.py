"""A call tree in a terminal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pipeline.interfaces.cli.render.page import Page, Phrase, counted
from pipeline.query.queue.results import Amount, CallLine, Explanation, first_lines

_LINES, _DEEPEST_INDENT, _LONGEST_ARGUMENT = 40, 12, 44
_MAXIMUM = str(2**256 - 1)
_VERBS = {
    "DELEGATECALL": "delegatecall",
    "CALLCODE": "callcode",
    "STATICCALL": "staticcall",
    "CREATE": "creates",
    "SELFDESTRUCT": "self-destructs to",
}


@dataclass
class CallTree:
    page: Page
    case: Explanation
    full: bool
    party: Callable[[str | None], str]
    amount: Callable[[Amount], str]
    value: Callable[[str], str]

    def print(self) -> None:
        case, page = self.case, self.page
        lines = case.calls if self.full else first_lines(case.calls, _LINES)
        if not lines or (len(lines) == 1 and not (lines[0].selector or lines[0].folded)):
            return
        if case.call_count is None:
            page.heading("Calls", "as the input asks for them; there is no trace of what ran")
        else:
            key = "; +N are folded into a line" if any(line.folded for line in lines) else ""
            page.heading("Calls", f"{case.call_count:,} traced{key}")
        accounts: list[str | None] = []
        for line in lines:
            del accounts[line.level :]
            indent = "│ " * min(line.level, _DEEPEST_INDENT)
            depth = f"[{line.depth}] " if line.level > _DEEPEST_INDENT else ""
            # The caller goes without saying where it is the line above.
            implied = accounts[-1:] == [line.from_address]
            phrases = [self._title(line, implied), *self._marks(line), *self._arguments(line)]
            page.line(phrases, lead=(f"  {indent}{depth}", "dim"), between="  ")
            delegated = line.call_type in ("DELEGATECALL", "CALLCODE")
            accounts.append(line.from_address if delegated else line.to_address)
        if hidden := len(case.calls) - len(lines):
            page.line([(f"--full unfolds {counted(hidden, 'more line')}", "dim")], lead="  ")

    def _title(self, line: CallLine, implied: bool) -> Phrase:
        callee = self.party(line.to_address) if line.to_address else "a contract"
        words = [
            None if implied else f"{self.party(line.from_address)} →",
            _VERBS.get(line.call_type),
            "itself" if line.to_address == line.from_address else callee,
            line.function or line.selector,
        ]
        style = "dim" if line.reverted else "bold" if line.call_type == "CALL" else "bold yellow"
        return " ".join(filter(None, words)), style

    def _marks(self, line: CallLine) -> Iterator[Phrase]:
        if line.value:
            sure = self.case.call_count is not None or (line.depth == 0 and self.case.status != 0)
            verb = "receives" if sure and not line.reverted else "would receive"
            yield f"{verb} {self.amount(line.value)}", "green"
        if line.error:
            yield f"failed: {line.error[:80]}", "red"
        elif line.reverted:
            yield "undone", "red"
        if line.reenters:
            yield "re-enters", "yellow"
        if line.repeats > 1:
            yield f"×{line.repeats:,}{', the first shown' if line.varies else ''}", "cyan"
        if line.folded:
            yield f"+{line.folded:,}", "dim"
        if line.via and (self.full or line.depth == 0 or len(line.via) > 1):
            yield f"via {', '.join(map(self.party, line.via))}", "dim"
        if line.unread:
            yield "wraps calls that could not be read", "red"
        if line.fit == "loose":
            yield "oddly encoded, so the arguments may be misread", "red"

    def _arguments(self, line: CallLine) -> Iterator[Phrase]:
        if line.arguments is None:
            yield ("the input does not fit this function", "dim") if line.function else None
            return
        shown = {name: self._argument(text) for name, text in line.arguments.items()}
        if line.token_amount and line.token_amount.raw != _MAXIMUM:
            shown[[*shown][-1]] = self.amount(line.token_amount)
        cut = [] if self.full else [name for name, text in shown.items() if text == "(cut)"]
        for name, text in shown.items():
            if name not in cut:
                yield text if name.startswith("_") and not cut else f"{name}={text}"
        if cut:
            yield f"({counted(len(cut), 'argument')} cut)", "dim"

    def _argument(self, text: str) -> str:
        if self.full:
            return text
        text = "the maximum" if text == _MAXIMUM else self.value(text)
        return text if len(text) <= _LONGEST_ARGUMENT else f"{text[: _LONGEST_ARGUMENT - 1]}…"
