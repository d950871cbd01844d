"""`certify`: bounds on a policy's gap from simulator calls alone."""

import hashlib
from dataclasses import fields, replace
from os import PathLike
from typing import Any

import numpy as np

from markovgames.certificates.gap import bound_gap
from markovgames.execution.progress import Listener, listening
from markovgames.execution.run import Run
from markovgames.model.game import Game, require_game
from markovgames.model.policy import Policy, policy_for
from markovgames.model.results import Certificate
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
    given = getattr(policy, "policy", policy) if game.open_ended else checked
    identity = {"verb": "certify", "budget": budget, "confidence": confidence}
    if checkpoint is not None:
        identity["policy"] = _digest(given if isinstance(given, Policy) else checked)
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
        return replace(bound_gap(run, given, budget, delta), confidence=confidence)


def _digest(policy: Policy) -> Any:
    digest = hashlib.sha256()
    for rule in policy.rules:
        for part in fields(rule):
            digest.update(np.ascontiguousarray(getattr(rule, part.name)).data)
    return digest.hexdigest()[:12]
