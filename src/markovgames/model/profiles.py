"""Check the policies that users write, and turn them into rules."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from markovgames.errors import GameError, TooLargeError, cause_of
from markovgames.model.game import as_floats
from markovgames.model.labels import Labels, Positions
from markovgames.model.rules import Joint, Mixture, Rule
from markovgames.model.space import Space, offsets, runs

MOST_QUESTIONS = 2_000_000
ROUNDING = 1e-5
"""How far from 1 a distribution may add up to. Wide enough for float32."""


def normalised(chances: np.ndarray, name: Callable[..., str]) -> np.ndarray:
    """Scale the last axis to add up to exactly 1. `name(*index)` names a faulty distribution."""
    sums, least = chances.sum(axis=-1, keepdims=True), chances.min(axis=-1, keepdims=True)
    # A solver's output may dip a rounding error below 0.
    if not (valid := (least >= -1e-12) & (np.abs(sums - 1) <= ROUNDING)).all():
        at = tuple(np.argwhere(~valid)[0])
        raise GameError(
            f"{name(*at[:-1])} must be 0 or more and add up to 1; "
            f"they add up to {sums[at]:.9g}, and the least is {least[at]:.9g}."
        )
    chances = np.maximum(chances, 0)
    return chances / chances.sum(axis=-1, keepdims=True)


def rules_of_marginals(marginals: Sequence[Any]) -> tuple[Space, list[Rule]]:
    marginals = marginals if isinstance(marginals, Iterable) else []
    arrays = [as_floats(given, f"Player {i}'s policy") for i, given in enumerate(marginals)]
    shapes = [array.shape for array in arrays]
    valid = shapes and all(len(shape) in (2, 3) and 0 not in shape for shape in shapes)
    steps = {shape[0] for shape in shapes if len(shape) == 3} - {1}
    if not valid or len(steps) > 1 or len({shape[-2] for shape in shapes}) > 1:
        raise GameError(f"Give one ([H,] S, Ai) array a player; the shapes are {shapes}.")
    length, states = max(steps, default=1), shapes[0][-2]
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
    chances = normalised(
        array.reshape(*array.shape[:2], -1),
        lambda t, s: f"The probabilities at step {t}, state {s}",
    )
    return space, [Joint.from_dense(space, step.ravel()) for step in chances]


def rules_of_function(
    function: Callable[..., Any],
    space: Space,
    steps: Iterable[int],
    known: np.ndarray | None,
) -> list[Rule]:
    rules: list[Rule] = []
    of_state = ignores_step(function)
    for t in steps:
        shares, listed = Mixture.uniform(space).shares[0], {}
        for s in range(len(space.states)) if known is None else np.flatnonzero(known[t]).tolist():
            try:
                answer = function(space.states[s]) if of_state else function(t, space.states[s])
                if isinstance(answer, Mapping) and not _is_by_player(answer, space.players):
                    listed[s] = _joint_answer(space, s, answer)
                else:
                    for i, own in enumerate(_per_player(space, answer)):
                        shares[space.own_slots(s, i)] = _own_answer(space, s, i, own)
            except Exception as error:
                raise GameError(
                    f"The policy failed at {space.place(t, s)}: {cause_of(error)}"
                ) from error
        rule: Rule = Mixture.product(shares, len(space.states))
        if listed:
            joints = [
                listed[s] if s in listed else rule.joint(space, s) for s in range(len(space.states))
            ]
            rule = Joint.from_dense(space, np.concatenate(joints))
        rules.append(rule)
    return rules


def ignores_step(function: Callable[..., Any]) -> bool:
    """Whether it is a function of the state alone."""
    try:
        inspect.signature(function).bind(0, 0)
    except TypeError:
        return True
    except ValueError:  # A built-in with no signature.
        return False
    return False


def rules_without_end(function: Callable[[int, Any], Any], space: Space, steps: int) -> list[Rule]:
    """Rules for the `steps` that a discount leaves room for, less those that repeat to the end."""
    if steps * len(space.states) > MOST_QUESTIONS:
        raise TooLargeError(
            f"The policy would be asked at {steps:,} steps in each of {len(space.states):,} "
            "states. If it ignores the step, write it as a function of the state alone."
        )
    rules = rules_of_function(function, space, range(steps), None)
    last = astuple(rules[-1])
    while len(rules) > 1 and all(map(np.array_equal, astuple(rules[-2]), last)):
        rules.pop()
    return rules


def _is_by_player(answer: Mapping[Any, Any], players: Labels) -> bool:
    """Or else by joint action. A lone player's number is read as an action."""
    return all(map(players.__contains__, answer)) and not (players.numbered and len(players) == 1)


