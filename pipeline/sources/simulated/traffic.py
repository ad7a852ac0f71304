"""Ordinary transactions, including the large and noisy ones that are no incident."""

from collections.abc import Callable

from pipeline.sources.simulated.calls import ZERO, Call
from pipeline.sources.simulated.world import LENDER, ROUTER, VAULT, WRAPPED_ETHER, World

Behaviour = Callable[[World], Call]


def send_ether(world: World) -> Call:
    return Call(world.account(), world.account(), 21_000, world.wei(0.08, 2.0))


def send_token(world: World) -> Call:
    token, sender, receiver = world.popular(world.tokens), world.account(), world.account()
    units = token.units(world.wei(0.15, 1.6))
    call = Call(sender, token.address, world.gas(52_000))
    call.calling("transfer(address,uint256)", receiver, units)
    return call.transfer(token.address, sender, receiver, units)


def approve(world: World) -> Call:
    token, sender, everything = world.popular(world.tokens), world.account(), 2**256 - 1
    call = Call(sender, token.address, world.gas(46_000, 0.03))
    call.calling("approve(address,uint256)", ROUTER, everything)
    event = "event Approval(address,address,uint256)"
    return call.emit(token.address, event, (sender, ROUTER), everything)


def trade(world: World) -> Call:
    token, sender, wei = world.popular(world.tokens), world.account(), world.wei(0.2)
    call, route = Call(sender, ROUTER, world.gas(140_000)), world.rng.random()
    if route < 0.45:
        call.value = wei
        call.calling("swapExactETHForTokens(uint256,address[],address,uint256)", 0, 128, sender)
        call.emit(WRAPPED_ETHER, "event Deposit(address,uint256)", (ROUTER,), wei)
        units = world.swap(call, token, ROUTER, wei, buy=True)
        return call.transfer(token.address, ROUTER, sender, units)
    call.transfer(token.address, sender, ROUTER, token.units(wei))
    world.swap(call, token, ROUTER, wei, buy=False)
    arguments = "(uint256,uint256,address[],address,uint256)"
    if route < 0.8:
        call.calling(f"swapExactTokensForETH{arguments}", token.units(wei), 0, 160, sender)
        return call.emit(WRAPPED_ETHER, "event Withdrawal(address,uint256)", (ROUTER,), wei)
    other = world.popular(world.tokens)
    call.calling(f"swapExactTokensForTokens{arguments}", token.units(wei), 0, 160, sender)
    call.gas_used += 70_000
    units = world.swap(call, other, ROUTER, wei, buy=True)
    return call.transfer(other.address, ROUTER, sender, units)


def arbitrage(world: World) -> Call:
    owner, bot = world.popular(world.bots)
    token, wei = world.popular(world.tokens), world.wei(1.0, 1.0)
    call = Call(owner, bot, world.gas(260_000)).calling(bot[:10], token.pool, wei)
    borrowed = world.rng.random() < 0.15
    if borrowed:
        call.transfer(WRAPPED_ETHER, VAULT, bot, wei)
    world.swap(call, token, bot, wei, buy=True)
    world.swap(call, token, bot, wei + wei // 300, buy=False)
    if borrowed:
        world.repay_flash_loan(call, bot, wei)
    return call


def lend(world: World) -> Call:
    token, sender = world.popular(world.tokens[:3]), world.account()
    units, action = token.units(world.wei(2.0)), world.rng.random()
    call = Call(sender, LENDER, world.gas(230_000))
    if action < 0.5:
        call.calling("supply(address,uint256,address,uint16)", token.address, units, sender, 0)
        call.transfer(token.address, sender, LENDER, units)
        event = "event Supply(address,address,address,uint256,uint16)"
        return call.emit(LENDER, event, (token.address, sender, 0), sender, units)
    call.calling("borrow(address,uint256,uint256,uint16,address)", token.address, units, 2, 0)
    call.transfer(token.address, LENDER, sender, units)
    event = "event Borrow(address,address,address,uint256,uint8,uint256,uint16)"
    return call.emit(LENDER, event, (token.address, sender, 0), sender, units, 2, 5 * 10**25)


def mint_nft(world: World) -> Call:
    collection, sender = world.popular(world.collections), world.account()
    count = world.rng.randint(1, 4)
    call = Call(sender, collection, world.gas(70_000 + 30_000 * count), count * 4 * 10**16)
    event = "event Transfer(address,address,uint256)"
    for _ in range(count):
        call.emit(collection, event, (ZERO, sender, world.rng.randrange(10**6)))
    return call.calling("mint(uint256)", count)


def use_application(world: World) -> Call:
    """Run one function; some steps are skipped, so that its behaviours vary."""
    rng, sender = world.rng, world.account()
    recent = world.applications[-40:]
    application = rng.choice(recent) if rng.random() < 0.4 else world.popular(world.applications)
    selector, steps = world.popular(application.functions)
    token, contract = application.token, application.address
    units = token.units(world.wei(0.1))
    value = world.wei(0.02, 2.0) if selector[2] in "0123" else 0
    call = Call(sender, contract, world.gas(60_000 + 25_000 * len(steps), 0.3), value)
    for step in steps:
        if rng.random() < 0.15:
            continue
        if step == "pay":
            call.transfer(token.address, sender, contract, units)
        elif step == "receive":
            call.transfer(token.address, contract, sender, units // 3 + 1)
        else:
            call.emit(contract, step, (sender,), units, rng.getrandbits(32))
    return call.calling(selector, units, sender, world.bytes(32))


def post_batch(world: World) -> Call:
    size = world.rng.randint(4_000, 16_000)
    return Call(world.sequencer, world.inbox, 21_000 + 40 * size, input=world.bytes(size))


def airdrop(world: World) -> Call:
    token, sender = world.popular(world.tokens), world.accounts[0]
    count, units = world.rng.randint(30, 120), token.units(world.wei(0.005))
    call = Call(sender, token.address, 28_000 * count)
    for _ in range(count):
        call.transfer(token.address, sender, world.address(), units)
    return call.calling("disperseToken(address,address[],uint256[])", token.address, count)


def deploy(world: World) -> Call:
    created = world.new_token() if world.rng.random() < 0.3 else world.new_application()
    code = world.bytes(world.rng.randint(1_500, 5_000))
    call = Call(world.account(), None, world.gas(1_200_000), input=code, created=created.address)
    event = "event OwnershipTransferred(address,address)"
    return call.emit(created.address, event, (ZERO, call.sender))


# Shares of the traffic, in per cent: on a calm day, and in a trading frenzy.
MIX: dict[Behaviour, tuple[float, float]] = {
    send_ether: (30, 16),
    send_token: (23, 12),
    approve: (7, 10),
    trade: (16, 42),
    arbitrage: (2, 6),
    lend: (2, 5),
    mint_nft: (4, 0.5),
    use_application: (15.4, 8),
    post_batch: (0.3, 0.2),
    airdrop: (0.1, 0.1),
    deploy: (0.2, 0.2),
}
