"""Further fees and EIP-7702 authorizations of exported rows, worked out as for records."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from pipeline.sources.exports.cells import text_of
from pipeline.sources.exports.columns import FEE_PARTS, plain_name
from pipeline.sources.records.checker import Checker
from pipeline.sources.records.extras import authorizations, extra_fees

_decode_list = msgspec.json.Decoder(list[dict[str, Any]]).decode


def extras_of(values: Mapping[str, pa.Array], faults: dict[int, str]) -> dict[str, pa.Array]:
    """Give the columns that these rows have the parts for, and add to `faults`."""
    told = {name: column for name, column in values.items() if column.null_count < len(column)}
    check, extras = Checker(faults, lambda row: (row, "")), {}
    if parts := [told[name] for name in FEE_PARTS if name in told]:
        nothing = pa.nulls(len(parts[0]), pa.string())
        extras["extra_fee"] = extra_fees(lambda n: told.get(n, nothing).cast(pa.string()), check)
    if "authorizations" in told:
        extras["authorizations"] = _authorizations(told["authorizations"], check)
    return extras


def _authorizations(texts: pa.Array, check: Checker) -> pa.Array:
    counts = np.zeros(len(texts), np.int64)
    items: list[dict[str, Any]] = []
    for row in np.flatnonzero(np.asarray(texts.is_valid())).tolist():
        try:
            own = _decode_list(texts[row].as_py())
        except (msgspec.DecodeError, RecursionError):
            check.causes.setdefault(row, "the authorization list is not a JSON list of objects")
            continue
        counts[row] = len(own)
        items += [{plain_name(key): value for key, value in item.items()} for item in own]

    def column(name: str) -> pa.Array:
        return pa.array([text_of(item.get(plain_name(name))) for item in items], pa.string())

    return authorizations(counts, column, check)
