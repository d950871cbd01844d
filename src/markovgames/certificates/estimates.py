"""Estimate a policy's gap from the samples behind an estimated game.

The estimate differs from the real game about as much as half of its samples differ from all of
them. So the policy's gap in the real game is like its gap in a *variant* of the estimate, which
takes one half or the other for every cell. Each variant is evaluated exactly.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.certificates.unlearnt_states import with_unlearnt_gains
from markovgames.errors import GameError, NotConvergedError
from markovgames.estimation.estimated_game import REACH_PRECISION, EstimatedGame
from markovgames.estimation.variants import Variants
from markovgames.evaluation.values import values_and_replies
from markovgames.execution.run import Run
from markovgames.model.game import Game
from markovgames.model.model import Model
from markovgames.model.shocks import Shocks
from markovgames.planning.noise import CELLS_PER_EFFECT, revised_tables
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Mixture, Rule
from markovgames.results.estimated_gap import UNKNOWN_GAP, EstimatedGap
from markovgames.results.report import ROUNDING_ERROR
from markovgames.results.solution import NO_CONCEPT, Solution

# The margins were set by comparing with exact gaps, on random games and on benchmarks/models.
# benchmarks/estimated_gap.py shows what a change does.

MARGIN = 0.35
"""The error of the method itself, as a share of the gap."""
UNLEARNT_MARGIN = 0.4
"""What it grows by if all play is in states that have no samples."""
THIN_MARGIN = 0.35
"""What it grows by, among several players, if every cell is thin. Real hidden outcomes follow a
pattern, which an opponent exploits better than it does borrowed ones."""
MOST_THIN_CALLS = 2
"""A cell with no more calls is thin. With 1, `high` missed the gaps of a game with rare events."""
LONE_MARGIN = 0.2
"""The error of the method for a lone player, whose gap is a sum over many decisions."""
NEAR_TIE_MARGIN = 0.75
"""What that grows by for a small gap. Such a gap comes from a few near ties, each decided rightly
or wrongly, and it goes as the square of the sampling error."""
SMALL_GAP = 0.02
"""A gap is small if it is under this share of the uniform policy's."""
TIE_STAKE = 0.016
"""A lone player's error is at least this share of the uniform policy's gap, divided by the calls
per cell. Both halves may decide a near tie wrongly, at a cost that goes as the variance."""
MOST_TIE_ERROR = 3.0
"""That floor is at most this multiple of the gap, so it is 0 if no variant shows a near tie."""

MOST_MISSED = 0.5
"""The share of a learnt policy's gap that may come from a search that did not converge."""

MOST_QUERIES = 1_000_000
"""A policy that is a function is not listed over more pairs of step and state. A judgement."""

# The cost model for the number of variants. Its times are rough figures in nanoseconds, and are
# fixed, so that no result depends on the machine.

FEWEST_VARIANTS = 4
MOST_VARIANTS = 20
NS_PER_SAMPLE = 2500
"""The time that each sample allows: an eighth of that of a 20 microsecond step."""
NS_FOR_SMALL_RUNS = 1e8
NS_PER_FAST_SAMPLE = 100
"""Beyond the first time, each sample allows only the second, since the step may be compiled."""
NS_PER_STEP = 40_000
"""The fixed cost in Python of evaluating one step."""
NS_PER_ENTRY = 2
"""The time to back up one player's values over one successor of a cell."""
BACKUPS_PER_DRAW = 15
"""Drawing a variant takes as long as backing up this many steps."""
BACKUPS_TO_SETTLE = 80
"""The exact evaluation of a rule that repeats for ever takes as long as this many."""


def with_estimated_gap(run: Run, solution: Solution, confidence: float) -> Solution:
    """A learnt solution with the estimate of its gap, from its model unless it has its own."""
    gap = solution.estimated_gap
    if gap is None and solution.model is not None:
        rules = _rules_in(solution.model, solution.policy, run.game)
        informed = solution.concept == "ce" and solution.policy.correlated
        gap = None if rules is None else estimate_gap(solution.model, rules, run.threads, informed)
    gap = replace(gap or UNKNOWN_GAP, confidence=float(confidence))
    solution = replace(solution, estimated_gap=gap)
    return _despite_the_search(run, solution) if solution.concept == NO_CONCEPT else solution


def _despite_the_search(run: Run, solution: Solution) -> Solution:
    """Accept the best play of a failed search, if the sampling error outweighs what it missed."""
    model = solution.model
    assert model is not None and solution.estimated_gap is not None
    missed = _gap(model, model.as_model(), solution.policy.on(model.space).rules, run.threads)
    if missed <= MOST_MISSED * solution.estimated_gap.value:
        return replace(solution, concept="nash")
    raise NotConvergedError(
        "The search for a Nash equilibrium of the estimated game did not converge: a player can "
        f"still gain {missed:.3g} in it. The samples are kept in the `model` of this error's "
        "`solution`. Solve that with a larger `effort`, another `seed` or small `shocks`.",
        replace(solution, samples=run.calls),
    )


