"""Check that some players are alike, and find which pairs of state and player mirror each other."""

import ast
import contextlib
import inspect
import itertools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from markovgames.errors import GameError, cause_of
from markovgames.model.labels import Labels
from markovgames.model.model import Model
from markovgames.model.rows import matrix_of
from markovgames.model.space import Space, runs
from markovgames.model.types import Label, SwapFunction

_ROUNDING = 1e-9
"""Mirrored rewards and probabilities may differ by this share. The final check allows no more."""

_SWAP_FORMS = "`swap(state, i, j)` or, for two players, `swap(state)`"


def agents_of(model: Model, symmetric: SwapFunction | Literal[True]) -> np.ndarray:
    """(S, m): a number for each state and player, which mirror images share.

    The numbers rise in the order in which they first appear.
    """
    space = model.space
    swap = _swap_function(symmetric, len(space.players))
    places = np.arange(space.counts.size).reshape(space.counts.shape)
    groups = np.arange(len(space.players))
    mirrors = []
    for i, j in itertools.combinations(range(len(space.players)), 2):
        if groups[i] == groups[j]:  # Earlier swaps make up this one.
            continue
        try:
            images = _images(space, swap, i, j)
            if images is None:
                continue
            order = np.arange(len(space.players))
            order[[i, j]] = j, i
            _require_alike(model, images, order)
        except GameError as error:
            may_need_swap = symmetric is True and model.duration.has_one_discount
            raise _asymmetry(space, i, j, error, may_need_swap) from None
        groups[groups == groups[j]] = groups[i]
        mirrors.append(places[images][:, order].ravel())
    if not mirrors:
        raise GameError("`symmetric` was given, but it names no two players who are alike.")
    return _orbits(mirrors).reshape(places.shape)


def _orbits(mirrors: list[np.ndarray]) -> np.ndarray:
    """Number the sets that these permutations connect."""
    count = len(mirrors[0])
    links = np.tile(np.arange(count), len(mirrors)), np.concatenate(mirrors)
    graph = sparse.coo_array((np.ones(len(links[0])), links), shape=(count, count))
    _, labels = connected_components(graph, directed=False)
    _, first = np.unique(labels, return_index=True)
    return np.argsort(np.argsort(first))[labels]


def _swap_function(symmetric: Any, players: int) -> Callable[[Label, int, int], Label]:
    def swap_entries(state: Label, i: int, j: int) -> Label:
        if not (isinstance(state, tuple) and len(state) == players):
            return state
        entries = list(state)
        entries[i], entries[j] = entries[j], entries[i]
        return tuple(entries)

    if symmetric is True:
        return swap_entries
    if _takes(symmetric, 3):
        return symmetric
    if _takes(symmetric, 1) and players == 2:
        return lambda state, i, j: symmetric(state)
    raise GameError(f"`symmetric` must be True, or a function {_SWAP_FORMS}.")


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True


def _images(space: Space, swap: SwapFunction, i: int, j: int) -> np.ndarray | None:
    """(S,): what each state becomes when two players swap. None if they are not alike."""
    images = np.empty(len(space.states), np.int64)
    states = list(map(_as_written, space.states))
    positions = Labels(states, "state")
    for s, state in enumerate(states):
        try:
            image = swap(state, i, j)
        except Exception as error:
            raise GameError(f"the swap failed in state {state!r}: {cause_of(error)}") from None
        if image is None and s == 0:
            return None
        position = positions.match(image)
        if position is None:
            raise GameError(f"the swap turns state {state!r} into {image!r}, which is no state")
        images[s] = position
    if len(strays := np.flatnonzero(images[images] != np.arange(len(images)))):
        state = space.states[int(strays[0])]
        raise GameError(f"swapping twice does not bring back state {state!r}")
    return images


def _as_written(label: Label) -> Label:
    """A table's states are text. One such as "(1, 0)" stands for a tuple."""
    if isinstance(label, str) and label.startswith("("):
        with contextlib.suppress(ValueError, TypeError, SyntaxError):
            return tuple(ast.literal_eval(label))
    return label


def _require_alike(model: Model, images: np.ndarray, order: np.ndarray) -> None:
    """The game must look the same with its players in this `order`, and its states' `images`."""
    space = model.space
    if (model.duration.discounts[order] != model.duration.discounts).any():
        raise GameError("their discounts differ")
    _require_same_actions(space, images, order)
    states, ranks = space.moves_of(np.arange(space.cell_start[-1]))
    mirrored = space.cells_of(images[states], ranks[:, order])
    # Two distributions are equal if they give one mean to random numbers.
    marks = 1 + np.random.default_rng(0).random(len(images))
    for t, table in enumerate(model.tables):
        step = t if len(model.tables) > 1 else None
        rewards = table.rewards
        theirs = rewards[mirrored][:, order]
        dust = _ROUNDING * np.quantile(np.abs(rewards), 0.5) * 1e-3
        for cell, player in np.argwhere(~np.isclose(rewards, theirs, _ROUNDING, dust))[:1].tolist():
            raise GameError(
                f"player {space.players[player]!r} gets {rewards[cell, player]:.10g} at "
                f"{space.cell_place(step, cell)}, but player {space.players[int(order[player])]!r} "
                f"gets {theirs[cell, player]:.10g} at {space.cell_place(step, mirrored[cell])}"
            )
        moves = matrix_of(table[2:], len(images))
        differences = np.abs(moves @ marks - (moves @ marks[images])[mirrored])
        for cell in np.flatnonzero(differences > _ROUNDING)[:1].tolist():
            raise GameError(
                f"the next states at {space.cell_place(step, cell)} do not mirror those at "
                f"{space.cell_place(step, mirrored[cell])}"
            )


def _require_same_actions(space: Space, images: np.ndarray, order: np.ndarray) -> None:
    """Actions correspond by their positions in the players' lists."""
    differs = space.counts != space.counts[images][:, order]
    if not differs.any():
        actions = space.layout.slot_action
        theirs = actions[runs(space.first_slots[images][:, order].ravel(), space.counts.ravel())]
        differs = np.logical_or.reduceat(actions != theirs, space.first_slots.ravel())
    for state, player in np.argwhere(differs.reshape(space.counts.shape))[:1].tolist():
        raise GameError(
            f"the legal actions of player {space.players[player]!r} in state "
            f"{space.states[state]!r} are not those of player "
            f"{space.players[int(order[player])]!r} in state {space.states[int(images[state])]!r}"
        )


def _asymmetry(space: Space, i: int, j: int, cause: GameError, may_need_swap: bool) -> GameError:
    remedy = (
        " Without a function, a state is taken to be a tuple with one entry per player, or else "
        f"not to change when players swap. For other states, give {_SWAP_FORMS}."
    )
    return GameError(
        f"The game is not symmetric in players {space.players[i]!r} and {space.players[j]!r}: "
        f"{cause}.{remedy * may_need_swap}"
    )
