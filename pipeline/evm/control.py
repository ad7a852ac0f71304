"""Changes of who controls a contract, or of what it runs. Summaries and monitors read these."""

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.evm.calls import calls_of
from pipeline.evm.calls.authorizations import authorizations_of
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.events import control_changes, topic
from pipeline.evm.names import Names
from pipeline.evm.transaction import Row, Transaction

# Safe's own libraries. Any other code that a Safe delegates to can rewrite all its storage.
SAFE_LIBRARIES = frozenset(
    (
        # MultiSend
        "0x8d29be29923b68abfdd21e541b9374737b49cdad",
        "0xa238cbeb142c10ef7ad8442c6d1f9e89e07e7761",
        "0x998739bfdaadde7c933b942a68053933098f9eda",
        "0x0dfcccb95225ffb03c6fbb2559b530c2b7c8a912",
        "0x38869bf66a61cf6bdb996a6ae40d5853fd43b526",
        "0x309d0b190fecca8e1d5d8309a16f7e3cb133e885",
        "0x218543288004cd07832472d464648173c77d7eb7",
        # MultiSendCallOnly
        "0x40a2accbd92bca938b02010e17a5b8929b49130d",
        "0xa1dabef33b3b82c7814b6d82a79e50f4ac44102b",
        "0xf220d3b4dfb23c4ade8c88e526c1353abacbc38f",
        "0x9641d764fc13c8b624c04430c7356c1c7c8102e2",
        "0x0408ef011960d02349d50286d20531229bcef773",
        "0xa83c336b20401af773b6219ba5027174338d1836",
        # SignMessageLib
        "0xa65387f16b013cf2af4605ad8aa5ec25a2cba3a2",
        "0x98ffbbf51bb33a056b08ddf711f289936aaff717",
        "0x357147caf9c0cca67dfa0cf5369318d8193c8407",
        "0xd53cd0ab83d845ac265be939c57f53ad838012c9",
        "0x4ffef8222648872b3de295ba1e49110e61f5b5aa",
        # CreateCall
        "0x7cbb62eaa69f79e6873cd1ecb2392971036cfaa4",
        "0x2ef5ecfbea521449e4de05edb1ce63b75eda90b4",
    )
)
SAFE_EXECUTIONS = frozenset(
    topic(signature)[:10]
    for signature in (
        "execTransaction(address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes)",
        "execTransactionFromModule(address,uint256,bytes,uint8)",
        "execTransactionFromModuleReturnData(address,uint256,bytes,uint8)",
    )
)
DELEGATED = "ran foreign code in"

_EXECUTION_FAILURE = topic("ExecutionFailure(bytes32,uint256)")
# In these the second argument is the account; in the others, the last address is the new one.
_ROLE_EVENTS = tuple(topic(f"Role{did}(bytes32,address,address)") for did in ("Granted", "Revoked"))


class ControlChange(NamedTuple):
    contract: str
    did: str  # completes "someone … the contract", as in "changed the owner of"
    party: str | None  # the new owner, signer, module or code, where the event names one


def control_changes_of(stored: Transaction, names: Names) -> list[ControlChange]:
    """List a Safe's delegatecalls to foreign code, events of control, then EIP-7702 changes."""
    changes = []
    if stored.row["status"] != 0:
        delegations = _traced_delegations(stored.calls) if stored.calls else _asked(stored, names)
        changes += [
            ControlChange(safe, DELEGATED, code)
            for safe, code in delegations
            if code not in SAFE_LIBRARIES
        ]
        changes += [
            ControlChange(log["address"], did, _party(log, did))
            for log in stored.logs
            if (did := control_changes().get(log["topic0"]))
        ]
    changes += [
        ControlChange(one.account, "asked to set the code of", one.code_address)
        for one in authorizations_of(stored.row)
        if one.account and not one.void
    ]
    return list(dict.fromkeys(changes))


def _asked(stored: Transaction, names: Names) -> Iterator[tuple[str, str]]:
    failed = {log["address"] for log in stored.logs if log["topic0"] == _EXECUTION_FAILURE}
    for call in calls_of(stored.row, names):
        if call.call_type == "DELEGATECALL" and call.from_address not in failed:
            yield call.from_address, call.to_address


def _traced_delegations(calls: list[Row]) -> Iterator[tuple[str, str]]:
    """The delegatecalls that an execution, or a library running for one, makes."""
    executing: list[bool] = []
    for call in calls:
        del executing[call["depth"] :]
        delegates, inside = call["call_type"] == "DELEGATECALL", executing[-1:] == [True]
        # A proxy hands the same input on to the Safe's own code.
        executes = call["input"][:10] in SAFE_EXECUTIONS
        if delegates and inside and not executes and not call["reverted"]:
            yield call["from_address"], call["to_address"]
        executing.append(
            executes or (delegates and inside and call["to_address"] in SAFE_LIBRARIES)
        )


def _party(log: Row, did: str) -> str | None:
    data = log["data"] or "0x"
    words = [log[key][2:] for key in ("topic1", "topic2", "topic3") if log[key]]
    words += [data[at : at + 64] for at in range(2, min(len(data), 256) - 63, 64)]
    if "pause" in did and "pauser" not in did:
        return None
    if log["topic0"] in _ROLE_EVENTS:
        words = words[1:2]
    elif "minter" in did or "threshold" in did or "who grants" in did:
        words = words[:1] * ("minter" in did)
    last = "0x" + words[-1][-40:] if words else None
    return last if last != ZERO_ADDRESS or "owner" in did else None
