"""Following value from address to address. docs/investigating.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.kinds import Kind
from pipeline.evm.transaction import Row
from pipeline.evm.transfers import Asset
from pipeline.query.investigation.amounts import Purse
from pipeline.query.investigation.dealing import DUST_USD, Dealing, Share
from pipeline.query.investigation.history import History
from pipeline.query.investigation.results import End, Ending, Step, Trail

HUB_TRANSACTIONS = 100
HUB_NONCE = 10_000
MOST_ADDRESSES = 40
# Of the addresses that a trail starts from, and of any with its poisoning counted in.
MOST_READ = 300
_MOST_PAYERS = 10
_MOST_OF_IT = 0.9


@dataclass
class _Start:
    steps: list[Step] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    whole: str | None = None  # an address of which everything is followed
    origin: Dealing | None = None


def trail_of(history: History, start: Dealing | str, *, back: bool, hops: int) -> Trail:
    """Follow a transaction's value, or all of an address's."""
    way = -1 if back else 1
    if isinstance(start, str):
        return _follow(history, start, _Start(whole=start), way, hops)
    return _follow(history, start.row["hash"], (_paid if back else _gained)(start), way, hops)


def funding_of(history: History, origin: Dealing, hops: int) -> Trail:
    """Follow back all that a transaction's actor had received before it."""
    start = _Start(whole=origin.outcome.actor, origin=origin)
    return _follow(history, origin.row["hash"], start, -1, hops)


def _gained(origin: Dealing) -> _Start:
    outcome, start = origin.outcome, _Start(origin=origin)
    winners = [stake.address for stake in outcome.winners] or [outcome.holder]
    if outcome.holder in winners:
        # Beside the actor, a pool left richer or a fee in unpriced shares is no accomplice.
        paid = [s for s in outcome.winners if s.size and min(s.changes.values()) > 0]
        if outcome.kind == Kind.UNEXPLAINED_GAIN and outcome.prices.total(outcome.own).usd:
            winners = [outcome.holder, *(s.address for s in paid if s.address != outcome.holder)]
        winners += sorted(outcome.side - {outcome.holder})
    for winner in winners:
        for asset, amount in origin.real(origin.given(winner, -1)).items():
            # What only changed hands within the actor's side is no gain.
            if winner in outcome.side:
                amount = min(amount, outcome.own.get(asset, 0))
            if amount > 0:
                start.shares.append(share := Share(winner, asset, amount))
                start.steps += _first_steps(origin, share)
    return start


