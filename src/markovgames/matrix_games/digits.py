"""Numbers with more digits than a float, for stage games that floats cannot resolve.

Compiled code holds such a number as the unevaluated sum of two floats, which gives 32 digits
(Dekker 1971). The pair is stored as the two parts of a complex number. Plain Python holds it as a
`Decimal`, with as many digits as it takes. Code that does its arithmetic through the functions
here runs either way. For both kinds `-x` is exact, and `x.real` has the sign and size of `x`.
"""

from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from markovgames.errors import GameError

Number = Any
"""A pair of floats in compiled code, and a `Decimal` in Python."""

UNDERFLOW = 1e-300
"""Smaller numbers are too near the least float, about 1e-308, to be compared."""

PAIR_NOISE = complex(1e-31)
"""The share of its terms below which a sum of pairs is rounding error. On random stages with
penalties of 1e15, any larger share sent more of them on to decimals."""

DECIMAL_DIGITS = (120, 2500)
"""To try in turn. The second spans the whole range of floats several times over."""

_SPLITTER = 2.0**27 + 1
"""Dekker's constant, which splits a float's 53 bits into two halves."""


def in_decimals(attempt: Callable[[Number], bool]) -> None:
    """Call `attempt(noise)` with ever more digits, until it succeeds."""
    for digits in DECIMAL_DIGITS:
        with localcontext(Context(prec=digits)), np.errstate(all="ignore"):
            # The last quarter of the digits is left for rounding to spoil, as a judgement.
            noise = Decimal(10) ** -(digits * 3 // 4)
            if attempt(noise):
                return
    raise GameError(
        "Rounding leaves no equilibrium of one state accurate, because its payoffs differ too much "
        "in size. Make the largest penalties smaller, or rule those actions out with `legal`."
    )


def exactly(floats: np.ndarray, like: Number) -> np.ndarray:
    """The floats as numbers of the same kind as `like`."""
    return np.frompyfunc(Decimal, 1, 1)(floats)


def plus(a: Number, b: Number) -> Number:
    return a + b


def times(a: Number, b: Number) -> Number:
    return a * b


def over(a: Number, b: Number) -> Number:
    return a / b


@register_jitable
def _two_sum(a: float, b: float) -> complex:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    from_b = total - a
    return complex(total, (a - (total - from_b)) + (b - from_b))


@register_jitable
def _upper_half(a: float) -> float:
    """The first 26 bits, so that products of halves are exact."""
    scaled = _SPLITTER * a
    return scaled - (scaled - a)


@overload(exactly)
def _exactly_as_pairs(floats: Any, like: Any) -> Any:
    def convert(floats: Any, like: Any) -> Any:
        return floats.astype(np.complex128)

    return convert


@overload(plus)
def _plus_for_pairs(a: Any, b: Any) -> Any:
    def add(a: Any, b: Any) -> Any:
        leading = _two_sum(a.real, b.real)
        return _two_sum(leading.real, leading.imag + (a.imag + b.imag))

    return add


@overload(times)
def _times_for_pairs(a: Any, b: Any) -> Any:
    def multiply(a: Any, b: Any) -> Any:
        product = a.real * b.real
        a_high = _upper_half(a.real)
        b_high = _upper_half(b.real)
        a_low = a.real - a_high
        b_low = b.real - b_high
        lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
        return _two_sum(product, lost + (a.real * b.imag + a.imag * b.real))

    return multiply


@overload(over)
def _over_for_pairs(a: Any, b: Any) -> Any:
    def divide(a: Any, b: Any) -> Any:
        quotient = a.real / b.real
        remainder = plus(a, -times(b, complex(quotient, 0.0)))
        return _two_sum(quotient, remainder.real / b.real)

    return divide
