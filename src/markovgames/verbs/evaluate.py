"""`evaluate`: the exact worth of a policy in a known game."""

from markovgames.certificates.estimated_results import estimated_report
from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.evaluation.report import exact_report
from markovgames.model.game import Game, require_game
from markovgames.model.shocks import Shocks, require_shocks_fit
from markovgames.model.structured import StructuredGame
from markovgames.model.tabular import TabularGame
from markovgames.policies.policy import policy_for
from markovgames.results.report import Report
from markovgames.results.solution import PolicyLike, Solution


def evaluate(
    game: Game, policy: PolicyLike, *, shocks: Shocks | None = None, workers: int | None = None
) -> Report:
    """Compute a policy's exact values, each player's best response to it, and its gap.

    Args:
        game: A known model, or an `EstimatedGame`. For a simulator, use `certify`.
        policy: A `Policy`, a `Solution`, or a function as described in `Policy.from_function`.
        shocks: Private shocks to the rewards, `Logit` or `Probit`, to include in the values and
            the gap. By default those of `policy`, if it is a `Solution`.
        workers: The number of threads, by default one per core. It never changes the result.

    Returns:
        What each player earns under the policy, and what it gains by its best response. The
        largest gain is the report's `gap`. In an estimated game these are estimates, and
        `estimated_gap` also allows for the sampling error.

    Raises:
        GameError: If the game's model is not known, or the policy or the shocks do not fit it.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> report = mg.evaluate(game, mg.Policy.uniform(game))
        >>> report.values  # One row per player, and one column per start state.
        array([[ 2.],
               [-2.]])
        >>> report.gap
        1.0625
    """
    if shocks is None and isinstance(policy, Solution):
        shocks = policy.shocks
    known: StructuredGame | TabularGame
    if isinstance(game, StructuredGame) and shocks is None:
        known = game
    else:
        known = require_game(game).tabular()
    require_shocks_fit(shocks, known.space)
    own = policy_for(known, policy)
    if shocks is not None and own.correlated:
        raise GameError(
            "Private shocks are for independent play, and this policy is correlated. "
            "`policy.independent()` drops the correlation."
        )
    if isinstance(known, EstimatedGame):
        return estimated_report(known, own, workers, shocks)
    return exact_report(known, own, workers, shocks)
