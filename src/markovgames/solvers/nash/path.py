"""Follow a path from any play to an equilibrium, in a small game or in one stage.

Each agent is pulled towards an *anchor*, by a logarithmic barrier. Under a strong pull, the only
solution lies near the anchor. As the pull falls to 0 the solutions form a curve, which may turn
back many times. For almost every anchor it ends at an equilibrium. An anchor near an equilibrium
gives a short curve.

Steps are measured in scores and in the log of the pull, so the size of rewards does not matter.
The last entry of each point is that log.
"""

import math

import numpy as np

from markovgames._numba import kernel_noalloc, spliced, subroutine
from markovgames.solvers.nash import agents as form
from markovgames.solvers.nash.agents import AgentForm, player_of, sizes
from markovgames.solvers.nash.equations import (
    ANCHOR,
    DRIFT,
    RESIDUAL,
    STIFFNESS,
    System,
    linearise,
)
from markovgames.solvers.nash.newton import (
    POINT,
    STEP,
    TANGENT,
    TRIAL,
    VELOCITY,
    Dense,
    factorise_coupling,
    newton,
    write_step,
)
from markovgames.solvers.nash.scores import normalise, write_scores

ARRIVED, LOST, PAUSED = range(3)

GAUGES = 4
LENGTH, ORIENTATION, NEXT_TRY, CEILING = range(GAUGES)
"""The entries of a path's `gauges`: the length of the next step, or 0 before the start; the sign
of the determinant where the pull falls; and the logs of the pulls at which to try Newton's method,
and at which the path has run back past its start."""

# These numbers are judgements, checked on the tuning games of benchmarks/nash.py. A poor choice
# costs time or loses a path. It cannot make an answer wrong, since every answer is checked.

_FIRST_PULL = 1.0
"""In logs. It rises by `_STRONGER` until the solution is near the anchor."""
_STRONGER = 3.0
_PULLS = -36.0, 690.0
"""The range of the log of the pull, outside which floats cannot follow the path."""
_BEFORE_TRYING = 3.5
_BETWEEN_TRIES = 1.5
"""How far the log of the pull falls before Newton's method is first tried, and then each time."""
_POLISH_STEPS = 7
_LENGTHS = 1e-7, 1.0, 3.0
"""The shortest, the first and the longest step."""
_CORRECTIONS = 5
_WIDEST_MISS = 0.6
"""A correction above this share of the step may have jumped to another curve."""
_CLOSE = 0.03
"""A correction below this share of the step is the last."""
_LEAST_COSINE = 0.6
_FADING = 0.3
"""An action whose probability falls as this power of the pull, or faster, is taken to vanish."""


@kernel_noalloc
def begin(
    game: AgentForm,
    system: System,
    dense: Dense,
    gauges: np.ndarray,
    play: np.ndarray,
    jitter: np.ndarray,
    blur: float,
) -> None:
    """Anchor a path near `play`.

    Args:
        jitter: (slots,) random numbers near 1. They keep the curve from forking at ties.
        blur: The share of the anchor that is spread over all actions.
    """
    slots, agents = sizes(game)
    anchor = system.vectors[ANCHOR]
    for stage in range(len(game.states)):
        for agent in range(game.agent_start[stage], game.agent_start[stage + 1]):
            first = game.slot_start[agent]
            last = game.slot_start[agent + 1]
            total = 0.0
            for slot in range(first, last):
                total += jitter[slot]
            for slot in range(first, last):
                anchor[slot] = (1 - blur) * play[slot] + blur * jitter[slot] / total
            unit = game.scales[player_of(game, game.states[stage], agent), form.UNIT]
            system.vectors[STIFFNESS, agent] = (unit + game.shock_scale) * jitter[first]
    for k in range(slots + agents):
        dense.points[POINT, k] = dense.points[TANGENT, k] = 0.0
    write_scores(game, anchor, 1.0, dense.points[POINT])
    dense.points[POINT, slots + agents] = _FIRST_PULL
    dense.points[TANGENT, slots + agents] = -1.0
    gauges[LENGTH] = 0.0


