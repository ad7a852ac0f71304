"""What numba cannot say by itself: popcount, and 32 words held in vector registers.

LLVM vectorises only innermost loops, which would keep the encoder's counters in memory. Written
on lanes they stay in registers, and LLVM still picks the instructions for whatever CPU it is on.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import operator
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES: Final = 32

_WORDS = ir.VectorType(ir.IntType(64), LANES)
# numba passes an intrinsic's first argument itself, which its type hints do not know.
_intrinsic: Any = intrinsic


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORDS)


def _define(function: Any, instruction: str) -> None:
    @infer_global(function)
    class Typing(ConcreteTemplate):
        cases = (signature(_lanes, _lanes, _lanes),)

    @lower_builtin(function, _lanes, _lanes)
    def lower(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands)


_define(operator.add, "add")
_define(operator.mul, "mul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.rshift, "lshr")


@_intrinsic
def spread(typing_context: Any, word: Any) -> Any:
    """Lanes that all hold one word."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.insert_element(_WORDS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.uint64), generate


def _address(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    words = context.make_array(typed.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(words, [arguments[1]]), _WORDS.as_pointer())


def _is_words(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.layout) == (types.uint64, "C")


@_intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """Read from a contiguous uint64 array; `start` counts words through all its dimensions."""

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, typed, arguments), align=8)

    return (_lanes(array, types.intp), generate) if _is_words(array) else None


@_intrinsic
def store(typing_context: Any, array: Any, start: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, typed, arguments), align=8)

    return (types.void(array, types.intp, _lanes), generate) if _is_words(array) else None


@_intrinsic
def ctpop(typing_context: Any, word: Any) -> Any:
    """The popcount instruction, which LLVM vectorises where the CPU can."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate
