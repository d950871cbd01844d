"""`certify`: bounds on a policy's gap from simulator calls alone."""

from dataclasses import replace
from os import PathLike

from markovgames.certificates.gap import bound_gap
from markovgames.checking.spot_checks import with_spot_checks
from markovgames.execution.progress import Listener, listening
from markovgames.execution.run import Run
from markovgames.model.game import Game
from markovgames.model.types import Workers
from markovgames.policies.policy import policy_for
from markovgames.results.certificate import Certificate
from markovgames.results.solution import PolicyLike
from markovgames.verbs.options import budget_of, failure_chance, require_real


def certify(
    game: Game,
    policy: PolicyLike,
    samples: float,
    *,
    confidence: float = 0.95,
    seed: int | None = None,
    workers: Workers | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> Certificate:
    """Bound how much any one player can gain by deviating from `policy`, using only the simulator.

    The cost grows with the sum of the players' numbers of actions, not with their product. In a
    state that the policy does not know, the players are taken to play uniformly.

    Args:
        game: A simulator, or a known model, which is then only sampled.
        policy: The policy to test: a `Policy`, a `Solution`, or a function as described in
            `Policy.from_function`.
        samples: The most calls to make to the simulator. More calls give narrower bounds.
        confidence: The probability that both bounds hold.
        seed: The same seed gives the same result, whatever `workers` is. By default it is random.
        workers: The number of cores to use, or "ray" for a Ray cluster. By default all cores.
        checkpoint: A folder in which to save progress. The same call with the same folder resumes.
        progress: True for a progress bar, or a function that takes a `Progress`.

    Returns:
        Bounds on the gap and on each player's value and gain, in reward units, and the best reply
        that was found for each player. The bounds hold with probability `confidence` or more,
        however small the budget. If they say nothing, `needed` is a budget that would.

    Raises:
        SimulatorError: If the step function fails, or contradicts what its game declares.
        GameError: If an argument is invalid, or the policy does not fit the game.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> uniform = mg.Policy.uniform(game)
        >>> certificate = mg.certify(game, uniform, samples=100_000, seed=1)
        >>> certificate.lower <= mg.evaluate(game, uniform).gap <= certificate.upper
        True
    """
    budget = budget_of(samples)
    delta = failure_chance(confidence)
    checked = policy_for(require_real(game, "certify a policy in"), policy)
    # `checked` covers only the states found so far, so a game that finds more needs the original.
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
