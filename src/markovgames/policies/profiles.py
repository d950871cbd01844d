"""Turn users' arrays into rules, and move rules from one space to another."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.game import as_floats
from markovgames.model.labels import Labels, Positions, RecordedLabels
from markovgames.model.space import Space, offsets, runs
from markovgames.policies.rules import Joint, Mixture, Rule

ROUNDING = 1e-5
"""How far from 1 a distribution may add up to. Wide enough for float32."""

NEGLIGIBLE = 1e-12
"""A probability this near to 0 is a solver's rounding error. Chosen by judgement."""

UNSEEN = "but the log never shows that action. To allow it, give `from_log` the `actions`."


def normalised(probabilities: np.ndarray, name: Callable[..., str]) -> np.ndarray:
    """Scale the last axis to add up to exactly 1. `name(*index)` names a faulty distribution."""
    sums = probabilities.sum(axis=-1, keepdims=True)
    least = probabilities.min(axis=-1, keepdims=True)
    # A solver's output may dip a rounding error below 0.
    valid = (least >= -NEGLIGIBLE) & (np.abs(sums - 1) <= ROUNDING)
    if not valid.all():
        at = tuple(np.argwhere(~valid)[0])
        raise GameError(
            f"{name(*at[:-1])} must be 0 or more and add up to 1; "
            f"they add up to {sums[at]:.9g}, and the least is {least[at]:.9g}."
        )
    probabilities = np.maximum(probabilities, 0)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def rules_of_marginals(marginals: Iterable[Any]) -> tuple[Space, list[Rule]]:
    marginals = marginals if isinstance(marginals, Iterable) else []
    arrays = [as_floats(given, f"Player {i}'s policy") for i, given in enumerate(marginals)]
    shapes = [array.shape for array in arrays]
    valid = shapes and all(len(shape) in (2, 3) and 0 not in shape for shape in shapes)
    steps = {shape[0] for shape in shapes if len(shape) == 3} - {1}
    if not valid or len(steps) > 1 or len({shape[-2] for shape in shapes}) > 1:
        raise GameError(f"Give one ([H,] S, Ai) array a player; the shapes are {shapes}.")
    length = max(steps, default=1)
    states = shapes[0][-2]
    own = [
        normalised(
            np.broadcast_to(array, (length, *array.shape[-2:])),
            lambda t, s, i=i: f"Player {i}'s probabilities at step {t}, state {s}",
        )
        for i, array in enumerate(arrays)
    ]
    rules: list[Rule] = [Mixture.product(step, states) for step in np.concatenate(own, axis=2)]
    return _unnamed(states, [shape[-1] for shape in shapes]), rules


def rules_of_joint(joint: Any) -> tuple[Space, list[Rule]]:
    array = as_floats(joint, "The joint policy")
    if array.ndim < 3 or not array.size:
        raise GameError(f"A joint policy has shape (H, S, A1..Am), not {array.shape}.")
    space = _unnamed(array.shape[1], array.shape[2:])
    probabilities = normalised(
        array.reshape(*array.shape[:2], -1),
        lambda t, s: f"The probabilities at step {t}, state {s}",
    )
    return space, [Joint.from_dense(space, step.ravel()) for step in probabilities]


def _unnamed(states: int, shape: Sequence[int]) -> Space:
    def positions(labels: Labels) -> Positions:
        return Positions(labels.items, labels.kind)

    space = Space.of(states, shape)
    return Space(
        positions(space.players),
        positions(space.states),
        tuple(map(positions, space.actions)),
        space.layout,
    )


def convert(rule: Rule, old: Space, new: Space, origin: np.ndarray, t: int) -> Rule:
    """`rule` on `new`, whose states may have another order and other legal actions."""
    if not np.array_equal(origin, np.arange(len(old.states))):
        moved = _reordered(old, new, origin)
        rule = rule.moved(old, moved, origin)
        old = moved
    if all(map(np.array_equal, old.layout[1:], new.layout[1:])):
        return rule
    # A slot's key rises with its position, so a search finds the same action in the other space.
    keys = [
        np.repeat(np.arange(s.counts.size), s.counts.ravel()) * max(new.shape)
        + s.layout.slot_action
        for s in (old, new)
    ]
    target = np.minimum(np.searchsorted(keys[1], keys[0]), new.slots - 1)
    legal = keys[1][target] == keys[0]
    illegal = ~legal & (rule.marginals(old) > NEGLIGIBLE)
    if illegal.any():
        owner, action = divmod(int(keys[0][illegal.argmax()]), max(new.shape))
        s, i = divmod(owner, len(new.players))
        is_unseen = isinstance(new.actions[i], RecordedLabels) and action not in _ever_legal(new, i)
        raise GameError(
            f"The policy has player {new.players[i]!r} play {new.actions[i][action]!r} "
            f"at {new.place(t, s)}, {UNSEEN if is_unseen else 'where that is not legal.'}"
        )
    if isinstance(rule, Mixture):
        shares = np.zeros((len(rule.probabilities), new.slots))
        shares[:, target[legal]] = rule.probabilities[:, legal]
        return Mixture(rule.weights, shares)
    states = rule.states
    cells = np.zeros(len(rule.cells), np.int64)
    kept = np.ones(len(cells), bool)
    for i, ranks in enumerate(old.ranks(states, rule.cells).T):
        owner = states * len(new.players) + i
        slots = old.layout.slot_start[owner] + ranks
        cells = cells * new.counts[states, i] + target[slots] - new.layout.slot_start[owner]
        kept &= legal[slots]
    return Joint(offsets(kept)[rule.start], cells[kept], rule.probabilities[kept])


def _ever_legal(space: Space, player: int) -> np.ndarray:
    return space.layout.slot_action[space.slots_of(player)[0]]


def _reordered(old: Space, new: Space, origin: np.ndarray) -> Space:
    """The states of `new`, with the legal actions of `old` in those that it has."""
    players = len(new.players)
    own = np.arange(players)
    mine = (origin[:, None] * players + own).ravel()
    first = np.where(mine >= 0, old.layout.slot_start[mine], old.slots + new.layout.slot_start[:-1])
    counts = np.where(mine >= 0, old.counts.ravel()[mine], new.counts.ravel())
    actions = np.concatenate([old.layout.slot_action, new.layout.slot_action])[runs(first, counts)]
    layout = new.layout._replace(slot_start=offsets(counts), slot_action=actions)
    return Space(new.players, new.states, new.actions, layout)
