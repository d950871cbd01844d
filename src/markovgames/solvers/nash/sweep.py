"""A sweep: give every stage an equilibrium against given values, as near its old one as can be."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel_noalloc, spliced
from markovgames.solvers.nash import agents as form
from markovgames.solvers.nash.agents import AgentForm, Profile, onward_value, sizes
from markovgames.solvers.nash.equations import PLAY, WORK_PER_ACTION, System, system_for
from markovgames.solvers.nash.newton import TRIAL, Dense, dense_for, newton
from markovgames.solvers.nash.path import ARRIVED, GAUGES, begin, follow
from markovgames.solvers.nash.pure_play import best_pure_cell, keeps_pure_play, write_pure_play
from markovgames.solvers.nash.scores import write_scores

# These numbers are judgements, checked on the tuning games of benchmarks/nash.py.

_STAGE_STEPS = 6
_STAGE_BLUR = 0.3
STAGE_WORK = 50_000_000
"""The work after which a sweep leaves a stage unsolved, so that Python can look for Ctrl-C."""


class Bench(NamedTuple):
    """Room for any one stage of a game, as a one-shot game of its own."""

    game: AgentForm
    system: System
    dense: Dense
    gauges: np.ndarray


def bench_for(game: AgentForm, counts: np.ndarray, work: np.ndarray) -> Bench:
    """`counts` is (S, m), the numbers of legal actions."""
    players = counts.shape[1]
    cells = int(counts.prod(axis=1).max())
    slot_start = np.zeros(players + 1, np.int64)
    slot_start[-1] = counts.sum(axis=1).max()
    stage = game._replace(
        cell_start=np.array([0, cells]),
        rewards=np.empty((cells, players)),
        row_start=np.zeros(cells + 1, np.int64),
        successors=np.empty(0, np.int32),
        probabilities=np.empty((1, 0)),
        scales=game.scales.copy(),
        agents=np.arange(players)[None],
        states=np.zeros(1, np.int64),
        agent_start=np.array([0, players]),
        slot_start=slot_start,
    )
    return Bench(stage, system_for(stage, cells, work), dense_for(stage), np.zeros(GAUGES))


@kernel_noalloc
def sweep(
    game: AgentForm,
    bench: Bench,
    profile: Profile,
    onward: np.ndarray,
    rate: float,
    jitter: np.ndarray,
    solved: np.ndarray,
    left: int,
    stop: int,
) -> int:
    """Solve the first `left` stages, last first, until the work reaches `stop`.

    Returns how many are left.

    Args:
        profile: Gets the new play, and its values. An agent whose play is all 0 has none yet.
        onward: (agents,) the values of the next step.
        rate: How far `onward` moves at once towards a stage's new values.
        jitter: As for `path.begin`.
        solved: (stages,) gets whether an equilibrium was found.
    """
    work = bench.system.work
    while left and work[0] < stop:
        left -= 1
        first = game.agent_start[left]
        last = game.agent_start[left + 1]
        solved[left] = keeps_pure_play(game, left, profile, onward, work)
        if not solved[left]:
            load(game, left, onward, bench)
            play = profile.play[game.slot_start[first] :]
            own_jitter = jitter[game.slot_start[first] :]
            solved[left] = _solve(bench, play, profile.values[first:], own_jitter)
        for agent in range(first, last if rate else 0):
            onward[agent] += rate * (profile.values[agent] - onward[agent])
    return left


@kernel_noalloc
def load(game: AgentForm, stage: int, onward: np.ndarray, bench: Bench) -> None:
    """Make the bench's game this stage, with the `onward` values added to its rewards."""
    own = bench.game
    state = game.states[stage]
    first = game.agent_start[stage]
    own.agent_start[1] = game.agent_start[stage + 1] - first
    for agent in range(own.agent_start[1] + 1):
        own.slot_start[agent] = game.slot_start[first + agent] - game.slot_start[first]
    base = game.cell_start[state]
    own.cell_start[1] = game.cell_start[state + 1] - base
    players = len(game.discounts)
    for player in range(players):
        own.agents[0, player] = game.agents[state, player] - first
        for cell in range(own.cell_start[1]):
            later = onward_value(game, base + cell, player, onward)
            own.rewards[cell, player] = game.rewards[base + cell, player] + later
    entries = game.row_start[game.cell_start[state + 1]] - game.row_start[base]
    bench.system.work[0] += players * (entries + WORK_PER_ACTION * own.cell_start[1])


@spliced
def _solve(bench: Bench, play: np.ndarray, values: np.ndarray, jitter: np.ndarray) -> bool:
    """Solve the bench's game: by Newton's method from mixed play, by pure play, or by a path."""
    game, system, dense, gauges = bench
    slots, agents = sizes(game)
    point = dense.points[TRIAL]
    played = 0
    for slot in range(slots):
        played += play[slot] > 0
    is_solved = False
    if played > agents or (played and game.shock_scale):
        write_scores(game, play, 0.0, point)
        for agent in range(agents):
            point[slots + agent] = values[agent]
        is_solved = newton(game, system, dense, form.variable(_STAGE_STEPS), form.variable(0))
    if not is_solved and not game.shock_scale:
        cell = best_pure_cell(game, play, point[slots:])
        is_solved = cell >= 0
        if is_solved:
            write_pure_play(game, cell, system.vectors[PLAY], point[slots:])
    if not is_solved:
        begin(game, system, dense, gauges, play, jitter, _STAGE_BLUR if played else 1.0)
        if follow(game, system, dense, gauges, system.work[0] + STAGE_WORK) != ARRIVED:
            return False
    for slot in range(slots):
        play[slot] = system.vectors[PLAY, slot]
    for agent in range(agents):
        values[agent] = point[slots + agent]
    return True
