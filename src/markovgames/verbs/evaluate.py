"""`evaluate`: the exact worth of a policy in a known game."""

from markovgames.certificates.estimated_results import estimated_report
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.evaluation.report import exact_report
from markovgames.model.game import Game, require_game
from markovgames.model.structured import StructuredGame
from markovgames.policies.policy import policy_for
from markovgames.results.report import Report
from markovgames.results.solution import PolicyLike


def evaluate(game: Game, policy: PolicyLike, *, workers: int | None = None) -> Report:
    """Compute a policy's exact values, each player's best response to it, and its gap.

    Args:
        game: A known model, or an `EstimatedGame`. For a simulator, use `certify`.
        policy: A `Policy`, a `Solution`, or a function as described in `Policy.from_function`.
        workers: The number of threads, by default one per core. It never changes the result.

    Returns:
        What each player earns under the policy, and what it gains by its best response. The
        largest gain is the report's `gap`. In an estimated game these are estimates, and
        `estimated_gap` also allows for the sampling error.

    Raises:
        GameError: If the game's model is not known, or the policy does not fit the game.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> report = mg.evaluate(game, mg.Policy.uniform(game))
        >>> report.values  # One row per player, and one column per start state.
        array([[ 2.],
               [-2.]])
        >>> report.gap
        1.0625
    """
    known = game if isinstance(game, StructuredGame) else require_game(game).tabular()
    if isinstance(known, EstimatedGame):
        return estimated_report(known, policy_for(known, policy), workers)
    return exact_report(known, policy_for(known, policy), workers)
