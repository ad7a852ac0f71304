"""Why a stored transaction scored as it did. Needs only its row, logs and calls, and no numba."""

from collections.abc import Callable, Sequence

from pipeline.evm.account.phrases import counted, listed
from pipeline.evm.actors import bundled_actors
from pipeline.evm.control import DELEGATED, control_changes_of
from pipeline.evm.events import control_changes
from pipeline.evm.facts.keys import FIRST_CALL_PLACE
from pipeline.evm.names import Names, rounded_units
from pipeline.evm.names.units import told_apart
from pipeline.learning.triage.fired import Fired, Row
from pipeline.learning.triage.money_reasons import MONEY
from pipeline.learning.triage.weights import (
    CASE_COLUMNS,
    EXTENSION_PREFIX,
    SIGNAL_PREFIX,
    weight_in,
)

_MOST_REASONS, _MOST_EVENTS = 6, 4
_LEAST_POINTS = 0.4
_FEW_TRANSACTIONS = 30
# The reader asked for these, or will want them whatever they weigh.
_ALWAYS_TOLD = ("watch", "copycat", "foreign_code", "takeover", "admin")
_EVENTS = (*MONEY, "reentry", "cycles")
# Another reason often tells of the largest transfer, and the summary of an unexplained gain.
_LAST_EVENTS = ("size", "unexplained")
# These name nothing in the transaction.
_VAGUE = ("novelty", "surprise")


def points(row: Row) -> dict[str, float]:
    """What each signal that fired added to the evidence, largest first."""
    found = {}
    for column, strength in row.items():
        if column.startswith(SIGNAL_PREFIX) and strength and strength > 0:
            name = column.removeprefix(SIGNAL_PREFIX)
            found[name] = strength * weight_in(row, name)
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


def reasons(row: Row, logs: Sequence[Row], names: Names, calls: Sequence[Row] = ()) -> list[str]:
    """Plain words for the weightiest signals: what happened, then who did it. Never empty."""
    added = points(row)
    weighty = [name for name in added if added[name] >= _LEAST_POINTS and name not in _ALWAYS_TOLD]
    events = sorted((name for name in weighty if name in _EVENTS), key=_LAST_EVENTS.__contains__)
    rest = sorted((name for name in weighty if name not in _EVENTS), key=_VAGUE.__contains__)
    told = [*(name for name in _ALWAYS_TOLD if name in added), *events, *rest]
    words = told_apart(lambda: {name: reason(name, row, logs, names, calls) for name in told})
    spare = [name for name in events if words[name]][_MOST_EVENTS:]
    words = {name: text for name, text in words.items() if text and name not in spare}
    if "fresh" in words and "newcomer" in words:
        words["fresh"] += f"; {words.pop('newcomer')}"
    return list(words.values())[:_MOST_REASONS] or ["nothing stands out"]


def reason(
    signal: str, row: Row, logs: Sequence[Row], names: Names, calls: Sequence[Row] = ()
) -> str:
    """One signal that fired, in plain words; none if the exact transfers do not bear it out."""
    if signal not in WORDINGS:
        return f"flagged by the extension signal {signal.removeprefix(EXTENSION_PREFIX)}"
    try:
        return WORDINGS[signal](Fired(signal, row, logs, calls, names))
    except (LookupError, TypeError, ValueError):
        # A row keeps its score when a reorg mines it again, perhaps with other logs.
        return f"raised by the {signal.replace('_', ' ')} signal"


