"""Count a vectorised step's draws from generators other than `rng`.

NumPy's generators cannot be watched. So for the length of one test call they give way to
stand-ins, which draw the same numbers from the same streams, and count them.
"""

import gc
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import CellType, FrameType
from typing import Any, NamedTuple

import numpy as np

from markovgames._numba.internals import HOLDING_COMPILER, Listener, install_listener
from markovgames.sampling.draws import Site, Tally
from markovgames.sampling.reach import variables
from markovgames.sampling.watch import compiled_generators, held_generators

_NO_DRAWS = "bit_generator", "get_state", "set_state", "getstate", "setstate"


class OtherDraws(Tally):
    """The draws of one call.

    Attributes:
        seeds: For each site, the seed that this call gave its generator, if it gave one.
        seed_of: The same for each generator that was made or seeded.
        is_partial: Whether some generator is known to have drawn without being counted.
    """

    def __init__(self, rows: int) -> None:
        self.sites = {}
        self.begin_call(rows)
        self.seeds: dict[Site, str | None] = {}
        self.seed_of: dict[Any, str | None] = {}
        self.used: set[Any] = set()
        self.is_partial = False

    def note_seed(self, generator: Any, seed: Any) -> None:
        if isinstance(seed, np.random.BitGenerator):
            seed = seed.state
        self.seed_of[generator] = None if seed is None else repr(seed)

    def has_drawn_unseen(self) -> bool:
        """Whether a new generator moved with no call of its methods, as in compiled code."""
        return any(
            hasattr(generator, "bit_generator") and repr(generator.bit_generator.state) != seed
            for generator, seed in self.seed_of.items()
            if generator not in self.used
        )


_current: ContextVar[OtherDraws | None] = ContextVar("other draws", default=None)


def _draw(
    generator: Any, name: str, method: Any, caller: FrameType, arguments: Any, options: Any
) -> Any:
    """Call a generator's method, and note the draw if a test call is being counted."""
    tally = _current.get()
    if tally is None or tally.is_drawing:
        return method(*arguments, **options)
    tally.used.add(generator)
    tally.is_drawing = True
    try:
        drawn = method(*arguments, **options)
    finally:
        tally.is_drawing = False
    if name == "seed":
        tally.note_seed(generator, _first(arguments, options))
    elif name != "shuffle" and (site := tally.note(name, arguments, drawn, caller)):
        tally.seeds[site] = tally.seed_of.get(generator)
    return drawn


def _first(arguments: Any, options: Any) -> Any:
    return next(iter([*arguments, *options.values()]), None)


def _draw_globally(
    module: str, name: str, function: Any, /, *arguments: Any, **options: Any
) -> Any:
    return _draw(module, name, function, sys._getframe(1), arguments, options)


def _method(kind: type, name: str) -> Callable[..., Any]:
    def draw(self: Any, *arguments: Any, **options: Any) -> Any:
        method = partial(getattr(kind, name), self)
        return _draw(self, name, method, sys._getframe(1), arguments, options)

    return draw


def _draws_of(kind: type) -> list[str]:
    names = (name for name in dir(kind) if not name.startswith("_") and name not in _NO_DRAWS)
    return [name for name in names if callable(getattr(kind, name))]


class _PassesForItsBase(type):
    """A metaclass, so that `isinstance(x, np.random.Generator)` holds while that is replaced."""

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, cls.__mro__[1])


def _counting(kind: Any) -> Any:
    """A subclass of a generator's class that notes its seed and its draws."""

    def start(self: Any, *arguments: Any, **options: Any) -> None:
        super(counting, self).__init__(*arguments, **options)
        if tally := _current.get():
            tally.note_seed(self, _first(arguments, options))

    methods = {name: _method(kind, name) for name in _draws_of(kind)}
    counting: Any = _PassesForItsBase(kind.__name__, (kind,), methods | {"__init__": start})
    return counting


_Generator = _counting(np.random.Generator)
_RandomState = _counting(np.random.RandomState)


def _default_rng(default_rng: Any, /, seed: Any = None) -> Any:
    made = default_rng(seed)
    return made if made is seed else _Generator(made.bit_generator)


class _Place(NamedTuple):
    """A variable: an item of a dictionary, or an attribute of a class or of a closure's cell."""

    holder: Any
    key: Any
    original: Any
    stand_in: Any

    def swap(self, old: Any, new: Any) -> None:
        """Leave the variable alone if it has been given another value."""
        if isinstance(self.holder, dict):
            if self.holder.get(self.key) is old:
                self.holder[self.key] = new
        elif getattr(self.holder, self.key, None) is old:
            setattr(self.holder, self.key, new)


