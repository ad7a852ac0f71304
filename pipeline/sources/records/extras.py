"""Columns that only some chains and transaction types fill. Other input pays nothing for them."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.records.checker import ADDRESS_BYTES, Checker
from pipeline.sources.records.spelled import Columns
from storage.types.batch import Indices, offsets_of

_FEE_PARTS = {
    "l1Fee": "l1_fee",
    "gasUsed": "gas_used",
    "blobGasUsed": "blob_gas_used",
    "blobGasPrice": "blob_gas_price",
    "operatorFeeScalar": "operator_fee_scalar",
    "operatorFeeConstant": "operator_fee_constant",
    "daFootprintGasScalar": "da_footprint_gas_scalar",
    "tokenRatio": "token_ratio",
}
# With none of these, the extra fee is `l1Fee` as it stands.
_NEED_SUMS = ("blob_gas_used", "operator_fee_scalar", "operator_fee_constant", "token_ratio")


def extra_fees(receipt: Columns, check: Checker) -> pa.Array:
    """Give what each transaction paid beyond its gas; null if its receipt tells of nothing."""
    fees = check.amount("l1Fee", receipt("l1_fee"))
    told = [column for column in map(receipt, _NEED_SUMS) if column.null_count < len(column)]
    if not told:
        return fees
    # Some nodes give a zero blob gas on every receipt.
    wanted = np.any([pc.not_equal(column, "0x0").fill_null(False) for column in told], axis=0)
    parts = pa.table({key: check.amount(key, receipt(name)) for key, name in _FEE_PARTS.items()})
    sums = [
        _extra_fee({key: int(text) for key, text in row.items() if text is not None})
        for row in parts.filter(wanted).to_pylist()
    ]
    return check.amount("the fee", pc.replace_with_mask(fees, wanted, pa.array(sums, pa.string())))


def _extra_fee(parts: Mapping[str, int]) -> str | None:
    """Add up a receipt's fees. Arbitrum's L1 part is inside `gasUsed`, and needs nothing here."""
    scaled = parts.get("gasUsed", 0) * parts.get("operatorFeeScalar", 0)
    fee = parts.get("operatorFeeConstant", 0)
    if "daFootprintGasScalar" in parts:
        # The OP Stack since Jovian: a new scale, and a `blobGasUsed` that is a size, not a cost.
        fee += scaled * 100
    else:
        fee += scaled // 10**6 + parts.get("blobGasUsed", 0) * parts.get("blobGasPrice", 0)
    # Until it had an operator fee, Mantle counted its `l1Fee` inside `gasUsed`.
    if "tokenRatio" not in parts or "operatorFeeScalar" in parts:
        fee += parts.get("l1Fee", 0)
    return str(fee) if fee or "l1Fee" in parts else None


def authorizations(counts: Indices, authorization: Columns, check: Checker) -> pa.Array:
    """Give each transaction's EIP-7702 list as JSON, with its numbers in shortest 0x hex."""
    nothing = pa.nulls(len(counts), pa.string())
    if not counts.any():
        return nothing
    owners = np.repeat(np.arange(len(counts)), counts)
    locate = check.locate
    check = Checker(check.causes, lambda row: locate(int(owners[row])))

    def numbers(key: str, column: pa.Array) -> list[str | None]:
        amounts = check.amount(f"an authorization's {key}", column).to_pylist()
        return [amount and hex(int(amount)) for amount in amounts]

    name = "an authorization's address"
    addresses = check.require(name, check.hex(name, authorization("address"), ADDRESS_BYTES))
    columns = {
        "chainId": numbers("chainId", authorization("chain_id")),
        "address": addresses.to_pylist(),
        "nonce": numbers("nonce", authorization("nonce")),
        "yParity": numbers("yParity", pc.coalesce(authorization("y_parity"), authorization("v"))),
        "r": numbers("r", authorization("r")),
        "s": numbers("s", authorization("s")),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    at = offsets_of(counts)
    lists = [msgspec.json.encode(rows[at[n] : at[n + 1]]) for n in np.flatnonzero(counts)]
    return pc.replace_with_mask(nothing, counts > 0, pa.array(lists, pa.string()))
