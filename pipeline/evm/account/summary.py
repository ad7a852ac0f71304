"""One true sentence for a transaction.

The stored kind chooses what to say. Every party and figure comes from the exact transfers, and
where they do not bear the kind out, the sentence tells of the transfers alone.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.evm.account.loans import flash_loans
from pipeline.evm.account.outcome import Changes, Outcome, Party, Stake, signed
from pipeline.evm.account.phrases import Phrases, counted, listed
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.control import DELEGATED, ControlChange, control_changes_of
from pipeline.evm.events import topic
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names
from pipeline.evm.names.units import told_apart
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset

_MOST_CHANGES, _MOST_MEMBERS = 2, 2
# A trader keeps at least this part of what it bought.
_KEPT = 0.1
_POOLING = ("add_liquidity", "remove_liquidity", "shared_mint", "position")
_UNLIMITED = 2**128
_APPROVAL = topic("Approval(address,address,uint256)")


@dataclass(frozen=True)
class Account:
    kind: str | None  # None for a row stored before kinds were
    summary: str
    winners: list[Party]  # the largest first
    losers: list[Party]


def account_of(stored: Transaction, names: Names) -> Account:
    outcome = Outcome(stored, names.chain(stored.row["chain_id"]))
    summary = told_apart(lambda: _sentence(Phrases(outcome, names)))
    winners, losers = ([s.party() for s in side] for side in (outcome.winners, outcome.losers))
    return Account(outcome.kind, summary, winners, losers)


def _sentence(say: Phrases) -> str:
    kind = Kind.FAILED if say.row["status"] == 0 else say.outcome.kind
    # Foreign code may have rewritten a wallet, whatever else the transaction did.
    if kind != Kind.UNEXPLAINED_GAIN and any(change.did == DELEGATED for change in _changes(say)):
        kind = Kind.CONTROL
    words = _WORDINGS.get(kind or "", _moved)(say) or _moved(say) or _called(say)
    # A name keeps its own spelling; only Golem's words start a sentence with a capital.
    return (words[0].upper() + words[1:] if words.startswith(("the ", "a ")) else words) + "."


def _actor(say: Phrases) -> str:
    return say.name(say.outcome.actor)


def _side(say: Phrases) -> str:
    """Name the actor's side, so that one address is not said to pay what another did."""
    return say.name(say.outcome.holder) + " and its side" * (len(say.outcome.members) > 1)


def _venue(say: Phrases, *roles: str) -> str:
    """The contract that logged the action, else the callee."""
    logs = say.logs(*roles)
    return say.name(logs[0]["address"] if logs else say.row["to_address"])


def _call(say: Phrases) -> str:
    callee, function = say.row["to_address"], say.outcome.stored.function(say.names)
    if say.outcome.chain.creates(callee, say.row["tx_type"]):
        return f"deployment of {say.name(say.row['contract_address'])}"
    if callee is None:
        return "batch of calls"
    return f"call to {say.name(callee)}" + (f" ({function})" if function else "")


def _failed(say: Phrases) -> str:
    minted = say.exchange(say.outcome.own)
    rest = f"it {minted} from its deposit" if minted else "nothing moved"
    return f"the {_call(say)} by {_actor(say)} failed, and {rest}"


def _called(say: Phrases) -> str:
    if say.row["log_count"] is None:
        return f"{_actor(say)} made a {_call(say)}, whose logs are unknown"
    seen = (
        "no balance changed, fees aside"
        if say.outcome.stored.calls
        else "its logs show no balance change"
    )
    return f"{_actor(say)} made a {_call(say)}, and {seen}"


def _moved(say: Phrases) -> str | None:
    """Tell of the transfers, with no claim about their cause."""
    outcome = say.outcome
    payers, receivers = _own_payers(outcome), outcome.winners
    if signed(outcome.own, 1) and signed(outcome.own, -1):
        return f"{_side(say)} {say.exchange(outcome.own)} in a {_call(say)}"
    if len(payers) == 1 and len(receivers) == 1:
        (payer,), (receiver,) = payers, receivers
        if payer.changes == {asset: -amount for asset, amount in receiver.changes.items()}:
            amount = say.worth(receiver.changes)
            return f"{say.party(payer.address)} sent {amount} to {say.party(receiver.address)}"
    sides = ((payers, "paid", -1), (receivers, "received", 1))
    told = [say.group(stakes, verb, sign) for stakes, verb, sign in sides if stakes]
    if not told and outcome.net:
        largest = _largest_trader(say)
        return f"{say.party(largest)} {say.exchange(outcome.net[largest])} in a {_call(say)}"
    return ", and ".join(told) + _supply(say) if told else _within_the_side(say)