def _per_player(space: Space, answer: Any) -> Sequence[Any]:
    players = space.players
    if isinstance(answer, Mapping):
        answer = [answer[player] for player in players]
    if (
        isinstance(answer, str)
        or not hasattr(answer, "__len__")
        or (len(players) == 1 < len(answer))
    ):
        answer = [answer]
    if len(answer) < len(players):
        raise GameError(f"It gave nothing for player {players[len(answer)]!r}.")
    if len(answer) > len(players):
        raise GameError(f"It gave {len(answer)} entries for {len(players)} players.")
    return answer


def _own_answer(space: Space, s: int, player: int, answer: Any) -> np.ndarray:
    actions, name = space.actions[player], f"Player {space.players[player]!r}"
    chances = np.zeros(len(actions))
    if isinstance(answer, Mapping):
        np.add.at(chances, [actions.index(a) for a in answer], list(answer.values()))
    elif isinstance(answer, list | np.ndarray) or (
        isinstance(answer, tuple) and answer not in actions
    ):
        chances = as_floats(answer, f"{name}'s probabilities")
        if chances.shape != (len(actions),):
            raise GameError(f"{name} has {len(actions)} actions, but got {answer!r}.")
    else:
        chances[actions.index(answer)] = 1
    chances = normalised(chances, lambda: f"{name}'s probabilities")
    legal = space.legal(s, player)
    if illegal := set(np.flatnonzero(chances > 1e-12).tolist()) - set(legal.tolist()):
        raise GameError(f"{name} may not play {actions[min(illegal)]!r} there.")
    return chances[legal]


def _joint_answer(space: Space, s: int, answer: Mapping[Any, float]) -> np.ndarray:
    chances = np.zeros(space.counts[s])
    for actions, chance in answer.items():
        if chance:
            chances[tuple(space.ranks_of(s, _per_player(space, actions)))] += chance
    return normalised(chances.ravel(), lambda: "The probabilities")


def match_states(old: Space, new: Space, partial: bool) -> np.ndarray:
    """For each state of a game, its position in a policy's space, or -1 if that is `partial`."""
    if len(old.players) < len(new.players):
        raise GameError(
            f"The policy says nothing for player {new.players[len(old.players)]!r}: "
            f"it covers {len(old.players)} of the game's {len(new.players)} players."
        )
    if old.shape != new.shape:
        raise GameError(f"The policy is for {old}, but the game has {new}.")
    for mine, theirs in zip((old.players, *old.actions), (new.players, *new.actions), strict=True):
        found = None if isinstance(mine, Positions) else _find_all(mine, theirs)
        renamed = mine.kind == "player" or mine.numbered or theirs.numbered
        if found and found != list(range(len(mine))) and not (renamed and None in found):
            raise GameError(f"The policy has the {mine.kind}s {mine}, but the game has {theirs}.")
    alike = len(old.states) == len(new.states)
    if isinstance(old.states, Positions) or (old.states.numbered and new.states.numbered):
        if not alike:
            raise GameError(f"The policy is for {old}, but the game has {new}.")
        return np.arange(len(new.states))
    found = _find_all(old.states, new.states)
    if None in found and alike and not partial and (old.states.numbered or new.states.numbered):
        return np.arange(len(new.states))  # The same game, with and without names.
    if None in found and (not partial or set(found) == {None}):
        raise GameError(f"The policy says nothing for state {new.states[found.index(None)]!r}.")
    return np.array([-1 if k is None else k for k in found])


def _find_all(mine: Labels, theirs: Labels) -> list[int | None]:
    """Where each of their labels is among mine. A label that has been through a table is text."""
    found = [mine.match(label) for label in theirs]
    if None in found:
        by_text = {text: k for k, text in enumerate(mine.texts())}
        found = [by_text.get(theirs.text(j)) if k is None else k for j, k in enumerate(found)]
    return found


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
        rule, old = rule.moved(old, moved, origin), moved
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
    if (illegal := ~legal & (rule.marginals(old) > 1e-12)).any():
        owner, action = divmod(int(keys[0][illegal.argmax()]), max(new.shape))
        s, i = divmod(owner, len(new.players))
        raise GameError(
            f"The policy has player {new.players[i]!r} play {new.actions[i][action]!r} "
            f"at {new.place(t, s)}, where that is not legal."
        )
    if isinstance(rule, Mixture):
        shares = np.zeros((len(rule.shares), new.slots))
        shares[:, target[legal]] = rule.shares[:, legal]
        return Mixture(rule.weights, shares)
    states, cells = rule.states, np.zeros(len(rule.cells), np.int64)
    kept = np.ones(len(cells), bool)
    for i, ranks in enumerate(old.ranks(states, rule.cells).T):
        owner = states * len(new.players) + i
        slots = old.layout.slot_start[owner] + ranks
        cells = cells * new.counts[states, i] + target[slots] - new.layout.slot_start[owner]
        kept &= legal[slots]
    return Joint(offsets(kept)[rule.start], cells[kept], rule.probabilities[kept])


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
