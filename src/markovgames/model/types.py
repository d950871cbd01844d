"""The types of what users pass, for type checkers and for readers of signatures.

None of them includes None: a signature adds `| None` where an argument may be left out.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np


class SupportsArray(Protocol):
    """A NumPy array, or an object that converts itself to one, such as a pandas Series."""

    def __array__(self) -> np.ndarray: ...


Label: TypeAlias = Any
"""The name of a state, an action or a player, as it comes back to the user.

It has whatever type the user gave it, which a type checker cannot follow. A label that the user
passes in is typed as `Hashable`.
"""

LabelsLike: TypeAlias = int | np.integer | Iterable[Hashable]
"""The states or the players of a game: a list of labels, or a count n for 0 to n - 1."""

ActionsLike: TypeAlias = Iterable[LabelsLike]
"""A count or a list of labels for each player, as in `(2, ["left", "right"])`."""

DiscountLike: TypeAlias = float | Sequence[float] | SupportsArray | Mapping[Any, float]
"""One discount for all players, or one per player: in the players' order, or in a dict."""

StartLike: TypeAlias = Hashable | Mapping[Any, float] | Sequence[float] | np.ndarray
"""Where play starts: one state, a dict of states and probabilities, or `(S,)` probabilities."""

RewardRangeLike: TypeAlias = Sequence[float] | Sequence[Sequence[float]] | SupportsArray
"""The least and the most reward of one step: one pair for all players, or one pair per player."""

LegalFunction: TypeAlias = Callable[[Label], Iterable[Iterable[Hashable]] | Mapping[Any, Any]]
"""`legal(state)` returns one list of legal actions per player: in their order, or in a dict."""

LegalLike: TypeAlias = LegalFunction | Sequence[SupportsArray | Sequence[Any]] | np.ndarray
"""The legal actions: a `LegalFunction`, or one `(S, Ai)` array of booleans per player."""

StepFunction: TypeAlias = Callable[[int, Any, Any, np.random.Generator], tuple[Any, Any]]
"""`step(t, state, actions, rng)` plays a move, and returns the next state and the rewards."""

OutcomesFunction: TypeAlias = Callable[[int, Label, Any], Iterable[tuple[float, Label, Any]]]
"""`outcomes(t, state, actions)` lists `(probability, next_state, rewards)` for a move."""

SwapFunction: TypeAlias = Callable[..., Label]
"""`swap(state, i, j)` returns the state in which the players at positions i and j have changed
places, or None if those two are not alike. For two players, `swap(state)` will do."""

Concept: TypeAlias = Literal["nash", "cce", "ce"]
"""A Nash equilibrium, a coarse correlated one, or a correlated one."""

Selection: TypeAlias = Literal["welfare", "worst"]
"""Among correlated equilibria, the one with the highest or the lowest sum of values."""

Workers: TypeAlias = int | Literal["ray"]
"""The number of cores to use, or "ray" for a Ray cluster."""
