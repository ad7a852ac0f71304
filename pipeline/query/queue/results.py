"""What `top` and `explain` return. Times are chain time in Unix seconds; amounts are text."""

from typing import Literal

import msgspec

from pipeline.evm.transfers import FlowKind
from pipeline.learning.labels.results import Label
from pipeline.learning.memories.results import Familiarity
from pipeline.query.lookalikes.results import Lookalike


class QueueRow(msgspec.Struct, frozen=True, kw_only=True):
    """A transaction worth a look, standing for its look-alikes too."""

    hash: str
    score: float  # as stored, or raised by a later watch
    count: int  # itself and the look-alikes folded into it
    reasons: list[str]
    rarity: int | None  # about one in this many earlier transactions scored as high
    rank: int
    chain_id: int
    block_number: int
    time: int | None
    from_address: str
    to_address: str | None
    protocol: str | None
    function: str | None  # its name, else its selector
    alert: bool
    labels: list[str]
    watched: list[str]  # the watched addresses that it touches
    muted_by: str | None  # the label that muted it
    folded: list[str]  # the hashes of the best few look-alikes
    cursor: str  # pass it as `after` to go on from this row


class SignalShare(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    strength: float  # 0 to 1
    share: float  # of the score's evidence


class Amount(msgspec.Struct, frozen=True, kw_only=True):
    """An exact quantity of one asset."""

    token: str | None  # None is the chain's native unit
    symbol: str | None
    raw: str  # in the smallest unit, or the number of NFTs
    units: str | None  # in whole units; None when the decimals are unknown
    nft: bool = False
    token_id: str | None = None


class Flow(msgspec.Struct, frozen=True, kw_only=True):
    """One movement of an asset."""

    kind: FlowKind
    log: int | None  # the position in `Explanation.logs`; None for coin that no log tells of
    from_address: str
    to_address: str | None  # None for a new contract whose address the source left out
    amount: Amount
    token_id: str | None = None


class NetChange(msgspec.Struct, frozen=True, kw_only=True):
    """What one party gained or, if negative, lost. Wrapped ETH counts as ETH."""

    address: str
    role: Literal["sender", "callee"] | None
    changes: list[Amount]


class Log(msgspec.Struct, frozen=True, kw_only=True):
    log_index: int | None
    address: str
    event: str | None
    arguments: dict[str, str] | None  # None if no known layout fits
    topics: list[str]
    data: str


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    score: float
    reasons: list[str]
    rarity: int | None
    alert: bool
    chain_id: int
    chain: str
    block_number: int
    tx_index: int
    time: int | None
    url: str | None  # at the block explorer
    from_address: str
    to_address: str | None
    contract_address: str | None
    protocol: str | None
    function: str | None
    nonce: int | None
    status: int | None
    gas_used: int | None
    fee: Amount | None
    signals: list[SignalShare]  # the largest share first
    net: list[NetChange]
    flows: list[Flow]
    logs: list[Log] | None  # None when the source had no receipt
    names: dict[str, str]  # of the addresses above that have one
    labels: list[Label]
    watched: list[str]
    muted_by: str | None
    similar: list[Lookalike]  # close ones in earlier blocks
    familiarity: Familiarity | None
