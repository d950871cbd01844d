"""Count a vectorised step's draws, line by line, to see one that serves many rows."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from markovgames.sampling.streams import InStep

SMALLEST_SEED = 1 << 20
"""A lone integer as large as this is taken to seed another generator."""

_UNCOUNTED = "bit_generator", "shuffle"
_SPLITTING = "binomial", "multinomial"
"""With a count of rows, one such draw says how many of them get each outcome, which is sound."""

Site = str
"""A line of a function, in words, and then "#" and what tells its draws apart."""


class CountingGenerator(InStep):
    """The `rng` of a vectorised step. A *site* is a place in the step's code that draws.

    Attributes:
        counts_arrays: If False, only lone numbers are noted, which is quicker.
        counts: How many numbers each site drew in the latest call, seeds apart.
        scalar_sites: The sites that drew a lone number in it.
        seeded: Whether it drew a seed.
    """

    def __init__(self, bit_generator: Any, counts_arrays: bool = True) -> None:
        super().__init__(bit_generator)
        self.counts_arrays = counts_arrays
        self.sites: dict[tuple[CodeType, int, bool], Site] = {}
        self.begin_call(1)

    def begin_call(self, rows: int) -> None:
        self.rows = rows
        self.counts: dict[Site, int] = {}
        self.scalar_sites: set[Site] = set()
        self.seeded = False
        self.is_drawing = False


def _site_of(caller: FrameType, is_scalar: bool) -> Site:
    """One line of a helper may draw both for each row and, in another call, for all."""
    return f"line {caller.f_lineno} of `{caller.f_code.co_name}`#{caller.f_lasti} {is_scalar}"


def _counted(name: str) -> Callable[..., Any]:
    method = getattr(InStep, name)

    def draw(self: CountingGenerator, *arguments: Any, **options: Any) -> Any:
        if self.is_drawing:  # Some of NumPy's methods call others.
            return method(self, *arguments, **options)
        self.is_drawing = True
        try:
            drawn = method(self, *arguments, **options)
        finally:
            self.is_drawing = False
        if not self.counts_arrays and type(drawn) is np.ndarray and drawn.ndim:
            return drawn
        is_seed = name == "integers" and np.size(drawn) <= 8 and np.any(abs(drawn) >= SMALLEST_SEED)
        if is_seed or name in ("spawn", "bytes"):
            self.seeded = True
        elif not (name in _SPLITTING and arguments and np.array_equal(arguments[0], self.rows)):
            is_scalar = not getattr(drawn, "ndim", 0)
            caller = sys._getframe(1)
            where = caller.f_code, caller.f_lasti, is_scalar
            if (site := self.sites.get(where)) is None:
                site = self.sites[where] = _site_of(caller, is_scalar)
            self.counts[site] = self.counts.get(site, 0) + getattr(drawn, "size", 1)
            if is_scalar:
                self.scalar_sites.add(site)
        return drawn

    return draw


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name not in _UNCOUNTED:
        setattr(CountingGenerator, _name, _counted(_name))
