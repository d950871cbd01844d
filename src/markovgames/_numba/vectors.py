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
"""Eight float64 values fill one cache line, and one AVX-512 register."""

_VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)


class _VectorType(types.Type):
    """Numba's name for a vector of `VECTOR_WIDTH` floats."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType("vector")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _splat(builder: Any, scalar: Any) -> Any:
    """Emit a vector that has `scalar` in every element."""
    first = builder.insert_element(
        ir.VectorType(scalar.type, VECTOR_WIDTH)(None), scalar, _INDICES.element(0)
    )
    return builder.shuffle_vector(first, first, _INDICES(None))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """`array[at : at + VECTOR_WIDTH]`, of a contiguous float64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), typ=_VECTOR, align=8)

    return _vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """`array[at : at + VECTOR_WIDTH] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.none(array, types.intp, vector), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every element."""

    return _vector(types.float64), lambda _, builder, __, args: _splat(builder, args[0])


@intrinsic
def replaced(_: Any, vector: Any, element: Any, number: Any) -> Any:
    """`vector` with one element set to `number`.

    Storing that number alone would stall the next load of the whole vector.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positions = ir.VectorType(args[1].type, VECTOR_WIDTH)(list(range(VECTOR_WIDTH)))
        chosen = builder.icmp_signed("==", positions, _splat(builder, args[1]))
        return builder.select(chosen, _splat(builder, args[2]), args[0])

    return _vector(_vector, types.intp, types.float64), emit


@intrinsic
def where_at_most(_: Any, left: Any, right: Any, vector: Any) -> Any:
    """`vector` where `left <= right`, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", *args[:2]), args[2], _VECTOR(None))

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def find(_: Any, vector: Any, number: Any) -> Any:
    """The first element that holds `number`, or `VECTOR_WIDTH`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.fcmp_ordered("==", args[0], _splat(builder, args[1]))
        first = builder.cttz(builder.bitcast(equal, ir.IntType(VECTOR_WIDTH)), ir.IntType(1)(0))
        return builder.zext(first, context.get_value_type(types.intp))

    return types.intp(_vector, types.float64), emit


def _elementwise(operation: Callable[..., Any]) -> Any:
    """An intrinsic that combines two vectors, element by element."""

    def typer(_: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, args: operation(builder, *args)

    return intrinsic(typer)


def _reduction(operation: Callable[..., Any]) -> Any:
    """An intrinsic that folds a vector to one number, by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        folded = args[0]
        distance = VECTOR_WIDTH
        while distance := distance // 2:
            partners = _INDICES([element ^ distance for element in range(VECTOR_WIDTH)])
            folded = operation(builder, folded, builder.shuffle_vector(folded, folded, partners))
        return builder.extract_element(folded, ir.IntType(32)(0))

    def typer(_: Any, vector: Any) -> Any:
        return types.float64(_vector), emit

    return intrinsic(typer)


def _sum(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=["contract"])


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


add = _elementwise(_sum)
multiply = _elementwise(lambda builder, left, right: builder.fmul(left, right, flags=["contract"]))
divide = _elementwise(lambda builder, left, right: builder.fdiv(left, right))
lesser = _elementwise(_lesser)
greater = _elementwise(_greater)
total = _reduction(_sum)
least = _reduction(_lesser)


@inline
def padded(count: int) -> int:
    """The least multiple of `VECTOR_WIDTH` that holds `count` entries."""
    return (count + VECTOR_WIDTH - 1) & -VECTOR_WIDTH
