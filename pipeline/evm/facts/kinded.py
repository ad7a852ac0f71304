"""Kinds, between a batch's stored columns and the arrays of `Facts`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.evm.kinds import CODES
from storage.types.schema import ATTACHED, conform

_NAMES = pa.array([kind.value for kind in CODES])


def kind_columns(transactions: pa.Table) -> dict[str, Any]:
    """Read the kinds and the dollars at stake that these rows carry."""
    held = conform(transactions, ATTACHED["transactions"])
    return {
        "kind": np.array(pc.index_in(held["kind"], _NAMES).fill_null(-1), np.int8),
        "at_stake": np.array(held["usd"].to_numpy(), np.float64),
    }


def kind_table(kind: NDArray[np.int8], at_stake: NDArray[np.float64]) -> pa.Table:
    return pa.table({"kind": _NAMES.take(kind), "usd": pa.array(at_stake, mask=np.isnan(at_stake))})
