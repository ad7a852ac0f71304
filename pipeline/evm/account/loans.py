"""Flash loans from any lender, told by their transfers."""

from collections import defaultdict

from pipeline.evm.account.outcome import Outcome
from pipeline.evm.events import topics
from pipeline.evm.transfers import Transfer

_HIGHEST_FEE = 0.011
# A swap's two legs are this close together, and a loan is put to work in between.
_BESIDE = 2
_STAKING = frozenset(topics("stake"))


def flash_loans(outcome: Outcome) -> list[Transfer]:
    """Give each transfer that came back to a lender, with at most a small fee."""
    moves = [one for one in outcome.transfers if one.token and one.token_id is None and one.amount]
    receipts: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
    for place, one in enumerate(moves):
        receipts[one.token, one.receiver].append(place)
    no_lenders = {*outcome.side, outcome.stored.row["to_address"]}
    # A stake that is withdrawn and put back was its owner's all along.
    no_lenders |= {log["address"] for log in outcome.stored.logs if log["topic0"] in _STAKING}
    loans: dict[tuple[str | None, str], Transfer] = {}
    for place, lent in enumerate(moves):
        back = receipts[lent.token, lent.payer]
        # Whoever was handed the tokens a moment ago is passing them on.
        if lent.kind == "unwrap" or lent.kind == "wrap" or not back or back[0] <= place + _BESIDE:
            continue
        if lent.payer in no_lenders or (lent.token, lent.payer) in loans:
            continue
        repaid = (
            lent.amount <= moves[at].amount <= lent.amount * (1 + _HIGHEST_FEE) for at in back
        )
        beside = moves[max(place - _BESIDE, 0) : place + _BESIDE + 1]
        traded = any(one.receiver == lent.payer and one.kind == "transfer" for one in beside)
        if any(repaid) and not traded:
            loans[lent.token, lent.payer] = lent
    return list(loans.values())
