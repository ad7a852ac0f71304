"""The memories' results, for a terminal."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import groupby

from rich.table import Column, Table
from rich.text import Text

from pipeline.core.taint import terminal_safe
from pipeline.evm.account.phrases import counted
from pipeline.interfaces.cli.common import console
from pipeline.interfaces.cli.render.page import Page
from pipeline.learning.memories import results
from pipeline.learning.memories.scales import UNKNOWN

_SEVERITY_STYLES = {"critical": "bold red", "warning": "yellow", "healthy": ""}


def found(rows: list[results.Found]) -> None:
    for row in rows:
        _line(f"{row.score:.3f}  {row.hash}", "bold")
        _line(f"       {_place(row)} · {' + '.join(row.concepts)}")


def episodes(rows: list[results.RecalledEpisode]) -> None:
    page = Page()
    for row in rows:
        page.gap()
        severity = row.severity and (row.severity, _SEVERITY_STYLES.get(row.severity, ""))
        labels = [(label, "cyan") for label in row.labels]
        page.line([severity, *labels, (row.summary or " + ".join(row.concepts), "bold")])
        page.line([row.hash], lead="  ")
        size = f"one of {row.alerts:,} alerts of its incident" if row.alerts > 1 else None
        likeness = None if row.similarity is None else f"similarity {row.similarity:.2f}"
        page.line([(fact, "dim") for fact in (_place(row), size, likeness) if fact], lead="  ")
        if row.note and row.note != row.summary:
            page.line([row.note], lead="  note: ")
    page.print()


def drifts(rows: list[results.Drift]) -> None:
    for (chain_id, time), window in groupby(rows, lambda row: (row.chain_id, row.time)):
        _line(f"chain {chain_id}, the window until {_time(time)} UTC", "bold")
        for row in window:
            trend = "" if row.trend is None else f" ({row.trend:+.2f})"
            stream = row.protocol or "the whole chain"
            text = f"  {row.severity:8}  distance {row.distance:.2f}{trend:8}  {stream}"
            text += f", blocks {row.from_block} to {row.to_block}"
            _line(text, _SEVERITY_STYLES[row.severity])
            moved = {"kinds": row.kinds, "protocols": row.protocols, "features": row.moved}
            for what, shifts in moved.items():
                for place, shift in enumerate(shifts):
                    _line(f"{'':12}{'' if place else what:11}{shift}")
            if row.example:
                _line(f"{'':12}golem explain {row.example}")


def periods(rows: list[results.Period]) -> None:
    # Every hole starts a period, so scattered blocks make many that say nothing.
    told = [row for at, row in enumerate(rows) if any(row.signals.values()) or _leads(rows, at)]
    for row in told:
        # A producer's signals can come before any block, and blocks can have no time.
        blocks = f" blocks {row.from_block} to {row.to_block}" if row.to_block else ""
        span = f" · {_time(row.from_time)} to {_time(row.to_time)} UTC" if row.from_time else ""
        _line(row.name, "bold")
        _line(f"  chain {row.chain_id}{blocks}{span}")
        _line(f"  {' '.join(f'{name}={level or UNKNOWN}' for name, level in row.signals.items())}")
        latest = (row.latest or {}).items()
        if moved := [
            f"{name}={now or UNKNOWN}" for name, now in latest if now != row.signals[name]
        ]:
            _line(f"  in its last window: {' '.join(moved)}", "dim")
    if unknown := len(rows) - len(told):
        _line(f"Not shown: {counted(unknown, 'period')} in which no signal was known.", "dim")


def _leads(rows: list[results.Period], at: int) -> bool:
    return all(row.chain_id != rows[at].chain_id for row in rows[:at])


def attention(rows: list[results.Attention]) -> None:
    _table(
        ("chain", "regime", "signal weights, times the usual"),
        ((row.chain_id, row.regime, _ranked(row.weights, ".2f")) for row in rows),
    )


def advice(rows: list[results.Advice]) -> None:
    _table(
        ("strategy", "regime", "fit", "mean outcome", "outcomes"),
        (
            (row.strategy, row.regime, f"{row.fit:+.2f}", f"{row.mean_outcome:.2f}", row.outcomes)
            for row in rows
        ),
    )


def consensus(rows: list[results.Consensus]) -> None:
    for row in rows:
        _line(f"{row.case}  {row.position or 'undecided'}", "bold")
        settled = f" · settled as {row.outcome}" if row.outcome else ""
        settled += f" · labelled {', '.join(row.labels)}" if row.labels else ""
        _line(f"  {_ranked(row.shares, '.0%')} · disagreement {row.disagreement:.2f}{settled}")
        for vote in row.verdicts:
            weights = f"confidence {vote.confidence:.2f}, trust {vote.trust:.2f}"
            _line(f"    {vote.voter}: {vote.position} ({weights})")


def legacies(rows: list[results.Legacy]) -> None:
    for row in rows:
        counted = ("generations", "lessons", "regimes", "strategies")
        held = ", ".join(f"{name} {getattr(row, name):,}" for name in counted)
        _line(f"{row.path}: {row.size_bytes:,} bytes; {held}")


def _place(row: results.Found | results.RecalledEpisode) -> str:
    block = "" if row.block_number is None else f" block {row.block_number}"
    return " · ".join(filter(None, [f"chain {row.chain_id}{block}", _time(row.time), row.protocol]))


def _ranked(values: Mapping[str, float], spec: str) -> str:
    ranked = sorted(values.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {value:{spec}}" for name, value in ranked)


def _time(seconds: int | None) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}" if seconds else ""
    except (OverflowError, ValueError, OSError):
        return str(seconds)


def _line(text: str, style: str = "") -> None:
    console().print(Text(terminal_safe(text), style), soft_wrap=True)


def _table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(terminal_safe(str(cell))) for cell in row))
    console().print(table)
