"""`simulate`: play a policy, and list the moves."""

from typing import TYPE_CHECKING, Any

from markovgames.collection.simulation import simulated_moves
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.game import Game, require_game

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
        steps = game.duration.steps_to_play(TAIL)
    steps = limits.whole_number(steps, "`steps`", limits.MAX_SAMPLES)
    with Run(game, seed=seed, workers=workers) as run:
        return simulated_moves(run, policy, episodes, game.duration.capped(steps))
