"""`simulate`: play a policy, and list the moves."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.episodes import Moves, play
from markovgames.model import limits
from markovgames.model.game import END, Game, require_game
from markovgames.model.labels import Labels
from markovgames.model.policy import Policy, policy_for, policy_in
from markovgames.model.policy_function import PolicyFunction
from markovgames.model.space import Space

if TYPE_CHECKING:
    import pandas as pd

TAIL = 1e-4
"""The share of a discounted return that may be left unplayed."""


def simulate(
    game: Game,
    policy: Any = None,
    episodes: int = 1,
    *,
    steps: int | None = None,
    start: Any = None,
    seed: int | None = None,
    workers: int | str | None = None,
) -> "pd.DataFrame":
    """Play episodes into a frame with one row a move, by label.

    The columns are `episode`, `step`, `state`, `a_<player>`, `u_<player>` (undiscounted),
    `next_state` (missing where the move ended the play) and `known`, which is False where the
    policy lacks the step and state, so that the players played uniformly.

    Args:
        policy: As for `evaluate`. By default uniform.
        steps: The most moves an episode. By default the horizon or, without one, enough to leave
            out at most 1e-4 of the discounted weight.
        start: In place of the game's own.
        seed: The same seed gives the same frame, whatever `workers` is.
    """
    game = require_game(game) if start is None else require_game(game).replace(start=start)
    episodes = limits.whole_number(episodes, "`episodes`", limits.MAX_SAMPLES)
    if steps is None:
        steps = game.horizon or game.steps_for(TAIL)
    steps = limits.whole_number(steps, "`steps`", limits.MAX_SAMPLES)
    _require_room(game, episodes)
    with Run(game, seed=seed, workers=workers) as run:
        players, played, rows = _Players(run, policy), [], 0
        starts = players.rng.choice(game.starts, episodes, p=game.start_weights)
        steps = min(steps, game.horizon or steps)
        for moves in play(run, starts, steps, players.choose, run.key("game")):
            played.append(moves)
            _require_room(game, rows := rows + len(moves.states))
        if players.function is not None:
            players.function.require_repeatable(run.space)
    return _frame(run.space, played, np.concatenate(players.known))


def _require_room(game: Game, rows: int) -> None:
    size = rows * (120 + 60 * len(game.players))
    limits.require_memory(size, f"A frame of {rows:,} moves", "Ask for fewer episodes or steps.")


class _Players:
    """Follows a policy through a space that may grow, and notes where it had something to say."""

    def __init__(self, run: Run, given: Any) -> None:
        self.run, self.rng = run, np.random.default_rng(run.key("players"))
        self.known: list[np.ndarray] = []
        self.policy = policy = policy_in(given)
        self.function = PolicyFunction(policy) if callable(policy) else None
        if policy is None or callable(policy):
            return
        checked = policy_for(run.game, policy)
        # Keep all of its states: the game's space holds only the starts so far.
        self.policy = replace(policy, horizon=checked.horizon) if run.game.open_ended else checked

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
        if self.run.game.open_ended:
            now.require_known(t, states)
        self.known.append(np.ones(len(states), bool) if now.known is None else now.known[0, states])
        return now.rules[0].draw(space, states, self.rng)

    def _at(self, t: int) -> Policy:
        """One step alone, so that a growing space never makes us renumber them all."""
        whole = self.policy
        known = None if whole.known is None else whole.known[None, min(t, len(whole.known) - 1)]
        return replace(whole, rules=[whole.rule(t)], known=known).on(self.run.space)


def _frame(space: Space, played: list[Moves], known: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    _, *parts = zip(*played, strict=True)
    order = np.argsort(np.concatenate(parts[0]), kind="stable")
    episodes, states, ranks, rewards, successors = (np.concatenate(part)[order] for part in parts)
    steps = np.repeat([moves.t for moves in played], [len(moves.states) for moves in played])
    actions, names = space.positions(states, ranks).astype(np.int64), space.players.texts()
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
