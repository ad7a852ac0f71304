"""Turn columns of text into typed columns, noting which records are at fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.evm.facts.text import buffers
from pipeline.sources.records import kernels

ADDRESS_BYTES = 20
HASH_BYTES = 32

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Checker:
    """Checks the columns of one table."""

    causes: dict[int, str]  # the first fault of each record, by its position
    locate: Callable[[int], tuple[int, str]]  # a row's record, and the row's name in it

    def fault(self, rows: Flags, problem: Callable[[int], str]) -> None:
        for row in np.flatnonzero(rows).tolist():
            record, place = self.locate(row)
            if record not in self.causes:
                self.causes[record] = f"{place}{problem(row)}"

    def require(self, name: str, column: pa.Array, rows: Flags | bool = True) -> Any:
        if column.null_count:
            self.fault(np.asarray(column.is_null()) & rows, lambda _: f"{name} is missing")
        return column

    def hex(self, name: str, column: pa.Array, size: int = kernels.ANY_SIZE) -> Any:
        """Check 0x text of `size` bytes, and put it in lower case."""
        offsets, characters = buffers(column)
        verdicts = kernels.check_hex(offsets, characters, size)
        empty = offsets[1:] == offsets[:-1]
        if verdicts.any():
            wanted = "whole bytes" if size == kernels.ANY_SIZE else f"{size} bytes long"
            for verdict, problem in ((kernels.NOT_HEX, "0x hex"), (kernels.WRONG_SIZE, wanted)):
                self._refuse(verdicts == verdict, f"{name} is not {problem}", column)
            column = pc.ascii_lower(column)
        if np.count_nonzero(empty) > column.null_count:
            blank = "0x" if size == kernels.ANY_SIZE else None
            column = pc.if_else(pc.equal(column, ""), pa.scalar(blank, pa.string()), column)
        return column

    def integer(
        self,
        name: str,
        values: pa.Array,
        kind: pa.DataType,
        *,
        most: int | None = None,
        drop_larger: bool = False,
    ) -> Any:
        """Read quantities into an integer column; `most` defaults to the largest it holds."""
        dtype = kind.to_pandas_dtype()
        most = most or int(np.iinfo(dtype).max)
        limbs, known, larger = self._quantities(name, values, 2)
        numbers = limbs.view(np.uint64).ravel()
        larger |= numbers > most
        if larger.any():
            known &= ~larger
            if not drop_larger:
                self._refuse(larger, f"{name} is above {most:,}", values)
        return pa.Array.from_buffers(
            kind, len(known), [_validity(known), pa.py_buffer(numbers.astype(dtype))]
        )

    def amount(self, name: str, values: pa.Array) -> Any:
        """Read quantities of up to 256 bits into decimal text."""
        if values.null_count == len(values):
            return values
        limbs, known, larger = self._quantities(name, values, kernels.AMOUNT_LIMBS)
        self._refuse(larger, f"{name} is wider than 256 bits", values)
        offsets, characters = kernels.decimal_text(limbs, known)
        parts = [_validity(known), pa.py_buffer(offsets), pa.py_buffer(characters.copy())]
        return pa.Array.from_buffers(pa.string(), len(known), parts)

    def _quantities(
        self, name: str, values: pa.Array, width: int
    ) -> tuple[NDArray[np.uint32], Flags, Flags]:
        """Give the limbs, which rows are known, and which do not fit."""
        offsets, characters = buffers(values)
        limbs, verdicts = kernels.parse_quantities(offsets, characters, width)
        if verdicts.any():
            problem = "is not a whole number of 0 or more, in 0x hex or decimal"
            self._refuse(verdicts == kernels.NOT_A_NUMBER, f"{name} {problem}", values)
        return limbs, offsets[1:] > offsets[:-1], verdicts == kernels.TOO_LARGE

    def _refuse(self, rows: Flags, problem: str, values: pa.Array) -> None:
        self.fault(rows, lambda row: f"{problem}: {_shortened(values[row].as_py())}")


def _validity(known: Flags) -> Any:
    return None if known.all() else pa.py_buffer(np.packbits(known, bitorder="little"))


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:79]}…")
