"""`evaluate`: the exact worth of a policy in a known game."""

from functools import partial
from typing import Any

import numpy as np

from markovgames.model.game import Game, require_game
from markovgames.model.policy import policy_for
from markovgames.model.results import Report, Response
from markovgames.model.structured import StructuredGame
from markovgames.planning.accuracy import require_resolvable
from markovgames.planning.evaluation import values_and_replies


def evaluate(game: Game, policy: Any, *, workers: int | None = None) -> Report:
    """Exact values, best responses and gaps.

    Args:
        game: A known model. For a simulator, use `certify`.
        policy: A `Policy`, a `Solution`, or a function as in `Policy.from_function`.
        workers: Threads to use; by default all cores.
    """
    if isinstance(require_game(game), StructuredGame):
        models: Any = [game]
    else:
        game = game.tabular()
        models = game.tables
    policy, players = policy_for(game, policy), len(game.players)
    if game.horizon is None and not isinstance(game, StructuredGame):
        require_resolvable(game.space, models[0], policy.rules, game.discounts)
    compute = partial(
        values_and_replies,
        models,
        game.space,
        policy.rules,
        game.horizon,
        game.discounts,
        workers=workers,
    )
    both, ranks = compute()
    values, best = both[..., :players], both[..., players:]

    def find_ce_gains() -> np.ndarray:
        # Under independent play a recommendation tells a player nothing.
        return (compute(informed=True)[0][..., players:] if policy.correlated else best)[
            0
        ] - values[0]

    responses = [Response(policy, i, ranks[:, i::players]) for i in range(players)]
    return Report(game.starts, game.start_weights, values, best, responses, find_ce_gains)