def _own_payers(outcome: Outcome) -> list[Stake]:
    """Without a trace, a router that wraps the coin it was handed seems to pay it itself."""
    if outcome.stored.calls:
        return outcome.losers
    wrappers = {one.receiver for one in outcome.transfers if one.kind == "wrap"} - outcome.side
    sure = [s for s in outcome.losers if s.address not in wrappers or {*s.changes} != {Asset(None)}]
    return sure or outcome.losers


def _within_the_side(say: Phrases) -> str | None:
    """What passes between the actor and its own contracts nets to nothing, yet it has moved."""
    told = [f"{say.party(who)} {say.exchange(own)}" for who, own in say.outcome.members.items()]
    if len(told) > _MOST_MEMBERS:
        return f"assets moved among {len(told):,} addresses on the side of {_actor(say)}"
    return f"{listed(told)}, all on the actor's side" if told else None


def _supply(say: Phrases) -> str:
    """Say so where what was gained came from nobody, or what was paid went to nobody."""
    outcome = say.outcome
    if outcome.winners and not outcome.losers:
        minted = {one.asset(outcome.chain) for one in outcome.transfers if one.kind == "mint"}
        return ", newly minted" * (set(outcome.winners[0].changes) <= minted)
    if outcome.losers and not outcome.winners:
        burned = {one.asset(outcome.chain) for one in outcome.transfers if one.kind == "burn"}
        return ", which was burned" * (set(outcome.losers[0].changes) <= burned)
    return ""


def _gain(say: Phrases) -> str | None:
    outcome = say.outcome
    # A pool that was traded with at a bad price gains too, but it is not the story.
    takers = [
        s for s in outcome.winners if s.address == outcome.holder or not signed(s.changes, -1)
    ]
    # Nor has a pool gained that only seems to take, because what it paid in coin left no log.
    pools = {log["address"] for log in say.logs("swap")} - outcome.side
    if takers and takers[0].address in pools and not outcome.stored.calls:
        unseen = f"what {say.party(takers[0].address)} paid in its swap is unseen"
        if not (takers := [s for s in takers if s.address == outcome.holder]):
            return f"{_moved(say)}, using {listed(_means(say, ''))}; {unseen}"
    if not takers:
        return None
    means, bare = _means(say, takers[0].address), is_bare_payout(say)
    lost, gained = ("paid out", "received") if bare else ("lost", "gained")
    sides = ((outcome.losers, lost, -1), (takers, gained, 1))
    told = [say.group(stakes, verb, sign) for stakes, verb, sign in sides if stakes]
    how = f", using {listed(means)}" if means else f", in a {_call(say)}"
    return ", and ".join(told) + _supply(say) + how + "; Golem cannot tell if it was owed" * bare


def is_bare_payout(say: Phrases) -> bool:
    """One party's bare payout looks the same whether it is a theft or a withdrawal."""
    losers = say.outcome.losers
    alone = len(losers) == 1 and not signed(losers[0].changes, 1)
    return alone and not _means(say, say.outcome.holder)


def _means(say: Phrases, winner: str) -> list[str]:
    outcome, means = say.outcome, []
    if loans := flash_loans(outcome):
        largest = max(
            loans, key=lambda one: outcome.prices.usd(one.asset(outcome.chain), one.amount) or 0
        )
        amount = say.names.amount(outcome.chain.id, largest.token, largest.amount)
        source = "a flash mint of" if largest.payer == ZERO_ADDRESS else "a flash loan of"
        means.append(
            f"{source} {amount}"
            if len(loans) == 1
            else f"{len(loans)} flash loans (one of {amount})"
        )
    if swaps := len(say.logs("swap")):
        means.append(counted(swaps, "swap"))
    if say.logs("borrow"):
        means.append("borrowing")
    if changes := [one for one in _changes(say) if one.contract not in outcome.side]:
        means.append(f"a change of control over {say.name(changes[0].contract)}")
    if any(actor.contracts for actor in outcome.actors):
        means.append(
            "a contract of its own" if winner == outcome.holder else "the actor's own contract"
        )
    return means


def _changes(say: Phrases) -> list[ControlChange]:
    """The changes of control, those to a contract that is only being set up last."""
    new = {log["address"] for log in say.logs("set_up")} | say.outcome.side - {say.outcome.actor}
    changes = control_changes_of(say.outcome.stored, say.names)
    return sorted(changes, key=lambda change: change.contract in new)


def _control(say: Phrases) -> str | None:
    if not (changes := _changes(say)):
        return None
    told = [change_text(say, change) for change in changes[:_MOST_CHANGES]]
    if len(changes) > _MOST_CHANGES:
        told.append(f"made {counted(len(changes) - _MOST_CHANGES, 'more change')} of control")
    moved = _moved(say)
    return f"a transaction from {_actor(say)} {listed(told)}" + (f"; {moved}" if moved else "")


