"""Eight floats at once, for compiled code.

LLVM vectorises a loop only when it is long, and most stage games have short rows. So rows are
padded to a multiple of `VECTOR_WIDTH`, and the solvers name their vector operations outright. On a
processor with narrower registers LLVM splits each operation.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from markovgames._numba import inline

intrinsic: Any = extending.intrinsic  # Its type hints miss that the first argument is implicit.

VECTOR_WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)


class _LanesType(types.Type):
    """Numba's name for a vector of `VECTOR_WIDTH` floats."""


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType("lanes")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(
        ir.VectorType(scalar.type, VECTOR_WIDTH)(None), scalar, _INDICES.element(0)
    )
    return builder.shuffle_vector(first, first, _INDICES(None))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """`array[at : at + VECTOR_WIDTH]`, of a contiguous float64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), typ=_VECTOR, align=8)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`array[at : at + VECTOR_WIDTH] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.none(array, types.intp, lanes), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    return _lanes(types.float64), lambda _, builder, __, args: _splat(builder, args[0])


@intrinsic
def replaced(_: Any, lanes: Any, lane: Any, number: Any) -> Any:
    """`lanes` with one lane set to `number`.

    Storing that number alone would stall the next load of the whole vector.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positions = ir.VectorType(args[1].type, VECTOR_WIDTH)(list(range(VECTOR_WIDTH)))
        chosen = builder.icmp_signed("==", positions, _splat(builder, args[1]))
        return builder.select(chosen, _splat(builder, args[2]), args[0])

    return _lanes(_lanes, types.intp, types.float64), emit


@intrinsic
def where_at_most(_: Any, left: Any, right: Any, lanes: Any) -> Any:
    """`lanes` where `left <= right`, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", *args[:2]), args[2], _VECTOR(None))

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def find(_: Any, lanes: Any, number: Any) -> Any:
    """The first lane that holds `number`, or `VECTOR_WIDTH`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.fcmp_ordered("==", args[0], _splat(builder, args[1]))
        first = builder.cttz(builder.bitcast(equal, ir.IntType(VECTOR_WIDTH)), ir.IntType(1)(0))
        return builder.zext(first, context.get_value_type(types.intp))

    return types.intp(_lanes, types.float64), emit


def _lanewise(operation: Callable[..., Any]) -> Any:
    def typer(_: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _, builder, __, args: operation(builder, *args)

    return intrinsic(typer)


def _reduction(operation: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        folded, distance = args[0], VECTOR_WIDTH
        while distance := distance // 2:
            partners = _INDICES([lane ^ distance for lane in range(VECTOR_WIDTH)])
            folded = operation(builder, folded, builder.shuffle_vector(folded, folded, partners))
        return builder.extract_element(folded, ir.IntType(32)(0))

    def typer(_: Any, lanes: Any) -> Any:
        return types.float64(_lanes), emit

    return intrinsic(typer)


def _sum(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=["contract"])


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


add = _lanewise(_sum)
multiply = _lanewise(lambda builder, left, right: builder.fmul(left, right, flags=["contract"]))
divide = _lanewise(lambda builder, left, right: builder.fdiv(left, right))
lesser = _lanewise(_lesser)
greater = _lanewise(_greater)
total = _reduction(_sum)
least = _reduction(_lesser)


@inline
def padded(count: int) -> int:
    """The least multiple of `VECTOR_WIDTH` that holds `count` entries."""
    return (count + VECTOR_WIDTH - 1) & -VECTOR_WIDTH
