"""A call trace that fits a simulated transaction. It draws nothing, so blocks stay the same."""

from typing import Any

from pipeline.sources.simulated.calls import Call, key
from pipeline.sources.simulated.world import WRAPPED_ETHER

Frame = dict[str, Any]


def trace_of(call: Call) -> Frame:
    """Have the callee call each other contract that emits a log."""
    callee = call.to or call.created
    root = _frame("CALL" if call.to else "CREATE", call.sender, callee, call.value, call.input)
    if call.failed:
        return root | {"error": "execution reverted"}
    inner = [f for log in call.logs if log["address"] != callee for f in _behind(log, callee)]
    return root | {"calls": inner} if inner else root


def _behind(log: dict[str, Any], caller: str | None) -> list[Frame]:
    contract, (event, *indexed), data = log["address"], log["topics"], log["data"]
    if contract == WRAPPED_ETHER and event == key("event Deposit(address,uint256)"):
        return [_frame("CALL", caller, contract, int(data, 16), key("function deposit()"))]
    if contract == WRAPPED_ETHER and event == key("event Withdrawal(address,uint256)"):
        unwrap = _frame("CALL", caller, contract, 0, key("function withdraw(uint256)") + data[2:])
        return [unwrap | {"calls": [_frame("CALL", contract, caller, int(data, 16), "0x")]}]
    words = "".join(word[2:] for word in (*indexed, data))
    if event != key("event Transfer(address,address,uint256)"):
        return [_frame("CALL", caller, contract, 0, event[:10] + words)]
    balance = key("function balanceOf(address)") + indexed[0][2:]
    transfer = key("function transferFrom(address,address,uint256)") + words
    return [
        _frame("STATICCALL", caller, contract, 0, balance),
        _frame("CALL", caller, contract, 0, transfer),
    ]


def _frame(call_type: str, sender: str | None, to: str | None, value: int, data: str) -> Frame:
    return {"type": call_type, "from": sender, "to": to, "value": hex(value), "input": data}
