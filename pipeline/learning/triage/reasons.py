"""Why a stored transaction scored as it did. Needs only its row and its logs, and no numba."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.evm.control_events import ADMIN_EVENTS
from pipeline.evm.facts.keys import event_key
from pipeline.evm.names import Names, rounded_units
from pipeline.learning.triage.weights import (
    DETAIL_PREFIX,
    EXTENSION_PREFIX,
    SIGNAL_PREFIX,
    WEIGHT_PREFIX,
    shipped_weight,
)

Row = Mapping[str, Any]

_MOST_REASONS, _MOST_EVENTS = 6, 4
_LEAST_POINTS = 0.4
_FEW_TRANSACTIONS = 30
# The reader asked for these, or will want them whatever they weigh.
_ALWAYS_TOLD = ("watch", "admin")
_EVENTS = ("gain", "drain", "reserves", "mint", "loan", "size", "cycles")
# These name nothing in the transaction.
_VAGUE = ("novelty", "surprise")
_LOG_FIELDS = ("address", "topic1", "topic2", "topic3")


def points(row: Row) -> dict[str, float]:
    """What each signal that fired added to the evidence, largest first."""
    found = {}
    for column, strength in row.items():
        if column.startswith(SIGNAL_PREFIX) and strength and strength > 0:
            name = column.removeprefix(SIGNAL_PREFIX)
            weight = row.get(WEIGHT_PREFIX + name)
            found[name] = strength * (shipped_weight(name) if weight is None else weight)
    ranked = sorted(found.items(), key=lambda item: (-item[1], item[0]))
    return {name: added for name, added in ranked if added > 0}


def shares(row: Row) -> dict[str, float]:
    """Each signal's part of the evidence, largest first. They sum to 1 unless there are none.

    >>> shares({"signal_watch": 1.0, "signal_episode": 1.0, "signal_loan": 0.0})
    {'watch': 0.8, 'episode': 0.2}
    """
    added = points(row)
    total = sum(added.values())
    return {name: part / total for name, part in added.items()}


def reasons(row: Row, logs: Sequence[Row], names: Names) -> list[str]:
    """Plain words for the weightiest signals: what happened, then who did it. Never empty."""
    added = points(row)
    weighty = [name for name in added if added[name] >= _LEAST_POINTS and name not in _ALWAYS_TOLD]
    # The largest move is often one that another reason tells of.
    events = sorted((name for name in weighty if name in _EVENTS), key=lambda name: name == "size")
    rest = sorted((name for name in weighty if name not in _EVENTS), key=_VAGUE.__contains__)
    told = [*(name for name in _ALWAYS_TOLD if name in added), *events[:_MOST_EVENTS], *rest]
    words = {name: reason(name, row, logs, names) for name in told}
    if "fresh" in words and "newcomer" in words:
        words["fresh"] += f"; {words.pop('newcomer')}"
    return list(words.values())[:_MOST_REASONS] or ["nothing stands out"]


def reason(signal: str, row: Row, logs: Sequence[Row], names: Names) -> str:
    """One signal that fired, in plain words."""
    if signal not in WORDINGS:
        return f"flagged by the extension signal {signal.removeprefix(EXTENSION_PREFIX)}"
    try:
        return WORDINGS[signal](_Fired(signal, row, logs, names))
    except (LookupError, TypeError, ValueError):
        # A row keeps its score when a reorg mines it again, perhaps with other logs.
        return f"raised by the {signal.replace('_', ' ')} signal"


@dataclass(frozen=True)
class _Fired:
    """One signal on one row."""

    signal: str
    row: Row
    logs: Sequence[Row]
    names: Names

    @property
    def strength(self) -> float:
        return float(self.row[SIGNAL_PREFIX + self.signal])

    @property
    def failed(self) -> bool:
        return self.row.get("status") == 0

    def sent(self) -> str:
        value = self.amount(None, int(self.row["value"]))
        return f"tried to send {value}" if self.failed else f"sent {value}"

    def deploys(self, what: str) -> str:
        return f"tried to deploy {what}" if self.failed else f"deploys {what}"

    def detail(self, key: str) -> float:
        return float(self.row[f"{DETAIL_PREFIX}{self.signal}_{key}"])

    def log(self) -> Row:
        return self.logs[int(self.detail("log"))]

    def topic(self) -> tuple[Row, str]:
        """The log that the `topic` detail points into, and the address at that place."""
        log, field = divmod(int(self.detail("topic")), len(_LOG_FIELDS))
        return self.logs[log], "0x" + self.logs[log][_LOG_FIELDS[field]][-40:]

    def address(self, address: str) -> str:
        return self.names.address(self.row["chain_id"], address)

    def amount(self, token: str | None, amount: float) -> str:
        return self.names.amount(self.row["chain_id"], token, amount)

    def moved(self, log: Row) -> str:
        return self.amount(log["address"], int(log["data"][:66], 16))

    def net(self, log: Row) -> str:
        """The `bits` detail is rounded; where it is one log's amount, say that exactly."""
        net, logged = 2 ** self.detail("bits"), int(log["data"][:66], 16)
        if abs(net - logged) < 0.03 * net:
            return self.moved(log)
        return f"about {self.amount(log['address'], float(f'{net:.1e}'))}"


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def _heuristic(fired: _Fired) -> str:
    row, parts = fired.row, []
    if int(row.get("value") or 0) > 100 * 10**18:
        parts.append(fired.sent())
    if (row.get("gas_used") or 0) > 100_000:
        parts.append(f"used {rounded_units(row['gas_used'], 0)} gas")
    if row.get("input") and 3 * (1 + len(row["input"]) / 64) < len(fired.logs) + 2:
        size = _counted(len(row["input"]) // 2 - 1, "byte")
        parts.append(f"made {_counted(len(fired.logs), 'log')} from {size} of input")
    listed = [", ".join(parts[:-1]), *parts[-1:]]
    return " and ".join(filter(None, listed)) or "did much work for its input"


def _surprise(fired: _Fired) -> str:
    if fired.detail("of_value"):
        return f"{fired.sent()}, far more than its protocol gets"
    return "used far more gas than is usual for its protocol"


def _prediction(fired: _Fired) -> str:
    made = _counted(len(fired.logs), "log")
    return f"made {made} where this function usually makes {fired.detail('logs'):,.0f}"


def _novelty(fired: _Fired) -> str:
    if fired.strength > 0.55:
        return "behaves like nothing seen before"
    # The strength does not say whether every part is known, so the words must not.
    return "a combination of steps not seen before"


def _episode(fired: _Fired) -> str:
    if fired.strength > 0.25:
        return "resembles a transaction marked important"
    return "resembles a remembered episode"


def _size(fired: _Fired) -> str:
    times = rounded_units(float(f"{2 ** fired.detail('doublings'):.1e}"), 0)
    return f"moved {fired.moved(fired.log())}, {times}× the usual amount"


def _gain(fired: _Fired) -> str:
    return f"the sender's side gained {fired.net(fired.log())} and paid no token for it"


def _drain(fired: _Fired) -> str:
    log, holder = fired.topic()
    return f"{fired.address(holder)} lost {fired.net(log)} and got no token back"


def _reserves(fired: _Fired) -> str:
    pool = fired.address(fired.log()["address"])
    return f"took {min(fired.detail('percent'), 99):.0f}% of a reserve of the pool {pool}"


def _mint(fired: _Fired) -> str:
    return f"minted {fired.moved(fired.log())}, far more than that token usually moves"


def _loan(fired: _Fired) -> str:
    lender, lent = "0x" + fired.log()["topic1"][-40:], fired.moved(fired.log())
    if int(lender, 16) == 0:
        return f"{lent} was minted and burned again, as in a flash loan"
    return f"flash loan: {lent} left {fired.address(lender)} and came back"


def _cycles(fired: _Fired) -> str:
    parts = []
    if trips := fired.detail("round_trips"):
        parts.append(f"tokens went there and back on {_counted(trips, 'route')}")
    if (repeats := fired.detail("repeats")) > 2 or not trips:
        parts.append(f"one token went the same way {repeats:,.0f} times")
    return "; ".join(parts)


def _newcomer(fired: _Fired) -> str:
    if not fired.row["nonce"]:
        return "the sender's first transaction"
    sent = _counted(fired.row["nonce"], "transaction")
    if fired.row["nonce"] <= _FEW_TRANSACTIONS:
        return f"the sender had sent only {sent}"
    return f"the sender is little used ({sent})"


def _fresh(fired: _Fired) -> str:
    if fired.row["to_address"] is None:
        return fired.deploys("a new contract")
    callee, calls = fired.address(fired.row["to_address"]), fired.detail("calls")
    if calls == 0:
        return f"the first call seen to {callee}"
    if calls < 50:
        return f"only {_counted(calls, 'earlier call')} seen to {callee}"
    return f"calls a function of {callee} that is seldom used"


def _own_contract(fired: _Fired) -> str:
    if fired.row["to_address"] is None:
        return "a new contract acted on others while it was being deployed"
    ago = _counted(fired.detail("ago"), "transaction")
    return f"calls a contract that the sender itself deployed {ago} earlier"


def _admin(fired: _Fired) -> str:
    log = fired.log()
    return f"{ADMIN_EVENTS[event_key(log['topic0'])]} {fired.address(log['address'])}"


def _burst(fired: _Fired) -> str:
    callee = fired.address(fired.row["to_address"])
    return f"{callee} is being called {fired.detail('times'):,.0f}× as often as usual"


def _watch(fired: _Fired) -> str:
    place = fired.detail("topic")
    if place == -1:
        return f"sent by the watched address {fired.address(fired.row['from_address'])}"
    if place == -2 and fired.row["to_address"] is None:
        return fired.deploys("a watched address")
    address = fired.row["to_address"] if place == -2 else fired.topic()[1]
    return f"touches the watched address {fired.address(address)}"


WORDINGS: dict[str, Callable[[_Fired], str]] = {
    "heuristic": _heuristic,
    "surprise": _surprise,
    "prediction": _prediction,
    "novelty": _novelty,
    "episode": _episode,
    "size": _size,
    "gain": _gain,
    "drain": _drain,
    "reserves": _reserves,
    "mint": _mint,
    "loan": _loan,
    "cycles": _cycles,
    "newcomer": _newcomer,
    "fresh": _fresh,
    "own_contract": _own_contract,
    "admin": _admin,
    "burst": _burst,
    "watch": _watch,
}
