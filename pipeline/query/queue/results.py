"""What `top` and `explain` return. Times are chain time in Unix seconds; amounts are text."""

from typing import Literal

import msgspec

from pipeline.evm.account import Party
from pipeline.evm.calls import Fit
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
    kind: str | None = None  # None for a row stored before kinds were
    summary: str = ""  # what happened, in one sentence
    usd: float | None = None  # the dollars at stake, if they are known
    short: dict[str, str] = {}  # longer spellings, for addresses on the page whose ends are alike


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
    usd: float | None = None  # at the price that the transaction was given; None if it has none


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
    usd: float | None = None  # the sum of the priced changes
    partial: bool = False  # some changes have no price


class Log(msgspec.Struct, frozen=True, kw_only=True):
    log_index: int | None
    address: str
    event: str | None
    arguments: dict[str, str] | None  # None if no known layout fits
    topics: list[str]
    data: str


class CallLine(msgspec.Struct, frozen=True, kw_only=True):
    """One line of a folded call tree. It stands for `1 + folded` calls."""

    call_index: int
    depth: int
    level: int  # how many of its callers have a line
    rank: int  # the order in which lines matter, from 0
    call_type: str
    from_address: str | None
    to_address: str | None
    value: Amount | None
    selector: str | None
    function: str | None
    arguments: dict[str, str] | None  # None if the function is unknown or does not fit
    fit: Fit | None
    token_amount: Amount | None  # the last argument, of a known token's transfer or approval
    unread: bool  # it wraps calls that could not be read
    via: list[str]  # the code that a proxy handed it to
    error: str | None
    reverted: bool
    reenters: bool  # its callee is still running further up
    repeats: int  # it ran this many times in a loop; the lines below are of the first
    varies: bool  # the repeats may have other arguments
    folded: int  # static calls, proxy hops, repeats, and calls below it without a line


def first_lines(lines: list[CallLine], most: int) -> list[CallLine]:
    """Keep the lines that matter most, and count each other one on the line of its caller."""
    kept: list[CallLine] = []
    path: list[int] = []  # for each level, the place in `kept` that counts it
    for line in lines:
        del path[line.level :]
        if line.rank < most:
            path.append(len(kept))
            level = kept[path[-2]].level + 1 if len(path) > 1 else 0
            kept.append(msgspec.structs.replace(line, level=level))
        else:
            path.append(path[-1])
            above = kept[path[-1]]
            kept[path[-1]] = msgspec.structs.replace(above, folded=above.folded + 1 + line.folded)
    return kept


class Delegation(msgspec.Struct, frozen=True, kw_only=True):
    """An EIP-7702 change of an account's code. It holds only if `nonce` was the account's."""

    account: str | None  # None if the signature does not tell
    code_address: str | None  # the zero address clears the code
    nonce: int | None
    void: str | None  # why it cannot have held


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    kind: str | None = None  # None for a row stored before kinds were
    summary: str = ""  # what happened, in one sentence
    winners: list[Party] = []  # the largest first
    losers: list[Party] = []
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
    fee: Amount | None  # all of it, with `extra_fee`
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
    extra_fee: Amount | None = None  # a rollup's L1 and operator fees, and blob gas
    creates: bool = False  # the transaction itself is a deployment
    call_count: int | None = None  # None without a trace: then ether inside calls is unseen
    calls: list[CallLine] = []  # without a trace, what the input asks for
    delegations: list[Delegation] = []
    log_count: int | None = None
    cut: str | None = None  # what is left out of a transaction with too many logs, in a sentence
    short: dict[str, str] = {}  # longer spellings, for addresses above whose ends are alike
    stored: bool = True  # else it came from the node, and was scored as if it arrived now