def _rules_in(model: EstimatedGame, policy: Policy, game: Game) -> Sequence[Rule] | None:
    """The policy in the model's states. None if a user's policy cannot be listed in them."""
    space = model.space
    try:
        if policy.function is None:
            return policy.on(space).rules
        if len(space.states) * game.duration.steps_to_play(REACH_PRECISION) > MOST_QUERIES:
            return None
        return Policy.from_function(policy.function, game, space).rules
    except GameError:  # It need not know every state that its learner met.
        return None


def estimate_gap(
    game: EstimatedGame,
    rules: Sequence[Rule],
    workers: int | None,
    informed: bool = False,
    shocks: Shocks | None = None,
) -> EstimatedGap:
    """The gap of these rules, which are in the game's numbering. If `informed`, their CE gap."""
    variants = Variants(game.counts, game.filled)
    if not game.unlearnt:
        centre = variants.centre
        uniform = [Mixture.uniform(game.space)]
        uniform_gap = _gap(game, game.model_of(centre), uniform, workers, shocks=shocks)
        exposure = 0.0
    else:
        centre, uniform_gap, exposure = with_unlearnt_gains(game, variants.centre, rules, workers)
    rng = np.random.default_rng(game.samples)
    models = (game.model_of(variants.draw(centre, rng)) for _ in range(_variant_count(game, rules)))
    gaps = np.array([_gap(game, model, rules, workers, informed, shocks) for model in models])
    if game.space.most_cells >= CELLS_PER_EFFECT * sum(game.space.shape):
        # Among so many joint actions, a policy plays those whose samples were lucky.
        unlucky = _without_luck(game, rules, workers)
        unlucky_gap = _gap(game, unlucky, rules, workers, informed, shocks)
        gaps += max(unlucky_gap - np.median(gaps), 0)
    margin = _margin(game, float(np.median(gaps)), uniform_gap) + UNLEARNT_MARGIN * exposure
    found = EstimatedGap.of_draws(gaps, uniform_gap, margin)
    return replace(found, error=max(found.error, _least_error(game, found)))


def _margin(game: EstimatedGame, gap: float, uniform_gap: float) -> float:
    """The error of the method in the states that have samples, as a share of the gap."""
    if gap <= 0:  # A wider margin would turn any slack, however large, into a positive `high`.
        return MARGIN
    if len(game.players) == 1:
        return LONE_MARGIN + NEAR_TIE_MARGIN * (gap < SMALL_GAP * uniform_gap)
    calls = game.counts.calls
    return MARGIN + THIN_MARGIN * float(np.mean(calls[calls > 0] <= MOST_THIN_CALLS))


def _least_error(game: EstimatedGame, found: EstimatedGap) -> float:
    """What near ties may cost a lone player, though the variants agree on them."""
    if len(game.players) > 1:
        return 0.0
    calls = game.counts.calls
    stake = TIE_STAKE * found.uniform * np.count_nonzero(calls) / calls.sum()
    return float(min(stake, MOST_TIE_ERROR * found.value))


def _gap(
    game: EstimatedGame,
    model: Model,
    rules: Sequence[Rule],
    workers: int | None,
    informed: bool = False,
    shocks: Shocks | None = None,
) -> float:
    both, _ = values_and_replies(model, rules, informed=informed, workers=workers, shocks=shocks)
    values, best_values = np.split(both[0, game.starts], 2, axis=1)
    gains = best_values - values
    return float(np.where(np.abs(gains) < ROUNDING_ERROR * np.abs(values), 0, gains).max())


def _without_luck(game: EstimatedGame, rules: Sequence[Rule], workers: int | None) -> Model:
    """The game with each payoff drawn towards what the players' actions in it suggest."""
    model = game.as_model()
    both, _ = values_and_replies(model, rules, workers=workers)
    values = both[..., : len(game.players)]
    tables = revised_tables(game, values, lambda belief, _: belief.corrections, by_action=True)
    return replace(model, tables=tables)


def _variant_count(game: EstimatedGame, rules: Sequence[Rule]) -> int:
    """As many as the samples' time pays for."""
    layers = game.counts.layers
    steps = game.duration.horizon_or(max(len(rules), layers) + BACKUPS_TO_SETTLE)
    entries = len(game.filled.successors) + game.counts.calls.size
    backup = NS_PER_ENTRY * len(game.players) * entries / layers
    cost = steps * (NS_PER_STEP + backup) + BACKUPS_PER_DRAW * layers * backup
    allowed = min(
        NS_PER_SAMPLE * game.samples, NS_FOR_SMALL_RUNS + NS_PER_FAST_SAMPLE * game.samples
    )
    return int(np.clip(allowed / cost, FEWEST_VARIANTS, MOST_VARIANTS))