def _heuristic(fired: Fired) -> str:
    row, parts = fired.row, []
    if int(row.get("value") or 0) > 100 * 10**18:
        parts.append(fired.sent())
    if (row.get("gas_used") or 0) > 100_000:
        parts.append(f"used {rounded_units(row['gas_used'], 0)} gas")
    if row.get("input") and 3 * (1 + len(row["input"]) / 64) < len(fired.logs) + 2:
        size = counted(len(row["input"]) // 2 - 1, "byte")
        parts.append(f"made {counted(len(fired.logs), 'log')} from {size} of input")
    return listed(parts) or "did much work for its input"


def _surprise(fired: Fired) -> str:
    if fired.detail("of_value"):
        return f"{fired.sent()}, far more than its protocol gets"
    return "used far more gas than is usual for its protocol"


def _prediction(fired: Fired) -> str:
    made = counted(len(fired.logs), "log")
    return f"made {made} where this function usually makes {fired.detail('logs'):,.0f}"


def _novelty(fired: Fired) -> str:
    if fired.strength > 0.55:
        return "behaves like nothing seen before"
    # The strength does not say whether every part is known, so the words must not.
    return "a combination of steps not seen before"


def _copycat(fired: Fired) -> str:
    prefix = "0x" + "".join(f"{int(fired.row[column]):06x}" for column in CASE_COLUMNS)
    verb = "repeats the steps of" if fired.strength == 1 else "resembles"
    if fired.row["hash"].startswith(prefix):  # an heir has met the case itself
        verb = "is"
    return f"{verb} {fired.names.case(prefix)}"


def _episode(fired: Fired) -> str:
    if fired.row.get("signal_copycat"):
        return ""
    if fired.strength > 0.25:
        return "resembles a transaction marked important"
    return "resembles a remembered episode"


def _cycles(fired: Fired) -> str:
    parts = []
    if trips := int(fired.detail("round_trips")):
        parts.append(f"tokens went there and back on {counted(trips, 'route')}")
    if (repeats := fired.detail("repeats")) > 2 or not trips:
        parts.append(f"one token went the same way {repeats:,.0f} times")
    return "; ".join(parts)


def _newcomer(fired: Fired) -> str:
    if accounts := bundled_actors(fired.stored, fired.chain):
        actor = accounts[0]
        if actor.nonce is None:
            raise LookupError("the account's operations are not counted")
        account = f"the account {fired.address(actor.address)}"
        return f"{account} had sent {counted(actor.nonce, 'operation')}"
    if not fired.row["nonce"]:
        return "the sender's first transaction"
    sent = counted(fired.row["nonce"], "transaction")
    if fired.row["nonce"] <= _FEW_TRANSACTIONS:
        return f"the sender had sent only {sent}"
    return f"the sender is little used ({sent})"


def _fresh(fired: Fired) -> str:
    if fired.row.get("signal_own_contract") and bundled_actors(fired.stored, fired.chain):
        return "acts through a new smart account"
    if fired.chain.creates(fired.row["to_address"], fired.row["tx_type"]):
        return fired.deploys("a new contract")
    # The count is one contract's, and a protocol's name stands for many.
    callee, calls = fired.say.party(fired.row["to_address"]), int(fired.detail("calls"))
    if calls == 0:
        return f"the first call seen to {callee}"
    if calls < 50:
        return f"only {counted(calls, 'earlier call')} seen to {callee}"
    return f"calls a function of {callee} that is seldom used"


def _own_contract(fired: Fired) -> str:
    if accounts := bundled_actors(fired.stored, fired.chain):
        account = fired.address(accounts[0].address)
        return f"the new smart account {account} was paid by a party that logged nothing"
    if fired.row["to_address"] is None:
        return "a new contract acted on others while it was being deployed"
    if fired.detail("ago") < 0:
        return "a contract that was made inside the call paid tokens to others"
    if fired.chain.creation == "zksync":  # its deployments are counted apart from transactions
        return "calls a contract that the sender itself deployed"
    ago = counted(int(fired.detail("ago")), "transaction")
    return f"calls a contract that the sender itself deployed {ago} earlier"


def _admin(fired: Fired) -> str:
    if fired.detail("log") < 0:
        return "asks to change an account's code, by an EIP-7702 delegation"
    if fired.row.get("signal_takeover") and fired.row["detail_takeover_place"] == fired.detail(
        "log"
    ):
        return ""
    log = fired.log()
    contract, made = fired.address(log["address"]), ("CREATE", "CREATE2")
    # A new proxy logs its first code as an upgrade.
    if any(c["call_type"] in made and c["to_address"] == log["address"] for c in fired.calls):
        return f"set up the new contract {contract}"
    return f"{control_changes()[log['topic0']]} {contract}"


def _takeover(fired: Fired) -> str:
    place = int(fired.detail("place"))
    if place < 0:
        call = fired.calls[FIRST_CALL_PLACE - place]
        host, code = fired.address(call["from_address"]), fired.address(call["to_address"])
        return f"{host} ran the code of {code}, which the sender called or made, as its own"
    log = fired.logs[place]
    what = "a role in" if log["topic3"] else "the ownership of"
    party = "0x" + log["topic2"][-40:]
    who = "the sender itself" if party == fired.row["from_address"] else fired.address(party)
    return f"{who} was given {what} {fired.address(log['address'])}"


def _foreign_code(fired: Fired) -> str:
    runs = [c for c in control_changes_of(fired.stored, fired.names) if c.did == DELEGATED]
    safe, _, code = runs[int(fired.detail("change"))]
    made = "made" if fired.calls or fired.row["status"] else "was asked to make"
    return (
        f"the Safe {fired.address(safe)} {made} a delegatecall to {fired.address(code or '')}, "
        "which is none of Safe's libraries"
    )


def _reentry(fired: Fired) -> str:
    contract = fired.address(fired.calls[int(fired.detail("call"))]["to_address"])
    return f"{contract} was called again before an earlier call to it had ended"


def _burst(fired: Fired) -> str:
    callee = fired.address(fired.row["to_address"])
    return f"{callee} is being called {fired.detail('times'):,.0f}× as often as usual"


def _watch(fired: Fired) -> str:
    place = fired.detail("topic")
    if place == -1:
        return f"sent by the watched address {fired.address(fired.row['from_address'])}"
    if place == -2 and fired.row["to_address"] is None:
        return fired.deploys("a watched address")
    address = fired.row["to_address"] if place == -2 else fired.topic()[1]
    return f"touches the watched address {fired.address(address)}"


WORDINGS: dict[str, Callable[[Fired], str]] = {
    **MONEY,
    "takeover": _takeover,
    "foreign_code": _foreign_code,
    "reentry": _reentry,
    "heuristic": _heuristic,
    "surprise": _surprise,
    "prediction": _prediction,
    "novelty": _novelty,
    "episode": _episode,
    "copycat": _copycat,
    "cycles": _cycles,
    "newcomer": _newcomer,
    "fresh": _fresh,
    "own_contract": _own_contract,
    "admin": _admin,
    "burst": _burst,
    "watch": _watch,
}
