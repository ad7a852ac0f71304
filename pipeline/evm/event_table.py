"""The events that Golem understands, by role and form. `events` reads them.

Where a decoder reads an event's arguments, they are named, and events of one form share names.
"""

TABLE = {
    # A missing `from` or `to` is the zero address, and a missing `amount` is 1.
    ("transfer", "erc20"): "Transfer(address indexed from, address indexed to, uint256 amount)",
    ("transfer", "erc721"): """
        Transfer(address indexed from, address indexed to, uint256 indexed id)
        Transfer(address from, address to, uint256 id)""",
    ("transfer", "erc1155"): """
        TransferSingle(address indexed, address indexed from, address indexed to, uint256 id,
            uint256 amount)
        TransferBatch(address indexed, address indexed from, address indexed to, uint256[] ids,
            uint256[] amounts)""",
    ("punk", "erc721"): """
        PunkTransfer(address indexed from, address indexed to, uint256 id)
        PunkBought(uint256 indexed id, uint256, address indexed from, address indexed to)
        Assign(address indexed to, uint256 id)""",
    ("wrap", "erc20"): "Deposit(address indexed to, uint256 amount)",
    ("unwrap", "erc20"): "Withdrawal(address indexed from, uint256 amount)",
    ("operation", ""): """
        UserOperationEvent(bytes32 indexed, address indexed account, address indexed paymaster,
            uint256 nonce, bool success, uint256, uint256)""",
    ("swap", "uniswap_v2"): """
        Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out,
            uint256 amount1Out, address indexed to)""",
    ("swap", "aerodrome"): """
        Swap(address indexed sender, address indexed to, uint256 amount0In, uint256 amount1In,
            uint256 amount0Out, uint256 amount1Out)""",
    # The amounts are the pool's changes. The second layout is PancakeSwap's.
    ("swap", "uniswap_v3"): """
        Swap(address indexed sender, address indexed to, int256 amount0, int256 amount1,
            uint160 sqrtPriceX96, uint128 liquidity, int24 tick)
        Swap(address indexed sender, address indexed to, int256 amount0, int256 amount1,
            uint160 sqrtPriceX96, uint128 liquidity, int24 tick, uint128, uint128)""",
    # The amounts are the trader's changes. The second layout is PancakeSwap's.
    ("swap", "uniswap_v4"): """
        Swap(bytes32 indexed pool, address indexed sender, int128 amount0, int128 amount1,
            uint160 sqrtPriceX96, uint128 liquidity, int24 tick, uint24 fee)
        Swap(bytes32 indexed pool, address indexed sender, int128 amount0, int128 amount1,
            uint160 sqrtPriceX96, uint128 liquidity, int24 tick, uint24 fee, uint16)""",
    ("swap", "curve"): """
        TokenExchange(address indexed sender, int128 idIn, uint256 amountIn, int128 idOut,
            uint256 amountOut)
        TokenExchange(address indexed sender, uint256 idIn, uint256 amountIn, uint256 idOut,
            uint256 amountOut)
        TokenExchange(address indexed sender, uint256 idIn, uint256 amountIn, uint256 idOut,
            uint256 amountOut, uint256, uint256)
        TokenExchangeUnderlying(address indexed sender, int128 idIn, uint256 amountIn,
            int128 idOut, uint256 amountOut)""",
    # Versions 1, 2 and 3.
    ("swap", "balancer"): """
        LOG_SWAP(address indexed sender, address indexed tokenIn, address indexed tokenOut,
            uint256 amountIn, uint256 amountOut)
        Swap(bytes32 indexed pool, address indexed tokenIn, address indexed tokenOut,
            uint256 amountIn, uint256 amountOut)
        Swap(address indexed pool, address indexed tokenIn, address indexed tokenOut,
            uint256 amountIn, uint256 amountOut, uint256, uint256)""",
    ("swap", ""): """
        DODOSwap(address,address,uint256,uint256,address,address)
        TokenPurchase(address,uint256,uint256)
        EthPurchase(address,uint256,uint256)""",
    ("reserves", ""): """
        Sync(uint112 reserve0, uint112 reserve1)
        Sync(uint256 reserve0, uint256 reserve1)""",
    ("flash_loan", ""): """
        FlashLoan(address,address,uint256,uint256)
        FlashLoan(address,address,uint256)
        FlashLoan(address,address,uint256,uint256,uint256,uint256)
        FlashLoan(address,address,address,uint256,uint256,uint16)
        FlashLoan(address,address,address,uint256,uint8,uint256,uint16)
        Flash(address,address,uint256,uint256,uint256,uint256)
        DODOFlashLoan(address,address,uint256,uint256)""",
    ("lend", ""): """
        Supply(address,address,address,uint256,uint16)
        Deposit(address,address,address,uint256,uint16)
        Supply(bytes32,address,address,uint256,uint256)
        SupplyCollateral(address,address,address,uint256)""",
    ("borrow", ""): """
        Borrow(address,address,address,uint256,uint256,uint256,uint16)
        Borrow(address,address,address,uint256,uint8,uint256,uint16)
        Borrow(address,uint256,uint256,uint256)
        Borrow(bytes32,address,address,address,uint256,uint256)""",
    ("repay", ""): """
        Repay(address,address,address,uint256)
        Repay(address,address,address,uint256,bool)
        Repay(bytes32,address,address,uint256,uint256)
        RepayBorrow(address,address,uint256,uint256,uint256)""",
    ("liquidation", ""): """
        LiquidationCall(address,address,address,uint256,uint256,address,bool)
        LiquidationCall(address,address,address,uint256,uint256,uint256,address,bool,uint256)
        LiquidateBorrow(address,address,uint256,address,uint256)
        AbsorbDebt(address,address,uint256,uint256)
        Liquidate(bytes32,address,address,uint256,uint256,uint256,uint256,uint256)""",
    ("add_liquidity", ""): """
        Mint(address,address,int24,int24,uint128,uint256,uint256)
        AddLiquidity(address,uint256[2],uint256[2],uint256,uint256)
        AddLiquidity(address,uint256[3],uint256[3],uint256,uint256)""",
    # Other contracts use this signature for a plain mint.
    ("shared_mint", ""): "Mint(address,uint256,uint256)",
    ("remove_liquidity", "pair"): """
        Burn(address indexed sender, uint256 amount0Out, uint256 amount1Out, address indexed to)
        Burn(address indexed sender, address indexed to, uint256 amount0Out, uint256 amount1Out)""",
    ("remove_liquidity", ""): """
        Burn(address,int24,int24,uint128,uint256,uint256)
        RemoveLiquidity(address,uint256[2],uint256[2],uint256)
        RemoveLiquidity(address,uint256[3],uint256[3],uint256)
        RemoveLiquidityOne(address,uint256,uint256)""",
    ("new_pool", "uniswap_v2"): """
        PairCreated(address indexed token0, address indexed token1, address pool, uint256)""",
    ("new_pool", "uniswap_v3"): """
        PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, int24,
            address pool)""",
    ("new_pool", "uniswap_v4"): """
        Initialize(bytes32 indexed pool, address indexed token0, address indexed token1,
            uint24 fee, int24, address hooks, uint160, int24)""",
    # Rollups' own bridges, message layers and liquidity networks.
    ("departure", ""): """
        ETHDepositInitiated(address,address,uint256,bytes)
        ERC20DepositInitiated(address,address,address,address,uint256,bytes)
        TransactionDeposited(address,address,uint256,bytes)
        SentMessage(address,address,bytes,uint256,uint256) InboxMessageDelivered(uint256,bytes)
        L2ToL1Tx(address,address,uint256,uint256,uint256,uint256,uint256,uint256,bytes)
        StateSynced(uint256,address,bytes)
        LogMessageToL2(address,uint256,uint256,uint256[],uint256,uint256)
        LogMessageToL2(address,uint256,uint256,uint256[],uint256)
        NewPriorityRequest(address,uint64,uint8,bytes,uint256)
        MessageSent(address,address,uint256,uint256,uint256,bytes,bytes32)
        SentMessage(address,address,uint256,uint256,uint256,bytes)
        BridgeEvent(uint8,uint32,address,uint32,address,uint256,bytes,uint32)
        LogMessagePublished(address,uint64,uint32,bytes,uint8) Packet(bytes)
        PacketSent(bytes,bytes,address) OFTSent(bytes32,uint32,address,uint256,uint256)
        MessageSent(bytes)
        V3FundsDeposited(address,address,uint256,uint256,uint256,uint32,uint32,uint32,uint32,address,address,address,bytes)
        FundsDeposited(bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,uint32,bytes32,bytes32,bytes32,bytes)
        TransferSentToL2(uint256,address,uint256,uint256,uint256,address,uint256)
        Send(bytes32,address,address,address,uint256,uint64,uint64,uint32)
        LogAnySwapOut(address,address,address,uint256,uint256,uint256)
        TokensBridgingInitiated(address,address,uint256,bytes32)
        RelayNativeDeposit(address,uint256,bytes32)
        RelayErc20Deposit(address,address,uint256,bytes32)
        DepositForBurn(uint64,address,uint256,address,bytes32,uint32,bytes32,bytes32)
        SocketBridge(uint256,address,uint256,bytes32,address,address,bytes32)
        LogDeposit(address,uint256,uint256,uint256,uint256,uint256)
        Deposit(address,address,uint256,string)""",
    ("arrival", ""): """
        ERC20WithdrawalFinalized(address,address,address,address,uint256,bytes)
        WithdrawalFinalized(bytes32,bool) WithdrawalProven(bytes32,address,address)
        RelayedMessage(bytes32) OutBoxTransactionExecuted(address,address,uint256,uint256)
        WithdrawalFinalized(address,address,address,uint256,uint256)
        DepositFinalized(address,address,address,uint256) ExitedEther(address,uint256)
        ConsumedMessageToL1(uint256,address,uint256[])
        ClaimEvent(uint32,uint32,address,address,uint256)
        TransferRedeemed(uint16,bytes32,uint64)
        PacketReceived(uint16,bytes,address,uint64,bytes32)
        OFTReceived(bytes32,uint32,address,uint256) MintAndWithdraw(address,uint256,address)
        WithdrawalBonded(bytes32,uint256)
        Relay(bytes32,address,address,address,uint256,uint64,bytes32)
        LogAnySwapIn(bytes32,address,address,uint256,uint256,uint256)
        TokenWithdraw(address,address,uint256,uint256,bytes32)
        TokensBridged(address,address,uint256,bytes32)
        RelayedMessage(address,address,bytes32,bool)
        TransferOut(address,address,address,uint256,string)""",
    # Other signs of a lender at work: withdrawals, interest and positions.
    ("lender", ""): """
        Withdraw(address,address,address,uint256)
        Withdraw(bytes32,address,address,address,uint256,uint256)
        Supply(address,address,uint256) AccrueInterest(uint256,uint256,uint256,uint256)
        AccrueInterest(uint256,uint256,uint256)
        RedeemUnderlying(address,address,uint256,uint256)
        Deposit(address,address,uint256,uint16,uint256)
        ReserveDataUpdated(address,uint256,uint256,uint256,uint256,uint256)
        ReserveUpdated(address,uint256,uint256,uint256,uint256,uint256)
        TroveUpdated(address,uint256,uint256,uint256,uint8)""",
    # Vaults (ERC-4626) and other pools' shares.
    ("position", ""): """
        Deposit(address,address,uint256,uint256)
        Withdraw(address,address,address,uint256,uint256)
        IncreaseLiquidity(uint256,uint128,uint256,uint256)
        Collect(address,address,int24,int24,uint128,uint128)
        ModifyLiquidity(bytes32,address,int24,int24,int256,bytes32)
        PoolBalanceChanged(bytes32,address,address[],int256[],uint256[])
        LOG_JOIN(address,address,uint256) LOG_EXIT(address,address,uint256)
        AddLiquidity(address,uint256,uint256)
        AddLiquidity(address,uint256[],uint256[],uint256,uint256)
        RemoveLiquidity(address,uint256[],uint256[],uint256)
        AddLiquidity(address,uint256[4],uint256[4],uint256,uint256)
        RemoveLiquidityOne(address,uint256,uint256,uint256)
        RemoveLiquidityOne(address,int128,uint256,uint256,uint256)
        AddLiquidity(address,uint256[2],uint256,uint256)""",
    ("stake", ""): """
        DepositEvent(bytes,bytes,bytes,bytes,bytes) Submitted(address,uint256,address)
        WithdrawalRequested(uint256,address,address,uint256,uint256)
        WithdrawalClaimed(uint256,address,address,uint256) Staked(address,uint256)
        Withdrawn(address,uint256) Stake(address,uint256) Unstake(address,uint256)
        Deposit(address,uint256,uint256) Withdraw(address,uint256,uint256)
        Staked(address,uint256,uint256) Staked(address,address,uint256)
        Deposited(address,uint256,uint256) Withdrawn(address,uint256,uint256)
        ShareMinted(uint256,address,uint256,uint256) StakeStart(uint256,address,uint40)
        StakeEnd(uint256,uint256,address,uint40) EtherDeposited(address,uint256,uint256)
        Cooldown(address,uint256)""",
    ("claim", ""): """
        RewardPaid(address,uint256) Claimed(uint256,address,uint256) Claimed(address,uint256)
        Claim(address,uint256) Claimed(address,address,uint256)
        RewardsClaimed(address,address,uint256) RewardsClaimed(address,uint256)
        RewardPaid(address,address,uint256) MintClaimed(address,uint256)
        Withdraw(address,address,uint256,uint256) Withdrawal(address,bytes32,address,uint256)""",
    # Trades told of by a solver, an order book, a router or a pool that no decoder reads.
    ("order", ""): """
        Trade(address,address,address,uint256,uint256,uint256,bytes)
        Fill(bytes32,address,address,uint256) OrderFilled(address,bytes32,uint256)
        OrderFilled(bytes32,uint256) OrderFilledRFQ(bytes32,uint256)
        TransformedERC20(address,address,address,uint256,uint256)
        RfqOrderFilled(bytes32,address,address,address,address,uint128,uint128,bytes32)
        OtcOrderFilled(bytes32,address,address,address,address,uint128,uint128)
        LimitOrderFilled(bytes32,address,address,address,address,address,uint128,uint128,uint128,uint256,bytes32)
        Fill(address,address,address,address,uint256,uint256,uint256,uint256,bytes32,bytes,bytes)
        LogFill(address,address,address,address,address,uint256,uint256,uint256,uint256,bytes32,bytes32)
        Trade(address,uint256,address,uint256,address,address)
        Swapped(address,address,address,address,uint256,uint256) Swap(string,address)
        Conversion(address,address,address,uint256,uint256,int256)
        Conversion(address,address,address,uint256,uint256,address)
        ExecuteTrade(address,address,address,uint256,uint256)
        TokenSwap(address,uint256,uint256,uint128,uint128) BebopOrder(uint128)
        Swap(bool,uint256,uint256,address)
        LogTake(bytes32,bytes32,address,address,address,address,uint128,uint128,uint64)
        Swap(address,uint256,address,uint256,address,int256,uint32)
        SellGem(address,uint256,uint256) BuyGem(address,uint256,uint256)
        Swap(address,address,int256,int256,uint160,uint128,int24,uint24,uint24)
        WooSwap(address,address,uint256,uint256,address,address,address,uint256,uint256)
        Swap(address,address,uint24,bytes32,bytes32,uint24,bytes32,bytes32)""",
    ("approval", ""): """
        Approval(address,address,uint256)
        ApprovalForAll(address,address,bool)""",
    ("multisig", ""): """
        ExecutionSuccess(bytes32,uint256)
        ExecutionFailure(bytes32,uint256)""",
    ("oracle", ""): """
        AnswerUpdated(int256,uint256,uint256)""",
    ("upgrade", "upgraded the code of"): """
        Upgraded(address) BeaconUpgraded(address) ChangedMasterCopy(address)
        NewImplementation(address,address)""",
    ("owner_change", "changed the owner of"): """
        OwnershipTransferred(address indexed from, address indexed to)
        OwnerChanged(address,address)""",
    ("owner_change", "changed the admin of"): """
        AdminChanged(address,address) NewAdmin(address,address)""",
    ("role_change", "granted a role in"): "RoleGranted(bytes32,address,address)",
    ("role_change", "revoked a role in"): "RoleRevoked(bytes32,address,address)",
    ("role_change", "changed who grants a role in"): "RoleAdminChanged(bytes32,bytes32,bytes32)",
    ("role_change", "added a minter to"): "MinterAdded(address)",
    ("role_change", "set a minter's allowance in"): "MinterConfigured(address,uint256)",
    ("role_change", "removed a minter from"): "MinterRemoved(address)",
    ("role_change", "changed the master minter of"): "MasterMinterChanged(address)",
    ("role_change", "changed the pauser of"): "PauserChanged(address)",
    ("pause", "paused"): "Paused(address) Paused() Pause()",
    ("pause", "unpaused"): "Unpaused(address) Unpaused() Unpause()",
    ("wallet_change", "added a signer to"): "AddedOwner(address) OwnerAddition(address)",
    ("wallet_change", "removed a signer from"): "RemovedOwner(address) OwnerRemoval(address)",
    ("wallet_change", "changed the signing threshold of"): """
        ChangedThreshold(uint256) RequirementChange(uint256)""",
    ("wallet_change", "enabled a module in"): "EnabledModule(address)",
    ("wallet_change", "disabled a module in"): "DisabledModule(address)",
    ("wallet_change", "changed the guard of"): "ChangedGuard(address) ChangedModuleGuard(address)",
    ("wallet_change", "changed the fallback handler of"): "ChangedFallbackHandler(address)",
    # A contract that logs one of these is being set up, not taken over.
    ("set_up", ""): """
        Initialized(uint8) Initialized(uint64)
        SafeSetup(address,address[],uint256,address,address)""",
}
