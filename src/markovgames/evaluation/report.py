"""A policy's exact values and gains, as the `Report` that users get."""

import numpy as np

from markovgames.evaluation.rounding import require_resolvable
from markovgames.evaluation.values import values_and_replies
from markovgames.model.model import Model
from markovgames.model.shocks import Shocks
from markovgames.model.structured import StructuredGame
from markovgames.model.tabular import TabularGame
from markovgames.policies.policy import Policy
from markovgames.results.report import Report
from markovgames.results.response import Response


def exact_report(
    game: TabularGame | StructuredGame,
    policy: Policy,
    workers: int | None,
    shocks: Shocks | None = None,
) -> Report:
    """Evaluate `policy`, which must be in the game's own numbering of states and actions."""
    model = game.as_model() if isinstance(game, TabularGame) else game
    if isinstance(model, Model) and model.duration.is_endless:
        require_resolvable(model.space, model.tables[-1], policy.rules, game.discounts)
    players = len(game.players)
    both, ranks = values_and_replies(model, policy.rules, workers=workers, shocks=shocks)
    values = both[..., :players]
    best_values = both[..., players:]

    def find_ce_gains() -> np.ndarray:
        if not policy.correlated:  # A recommendation then tells a player nothing.
            return best_values[0] - values[0]
        informed, _ = values_and_replies(model, policy.rules, informed=True, workers=workers)
        return informed[0, :, players:] - values[0]

    responses = [Response(policy, i, ranks[:, i::players]) for i in range(players)]
    return Report(
        game.starts,
        game.start_weights,
        values,
        best_values,
        responses,
        find_ce_gains,
        shocks=shocks,
    )
