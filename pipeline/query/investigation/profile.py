"""What the stored history says of one address."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from pipeline.evm.account.phrases import counted
from pipeline.evm.transfers import Asset
from pipeline.learning.labels.categories import describe_labels
from pipeline.query.investigation.amounts import Purse
from pipeline.query.investigation.dealing import Dealing, Share
from pipeline.query.investigation.history import History
from pipeline.query.investigation.results import Counterparty, Profile, Step
from pipeline.query.queue.reader import Reader

MOST_SUMMED = 200
_EARLIEST = 20
_MOST_LISTED = 20


class _Totals:
    """Each purse has a way: 1 for what the address sent, -1 for what it received."""

    def __init__(self, address: str, dealings: list[Dealing]) -> None:
        self.own = {1: Purse(), -1: Purse()}
        self.others: dict[str, dict[int, Purse]] = defaultdict(lambda: {1: Purse(), -1: Purse()})
        self.met: Counter[str] = Counter()
        for dealing in dealings:
            self.met.update({p for way in (1, -1) for p in self._add(dealing, address, way)})

    def _add(self, dealing: Dealing, address: str, way: int) -> Iterator[str]:
        for asset, amount in dealing.real(dealing.given(address, way)).items():
            self.own[way].add(asset, amount, dealing.prices.usd(asset, amount))
            takers = dealing.takers(address, asset, way)
            for party, taken in takers.items():
                share = taken * amount // max(sum(takers.values()), amount)
                if not dealing.is_dust(asset, share):
                    self.others[party][way].add(asset, share, dealing.prices.usd(asset, share))
                    yield party

    def counterparties(self, history: History) -> list[Counterparty]:
        def size(party: str) -> tuple[float, int, str]:
            usd = sum(purse.usd or 0 for purse in self.others[party].values())
            return -usd, -self.met[party], party

        return [
            Counterparty(
                address=party,
                transactions=self.met[party],
                received_usd=self.others[party][-1].usd,
                sent_usd=self.others[party][1].usd,
                received=self.others[party][-1].words(history.names, history.chain.id),
                sent=self.others[party][1].words(history.names, history.chain.id),
            )
            for party in sorted(self.others, key=size)[:_MOST_LISTED]
        ]


def profile_of(history: History, reader: Reader, address: str) -> Profile:
    chain, names = history.chain, history.names
    rows = history.listed(address, MOST_SUMMED + 1, -1)
    complete = len(rows) <= MOST_SUMMED
    early = [] if complete else history.listed(address, _EARLIEST)
    read = sorted(history.read([*early, *rows[:MOST_SUMMED]]), key=lambda each: each.place)
    summed, earliest = read[-MOST_SUMMED:], read if complete else read[:_EARLIEST]
    totals, (funding, doubts) = _Totals(address, summed), _funding(address, earliest)
    creations = [(each, maker, made) for each in read for maker, made in _creations(each)]
    birth = next((each for each, _, made in creations if made == address), None)
    deployed = [m for e, maker, m in creations if address in (maker, e.row["from_address"])]
    notes = [*doubts, *history.notes(read)]
    if not complete:
        notes.insert(0, _CUT.format(summed[0].place[0]))
    hashes = {each.row["hash"] for each in read}
    alerts = [
        alert
        for alert in reversed(history.store.alerts())
        if alert.chain_id == chain.id and not alert.withdrawn
        if alert.hash in hashes or address in alert.addresses
    ]
    labels = [
        label
        for label in reader.labels.all()
        if label.chain_id == chain.id
        if label.hash in hashes or address in (label.from_address, label.to_address)
    ]
    parties = totals.counterparties(history)
    funder = funding.from_address if funding else None
    deployer = birth.row["from_address"] if birth else None
    return Profile(
        address=address,
        chain_id=chain.id,
        chain=chain.name,
        name=names.name(chain.id, address),
        url=chain.link(address),
        first_seen=read[0].sighting if read else None,
        last_seen=read[-1].sighting if read else None,
        funded_by=funder,
        funding=funding,
        funding_doubt=next(iter(doubts), None),
        deployed_by=deployer,
        deployment=birth.sighting if birth else None,
        deployed=deployed,
        transactions=len(summed),
        complete=complete,
        received_usd=totals.own[-1].usd,
        sent_usd=totals.own[1].usd,
        received=totals.own[-1].words(names, chain.id),
        sent=totals.own[1].words(names, chain.id),
        counterparties=parties,
        counterparty_count=len(totals.others),
        alerts=alerts[:_MOST_LISTED],
        labels=describe_labels(reader.labels, labels),
        watched=any((where, address) in reader.watches for where in (None, chain.id)),
        notes=notes + [_MORE_ALERTS.format(len(alerts))] * (len(alerts) > _MOST_LISTED),
        names=history.called([address, funder, deployer, *deployed, *(p.address for p in parties)]),
    )


_CUT = (
    f"It is busy, so only its first {_EARLIEST} and latest {MOST_SUMMED} transactions were read. "
    "The totals are of the latest, from block {} on."
)
_MORE_ALERTS = f"Of its {{:,}} alerts, the latest {_MOST_LISTED} are listed."


def _creations(dealing: Dealing) -> Iterator[tuple[str, str]]:
    """Yield each contract that the transaction created, after its maker."""
    row = dealing.row
    if row["status"] == 0:
        return
    made = {row["contract_address"]: row["from_address"]}
    for call in dealing.stored.calls:
        if call["call_type"] == "CREATE" and not call["reverted"]:
            made[call["to_address"]] = call["from_address"]
    yield from ((maker, contract) for contract, maker in made.items() if contract)


def _funding(address: str, earliest: list[Dealing]) -> tuple[Step | None, list[str]]:
    """Find the first coin, or else token, that it got before it sent anything, and any doubt."""
    own = next((each for each in earliest if each.row["from_address"] == address), None)
    before = earliest[: earliest.index(own)] if own else earliest
    gains = [(e, a, n) for e in before for a, n in e.real(e.given(address, -1)).items()]
    # A token with no price may be anybody's spam.
    gains = [(e, a, n) for e, a, n in gains if a.token is None or e.prices.usd(a, n)]
    doubts = []
    if own and own.row["nonce"]:
        doubts.append(
            f"The address had sent {counted(own.row['nonce'], 'transaction')} before its first "
            "stored one, so whoever first funded it may lie outside the stored history."
        )
    for dealing, asset, amount in sorted(gains, key=lambda gain: gain[1] != Asset(None)):
        if payers := dealing.takers(address, asset, -1):
            payer = max(payers, key=payers.__getitem__)
            return dealing.step(1, payer, Share(address, asset, min(amount, payers[payer]))), doubts
    return None, doubts
