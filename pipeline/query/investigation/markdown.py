"""Sections as Markdown, in which no text can become a link, an image, a tag or a heading."""

import re

from pipeline.core.taint import terminal_safe
from pipeline.query.investigation.results import Section

# The marks of inline markup, of bare links and mentions, and those that open a block.
_MARKS = re.compile(
    r"[\\`*\[\]<>|~&@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S\D)|(?<=\w)\.(?=[^\W\d])|^[-+=]"
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_HEX = re.compile(r"0x[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


def escaped(text: str) -> str:
    r"""Write text on one line, to be shown as it is.

    >>> print(escaped("# [a](http://b.c)\n<i>|_d_ e_f 1.5"))
    \# \[a\](http\://b\.c) \<i\>\|\_d\_ e_f 1.5
    """
    plain = _MARKS.sub(r"\\\g<0>", terminal_safe(" ".join(text.split())))
    return _NUMBERED.sub(r"\1\\\2", plain)


def markdown_of(title: str, sections: list[Section]) -> str:
    blocks = [f"# {escaped(title)}"]
    for section in sections:
        blocks += [f"## {section.heading}", *map(escaped, section.paragraphs)]
        if section.rows:
            rule = ["---"] * len(section.columns)
            rows = [[_cell(cell) for cell in row] for row in section.rows]
            blocks.append("\n".join(f"| {' | '.join(r)} |" for r in (section.columns, rule, *rows)))
        if section.remarks:
            blocks.append("\n".join(f"- {escaped(remark)}" for remark in section.remarks))
    return "\n\n".join(blocks) + "\n"


def _cell(text: str) -> str:
    return f"`{text}`" if _HEX.fullmatch(text) else escaped(text)
