"""A backtest as tables for the terminal."""

from rich.table import Table
from rich.text import Text

from pipeline.core.taint import terminal_safe
from pipeline.evm.names import short_hex
from pipeline.interfaces.cli.common import console
from pipeline.query.backtest.results import IncidentRank

_RANKINGS = {
    "Golem": "rank",
    "Gas": "gas_rank",
    "Log count": "log_count_rank",
    "Isolation Forest": "isolation_forest_rank",
}
_ONE_IN = (10_000, 1_000, 100)


def print_backtest(results: list[IncidentRank]) -> None:
    ranked = [result for result in results if result.rank]
    shown = {
        title: field
        for title, field in _RANKINGS.items()
        if any(getattr(result, field) for result in ranked)
    }
    console().print(_incident_table(results, shown))
    if ranked:
        console().print()
        console().print(_summary_table(ranked, shown))


def _incident_table(results: list[IncidentRank], shown: dict[str, str]) -> Table:
    table = Table("Incident", "Transaction", box=None, pad_edge=False)
    for title in (*shown, "Out of", "Alert"):
        table.add_column(title, justify="right")
    for result in results:
        name = short_hex(result.incident) if _is_hash(result) else result.incident
        cells = ["not stored"]
        if result.hash:
            numbers = [getattr(result, field) for field in (*shown.values(), "out_of")]
            cells = [short_hex(result.hash), *(f"{number:,}" for number in numbers)]
            cells.append(_alert(result))
        table.add_row(Text(terminal_safe(name)), *cells)
    return table


def _alert(result: IncidentRank) -> str:
    if result.hash in result.alerted:
        return "yes"
    return f"on {short_hex(result.alerted[0])}" if result.alerted else "no"


def _is_hash(result: IncidentRank) -> bool:
    return result.incident in (result.hash, *result.missing)


def _summary_table(ranked: list[IncidentRank], shown: dict[str, str]) -> Table:
    table = Table(f"Of {len(ranked)} stored, in the top", box=None, pad_edge=False)
    for one_in in _ONE_IN:
        table.add_column(f"{100 / one_in:g}%", justify="right")
    for title, field in shown.items():
        above = [(getattr(result, field) - 1, (result.out_of or 1) - 1) for result in ranked]
        counts = [sum(rows <= crowd // one_in for rows, crowd in above) for one_in in _ONE_IN]
        table.add_row(title, *(f"{count} ({count / len(ranked):.0%})" for count in counts))
    return table
