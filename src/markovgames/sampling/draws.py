"""Count a vectorised step's draws, line by line, to see one that serves many rows."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from markovgames.sampling.streams import InverseCDFGenerator, fill_uniform

SMALLEST_SEED = 1 << 20
"""An integer as large as this is taken to seed another generator. It is a judgement: a game's own
choices are smaller, and nearly all 32-bit seeds are larger."""

MOST_SEED_WORDS = 8
"""A draw of more integers than this is no seed. It is a judgement, which allows 256-bit seeds."""

_UNCOUNTED = "bit_generator", "shuffle"
_INTEGERS = "integers", "randint", "randrange", "getrandbits"
_SPLITTING = "binomial", "multinomial"
"""With a count of rows, one such draw says how many of them get each outcome, which is sound."""


class Site(NamedTuple):
    """A place in a step's code that draws random numbers.

    Attributes:
        line: The line and its function, in words.
        instruction: The offset in the bytecode, which tells apart two draws on one line.
        is_lone: Whether it draws a lone number, and not an array. One line of a helper may do
            both, and then counts as two sites.
    """

    line: str
    instruction: int
    is_lone: bool

    def as_text(self) -> str:
        """The form in which checkpoints save it."""
        return f"{self.line}#{self.instruction} {self.is_lone}"

    @classmethod
    def from_text(cls, text: str) -> "Site":
        """The inverse of `as_text`."""
        line, _, rest = text.rpartition("#")
        instruction, is_lone = rest.split()
        return cls(line, int(instruction), is_lone == str(True))


class Tally:
    """The draws of the latest call, by site.

    Attributes:
        counts: How many numbers each site drew, not counting seeds.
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
        is_seed = (
            name in _INTEGERS
            and np.size(drawn) <= MOST_SEED_WORDS
            and np.any(abs(drawn) >= SMALLEST_SEED)
        )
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
            line = f"line {caller.f_lineno} of `{caller.f_code.co_name}`"
            site = self.sites[where] = Site(line, caller.f_lasti, is_scalar)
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
        self._words = bit_generator.words

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        # The usual draw has a short path, since a small batch would spend a tenth of its time here.
        if type(size) is int and out is None and dtype is np.float64:
            drawn = np.empty(size)
            fill_uniform(self._words, drawn)
        else:
            drawn = super().random(size, dtype, out)
        is_counted = self.counts_arrays or type(drawn) is not np.ndarray or not drawn.ndim
        if is_counted and not self.is_drawing:
            self.note("random", (), drawn, sys._getframe(1))
        return drawn


def _counted(name: str) -> Callable[..., Any]:
    """The generator's method of this name, made to note what it draws."""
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
    if not _name.startswith("_") and _name not in (*_UNCOUNTED, "random"):
        setattr(CountingGenerator, _name, _counted(_name))