def _library_places() -> Iterator[_Place]:
    """The functions and classes of `np.random` and `random`, each with its stand-in."""
    makers = {
        "default_rng": partial(_default_rng, np.random.default_rng),
        "Generator": _Generator,
        "RandomState": _RandomState,
    }
    for name, stand_in in makers.items():
        yield _Place(vars(np.random), name, getattr(np.random, name), stand_in)
    for module, kind in ((np.random, np.random.RandomState), (random, random.Random)):
        for name in filter(vars(module).__contains__, _draws_of(kind)):
            function = getattr(module, name)
            stand_in = partial(_draw_globally, module.__name__, name, function)
            yield _Place(vars(module), name, function, stand_in)


_LIBRARY_PLACES = tuple(_library_places())


def _own_places(held: list[Any]) -> list[_Place]:
    """The variables that hold a step's own generators, or what it imported by name."""
    ids = set(map(id, held))
    pairs = [
        (place.original, place.stand_in)
        for place in _LIBRARY_PLACES
        if not isinstance(place.original, type) and id(_telltale(place.original)) in ids
    ]
    for thing in held:
        if type(thing) is np.random.Generator:
            pairs.append((thing, _Generator(thing.bit_generator)))
        elif type(thing) is np.random.RandomState:
            pairs.append((thing, _RandomState(thing._bit_generator)))
    by_id = {id(pair[0]): pair for pair in pairs}
    holders = gc.get_referrers(*(original for original, _ in pairs)) if pairs else []
    return [
        _Place(owner, key, *by_id[id(value)])
        for owner, fields in map(_fields, holders)
        for key, value in fields.items()
        if id(value) in by_id
    ]


def _telltale(function: Any) -> Any:
    """What `variables` lists for a library's function, since it splits methods into parts."""
    if getattr(function, "__self__", None) is None:
        return function
    if isinstance(function.__self__, random.Random):
        return function.__self__
    return getattr(function, "__func__", function.__self__)


def _fields(holder: Any) -> tuple[Any, dict[Any, Any]]:
    """The variables that an object has, and what to set them on."""
    if isinstance(holder, CellType):
        return holder, {"cell_contents": holder.cell_contents}
    fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
    if not isinstance(fields, dict):
        return None, {}
    # A class caches its attributes, so its dictionary must never be written to directly.
    owners = gc.get_referrers(fields) if "__module__" in fields else []
    return next((owner for owner in owners if isinstance(owner, type)), fields), fields


class StandIns(Listener):
    """The stand-ins for all the generators that one step can be seen to reach."""

    def __init__(self, step: Any) -> None:
        self.compilations = 0
        held = list(variables(("step", step)).items())
        self.places = [*_LIBRARY_PLACES, *_own_places([thing for _, thing in held])]
        replaced = {id(place.original) for place in self.places}
        replaced |= {id(getattr(place.original, "__self__", place)) for place in _LIBRARY_PLACES}
        # A generator that the step made during a test call, and kept, is its own stand-in.
        replaced |= {id(thing) for _, thing in held if type(thing) in (_Generator, _RandomState)}
        others = {name: thing for name, thing in held if id(thing) not in replaced}
        self.uncounted = list((compiled_generators() | held_generators(others)).values())

    @contextmanager
    def counting(self, tally: OtherDraws) -> Iterator[None]:
        """Put the stand-ins in place for the length of a `with` block, and count into `tally`."""
        positions = [read() for read in self.uncounted]
        token = _current.set(tally)
        try:
            self._install()
            with install_listener(HOLDING_COMPILER, self):
                yield
        finally:
            self._restore()
            _current.reset(token)
        has_moved = positions != [read() for read in self.uncounted]
        tally.is_partial = has_moved or tally.has_drawn_unseen()

    def on_start(self, event: Any) -> None:
        """Numba is about to compile, and it knows `np.random`'s functions by their identity."""
        self.compilations += 1
        self._restore()

    def on_end(self, event: Any) -> None:
        self.compilations -= 1
        if not self.compilations:
            self._install()

    def _install(self) -> None:
        for place in self.places:
            place.swap(place.original, place.stand_in)

    def _restore(self) -> None:
        for place in self.places:
            place.swap(place.stand_in, place.original)
