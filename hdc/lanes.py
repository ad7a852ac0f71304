"""What numba cannot say by itself: popcount, prefetch, and 16 words held in vector registers.

LLVM vectorises only innermost loops, which would keep the encoder's counters in memory. Written
on lanes they stay in registers, and LLVM still picks the instructions for whatever CPU it is on.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import operator
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES: Final = 16  # with more, the encoder runs out of registers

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
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")


@_intrinsic
def spread(typing_context: Any, word: Any) -> Any:
    """Lanes that all hold one word."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.insert_element(_WORDS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.uint64), generate


@_intrinsic
def add_three(typing_context: Any, first: Any, second: Any, third: Any) -> Any:
    """A carry-save adder: the sum and the carry of three bits."""

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        if "+avx512f" in context.codegen().magic_tuple()[2].split(","):
            # An instruction each. Left to itself LLVM takes twice as many.
            parts = [_ternary(builder, arguments, table) for table in (0b10010110, 0b11101000)]
        else:
            a, b, c = arguments
            odd = builder.xor(a, b)
            parts = [builder.xor(odd, c), builder.or_(builder.and_(a, b), builder.and_(odd, c))]
        return context.make_tuple(builder, typed.return_type, parts)

    return types.UniTuple(_lanes, 2)(_lanes, _lanes, _lanes), generate


def _ternary(builder: Any, operands: Any, truth_table: int) -> Any:
    """Apply any function of three bits with AVX-512, to the two registers of a set of lanes."""
    register, number = ir.VectorType(ir.IntType(64), 8), ir.IntType(32)
    kind = ir.FunctionType(register, [register] * 3 + [number])
    logic = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.pternlog.q.512")

    def pick(left: Any, right: Any, lanes: range) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(number, len(lanes))(list(lanes)))

    low, high = (
        builder.call(logic, [*(pick(one, one, lanes) for one in operands), number(truth_table)])
        for lanes in (range(8), range(8, LANES))
    )
    return pick(low, high, range(LANES))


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


@_intrinsic
def prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """Start loading the cache line of a contiguous array's element, counted as `load` does."""

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(_address(context, builder, typed, arguments), byte)
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to read, keep close, data

    return types.void(array, types.intp), generate


@_intrinsic
def count_ones(typing_context: Any, value: Any) -> Any:
    """The set bits of all lanes together."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def call(name: str, result: Any, operand: Any) -> Any:
            kind = ir.FunctionType(result, [_WORDS])
            function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{LANES}i64")
            return builder.call(function, [operand])

        counts = call("llvm.ctpop", _WORDS, arguments[0])
        return call("llvm.vector.reduce.add", ir.IntType(64), counts)

    return types.int64(_lanes), generate