def change_text(say: Phrases, change: ControlChange) -> str:
    contract = say.party(change.contract)
    if change.did == DELEGATED:
        return f"had {contract} delegatecall {say.name(change.party)}, which is no known library"
    if change.party is None:
        return f"{change.did} {contract}"
    party = "itself" if change.party == say.outcome.actor else say.name(change.party)
    if change.did.startswith(("changed", "upgraded", "asked")):
        return f"{change.did} {contract} to {party}"
    return f"{change.did} {contract} ({party})"


def _largest_trader(say: Phrases) -> str:
    """The actor if anything changed for it; else the party that paid the most and is no pool."""
    outcome = say.outcome
    pools = {log["address"] for log in say.logs("swap")}

    def rank(address: str) -> tuple[bool, bool, float]:
        paid = signed(outcome.net[address], -1)
        usd = abs(outcome.prices.total(paid).usd or 0)
        return address == outcome.holder, bool(paid) and address not in pools, usd

    return max(outcome.net, key=rank)


def _swap(say: Phrases) -> str | None:
    outcome = say.outcome
    if not outcome.net:
        return None
    trader = _largest_trader(say)
    paid, received = (signed(outcome.net[trader], sign) for sign in (-1, 1))
    if not paid or any(log["address"] == trader for log in say.logs("swap")):
        return None
    if received and _is_left_over(outcome, trader, received):
        return f"{say.name(trader)} {say.exchange(outcome.net[trader])}, net, in a {_call(say)}"
    if received:
        return f"{say.name(trader)} swapped {say.worth(paid)} for {say.worth(received)}"
    # What a third party's payment bought is in doubt where others gain by it too.
    kept = signed(outcome.net.get(say.row["to_address"], {}), 1)
    doubt = trader != outcome.holder and (outcome.winners[1:] or kept)
    takers = (one for one in outcome.winners if not set(one.changes) & set(paid))
    traced = bool(outcome.stored.calls)
    if not doubt and (taker := next(takers, None)):
        # A router unwraps, and only a trace shows it handing the coin on.
        unseen = not traced and Asset(None) in taker.changes and say.logs("unwrap")
        where = "last seen at" if unseen else "paid to"
        swapped = f"swapped {say.worth(paid)} for {say.worth(taker.changes)}"
        # A taker that logs may be one more pool, which paid for its tokens in coin.
        if traced or unseen or all(log["address"] != taker.address for log in outcome.stored.logs):
            return f"{say.name(trader)} {swapped}, {where} {say.name(taker.address)}"
    net = ", net," * (traced or Asset(None) not in paid)  # coin may have come back unseen
    payment = f"{say.name(trader)} paid {say.worth(paid)}{net} in a {_call(say)}"
    return f"{payment} that made a swap; what it got for that is unseen"


def _is_left_over(outcome: Outcome, trader: str, received: Changes) -> bool:
    """Whether the trader passed on nearly all of what it is left with."""
    came: Counter[Asset] = Counter()
    for one in outcome.transfers:
        if one.receiver == trader and one.kind == "transfer":
            came[one.asset(outcome.chain)] += one.amount
    return all(amount < _KEPT * came[asset] for asset, amount in received.items())


def _bot(did: Callable[[Phrases], str]) -> Callable[[Phrases], str]:
    def wording(say: Phrases) -> str:
        own, who = say.outcome.own, say.name(say.outcome.holder)
        if not own:
            moved = _moved(say)
            return f"{who} {did(say)}" + (f"; {moved}" if moved else "")
        result = say.exchange(own) if signed(own, -1) else f"gained {say.worth(own)}"
        return f"{who} {did(say)}; it {result}"

    return wording


def _ring(say: Phrases) -> str:
    swaps, outcome = say.logs("swap"), say.outcome
    known = {outcome.holder, *(log["address"] for log in swaps)}
    # A pool whose event Golem does not know still shows as a party that gave and got.
    more = any(signed(c, 1) and signed(c, -1) for who, c in outcome.net.items() if who not in known)
    over = f" over {'at least ' * more}{len(swaps):,} swaps"
    return "made an arbitrage" + over * (len(swaps) > 1)


def _without_receipts(say: Phrases, changes: Changes) -> Changes:
    """Leave out shares and debt tokens, unless nothing else changed."""
    real = {asset: amount for asset, amount in changes.items() if asset not in say.outcome.issued}
    return real or changes


