"""`certify`: bounds on a policy's gap from simulator calls alone."""

from dataclasses import replace
from os import PathLike
from typing import Any

from markovgames.certificates.gap import bound_gap
from markovgames.checking.spot_checks import with_spot_checks
from markovgames.execution.progress import Listener, listening
from markovgames.execution.run import Run
from markovgames.model.game import Game, require_game
from markovgames.policies.policy import policy_for
from markovgames.results.certificate import Certificate
from markovgames.verbs.options import budget_of, failure_chance


def certify(
    game: Game,
    policy: Any,
    samples: float,
    *,
    confidence: float = 0.95,
    seed: int | None = None,
    workers: int | str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> Certificate:
    """Bound the gap of any Markov policy, at a cost that grows with the sum of the actions.

    `lower <= gap <= upper` holds with probability `confidence` or more, for any budget. In a state
    that the policy does not know, the players are taken to play uniformly. `policy` is as for
    `evaluate`, and the other arguments as for `learn`.
    """
    budget, delta = budget_of(samples), failure_chance(confidence)
    checked = policy_for(require_game(game), policy)
    given = policy if game.discovers_states else checked
    identity = {"verb": "certify", "budget": budget, "confidence": float(confidence)}
    with (
        listening(progress) as listener,
        Run(
            game,
            seed=seed,
            workers=workers,
            checkpoint=checkpoint,
            identity=identity,
            progress=listener,
        ) as run,
    ):
        run.announce("Certifying", budget)
        certificate, checks = with_spot_checks(
            run, lambda calls: bound_gap(run, given, calls, delta), budget
        )
    return replace(
        certificate, confidence=float(confidence), samples=run.calls + checks, resumed=run.resumed
    )
