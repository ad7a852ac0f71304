"""Two operations on bytes that numba does not reach by itself. Neither checks a bound."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from typing import Any, Final

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

STRIDE: Final = 32

# numba passes an intrinsic's first argument itself, which its type hints do not know.
_intrinsic: Any = intrinsic


def _address(context: Any, builder: Any, typed: Any, values: Any, array: int) -> Any:
    """Point into the argument numbered `array`, at the place that the next one gives."""
    data = context.make_array(typed.args[array])(context, builder, values[array]).data
    return builder.gep(data, [values[array + 1]])


@_intrinsic
def copy(_: Any, target: Any, at: Any, source: Any, start: Any, length: Any) -> Any:
    """`memcpy`."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> None:
        to, out_of = (_address(context, builder, typed, values, array) for array in (0, 2))
        cgutils.raw_memcpy(builder, to, out_of, values[4], 1)

    return numba.void(target, numba.intp, source, numba.intp, numba.intp), generate


@_intrinsic
def plain_characters(_: Any, text: Any, start: Any) -> Any:
    """Count, up to `STRIDE`, those before a quote, an escape, a control or a byte beyond ASCII."""

    def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), STRIDE)
        place = builder.bitcast(_address(context, builder, typed, values, 0), kind.as_pointer())
        characters = builder.load(place, align=1)
        # Read as signed, a byte beyond ASCII is below the space too.
        quotes, escapes, others = (
            builder.icmp_signed(test, characters, kind([ord(character)] * STRIDE))
            for test, character in (("==", '"'), ("==", "\\"), ("<", " "))
        )
        stops = builder.or_(builder.or_(quotes, escapes), others)
        count = builder.cttz(builder.bitcast(stops, ir.IntType(STRIDE)), ir.IntType(1)(0))
        return builder.zext(count, ir.IntType(64))

    return numba.int64(text, numba.intp), generate
