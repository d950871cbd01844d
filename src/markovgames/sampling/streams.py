"""Keyed randomness: every simulator call's random numbers follow from a key and an index.

So results never depend on the order of calls or on who makes them, and a learner can choose how
calls relate. Calls with the same key and index share their numbers. *Stratified* calls with the
same key spread each of their draws evenly as the index rises. Within one call the draws are
always independent and uniform, so each call has the distribution that the simulator's author meant.
"""

import ctypes
import hashlib
from functools import cache
from typing import Any

import numpy as np
from numpy import uint32, uint64

from markovgames._numba import callback, in_python, inline, kernel_noalloc

GOLDEN = uint64(0x9E3779B97F4A7C15)
"""SplitMix64's increment: 2**64 divided by the golden ratio."""


@inline
def mix(x: Any) -> Any:
    """The SplitMix64 finaliser."""
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@inline
def _reversed(x: Any) -> Any:
    """The 32 bits of `x` in the opposite order."""
    x = uint32(((x >> 1) & 0x55555555) | ((x & 0x55555555) << 1))
    x = uint32(((x >> 2) & 0x33333333) | ((x & 0x33333333) << 2))
    x = uint32(((x >> 4) & 0x0F0F0F0F) | ((x & 0x0F0F0F0F) << 4))
    x = uint32(((x >> 8) & 0x00FF00FF) | ((x & 0x00FF00FF) << 8))
    return uint32((x >> 16) | (x << 16))


@inline
def _scrambled(x: Any, seed: Any) -> Any:
    """A permutation in which each bit is flipped by a hash of the bits below it."""
    x = uint32(x ^ uint32(x * uint32(0x3D20ADEA)))
    x = uint32(uint32(x + uint32(seed)) * uint32(uint32(seed >> uint64(32)) | uint32(1)))
    x = uint32(x ^ uint32(x * uint32(0x05526C56)))
    return uint32(x ^ uint32(x * uint32(0x53A22864)))


def _permutations() -> np.ndarray:
    """(256, 128): random permutations. That of a block of n indices starts in column n."""
    table = np.zeros((256, 128), uint32)
    for size in (2, 4, 8, 16, 32, 64):
        numbers = np.arange(256 * size, dtype=uint64).reshape(256, size) + uint64(size << 32)
        table[:, size : 2 * size] = in_python(mix)(numbers * GOLDEN).argsort(axis=1)
    return table


_PERMUTATIONS = _permutations()
_BLOCK_SIZES = np.repeat(np.array([1, 2, 4, 8, 16, 32, 64], uint32), [4, 4, 8, 16, 32, 64, 1])


@inline
def _reordered(index: Any, seed: Any) -> Any:
    """The index after a random permutation of its block, which has up to 64 indices.

    Without this, calls 2k and 2k + 1 would fall in opposite halves in every draw. An outcome such
    as the tie of two coins would then be the same in both, as if only one had been made. The first
    blocks are smaller, so that they end at 4, 6, 8, 12, 16, 24, … calls.
    """
    size = uint64(_BLOCK_SIZES[min(index, uint64(128))])
    offset = index & (size - uint64(1))
    block = index - offset
    choice = ((block ^ seed) * GOLDEN) >> uint64(56)
    return uint32(block + _PERMUTATIONS[choice, size + offset])


@inline
def _second_coordinate(x: Any) -> Any:
    """The bits of `x` times Pascal's triangle, modulo 2."""
    x = uint32(x ^ ((x >> 1) & 0x55555555))
    x = uint32(x ^ ((x >> 2) & 0x33333333))
    x = uint32(x ^ ((x >> 4) & 0x0F0F0F0F))
    x = uint32(x ^ ((x >> 8) & 0x00FF00FF))
    return uint32(x ^ (x >> 16))


@inline
def random_bits(key: Any, index: Any, draw: Any, stratified: bool, alone: bool = True) -> Any:
    """The 64 bits of one draw of one call.

    `alone` is False in a vectorised call, where one outcome may use the first draws of two rows.
    """
    seed = mix(key + uint64(draw) * GOLDEN)
    fresh = mix(seed + (uint64(index) + uint64(1)) * GOLDEN)
    if not stratified:
        return fresh
    # Draws 2j and 2j + 1 are the first two Sobol' coordinates, shuffled and scrambled (Owen 1995;
    # Burley 2020), so they cover their square evenly. Each pair has an order of its own. In every
    # draw the first 2**k indices put one point in each of 2**k equal strata, and from 64 up so
    # does any aligned run of 2**k.
    lap = uint64(index) >> uint64(32)
    order = mix((key ^ lap) - (uint64(draw) | uint64(1)) * GOLDEN)
    # Only the order of one pair against another matters, so the first pair need not move.
    position = uint32(index) if alone and draw < 2 else _reordered(uint64(index), order)
    shuffled = _reversed(_scrambled(_reversed(position), order))
    if uint64(draw) & uint64(1):
        shuffled = _second_coordinate(shuffled)
    point = _reversed(_scrambled(shuffled, mix(seed ^ lap)))
    return (uint64(point) << uint64(32)) | (fresh >> uint64(32))


@inline
def unit_interval(bits: Any) -> float:
    """A float in [0, 1), from the top 53 of 64 bits."""
    return np.int64(bits >> uint64(11)) * 2.0**-53


