"""Count a vectorised step's draws, line by line, to see one that serves many rows."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from markovgames.sampling.streams import InverseCDFGenerator

SMALLEST_SEED = 1 << 20
"""A lone integer as large as this is taken to seed another generator."""

_UNCOUNTED = "bit_generator", "shuffle"
_INTEGERS = "integers", "randint", "randrange", "getrandbits"
_SPLITTING = "binomial", "multinomial"
"""With a count of rows, one such draw says how many of them get each outcome, which is sound."""

Site = str
"""A line of a function, in words, and then "#" and what tells its draws apart."""


class Tally:
    """The draws of the latest call. A *site* is a place in the step's code that draws.

    Attributes:
        counts: How many numbers each site drew, seeds apart.
        scalar_sites: The sites that drew a lone number.
        seeded: Whether a seed was drawn.
    """

    sites: dict[tuple[CodeType, int, bool], Site]

    def begin_call(self, rows: int) -> None:
        self.rows = rows
        self.counts: dict[Site, int] = {}
        self.scalar_sites: set[Site] = set()
        self.seeded = False
        self.is_drawing = False

    def note(self, name: str, arguments: Any, drawn: Any, caller: FrameType) -> Site | None:
        """Count what the method `name` drew, and give its site, unless it may serve all rows."""
        is_seed = name in _INTEGERS and np.size(drawn) <= 8 and np.any(abs(drawn) >= SMALLEST_SEED)
        if is_seed or name in ("spawn", "bytes"):
            self.seeded = True
            return None
        is_splitting = name in _SPLITTING and self.rows > 1 and arguments
        if is_splitting and np.array_equal(arguments[0], self.rows):
            return None
        is_list = type(drawn) is list
        is_scalar = not is_list and not getattr(drawn, "ndim", 0)
        where = caller.f_code, caller.f_lasti, is_scalar
        if (site := self.sites.get(where)) is None:
            site = self.sites[where] = _site_of(caller, is_scalar)
        size = len(drawn) if is_list else getattr(drawn, "size", 1)
        self.counts[site] = self.counts.get(site, 0) + size
        if is_scalar:
            self.scalar_sites.add(site)
        return site


class CountingGenerator(InverseCDFGenerator, Tally):
    """The `rng` of a vectorised step. Unless it `counts_arrays`, it notes only lone numbers."""

    def __init__(self, bit_generator: Any, counts_arrays: bool = True) -> None:
        super().__init__(bit_generator)
        self.counts_arrays = counts_arrays
        self.sites = {}
        self.begin_call(1)


def _site_of(caller: FrameType, is_scalar: bool) -> Site:
    """One line of a helper may draw both for each row and, in another call, for all."""
    return f"line {caller.f_lineno} of `{caller.f_code.co_name}`#{caller.f_lasti} {is_scalar}"


def is_lone(site: Site) -> bool:
    """Whether the site draws a lone number, and not an array."""
    return site.endswith("True")


def _counted(name: str) -> Callable[..., Any]:
    method = getattr(InverseCDFGenerator, name)

    def draw(self: CountingGenerator, *arguments: Any, **options: Any) -> Any:
        if self.is_drawing:  # Some of NumPy's methods call others.
            return method(self, *arguments, **options)
        self.is_drawing = True
        try:
            drawn = method(self, *arguments, **options)
        finally:
            self.is_drawing = False
        if self.counts_arrays or type(drawn) is not np.ndarray or not drawn.ndim:
            self.note(name, arguments, drawn, sys._getframe(1))
        return drawn

    return draw


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name not in _UNCOUNTED:
        setattr(CountingGenerator, _name, _counted(_name))
