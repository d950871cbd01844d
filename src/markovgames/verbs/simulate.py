"""`simulate`: play a policy, and list the moves."""

from typing import TYPE_CHECKING

from markovgames.collection.simulation import simulated_moves
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.types import StartLike, Workers
from markovgames.results.solution import PolicyLike

if TYPE_CHECKING:
    import pandas as pd

TAIL = 1e-4
"""The share of a discounted return that may be left unplayed. Chosen by judgement."""


def simulate(
    game: Game,
    policy: PolicyLike | None = None,
    episodes: int = 1,
    *,
    steps: int | None = None,
    start: StartLike | None = None,
    seed: int | None = None,
    workers: Workers | None = None,
) -> "pd.DataFrame":
    """Play episodes of a game under a policy, and list the moves.

    Args:
        game: A simulator or a known model.
        policy: A `Policy`, a `Solution`, or a function as described in `Policy.from_function`. By
            default every player acts uniformly at random.
        episodes: The number of episodes to play.
        steps: The most moves in one episode. By default the horizon. Without a horizon, the default
            is enough moves to leave out at most 1e-4 of the discounted weight.
        start: Where play starts, in place of the game's own start: a state, a dict of states and
            probabilities, or `(S,)` probabilities.
        seed: The same seed gives the same frame, whatever `workers` is. By default it is random.
        workers: The number of cores to use, or "ray" for a Ray cluster. By default all cores.

    Returns:
        A frame with one row per move, in which states and actions are given by label. Its columns
        are `episode`, `step`, `state`, each player's action `a_<player>`, each player's
        undiscounted reward `u_<player>`, `next_state` and `known`. `next_state` is missing where
        the move ended the play. `known` is False where the policy lacks the step and state, so
        that the players played uniformly.

    Raises:
        SimulatorError: If the step function fails, or contradicts what its game declares.
        TooLargeError: If the frame would not fit in memory.
        GameError: If an argument is invalid, or the policy does not fit the game.

    Example:
        >>> game = mg.games.big_match(horizon=2)
        >>> moves = mg.simulate(game, lambda state: ("top", "left"))
        >>> moves[["step", "state", "a_row", "u_row", "next_state"]]
           step state a_row  u_row next_state
        0     0  live   top    1.0        won
        1     1   won   top    1.0        won
    """
    require_game(game)
    if start is not None:
        game = game.replace(start=start)
    episodes = limits.whole_number(episodes, "`episodes`", limits.MAX_SAMPLES)
    if steps is None:
        steps = game.duration.steps_to_play(TAIL)
    steps = limits.whole_number(steps, "`steps`", limits.MAX_SAMPLES)
    with Run(game, seed=seed, workers=workers) as run:
        return simulated_moves(run, policy, episodes, game.duration.capped(steps))
