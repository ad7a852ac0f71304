"""Incidents, in the shapes that real ones leave in receipts and logs."""

from pipeline.sources.simulated.calls import ZERO, Call
from pipeline.sources.simulated.traffic import Behaviour
from pipeline.sources.simulated.world import ETHER, LENDER, VAULT, WRAPPED_ETHER, World


def _attack(world: World, gas_used: int) -> tuple[Call, str]:
    """Start a call from a fresh account to its own fresh contract."""
    contract = world.address()
    call = Call(world.address(), contract, world.gas(gas_used), nonce=world.rng.randint(1, 3))
    return call.calling(world.bytes(4)), contract


def manipulate_price(world: World) -> Call:
    call, contract = _attack(world, 2_400_000)
    dollar, token = world.tokens[:2]
    loan, loot = world.wei(9_000, 0.1), dollar.units(world.wei(1_500, 0.1))
    call.transfer(WRAPPED_ETHER, VAULT, contract, loan)
    bought = world.swap(call, token, contract, loan, buy=True)
    call.transfer(token.address, contract, LENDER, bought // 20)
    call.transfer(dollar.address, LENDER, contract, loot)
    world.swap(call, token, contract, loan, buy=False)
    world.repay_flash_loan(call, contract, loan)
    return call.transfer(dollar.address, contract, call.sender, loot)


def re_enter(world: World) -> Call:
    call, contract = _attack(world, 3_100_000)
    victim = world.applications[0]
    token, event = victim.token.address, world.bytes(32)
    stake = victim.token.units(world.wei(60, 0.1))
    call.transfer(token, contract, victim.address, stake)
    for _ in range(14):
        call.transfer(token, victim.address, contract, stake)
        call.emit(victim.address, event, (contract,), stake)
    return call.transfer(token, contract, call.sender, 13 * stake)


def take_over(world: World) -> Call:
    call, contract = _attack(world, 700_000)
    owner = world.accounts[1]
    call.emit(LENDER, "event OwnershipTransferred(address,address)", (owner, contract))
    call.emit(LENDER, "event Upgraded(address)", (contract,))
    for token in world.tokens[:3]:
        call.transfer(token.address, LENDER, call.sender, token.units(world.wei(4_000, 0.2)))
    return call


def mint_and_dump(world: World) -> Call:
    call, contract = _attack(world, 900_000)
    token = world.tokens[3]
    proceeds = token.ether_reserve * 9 // 10
    call.transfer(token.address, ZERO, contract, token.units(5_000_000 * ETHER))
    world.swap(call, token, contract, proceeds, buy=False)
    return call.transfer(WRAPPED_ETHER, contract, call.sender, proceeds)


def drain_approvals(world: World) -> Call:
    call, _ = _attack(world, 1_600_000)
    for victim in world.rng.sample(world.accounts, 24):
        token = world.popular(world.tokens[:4])
        call.transfer(token.address, victim, call.sender, token.units(world.wei(50, 0.8)))
    return call


INCIDENTS: dict[str, Behaviour] = {
    "flash-loan price manipulation": manipulate_price,
    "re-entrancy": re_enter,
    "unbacked mint": mint_and_dump,
    "approval drain": drain_approvals,
    "stolen admin key": take_over,
}