def _first_steps(origin: Dealing, share: Share) -> list[Step]:
    losers = origin.outcome.losers
    lost = {s.address: -n for s in losers if (n := s.changes.get(share.asset, 0)) < 0}
    if 0 < len(lost) <= _MOST_PAYERS and (total := sum(lost.values())) >= share.amount:
        parts = {p: share._replace(amount=share.amount * n // total) for p, n in lost.items()}
        return [origin.step(0, payer, part) for payer, part in parts.items() if part.amount]
    chief = losers and losers[0].size > _MOST_OF_IT * sum(stake.size for stake in losers)
    return [origin.step(0, losers[0].address if chief or len(losers) == 1 else None, share)]


def _paid(origin: Dealing) -> _Start:
    """Start from what the actor paid; if it only took, from all that it had received."""
    actor, start = origin.outcome.actor, _Start(origin=origin)
    paid = origin.real(origin.given(actor, 1))
    if not paid or origin.outcome.kind == Kind.UNEXPLAINED_GAIN:
        return _Start(whole=actor, origin=origin)
    start.shares = [Share(actor, asset, amount) for asset, amount in paid.items()]
    shares = origin.onward(actor, paid, 1)
    start.steps = [_step(origin, 0, actor, paid, share, 1) for share in shares]
    return start


def _step(
    dealing: Dealing, hop: int, holder: str, followed: dict[Asset, int], share: Share, way: int
) -> Step:
    if share.party == holder:
        sides = dealing.words(followed), dealing.words({share.asset: share.amount})
        return dealing.step(hop, holder, share, " for ".join(sides[::way]))
    if way > 0:
        return dealing.step(hop, holder, share)
    return dealing.step(hop, share.party, share._replace(party=holder))


class _Reading:
    """The addresses looked up so far: the transactions of each, or why it is not followed."""

    def __init__(self, history: History, start: _Start, way: int) -> None:
        self._history, self._way = history, way
        self.block = start.origin.place[0] if start.origin else None
        starts = [start.whole, start.origin.outcome.actor if start.origin else None]
        self._starts = set(filter(None, starts))
        self.dealings: dict[tuple[int, int], Dealing] = {}
        self._unread: dict[str, list[Row]] = {}
        self.followed: set[str] = set()
        self.hubs: dict[str, str] = {}
        self.cut: dict[str, int] = {}  # the last block read, where there was more

    def knows(self, address: str) -> bool:
        return address in self.followed or address in self.hubs or address == ZERO_ADDRESS

    def look_up(self, addresses: Iterable[str]) -> None:
        self._unread |= {address: self._rows(address) for address in addresses}

    def read_from(self, reached: Mapping[str, int]) -> bool:
        """Read each address from the block in which it was reached. Say whether any row is new."""
        due: list[Row] = []
        for address, rows in self._unread.items():
            edge, way = reached.get(address), self._way
            early = (
                [] if edge is None else [r for r in rows if way * r["block_number"] < way * edge]
            )
            due += rows[len(early) :]
            self._unread[address] = early
        self.dealings |= {each.place: each for each in self._history.read(due)}
        return bool(due)

    def _rows(self, address: str) -> list[Row]:
        history = self._history
        if address in self._starts:
            rows = history.listed(address, MOST_READ + 1, self._way, self.block)
            if len(rows) > MOST_READ:
                self.cut[address] = rows[MOST_READ - 1]["block_number"]
        elif history.names.is_listed(history.chain.id, address):
            self.hubs[address] = "it is a known contract, which holds the money of many"
            return []
        elif why := _busy(address, rows := history.listed(address, MOST_READ + 1, self._way)):
            self.hubs[address] = why
            return []
        self.followed.add(address)
        edge = self.block
        ahead = (r for r in rows if edge is None or self._way * (r["block_number"] - edge) >= 0)
        return list(ahead)[:MOST_READ]


def _busy(address: str, rows: list[Row]) -> str | None:
    sent = max((row["nonce"] or 0 for row in rows if row["from_address"] == address), default=0)
    if sent >= HUB_NONCE:
        return f"it is a busy hub, which has sent over {HUB_NONCE:,} transactions"
    # Else a thief's address could be made a hub by those who poison it.
    real = sum(row["kind"] != Kind.POISONING for row in rows)
    if real > HUB_TRANSACTIONS or len(rows) > MOST_READ:
        return f"it is a busy hub, in over {HUB_TRANSACTIONS} stored transactions"
    return None


class _Walk:
    """One pass in time order over what has been read. The followed value is the first to leave."""

    def __init__(self, start: _Start, reading: _Reading, way: int, hops: int) -> None:
        self._whole, self._way, self._hops = start.whole, way, hops
        self.steps = list(start.steps)
        self.held: dict[str, Purse] = defaultdict(Purse)
        self.beyond: dict[str, Purse] = defaultdict(Purse)  # moved on, past the last hop
        self.hop = {start.whole: 0} if start.whole else {}
        self.reached: dict[str, int] = {}  # the block of the first arrival; the start has none
        self.largest: dict[Asset, int] = defaultdict(int)
        origin = start.origin
        for share in start.shares if origin else ():
            self._arrive(origin, share, 0)  # type: ignore[arg-type]
        for place in sorted(reading.dealings, reverse=way < 0):
            if origin is None or (place > origin.place if way > 0 else place < origin.place):
                dealing = reading.dealings[place]
                # Net changes are simultaneous: what arrives here cannot also leave here.
                holders = [p for p in dealing.net if p in self.hop and p in reading.followed]
                for share, hop in [moved for p in holders for moved in self._leave(dealing, p)]:
                    self._arrive(dealing, share, hop)

    def _arrive(self, dealing: Dealing, share: Share, hop: int) -> None:
        self.hop[share.party] = min(hop, self.hop.get(share.party, hop))
        self.largest[share.asset] = max(self.largest[share.asset], share.amount)
        if share.party != self._whole:
            self.reached.setdefault(share.party, dealing.place[0])
            usd = dealing.prices.usd(share.asset, share.amount)
            self.held[share.party].add(share.asset, share.amount, usd)

    def _leave(self, dealing: Dealing, holder: str) -> Iterator[tuple[Share, int]]:
        followed = dealing.real(dealing.given(holder, self._way))
        if holder != self._whole:
            taken = {asset: self.held[holder].take(asset, n) for asset, n in followed.items()}
            followed = {asset: amount for asset, amount in taken.items() if amount}
        for share in dealing.onward(holder, followed, self._way) if followed else ():
            hop = self.hop[holder] + (share.party != holder)
            if dealing.is_dust(share.asset, share.amount):
                continue
            if hop > self._hops:
                usd = dealing.prices.usd(share.asset, share.amount)
                self.beyond[holder].add(share.asset, share.amount, usd)
            else:
                self.steps.append(_step(dealing, hop, holder, followed, share, self._way))
                yield share, hop

    def left(self, address: str) -> Purse:
        """What an address still holds, but for crumbs such as fees leave."""
        return Purse(
            (asset, lot)
            for asset, lot in self.held[address].items()
            if (lot.usd >= DUST_USD if lot.priced else lot.amount * 10**4 > self.largest[asset])
        )


def _follow(history: History, name: str, start: _Start, way: int, hops: int) -> Trail:
    """Walk, look up the addresses reached, and walk again, so that a hop costs one read."""
    reading = _Reading(history, start, way)
    while True:
        walk = _Walk(start, reading, way, hops)
        new = [address for address in walk.hop if not reading.knows(address)]
        new.sort(key=lambda address: -(walk.held[address].usd or 0))
        room = MOST_ADDRESSES - len(reading.followed) - len(reading.hubs)
        # A wide hop must leave room for the later hops of its largest parts.
        reading.look_up(chosen := new[: max(room // 2, min(room, 1))])
        if not reading.read_from(walk.reached) and not chosen:
            break
    ends = sorted(_ends(history, walk, reading, way), key=lambda end: -(end.value_usd or 0))
    used = [*reading.dealings.values(), *filter(None, [start.origin])]
    notes = history.notes(used, reading.block, way)
    for address, block in reading.cut.items():
        who = history.names.party(history.chain.id, address)
        notes.append(f"Only {MOST_READ} transactions of {who} were read, as far as block {block}.")
    if any(step.assumed for step in walk.steps):
        notes.append("Coin that a callee unwrapped without a trace is taken to reach the sender.")
    parties = [party for step in walk.steps for party in (step.from_address, step.to_address)]
    return Trail(
        start=name,
        chain_id=history.chain.id,
        back=way < 0,
        hops=hops,
        steps=walk.steps,
        ends=ends,
        notes=notes,
        names=history.called([*parties, *walk.hop]),
    )


def _ends(history: History, walk: _Walk, reading: _Reading, way: int) -> Iterator[End]:
    history_is = ", which has gaps" if history.missing(reading.block, way) else ""
    for address, hop in walk.hop.items():
        further = "it moved on" if way > 0 else "it came from further back"
        parts: list[tuple[Purse, tuple[Ending, str]]] = [
            (walk.left(address), _ending(address, reading, way, history_is)),
            (walk.beyond[address], ("hop_limit", f"{further}, past the last hop asked for")),
        ]
        for purse, (ending, why) in parts:
            if purse:
                words = purse.words(history.names, history.chain.id)
                yield End(
                    address=address,
                    hop=hop,
                    ending=ending,
                    value_usd=purse.usd,
                    words=words,
                    why=why,
                )


def _ending(address: str, reading: _Reading, way: int, history_is: str) -> tuple[Ending, str]:
    if address == ZERO_ADDRESS:
        return ("burned", "it was burned") if way > 0 else ("minted", "it was minted")
    if address in reading.hubs:
        return "hub", f"not followed: {reading.hubs[address]}"
    if address in reading.cut:
        return "not_followed", f"not followed past block {reading.cut[address]}"
    if address not in reading.followed:
        return "not_followed", f"not followed: a trail looks up {MOST_ADDRESSES} addresses at most"
    if way > 0:
        return "rests", f"it does not leave in the stored history{history_is}"
    return "origin", f"its way there is not in the stored history{history_is}"
