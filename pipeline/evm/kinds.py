"""The kinds of transaction: what happened to the parties' money. docs/kinds.md has the rules."""

from enum import StrEnum

from pipeline.core.errors import UsageError


class Kind(StrEnum):
    """The values are stored in the `kind` column, so none may be renamed."""

    TRANSFER = "transfer"
    SWAP = "swap"
    ARBITRAGE = "arbitrage"
    SANDWICH = "sandwich"
    LIQUIDATION = "liquidation"
    LENDING = "lending"
    LIQUIDITY = "liquidity"
    STAKING = "staking"
    BRIDGE = "bridge"
    WRAP = "wrap"
    NFT = "nft"
    CLAIM = "claim"
    APPROVAL = "approval"
    LAUNCH = "launch"
    DEPLOYMENT = "deployment"
    CONTROL = "control"
    POISONING = "poisoning"
    UNEXPLAINED_GAIN = "unexplained_gain"
    FAILED = "failed"
    OTHER = "other"


# The numbers that stand for kinds in arrays. They are never stored.
CODES = {kind: code for code, kind in enumerate(Kind)}

DEFINITIONS = {
    Kind.TRANSFER: "Coin or tokens are paid out, and nothing comes back.",
    Kind.SWAP: "One asset is traded for another.",
    Kind.ARBITRAGE: "A ring of trades ends in the asset that it began with, at a modest profit.",
    Kind.SANDWICH: "A trade undoes its maker's earlier one in the block, around someone else's.",
    Kind.LIQUIDATION: "A lender's debtor has debt repaid and collateral seized.",
    Kind.LENDING: "Assets are supplied to a lender, borrowed, repaid or taken back.",
    Kind.LIQUIDITY: "Assets go into a pool or a vault for a share of it, or come out again.",
    Kind.STAKING: "Assets are staked or unstaked.",
    Kind.BRIDGE: "Assets or a message leave for another chain, or arrive from one.",
    Kind.WRAP: "The coin is wrapped or unwrapped, and no more.",
    Kind.NFT: "An NFT is minted, sold or sent.",
    Kind.CLAIM: "The actor collects a reward, an airdrop or an earlier deposit.",
    Kind.APPROVAL: "An allowance is set, and nothing moves.",
    Kind.LAUNCH: "A new token is first minted, or a new pool opened.",
    Kind.DEPLOYMENT: "A contract is created.",
    Kind.CONTROL: "A contract's owner, role, signer, module, guard or code changes, or it pauses.",
    Kind.POISONING: "A look-alike of someone's payee is planted in their history, or is paid.",
    Kind.UNEXPLAINED_GAIN: "The actor's side gains at another's cost, by no ordinary mechanism.",
    Kind.FAILED: "The transaction reverted, so nothing moved.",
    Kind.OTHER: "None of the other kinds fits.",
}


def kind_named(text: str) -> Kind:
    """Read a kind as a user types it.

    >>> kind_named("Unexplained gain").value
    'unexplained_gain'
    """
    try:
        return Kind(text.strip().lower().replace("-", "_").replace(" ", "_"))
    except ValueError:
        raise UsageError(f"{text!r} is not a kind; the kinds are {', '.join(Kind)}") from None
