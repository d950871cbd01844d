"""The unknowns that stand for play. Each action has a *score*, which gives its probability.

| Equations | Probability | An action is as good as its agent's value once it gains this *bonus* |
|---|---|---|
| Exact | the score | 0. An action whose score is 0 is left out. |
| Logit | exp(score) | -scale * score |
| Probit | Φ(score) | scale * (φ(score) - score * Φ(-score)) |

The bonuses are those of Hotz and Miller (1993). The equations of a path are never exact: without
shocks they are logit at a scale of 0.
"""

import math

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.solvers.nash.agents import AgentForm, sizes

EXACT, LOGIT, PROBIT = range(3)

_QUANTILE_STEPS = 6
"""Newton's steps towards a normal quantile. It is only a starting point, so few are needed."""


@inline
def kind_of(game: AgentForm, agent: int, pull: float) -> int:
    """Which row of the table applies. An agent with one action needs no probit."""
    if game.shock_scale == 0 and pull == 0:
        return EXACT
    has_choice = game.slot_start[agent + 1] - game.slot_start[agent] > 1
    return PROBIT if game.is_probit and has_choice else LOGIT


@inline
def _normal_density(x: float) -> float:
    return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)


@inline
def _normal_cdf(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


@inline
def probability_of(kind: int, score: float) -> tuple[float, float]:
    """The probability, and the slope of its logarithm."""
    if kind == EXACT:
        return score, 1 / score if score else 0.0
    if kind == LOGIT:
        return math.exp(score), 1.0
    probability = _normal_cdf(score)
    return probability, _normal_density(score) / probability if probability else 0.0


@inline
def bonus_of(kind: int, score: float) -> tuple[float, float]:
    """The bonus at a scale of 1, and its slope."""
    if kind == PROBIT:
        other = _normal_cdf(-score)
        return _normal_density(score) - score * other, -other
    return -score, -1.0


@kernel_noalloc
def write_scores(game: AgentForm, play: np.ndarray, pull: float, scores: np.ndarray) -> None:
    """The inverse of `probability_of`, for all agents."""
    for agent in range(sizes(game)[1]):
        kind = kind_of(game, agent, pull)
        first = game.slot_start[agent]
        for slot in range(first, game.slot_start[agent + 1]):
            scores[slot] = play[slot] if kind == EXACT else math.log(play[slot] + UNDERFLOW)
        if kind == PROBIT:
            rarer = 0 if play[first] < play[first + 1] else 1
            log = scores[first + rarer]
            score = -math.sqrt(-2 * log)
            for _ in range(_QUANTILE_STEPS):
                probability, slope = probability_of(kind, score)
                score -= (math.log(probability) - log) / slope
            scores[first + rarer] = score
            scores[first + 1 - rarer] = -score


@kernel_noalloc
def normalise(game: AgentForm, pull: float, scores: np.ndarray) -> None:
    """Make each agent's probabilities add up to 1 again, after a step."""
    for agent in range(sizes(game)[1]):
        kind = kind_of(game, agent, pull)
        first = game.slot_start[agent]
        last = game.slot_start[agent + 1]
        if kind == PROBIT:
            scores[first] = (scores[first] - scores[first + 1]) / 2
            scores[first + 1] = -scores[first]
            continue
        top = scores[first]
        for slot in range(first, last):
            top = max(top, scores[slot])
        total = 0.0
        for slot in range(first, last):
            total += max(scores[slot], 0) if kind == EXACT else math.exp(scores[slot] - top)
        log = math.log(total)
        for slot in range(first, last):
            score = scores[slot]
            scores[slot] = max(score, 0) / total if kind == EXACT else score - top - log
