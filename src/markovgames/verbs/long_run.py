"""`long_run`: where play under a policy settles."""

import numpy as np

from markovgames.errors import GameError
from markovgames.evaluation.long_run import long_run_shares
from markovgames.evaluation.markov_chain import chain_of
from markovgames.model.game import Game, require_game
from markovgames.model.rounding import endings
from markovgames.model.rows import matrix_of
from markovgames.policies.policy import policy_for, policy_in
from markovgames.results.solution import PolicyLike


def long_run(game: Game, policy: PolicyLike) -> np.ndarray:
    """Compute the share of time that play spends in each state, in the long run.

    It is exact, also where play cycles, or where it settles in one of several places by chance. In
    an `EstimatedGame` it is only as good as the estimate.

    Args:
        game: A known model with no horizon. Play begins at its start.
        policy: A `Policy`, a `Solution`, or a function of the state alone.

    Returns:
        `(S,)` shares, in the order of `game.states`. They add up to the probability that play never
        ends.

    Raises:
        GameError: If the game has a horizon, its model is not known, or the policy does not fit it.

    Example:
        >>> moves = np.array([[[0.9, 0.1]], [[0.3, 0.7]]])  # Two states, and one action.
        >>> game = mg.TabularGame(np.zeros((2, 1, 1)), moves, discount=0.9)
        >>> mg.long_run(game, mg.Policy.uniform(game))
        array([0.75, 0.25])
    """
    known = require_game(game).tabular()
    if not known.duration.is_endless:
        raise GameError(
            f"This game ends after {known.horizon:,} steps, so it has no long run. "
            "Build it with a discount and no horizon."
        )
    own = policy_for(known, policy)
    if callable(policy_in(policy)) and len(own.rules) > 1:
        raise GameError(
            "This policy function depends on the step, so its long run cannot be told from its "
            "first steps. Put what it depends on in the state."
        )
    shares = np.zeros(len(known.states))
    shares[known.starts] = known.start_weights
    last = max(len(own.rules), len(known.tables)) - 1
    for t in range(last):
        chain, _ = chain_of(known.space, known.table(t), own.rule(t))
        shares = shares @ matrix_of(chain, len(shares))
    # A rare ending would be lost in the sum of a chain's row, so it is carried as a reward.
    table = known.table(last)
    table = table._replace(rewards=endings(table.row_start, table.probabilities)[:, None])
    chain, [ending] = chain_of(known.space, table, own.rule(last))
    return long_run_shares(chain, ending, shares)
