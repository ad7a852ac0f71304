"""The reasons that tell of money.

Signals work on a fast sketch of the transfers. Here the exact outcome has the last word: only an
unexplained gain has winners and victims, and a reason that it does not bear out is left empty.
"""

from collections.abc import Callable
from dataclasses import replace

from pipeline.evm.account.loans import flash_loans
from pipeline.evm.account.summary import is_bare_payout
from pipeline.evm.actors import made_by
from pipeline.evm.dollars import usd_text
from pipeline.evm.kinds import Kind
from pipeline.evm.names import rounded_units
from pipeline.learning.triage.fired import Fired


def _size(fired: Fired) -> str:
    if fired.detail("doublings") < 1:
        return f"moved {fired.moved()}"
    times = rounded_units(float(f"{2 ** fired.detail('doublings'):.1e}"), 0)
    return f"moved {fired.moved()}, {times}× the usual amount"


def _gain(fired: Fired) -> str:
    actors, callee = fired.actors(), fired.row["to_address"]
    sides = [[actor.address, *actor.contracts] for actor in actors]
    if actors[0].bundled:
        sides += [[actor.address] for actor in actors]
    elif callee:
        # Scoring takes a new and silent callee to act for the sender, and what that makes too.
        sides += [[*sides[0], callee, *made_by({callee}, fired.stored)], [*sides[0], callee]]
    side, gain, free = fired.net(sides, fired.transfer().asset(fired.chain), 1)
    if actors[0].bundled:
        who = f"the account {fired.address(side[0])}"
    elif actors[0].side.issuperset(side):
        who = "the sender's side"
    else:
        who = "the sender, with the contract that it called,"
    if not fired.suspect:
        return f"{who} received {gain}"
    return f"{who} gained {gain}" + " and paid no token for it" * free


def _drain(fired: Fired) -> str:
    # Four places a log, as in the watch signal.
    loser = fired.loser(fired.detail("topic") // 4)
    if fired.row.get("signal_sold") and replace(fired, signal="sold").loser() == loser:
        return ""
    return _loss(fired, *loser)


def _sold(fired: Fired) -> str:
    loss = _loss(fired, *fired.loser())
    return loss and f"{loss}; it is not the sender, and a pool bought that token"


def _loss(fired: Fired, holder: str, loss: str, one_way: bool) -> str:
    outcome = fired.outcome
    if holder in outcome.side:
        return ""
    if not fired.suspect or not outcome.losers:
        return f"{fired.address(holder)} paid out {loss}"
    # A pool that paid a fair price for stolen tokens is no victim.
    if all(stake.address != holder for stake in outcome.losers):
        return ""
    verb = "paid out" if is_bare_payout(fired.say) else "lost"
    return f"{fired.address(holder)} {verb} {loss}" + " and got no token back" * one_way


def _outflow(fired: Fired) -> str:
    holder, loss, _ = fired.loser()
    if (count := fired.detail("count")) < 2:
        # The same payment, which would be told twice.
        return "" if fired.row.get("signal_drain") else f"{fired.address(holder)} paid out {loss}"
    total = usd_text(fired.detail("usd"))
    return f"{total} has left {fired.address(holder)} in {count:,.0f} large payments within an hour"


def _reserves(fired: Fired) -> str:
    pool, percent = fired.address(fired.log()["address"]), min(fired.detail("percent"), 99)
    did = "withdrew" if fired.row.get("kind") == Kind.LIQUIDITY else "took"
    return f"{did} {percent:.0f}% of a reserve of the pool {pool}"


def _mint(fired: Fired) -> str:
    return f"minted {fired.moved()}, far more than that token usually moves"


def _loan(fired: Fired) -> str:
    loans, prices = flash_loans(fired.outcome), fired.outcome.prices
    if not loans:
        return ""
    meant = fired.transfer()
    lent = max(
        loans, key=lambda one: (prices.usd(one.asset(fired.chain), one.amount) or 0, one == meant)
    )
    if int(lent.payer, 16) == 0:
        return f"{fired.moved(lent)} was minted and burned again, as in a flash loan"
    return f"flash loan: {fired.moved(lent)} left {fired.address(lent.payer)} and came back"


def _unexplained(fired: Fired) -> str:
    # A trace that came after the score may have explained it.
    return "no ordinary mechanism that Golem knows accounts for the gain" * fired.suspect


MONEY: dict[str, Callable[[Fired], str]] = {
    "size": _size,
    "gain": _gain,
    "drain": _drain,
    "outflow": _outflow,
    "sold": _sold,
    "reserves": _reserves,
    "mint": _mint,
    "loan": _loan,
    "unexplained": _unexplained,
}
