"""The events that give an action away, by the word for that action."""

import functools

from pipeline.evm.names.signatures import parse_declaration

_SIGNATURES = {
    "swap": """
        Swap(address,uint256,uint256,uint256,uint256,address)
        Swap(address,address,int256,int256,uint160,uint128,int24)
        Swap(address,address,int256,int256,uint160,uint128,int24,uint128,uint128)
        Swap(bytes32,address,int128,int128,uint160,uint128,int24,uint24)
        Swap(bytes32,address,address,uint256,uint256)
        Swap(address,address,uint256,uint256,uint256,uint256)
        TokenExchange(address,int128,uint256,int128,uint256)
        TokenExchange(address,uint256,uint256,uint256,uint256)
        TokenExchangeUnderlying(address,int128,uint256,int128,uint256)
        LOG_SWAP(address,address,address,uint256,uint256)
        DODOSwap(address,address,uint256,uint256,address,address)
        TokenPurchase(address,uint256,uint256)
        EthPurchase(address,uint256,uint256)""",
    "flash_loan": """
        FlashLoan(address,address,uint256,uint256)
        FlashLoan(address,address,uint256)
        FlashLoan(address,address,uint256,uint256,uint256,uint256)
        FlashLoan(address,address,address,uint256,uint256,uint16)
        FlashLoan(address,address,address,uint256,uint8,uint256,uint16)
        Flash(address,address,uint256,uint256,uint256,uint256)
        DODOFlashLoan(address,address,uint256,uint256)""",
    "lend": """
        Supply(address,address,address,uint256,uint16)
        Deposit(address,address,address,uint256,uint16)
        Supply(bytes32,address,address,uint256,uint256)
        SupplyCollateral(address,address,address,uint256)""",
    "borrow": """
        Borrow(address,address,address,uint256,uint256,uint256,uint16)
        Borrow(address,address,address,uint256,uint8,uint256,uint16)
        Borrow(address,uint256,uint256,uint256)
        Borrow(bytes32,address,address,address,uint256,uint256)""",
    "repay": """
        Repay(address,address,address,uint256)
        Repay(address,address,address,uint256,bool)
        Repay(bytes32,address,address,uint256,uint256)
        RepayBorrow(address,address,uint256,uint256,uint256)""",
    "liquidation": """
        LiquidationCall(address,address,address,uint256,uint256,address,bool)
        LiquidationCall(address,address,address,uint256,uint256,uint256,address,bool,uint256)
        LiquidateBorrow(address,address,uint256,address,uint256)
        AbsorbDebt(address,address,uint256,uint256)
        Liquidate(bytes32,address,address,uint256,uint256,uint256,uint256,uint256)""",
    "add_liquidity": """
        Mint(address,address,int24,int24,uint128,uint256,uint256)
        AddLiquidity(address,uint256[2],uint256[2],uint256,uint256)
        AddLiquidity(address,uint256[3],uint256[3],uint256,uint256)""",
    "remove_liquidity": """
        Burn(address,uint256,uint256,address)
        Burn(address,int24,int24,uint128,uint256,uint256)
        RemoveLiquidity(address,uint256[2],uint256[2],uint256)
        RemoveLiquidity(address,uint256[3],uint256[3],uint256)
        RemoveLiquidityOne(address,uint256,uint256)""",
    "new_pool": """
        PairCreated(address,address,address,uint256)
        PoolCreated(address,address,uint24,int24,address)""",
    "approval": "Approval(address,address,uint256) ApprovalForAll(address,address,bool)",
    "wrap": "Deposit(address,uint256)",
    "unwrap": "Withdrawal(address,uint256)",
    "upgrade": "Upgraded(address) BeaconUpgraded(address)",
    "owner_change": "OwnershipTransferred(address,address) AdminChanged(address,address)",
    "role_change": "RoleGranted(bytes32,address,address) RoleRevoked(bytes32,address,address)",
    "pause": "Paused(address) Unpaused(address)",
    "multisig": "ExecutionSuccess(bytes32,uint256) ExecutionFailure(bytes32,uint256)",
    "oracle": "AnswerUpdated(int256,uint256,uint256)",
}

EVENT_WORDS = tuple(_SIGNATURES)
LENDING_WORDS = ("lend", "borrow", "repay", "liquidation")


@functools.cache
def topic(signature: str) -> str:
    return parse_declaration(f"event {signature}").key


def topics(word: str) -> list[str]:
    return [topic(signature) for signature in _SIGNATURES[word].split()]
