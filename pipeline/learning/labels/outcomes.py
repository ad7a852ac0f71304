"""How a transaction ends for its parties, in a few words that hold no amount and no address.

An arbitrage and a routed swap emit the same events. They differ in who is left with what.
"""

from collections import Counter
from collections.abc import Iterable

from pipeline.evm.names import Chain
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, net_changes, transfers_of


def outcome_of(stored: Transaction, chain: Chain) -> list[str]:
    # Without the trace, so that a label holds for traced and untraced transactions alike.
    moves = transfers_of(Transaction(stored.row, stored.logs), chain)
    net = net_changes(moves, chain)
    sender, callee = (net.pop(stored.row[key], {}) for key in ("from_address", "to_address"))
    together: Counter[Asset] = Counter(sender)
    together.update(callee)
    others = Counter(_fate(changes.values()) for changes in net.values())
    return [
        f"sender {_fate(sender.values())}",
        f"callee {_fate(callee.values())}",
        f"their side {_fate(together.values())}",
        *(f"others that {fate}: {min(others[fate], 2)}" for fate in ("trade", "gain", "pay")),
        f"assets: {min(len({move.token for move in moves if not move.inferred}), 3)}",
    ]


def _fate(changes: Iterable[int]) -> str:
    signs = {change > 0 for change in changes if change}
    if len(signs) == 1:
        return "gain" if True in signs else "pay"
    return "trade" if signs else "even"