def _at(what: str, *roles: str) -> Callable[[Phrases], str | None]:
    def wording(say: Phrases) -> str | None:
        # With no event to name the venue, the callee may be only the way to it.
        way = "at" if say.logs(*roles) else "through"
        outcome, where = say.outcome, f"{what} {way} {_venue(say, *roles)}"
        # Where value went one way only, the reader wants both of its ends.
        if outcome.own and not (outcome.losers and outcome.winners):
            return f"{_side(say)} {say.exchange(outcome.own)}, {where}"
        moved = _moved(say)
        return f"{moved}, {where}" if moved else None

    return wording


def _liquidity(say: Phrases) -> str | None:
    """Only an event shows that there is a pool or a vault, and which."""
    if not say.logs(*_POOLING):
        return None
    swaps = len(say.logs("swap"))
    what = f"in {counted(swaps, 'swap')} and " if swaps else "in "
    return _at(what + "a change of liquidity", *_POOLING)(say)


def _lending(say: Phrases) -> str | None:
    outcome = say.outcome
    verbs = {
        "borrow": ("borrowed", "from", 1),
        "lend": ("supplied", "to", -1),
        "repay": ("repaid", "to", -1),
    }
    roles = [role for role in verbs if say.logs(role)]
    own = _without_receipts(say, outcome.own)
    if len(roles) == 1 and own:
        verb, preposition, sign = verbs[roles[0]]
        if signed(own, sign) == own:
            who, venue = say.name(outcome.holder), _venue(say, *roles)
            return f"{who} {verb} {say.worth(own)} {preposition} {venue}"
    return _at("in lending", *verbs)(say)


def _wrap(say: Phrases) -> str | None:
    wraps = [one for one in say.outcome.transfers if one.kind in ("wrap", "unwrap")]
    if len(wraps) != 1:
        return None
    (one,) = wraps
    holder = one.receiver if one.kind == "wrap" else one.payer
    return f"{say.name(holder)} {one.kind}ped {say.worth({Asset(None): one.amount})}"


def _approval(say: Phrases) -> str | None:
    logs = [log for log in say.logs("approval") if log["topic2"]]
    if len(logs) != 1:
        return f"{_actor(say)} set {len(logs):,} allowances" if logs else None
    (log,) = logs
    owner, spender = (say.name("0x" + log[key][-40:]) for key in ("topic1", "topic2"))
    token, amount = say.name(log["address"]), int(log["data"][2:66] or "0", 16)
    if log["topic3"]:
        return f"{owner} approved {spender} for one NFT of {token}"
    if not amount:
        return f"{owner} revoked the allowance of {spender} for {token}"
    if log["topic0"] != _APPROVAL or amount >= _UNLIMITED:
        return f"{owner} allowed {spender} to spend all its {token}"
    allowed = say.names.amount(say.outcome.chain.id, log["address"], amount)
    return f"{owner} allowed {spender} to spend {allowed}"


def _deployment(say: Phrases) -> str | None:
    row, moved = say.row, _moved(say)
    if say.outcome.chain.creates(row["to_address"], row["tx_type"]):
        did = f"deployed {say.name(row['contract_address'])}"
    elif say.logs("new_pool"):
        did = f"opened a pool at {_venue(say, 'new_pool')}"
    elif made := [
        c for c in say.outcome.stored.calls if c["call_type"] == "CREATE" and not c["reverted"]
    ]:
        what = counted(len(made), "contract") if made[1:] else say.name(made[0]["to_address"])
        did = f"deployed {what} through {say.name(row['to_address'])}"
    else:
        return None
    return f"{_actor(say)} {did}" + (f"; {moved}" if moved else "")


def _poisoning(say: Phrases) -> str:
    transfers = counted(max(len(say.outcome.transfers), 1), "transfer")
    return (
        f"{_actor(say)} made {transfers} that may plant a look-alike address in someone's history"
    )


_WORDINGS: dict[str, Callable[[Phrases], str | None]] = {
    Kind.FAILED: _failed,
    Kind.UNEXPLAINED_GAIN: _gain,
    Kind.CONTROL: _control,
    Kind.SWAP: _swap,
    Kind.ARBITRAGE: _bot(_ring),
    Kind.SANDWICH: _bot(lambda _: "traded around another's swap in this block"),
    Kind.LIQUIDATION: _bot(lambda say: f"liquidated a debt at {_venue(say, 'liquidation')}"),
    Kind.LENDING: _lending,
    Kind.LIQUIDITY: _liquidity,
    Kind.STAKING: _at("in staking"),
    Kind.BRIDGE: _at("in bridging"),
    Kind.WRAP: _wrap,
    Kind.APPROVAL: _approval,
    Kind.LAUNCH: _deployment,
    Kind.DEPLOYMENT: _deployment,
    Kind.POISONING: _poisoning,
}
