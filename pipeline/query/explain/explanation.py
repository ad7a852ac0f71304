"""The full account of one stored transaction."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec
import pyarrow as pa

from pipeline.evm.calls.authorizations import authorizations_of
from pipeline.evm.dollars import Prices, prices_of
from pipeline.evm.names import Names
from pipeline.evm.names.units import short_hex, unusual_spellings
from pipeline.evm.transaction import Row, Transaction
from pipeline.evm.transfers import transfers_of
from pipeline.learning.labels.categories import describe_labels
from pipeline.learning.memories.results import Familiarity
from pipeline.learning.triage.reasons import shares
from pipeline.learning.triage.weights import SIGNAL_PREFIX
from pipeline.query.explain import flows
from pipeline.query.explain.calls import describe_calls
from pipeline.query.explain.logs import describe_log
from pipeline.query.lookalikes.results import Lookalike
from pipeline.query.queue.abridged import Abridged, honest_account
from pipeline.query.queue.reader import MUTE_COLUMNS, Reader, Reading
from pipeline.query.queue.results import Amount, Delegation, Explanation, SignalShare

_AS_STORED = (
    *("hash", "chain_id", "block_number", "tx_index", "from_address", "to_address"),
    *("contract_address", "protocol", "nonce", "status", "gas_used", "call_count", "log_count"),
)
_CUT = "The winners, losers, net changes, flows and logs are those of {}. SQL has them all."
_ADDRESS = re.compile(r"0x[0-9a-f]{40}\b")


def explain(
    stored: Transaction, reader: Reader, similar: list[Lookalike], familiarity: Familiarity | None
) -> Explanation:
    row, names, reading = stored.row, reader.names, reader.read(stored)
    chain = names.chain(row["chain_id"])
    account, prices = honest_account(stored, names), prices_of(stored)
    logs = [describe_log(log, names) for log in stored.logs]
    extra_fee = int(row["extra_fee"] or 0)
    case = Explanation(
        **{name: row[name] for name in _AS_STORED},
        **vars(account),
        score=reading.row["score"],
        reasons=reading.reasons,
        rarity=reading.rarity,
        alert=bool(row["alert"]),
        chain=chain.name,
        time=row["block_time"],
        url=chain.link(row["hash"]),
        function=stored.function(names),
        fee=_fee(row, names, extra_fee, prices),
        extra_fee=flows.amount_of(names, chain.id, (None, None), extra_fee, prices)
        if extra_fee
        else None,
        creates=chain.creates(row["to_address"], row["tx_type"]),
        calls=describe_calls(stored, names),
        delegations=[Delegation(**one._asdict()) for one in authorizations_of(row)],
        signals=[
            SignalShare(name=name, strength=reading.row[SIGNAL_PREFIX + name], share=share)
            for name, share in shares(reading.row).items()
        ],
        net=flows.describe_net(stored, names),
        flows=flows.describe_flows(transfers_of(stored, chain), names, chain.id, prices),
        logs=None if row["log_count"] is None else logs,
        names={},
        labels=describe_labels(reader.labels, reader.labels.of(chain.id, row["hash"])),
        watched=reading.watched,
        muted_by=_muted_by(reading, reader),
        similar=similar,
        familiarity=familiarity,
        cut=_CUT.format(stored.share) if isinstance(stored, Abridged) else None,
    )
    shown = Transaction(row, stored.logs).touches()
    addresses = shown.union(_ADDRESS.findall(msgspec.json.encode(case).decode()))
    named = _named(addresses, names, chain.id)
    return msgspec.structs.replace(case, names=named, short=unusual_spellings(addresses))


def _fee(row: Row, names: Names, extra_fee: int, prices: Prices) -> Amount | None:
    if row["gas_used"] is None or row["gas_price"] is None:
        return None
    wei = row["gas_used"] * int(row["gas_price"]) + extra_fee
    return flows.amount_of(names, row["chain_id"], (None, None), wei, prices)


def _named(addresses: Iterable[str], names: Names, chain_id: int) -> dict[str, str]:
    found = ((address, names.name(chain_id, address)) for address in sorted(addresses))
    named = {address: name for address, name in found if name}
    # A protocol has many contracts, and two tokens can take one symbol.
    uses = Counter(named.values())
    return {a: name if uses[name] == 1 else f"{name} ({short_hex(a)})" for a, name in named.items()}


def _muted_by(reading: Reading, reader: Reader) -> str | None:
    columns = {name: [reading.row.get(name)] for name in MUTE_COLUMNS}
    features = pa.array(columns["features"], pa.list_(pa.uint64()))
    return reader.muted_by(pa.table({**columns, "features": features}))[0]
