"""Who acts in a transaction: the sender, or the accounts behind its ERC-4337 operations."""

from dataclasses import dataclass

from Crypto.Hash import keccak

from pipeline.evm.chains import Chain
from pipeline.evm.events import events
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import address_of, arguments

# A contract counts as just made for this many of its deployer's transactions.
LOOK_BACK = 32
ZKSYNC_PREFIX = keccak.new(digest_bits=256, data=b"zksyncCreate").digest()

(_OPERATION,) = events("operation")


@dataclass(frozen=True)
class Actor:
    address: str
    nonce: int | None  # how many transactions or operations it had sent, if that is known
    contracts: frozenset[str]  # those that it has just made
    bundled: bool = False  # it acts through an ERC-4337 operation

    @property
    def side(self) -> frozenset[str]:
        return self.contracts | {self.address}


def actors_of(stored: Transaction, chain: Chain) -> list[Actor]:
    """None for a system's transaction, one for each account of a bundle, and otherwise one."""
    row = stored.row
    if row["from_address"] in chain.system_senders:
        return []
    if accounts := bundled_actors(stored, chain):
        return accounts
    sender = row["from_address"]
    side = {sender, *filter(None, [_own_callee(stored, chain)])}
    return [Actor(sender, row["nonce"], made_by(side, stored) - {sender})]


def bundled_actors(stored: Transaction, chain: Chain) -> list[Actor]:
    """The accounts of the transaction's ERC-4337 operations."""
    nonces: dict[str, int | None] = {}
    for log in stored.logs:
        if log["address"] in chain.entry_points and (told := arguments(_OPERATION, log)):
            # Above 64 bits is a key, and each key has a count of its own.
            nonce = told["nonce"] if told["nonce"] < 2**64 else None
            nonces.setdefault(address_of(told["account"]), nonce)
    return [Actor(a, n, made_by({a}, stored) - {a}, True) for a, n in nonces.items()]


def created_address(deployer: str, nonce: int, chain: Chain) -> str:
    """The address of the contract that this deployer makes with this nonce.

    >>> created_address("0x6ac7ea33f8831ea9dcc53393aaa88b25a785dbf0", 1, Chain(1, "Ethereum"))
    '0x343c43a37d37dff08ae8c4a11544c718abb4fcf8'
    """
    sender = bytes.fromhex(deployer[2:])
    if chain.creation == "zksync":
        data = ZKSYNC_PREFIX + sender.rjust(32, b"\0") + nonce.to_bytes(32, "big")
    else:
        digits = nonce.to_bytes((nonce.bit_length() + 7) // 8, "big")
        number = digits if 0 < nonce < 128 else bytes([0x80 + len(digits)]) + digits
        data = bytes([0xD5 + len(number), 0x94]) + sender + number
    return "0x" + keccak.new(digest_bits=256, data=data).hexdigest()[24:]


def _own_callee(stored: Transaction, chain: Chain) -> str | None:
    row = stored.row
    sender, callee, nonce = row["from_address"], row["to_address"], row["nonce"]
    if chain.creates(callee, row["tx_type"]):
        if row["contract_address"] or nonce is None:
            return row["contract_address"]  # type: ignore[no-any-return]
        return created_address(sender, nonce, chain)
    recent = () if nonce is None else range(nonce, max(nonce - LOOK_BACK, -1), -1)
    return callee if any(created_address(sender, n, chain) == callee for n in recent) else None


def made_by(makers: set[str], stored: Transaction) -> frozenset[str]:
    """The makers, with all that the trace shows them or their creations to have made."""
    side = set(makers)
    for call in stored.calls[1:]:
        if call["call_type"] == "CREATE" and call["from_address"] in side and not call["reverted"]:
            side.update(filter(None, [call["to_address"]]))
    return frozenset(side)