def key_of(*parts: Any) -> int:
    """One key from integers and text."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def keys_for(key: int | np.ndarray, members: np.ndarray) -> np.ndarray:
    """A key for each of `members`, derived from one `key` or from one each."""
    return in_python(mix)(np.asarray(key, uint64) + members.astype(uint64) * GOLDEN)


# The words of a stream. The cursor holds the row of the current call above the count of its draws.
# A vectorised call serves WIDTH rows, whose streams take turns. Each row has a key and an index.
CURSOR = 0
WIDTH = 1
STRATIFIED = 2
ROWS = 4
ROW_SHIFT = 40


@inline
def _next_bits(words: Any) -> Any:
    """The next draw of the current call. It moves the cursor on."""
    row = words[CURSOR] >> uint64(ROW_SHIFT)
    draw = words[CURSOR] & uint64((1 << ROW_SHIFT) - 1)
    words[CURSOR] += uint64(1)
    if words[WIDTH] > 1:
        row += draw % words[WIDTH]
        draw //= words[WIDTH]
    at = uint64(ROWS) + uint64(2) * row
    stratified = words[STRATIFIED] != 0
    return random_bits(words[at], words[at + uint64(1)], draw, stratified, words[WIDTH] <= 1)


@kernel_noalloc
def fill_uniform(words: np.ndarray, out: np.ndarray) -> None:
    """What `_next_double` would give for each entry in turn, in a loop that LLVM vectorises."""
    width: Any = max(np.int64(words[WIDTH]), 1)
    rows = words[ROWS + 2 * np.int64(words[CURSOR] >> uint64(ROW_SHIFT)) :]
    draw, turn = divmod(np.int64(words[CURSOR] & uint64((1 << ROW_SHIFT) - 1)), width)
    words[CURSOR] += uint64(len(out))
    while len(out):
        count = min(width - turn, len(out))
        _fill_draw(rows[2 * turn :], draw, words[STRATIFIED] != 0, width == 1, out[:count])
        out = out[count:]
        turn = 0
        draw += 1


@inline
def _fill_draw(rows: np.ndarray, draw: int, stratified: bool, alone: bool, out: np.ndarray) -> None:
    """The same draw of several rows. Each case has its own loop, so that none branches."""
    if not stratified:
        for k in range(len(out)):
            out[k] = unit_interval(random_bits(rows[2 * k], rows[2 * k + 1], draw, False))
    elif alone:
        out[0] = unit_interval(random_bits(rows[0], rows[1], draw, True))
    else:
        for k in range(len(out)):
            out[k] = unit_interval(random_bits(rows[2 * k], rows[2 * k + 1], draw, True, False))


def _next_uint64(words: Any) -> Any:
    # NumPy's normal sampler reads its layer from bits 0-7, its sign from bit 8 and its size from
    # bits 9-60. Hand the well-spread top bits to the sign, then the size, then the layer.
    bits = _next_bits(words)
    sign = bits >> uint64(63)
    size = (bits >> uint64(60)) & uint64(7)
    layer = (bits >> uint64(52)) & uint64(255)
    rest = ((bits >> uint64(3)) & uint64((1 << 49) - 1)) << uint64(9)
    return (bits << uint64(61)) | (size << uint64(58)) | rest | (sign << uint64(8)) | layer


def _next_uint32(words: Any) -> Any:
    return uint32(_next_bits(words) >> uint64(32))


def _next_double(words: Any) -> float:
    return unit_interval(_next_bits(words))


@cache
def _callbacks() -> list[Any]:
    pairs = (_next_uint64, "uint64"), (_next_uint32, "uint32"), (_next_double, "float64")
    return [callback(function, f"{result}(CPointer(uint64))") for function, result in pairs]


class Stream(np.random.BitGenerator):
    """A NumPy bit generator that reads its position from `words`, for up to `rows` calls."""

    def __init__(self, seed: Any = 0, rows: int = 1) -> None:
        super().__init__(seed)
        self.rows = rows
        self.words = np.zeros(ROWS + 2 * rows, uint64)
        self.words[ROWS] = self.seed_seq.generate_state(1, uint64)[0]
        unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(self.capsule, b"BitGenerator")
        wide, narrow, double = (function.address for function in _callbacks())
        # The fields of NumPy's documented `bitgen_t`.
        (ctypes.c_void_p * 5).from_address(address)[:] = [
            self.words.ctypes.data,
            wide,
            narrow,
            double,
            wide,
        ]

    @property
    def state(self) -> Any:
        return {"bit_generator": "Stream", "words": self.words.copy()}

    @state.setter
    def state(self, value: Any) -> None:
        self.words[:] = value["words"]

    def spawn(self, n_children: int) -> list[Any]:
        return [np.random.PCG64(self.random_raw(2)) for _ in range(n_children)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (0, self.rows), self.state

    def __setstate__(self, state: Any) -> None:
        self.state = state


class InverseCDFGenerator(np.random.Generator):
    """A generator for vectorised steps, whose stratified normal draws take one number each.

    NumPy's normal sampler now and then takes a second number, which would hand every later row its
    neighbour's stream. That does no harm to the distribution, but it undoes stratifying.
    """

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if size is None or out is not None or dtype is not np.float64:
            return super().random(size, dtype, out)
        uniforms = np.empty(size)
        fill_uniform(self.bit_generator.words, uniforms.ravel())  # type: ignore[attr-defined]
        return uniforms

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if size is None or out is not None or not self.bit_generator.words[STRATIFIED]:  # type: ignore[attr-defined]
            return super().standard_normal(size, dtype, out)
        from scipy.special import ndtri

        return ndtri(np.maximum(self.random(size), 2.0**-54)).astype(dtype, copy=False)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        shape = np.broadcast(loc, scale).shape if size is None else size
        if shape == () or np.any(np.less(scale, 0)):
            return super().normal(loc, scale, size)
        draws = self.standard_normal(shape)
        draws *= scale
        draws += loc
        return draws

    def spawn(self, n_children: int) -> Any:
        return [np.random.Generator(child) for child in self.bit_generator.spawn(n_children)]
