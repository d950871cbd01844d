"""Play a user's policy, and list the moves in a frame."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.collection.episodes import play
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.game import END, Game
from markovgames.model.labels import Labels
from markovgames.model.space import Space
from markovgames.policies.policy import Policy, policy_for, policy_in
from markovgames.policies.policy_function import PolicyFunction
from markovgames.sampling.returns import Moves

if TYPE_CHECKING:
    import pandas as pd

BYTES_PER_ROW = 120
BYTES_PER_ROW_AND_PLAYER = 60
"""Round figures for the memory that a move takes while the frame is built."""


def simulated_moves(run: Run, policy: Any, episodes: int, steps: int) -> "pd.DataFrame":
    """The frame that `simulate` returns."""
    game = run.game
    _require_room(game, episodes)
    players = _Players(run, policy)
    starts = players.rng.choice(game.starts, episodes, p=game.start_weights)
    played = []
    rows = 0
    for moves in play(run, starts, steps, players.choose, run.key("game")):
        played.append(moves)
        rows += len(moves.states)
        _require_room(game, rows)
    if players.function is not None:
        players.function.require_repeatable(run.space)
    return _frame(run.space, played, np.concatenate(players.known))


def _require_room(game: Game, rows: int) -> None:
    size = rows * (BYTES_PER_ROW + BYTES_PER_ROW_AND_PLAYER * len(game.players))
    limits.require_memory(size, f"A frame of {rows:,} moves", "Ask for fewer episodes or steps.")


class _Players:
    """Follows a policy through a space that may grow, and notes which states the policy knew."""

    def __init__(self, run: Run, given: Any) -> None:
        self.run = run
        self.rng = np.random.default_rng(run.key("players"))
        self.known: list[np.ndarray] = []
        self.policy = policy = policy_in(given)
        self.function = PolicyFunction(policy) if callable(policy) else None
        if policy is None or callable(policy):
            return
        checked = policy_for(run.game, policy)
        # Keep all of its states: the game's space holds only the starts so far.
        self.policy = (
            replace(policy, horizon=checked.horizon) if run.game.discovers_states else checked
        )

    def choose(self, t: int, states: np.ndarray) -> np.ndarray:
        space = self.run.space
        if self.policy is None or self.function is not None:
            self.known.append(np.ones(len(states), bool))
        if self.policy is None:
            return self.rng.integers(space.counts[states])
        if self.function is not None:  # It is asked about the states in play, and no others.
            rule = self.function.rule(space, t, np.unique(states))
            if t == 0:  # Most functions that sample are refused before any call is spent.
                self.function.spot_check(space)
            return rule.draw(space, states, self.rng)
        now = self._at(t)
        if self.run.game.discovers_states:
            now.require_known(t, states)
        self.known.append(np.ones(len(states), bool) if now.known is None else now.known[0, states])
        return now.rules[0].draw(space, states, self.rng)

    def _at(self, t: int) -> Policy:
        """The policy for step `t` alone, so that a growing space renumbers only one rule."""
        whole = self.policy
        known = None if whole.known is None else whole.known[None, min(t, len(whole.known) - 1)]
        return replace(whole, rules=[whole.rule(t)], known=known).on(self.run.space)


def _frame(space: Space, played: list[Moves], known: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    _, *parts = zip(*played, strict=True)
    order = np.argsort(np.concatenate(parts[0]), kind="stable")
    episodes, states, ranks, rewards, successors = (np.concatenate(part)[order] for part in parts)
    steps = np.repeat([moves.t for moves in played], [len(moves.states) for moves in played])
    actions = space.positions(states, ranks).astype(np.int64)
    names = space.players.texts()
    following = _labelled(space.states, successors)
    if space.states.numbered:
        following = pd.arrays.IntegerArray(successors, successors == END)
    columns = {
        "episode": episodes,
        "step": steps[order],
        "state": _labelled(space.states, states),
        **{f"a_{p}": _labelled(space.actions[i], actions[:, i]) for i, p in enumerate(names)},
        **{f"u_{p}": rewards[:, i] for i, p in enumerate(names)},
        "next_state": following,
        "known": known[order],
    }
    return pd.DataFrame(columns, copy=False)


def _labelled(labels: Labels, positions: np.ndarray) -> Any:
    """The labels at these positions, and None for `END`."""
    import pandas as pd

    if labels.numbered:
        return positions
    if positions.min() > END and {type(label) for label in labels} in ({int}, {float}):
        return np.array(labels.items)[positions]
    return pd.Series(np.fromiter([*labels, None], object)[positions], dtype=object)
