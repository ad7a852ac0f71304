"""Terminal text that wraps between phrases and never inside a hash. All of it is made safe."""

import textwrap
from collections.abc import Iterable

from rich.cells import cell_len
from rich.text import Text

from pipeline.core.moments import moment as moment
from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import console

# Plain text, or text and its style. None is left out.
Phrase = str | tuple[str, str] | None


class Page:
    def __init__(self) -> None:
        self._console = console()
        self.width = self._console.width
        self._lines: list[Text] = []

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append(Text())

    def heading(self, title: str, remark: str = "") -> None:
        self.gap()
        self.line([(title, "bold"), (remark, "dim")], between="  ")

    def line(self, phrases: Iterable[Phrase], *, lead: Phrase = "", between: str = " · ") -> None:
        """Write phrases after `lead`. What does not fit goes on below, indented as far."""
        current = Text().append_text(_text(lead or ""))
        indent, empty = current.cell_len, True
        for phrase in filter(None, phrases):
            text = _text(phrase)
            for place, piece in enumerate(self._pieces(text.plain, indent)):
                needed = current.cell_len + len(between) + cell_len(piece)
                if not empty and (place or needed > self.width):
                    self._lines.append(current)
                    current, empty = Text(" " * indent), True
                current.append("" if empty else between, "dim").append(piece, text.style)
                empty = False
        self._lines.append(current)

    def print(self) -> None:
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)

    def _pieces(self, phrase: str, indent: int) -> list[str]:
        room = max(self.width - indent, 20)
        if cell_len(phrase) <= room:
            return [phrase] if phrase else []
        return textwrap.wrap(phrase, room, break_long_words=False, break_on_hyphens=False)


def _text(phrase: str | tuple[str, str]) -> Text:
    words, style = (phrase, "") if isinstance(phrase, str) else phrase
    return Text(terminal_safe(words), style)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
