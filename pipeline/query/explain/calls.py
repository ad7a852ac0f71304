"""A transaction's calls as lines: from its trace, or else from what its input asks for."""

from pipeline.evm.calls import Call, calls_of, decode_input
from pipeline.evm.dollars import Prices, prices_of
from pipeline.evm.names import Names
from pipeline.evm.transaction import Row, Transaction
from pipeline.query.explain.arguments import text_of
from pipeline.query.explain.flows import amount_of
from pipeline.query.explain.folding import Node, fold
from pipeline.query.queue.results import Amount, CallLine

_STORED_INPUT = len("0x") + 2 * 260  # of a traced call, as text
_LONGEST_ARGUMENT = 1024
_TOKEN_AMOUNT_LAST = ("transfer", "transferFrom", "approve")


def describe_calls(stored: Transaction, names: Names) -> list[CallLine]:
    row = stored.row
    asked = calls_of(row, names)
    if stored.calls:
        root = {**stored.calls[0], "input": (row["input"] or "0x")[:_STORED_INPUT]}
        nodes, whole = fold([root, *stored.calls[1:]]), asked[:1]
    elif asked:
        nodes, whole = fold([_as_row(at, call) for at, call in enumerate(asked)], hops=False), asked
    else:
        return []
    lines, prices = [], prices_of(stored)
    for node in nodes:
        at = node.call["call_index"]
        known = whole[at] if at < len(whole) else None
        lines.append(_line(node, known, bool(stored.calls), names, row["chain_id"], prices))
    return lines


def _as_row(index: int, call: Call) -> Row:
    same = ("depth", "call_type", "from_address", "to_address")
    return {
        **{name: getattr(call, name) for name in same},
        "call_index": index,
        "value": str(call.value),
        "input": "0x" + call.input.hex(),
        "error": None,
        "reverted": False,
    }


def _line(
    node: Node, whole: Call | None, traced: bool, names: Names, chain_id: int, prices: Prices
) -> CallLine:
    """`whole` is the same call, where all of its input is known."""
    call = node.call
    data = "0x" if call["call_type"] == "CREATE" else call["input"] or "0x"
    if whole:
        function, arguments, fit = whole.function, whole.arguments, whole.fit
    else:
        function, arguments, fit = decode_input(bytes.fromhex(data[2:]), names, may_be_cut=True)
    value, token_amount = int(call["value"]), None
    if function and arguments and fit == "exact" and function.name in _TOKEN_AMOUNT_LAST:
        token_amount = _token_amount(node, [*arguments.values()][-1], names, chain_id)
    return CallLine(
        **{name: call[name] for name in ("call_index", "depth", "call_type", "error", "reverted")},
        level=node.level,
        rank=node.rank or 0,
        from_address=call["from_address"],
        to_address=call["to_address"],
        value=amount_of(names, chain_id, (None, None), value, prices) if value else None,
        selector=data[:10] if len(data) > 2 else None,
        function=function.name if function else None,
        arguments=None if arguments is None else {k: _brief(v) for k, v in arguments.items()},
        fit=fit,
        token_amount=token_amount,
        unread=not traced and whole is not None and whole.unread,
        via=node.via,
        reenters=traced and node.reenters,
        repeats=node.repeats,
        varies=node.varies or (node.repeats > 1 and fit == "cut"),
        folded=node.folded,
    )


def _token_amount(node: Node, raw: object, names: Names, chain_id: int) -> Amount | None:
    token = node.call["to_address"]
    if node.call["call_type"] != "CALL" or token is None or not isinstance(raw, int):
        return None
    amount = amount_of(names, chain_id, (token, None), raw, Prices())
    return None if amount.units is None else amount


def _brief(value: object) -> str:
    text = text_of(value)
    return text if len(text) <= _LONGEST_ARGUMENT else f"{text[:_LONGEST_ARGUMENT]}… (cut)"