@kernel_noalloc
def follow(game: AgentForm, system: System, dense: Dense, gauges: np.ndarray, stop: int) -> int:
    """Go on until the work reaches `stop`. If the path has `ARRIVED`, `TRIAL` is an equilibrium."""
    slots, agents = sizes(game)
    last = slots + agents
    points = dense.points
    while system.work[0] < stop:
        length = gauges[LENGTH]
        for k in range(last + 1):
            points[TRIAL, k] = points[POINT, k] + length * points[TANGENT, k]
        corrections, sign = _correct(game, system, dense, length or _LENGTHS[1])
        cosine, fastest = _turn(points, slots, last)
        if not length:
            gauges[ORIENTATION] = sign
            gauges[NEXT_TRY] = points[POINT, last] - _BEFORE_TRYING
            gauges[CEILING] = min(points[POINT, last] + 2 * _STRONGER, _PULLS[1])
        direction = -sign * gauges[ORIENTATION]
        if direction * cosine > _LEAST_COSINE or (sign and not length):
            for k in range(last + 1):
                points[POINT, k] = points[TRIAL, k]
                points[TANGENT, k] = direction * points[VELOCITY, k] / fastest
            growth = 2.0 if corrections <= 2 else 1.0
            gauges[LENGTH] = min(length * growth, _LENGTHS[2]) or _LENGTHS[1]
        elif length:
            gauges[LENGTH] = length / 2
        else:
            points[POINT, last] += _STRONGER
        if points[POINT, last] < gauges[NEXT_TRY]:
            gauges[NEXT_TRY] = points[POINT, last] - _BETWEEN_TRIES
            _drop_fading_actions(game, points)
            if newton(game, system, dense, form.variable(_POLISH_STEPS), form.variable(0)):
                return ARRIVED
        if 0 < length < _LENGTHS[0] or not _PULLS[0] < points[POINT, last] < gauges[CEILING]:
            return LOST
    return PAUSED


@spliced
def _correct(game: AgentForm, system: System, dense: Dense, length: float) -> tuple[int, int]:
    """Move `TRIAL` onto the curve, at right angles to the tangent, and write its `VELOCITY`.

    Returns the number of corrections, and the sign of the determinant there, or 0 on failure.
    """
    slots, agents = sizes(game)
    last = slots + agents
    points = dense.points
    allowed = _WIDEST_MISS * min(length, 1.0)
    for count in range(1, _CORRECTIONS + 1):
        pull = math.exp(points[TRIAL, last])
        normalise(game, pull, points[TRIAL])
        sign = linearise(game, system, points[TRIAL], pull, pull == 0)[1]
        sign *= factorise_coupling(game, system, dense) if sign else 0
        if not sign:
            break
        write_step(game, system, dense, system.vectors[RESIDUAL], points[STEP])
        write_step(game, system, dense, system.vectors[DRIFT], points[VELOCITY])
        points[STEP, last] = 0.0
        points[VELOCITY, last] = 1.0
        slant = _dot(points, TANGENT, VELOCITY, slots, last)
        along = -_dot(points, TANGENT, STEP, slots, last) / slant
        size = abs(along)
        for k in range(last + 1):
            move = points[STEP, k] + along * points[VELOCITY, k]
            points[TRIAL, k] += move
            if k < slots and not abs(move) <= size:
                size = abs(move)
        if not size <= allowed:
            break
        if size < _CLOSE * min(length, 1.0):
            return count, sign
        allowed = _WIDEST_MISS * size
    return _CORRECTIONS, 0


@subroutine
def _dot(points: np.ndarray, one: int, other: int, slots: int, last: int) -> float:
    """The inner product of two directions. The values follow from the rest, and do not count."""
    product = points[one, last] * points[other, last]
    for slot in range(slots):
        product += points[one, slot] * points[other, slot]
    return product


@subroutine
def _turn(points: np.ndarray, slots: int, last: int) -> tuple[float, float]:
    """The cosine between the old tangent and the velocity, and the velocity's largest entry."""
    fastest = 1.0
    for slot in range(slots):
        fastest = max(fastest, abs(points[VELOCITY, slot]))
    squares = _dot(points, TANGENT, TANGENT, slots, last)
    squares *= _dot(points, VELOCITY, VELOCITY, slots, last)
    return _dot(points, TANGENT, VELOCITY, slots, last) / math.sqrt(squares), fastest


@subroutine
def _drop_fading_actions(game: AgentForm, points: np.ndarray) -> None:
    """Make `TRIAL` a guess at the path's end, in the scores that apply where there is no pull."""
    slots, agents = sizes(game)
    for k in range(slots + agents):
        points[TRIAL, k] = points[POINT, k]
    for agent in range(agents if game.shock_scale == 0 else 0):
        first = game.slot_start[agent]
        count = game.slot_start[agent + 1] - first
        for slot in range(first, first + count):
            probability = math.exp(points[POINT, slot])
            power = points[TANGENT, slot] / points[TANGENT, slots + agents]
            is_fading = power > _FADING and 2 * count * probability < 1
            points[TRIAL, slot] = 0.0 if is_fading else probability
