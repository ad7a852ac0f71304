"""The queue in a terminal."""

from collections.abc import Sequence

from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names, TokenStore
from pipeline.evm.names.units import spell_as, told_apart
from pipeline.interfaces.cli.render.page import Page, Phrase, counted, moment
from pipeline.query.queue.results import QueueRow


def print_queue(rows: Sequence[QueueRow], config: GolemConfig, store: TokenStore) -> None:
    names = Names(config, store)
    told_apart(lambda: _write(rows, names)).print()


def _write(rows: Sequence[QueueRow], names: Names) -> Page:
    page = Page()
    digits = len(str(max((row.rank for row in rows), default=1)))
    indent = " " * (digits + 2)
    for row in rows:
        spell_as(row.short)
        page.gap()
        head = [(f"{row.score:.3f}", "bold"), (row.hash, "cyan")]
        page.line(head, lead=f"{row.rank:>{digits}}  ", between="  ")
        page.line([row.summary], lead=indent)
        page.line([*_marks(row), *((fact, "dim") for fact in _facts(row, names))], lead=indent)
        for reason in row.reasons:
            page.line([reason], lead=f"{indent}• ")
    return page


def kind_phrase(kind: str | None) -> Phrase:
    return (kind.replace("_", " "), "blue") if kind else None


def rarity_phrase(rarity: int | None) -> Phrase:
    return f"1 in {rarity:,}" if rarity and rarity > 1 else None


def _marks(row: QueueRow) -> list[Phrase]:
    return [
        kind_phrase(row.kind),
        rarity_phrase(row.rarity),
        ("alert", "bold red") if row.alert else None,
        (f"+{counted(row.count - 1, 'look-alike')}", "yellow") if row.count > 1 else None,
        (f"labelled {', '.join(row.labels)}", "green") if row.labels else None,
        (f"muted as {row.muted_by}", "magenta") if row.muted_by else None,
    ]


def _facts(row: QueueRow, names: Names) -> list[str]:
    sender = names.address(row.chain_id, row.from_address)
    callee = names.address(row.chain_id, row.to_address) if row.to_address else "a new contract"
    return [
        moment(row.time) or "",
        f"{names.chain(row.chain_id).name} block {row.block_number}",
        f"{sender} → {callee} {row.function or ''}".rstrip(),
    ]
