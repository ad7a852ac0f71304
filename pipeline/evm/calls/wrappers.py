"""Functions whose arguments are other calls, and how to take those out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pipeline.evm.calls.abi import read_values


class Inner(NamedTuple):
    to_address: str | None  # None: the wrapping contract itself, for the same caller
    value: int
    input: bytes
    call_type: str = "CALL"


# It takes the wrapper's arguments, and raises ValueError where they hold no calls.
Unwrap = Callable[..., Iterable[Inner]]

_PACKED_HEAD = 85  # of a MultiSend entry: operation 1, address 20, value 32, length 32
_EXECUTE_USER_OP = bytes.fromhex("8dd7712f")
_OPERATIONS = (
    "(address,uint256,bytes,bytes,uint256,uint256,uint256,uint256,uint256,address,bytes,bytes)",
    "(address,uint256,bytes,bytes,uint256,uint256,uint256,uint256,uint256,bytes,bytes)",  # to 0.6
    "(address,uint256,bytes,bytes,bytes32,uint256,bytes32,bytes,bytes)",  # from 0.7
)


def _one(to: str, value: int, data: bytes, *_: Any) -> list[Inner]:
    return [Inner(to, value, data)]


def _operation(to: str, value: int, data: bytes, operation: int, *_: Any) -> list[Inner]:
    if operation > 1:
        raise ValueError("neither a call nor a delegatecall")
    return [Inner(to, 0, data, "DELEGATECALL") if operation else Inner(to, value, data)]


def _multi_send(packed: bytes) -> Iterator[Inner]:
    place = 0
    # The contract's loop starts no entry in the last 32 bytes.
    while place + 32 < len(packed):
        head, start = packed[place : place + _PACKED_HEAD], place + _PACKED_HEAD
        place = start + int.from_bytes(head[53:])
        if place > len(packed):
            raise ValueError("an entry runs past the end")
        to, value = "0x" + head[1:21].hex(), int.from_bytes(head[21:53])
        yield from _operation(to, value, packed[start:place], head[0])


def _own(*arguments: Any) -> Iterator[Inner]:
    return (Inner(None, 0, data) for data in arguments[-1])


def _aggregate(*arguments: Any) -> Iterator[Inner]:
    return (Inner(call[0], 0, call[-1]) for call in arguments[-1])


def _batch(calls: Any) -> Iterator[Inner]:
    return (Inner(call[0], call[-2], call[-1]) for call in calls)


def _columns(targets: Any, values: Any, inputs: Any, *_: Any) -> Iterator[Inner]:
    rows = zip(targets, values or [0] * len(targets), inputs, strict=True)
    return (Inner(*row) for row in rows)


def _user_operations(operations: Any, *_: Any) -> Iterator[Inner]:
    # With this prefix the account is handed the whole operation, and runs what follows it.
    return (Inner(op[0], 0, op[3].removeprefix(_EXECUTE_USER_OP)) for op in operations)


def _aggregated_operations(groups: Any, *_: Any) -> Iterator[Inner]:
    return (inner for group in groups for inner in _user_operations(group[0]))


def _by_mode(mode: bytes, data: bytes) -> Iterable[Inner]:
    """ERC-7579 and ERC-7821: the mode's first byte says how `data` is laid out."""
    to = "0x" + data[:20].hex()
    if mode[0] == 0x00 and len(data) >= 52:
        return [Inner(to, int.from_bytes(data[20:52]), data[52:])]
    if mode[0] == 0xFF and len(data) >= 20:
        return [Inner(to, 0, data[20:], "DELEGATECALL")]
    if mode[0] == 0x01 and mode[6:10].hex() in ("00000000", "78210001"):
        batch = read_values(["(address,uint256,bytes)[]"], data)
        if batch and batch.fit == "exact":
            return _batch(batch.values[0])
    raise ValueError("an unknown mode")


# By canonical signature. Each is also in the shipped signatures, which name its arguments.
WRAPPERS: dict[str, Unwrap] = {
    "execTransaction(address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes)": (
        _operation
    ),
    "execTransactionFromModule(address,uint256,bytes,uint8)": _operation,
    "execTransactionFromModuleReturnData(address,uint256,bytes,uint8)": _operation,
    "executeUserOp(address,uint256,bytes,uint8)": _operation,
    "executeUserOpWithErrorString(address,uint256,bytes,uint8)": _operation,
    "execute(address,uint256,bytes,uint8)": _operation,
    "multiSend(bytes)": _multi_send,
    "multicall(bytes[])": _own,
    "multicall(uint256,bytes[])": _own,
    "multicall(bytes32,bytes[])": _own,
    "aggregate((address,bytes)[])": _aggregate,
    "blockAndAggregate((address,bytes)[])": _aggregate,
    "tryAggregate(bool,(address,bytes)[])": _aggregate,
    "tryBlockAndAggregate(bool,(address,bytes)[])": _aggregate,
    "aggregate3((address,bool,bytes)[])": _aggregate,
    "aggregate3Value((address,bool,uint256,bytes)[])": _batch,
    **{f"handleOps({op}[],address)": _user_operations for op in _OPERATIONS},
    **{
        f"handleAggregatedOps(({op}[],address,bytes)[],address)": _aggregated_operations
        for op in _OPERATIONS[1:]
    },
    "execute(address,uint256,bytes)": _one,
    "execute_ncC(address,uint256,bytes)": _one,
    "executeBatch((address,uint256,bytes)[])": _batch,
    "executeBatch(address[],bytes[])": lambda targets, inputs: _columns(targets, (), inputs),
    "executeBatch(address[],uint256[],bytes[])": _columns,
    "executeBatch_y6U(address[],uint256[],bytes[])": _columns,
    "execute(bytes32,bytes)": _by_mode,
    "executeFromExecutor(bytes32,bytes)": _by_mode,
    "execute(address,uint256,bytes,bytes32,bytes32)": _one,
    "executeBatch(address[],uint256[],bytes[],bytes32,bytes32)": _columns,
}
