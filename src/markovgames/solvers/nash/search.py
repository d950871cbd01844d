"""Search for a stationary equilibrium.

Relaxations move the values towards those of the stages' equilibria. They soon settle most stages,
and Newton's method then finishes. But a few stages may switch for ever, as when their mixing is
pinned down by later values alone. A path solves those, or the whole of a small game.

Each relaxation cycles on some games that another solves, so they take turns.
"""

import itertools
from collections.abc import Generator, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from markovgames.evaluation.shocked import rule_values
from markovgames.model.model import Model
from markovgames.model.shocks import Shocks
from markovgames.solvers.nash.agents import (
    UNIT,
    AgentForm,
    Profile,
    blank_profile,
    for_each_slot,
    largest_by_stage,
    normalised,
    rule_of,
)
from markovgames.solvers.nash.equations import System, system_for
from markovgames.solvers.nash.newton import dense_for
from markovgames.solvers.nash.polish import DENSE_AGENTS, Polished, polished
from markovgames.solvers.nash.stages import Stages
from markovgames.solvers.nash.working_set import folded


class Target(Enum):
    """What the values move towards."""

    STAGE_VALUES = auto()
    """The stages' values, after each sweep (Jacobi)."""
    STAGE_VALUES_AT_ONCE = auto()
    """The same, as soon as each stage is solved (Gauss and Seidel)."""
    POLICY_VALUES = auto()
    """What the sweep's play would earn for ever, as in policy iteration."""


class Relaxation(NamedTuple):
    target: Target
    rate: float  # The share of the way that the values move.
    window: int  # The sweeps after which progress is judged.


# These numbers were set on the tuning games of benchmarks/nash.py. They decide whether and how soon
# an equilibrium is found, and never whether an answer is right.

_OPENING = Relaxation(Target.STAGE_VALUES, 1.0, 8)
"""It is enough for most games in which play mixes quickly."""
_RELAXATIONS = (
    Relaxation(Target.POLICY_VALUES, 0.5, 12),
    Relaxation(Target.STAGE_VALUES_AT_ONCE, 1.0, 20),
    Relaxation(Target.STAGE_VALUES, 0.5, 30),
    Relaxation(Target.POLICY_VALUES, 0.2, 30),
    Relaxation(Target.STAGE_VALUES, 0.15, 60),
)
_PROGRESS = 0.7
"""A relaxation goes on while each window has less than this share of the last one's switches."""
_HANDFUL = 6
"""It also ends once no more stages than this keep switching."""
_LARGE_MOVE = 0.1
_MINOR_MOVES = 0.02
"""A stage that moves less than this share of the most restless one counts as settled."""
_FIRST_CALM = 2
"""Newton's method is tried after so many sweeps with no switch, and then after twice as many."""
_POLISH_STEPS = 7
_STEPS_FROM_AFAR = 25
"""Newton's steps from a guess, or with shocks."""
_HELD_STEPS = 8
"""A guess keeps to its own actions for so many steps. Its first values may favour others."""
_WORKING_SET = 30
"""The most stages that a working set starts with, in the first round. It may grow to twice that."""
_ADDED_STAGES = 10
_LEAST_PATH_WORK = 3e7
_LEAST_GROWTH_WORK = 1e9
"""The least work for one path, and for a working set to grow in."""
_MOST_PATH_AGENTS = 1000
"""A game with more agents gets no path as a whole, since each step factorises a dense matrix."""
_NEAR = 0.05
_FAR = 0.3
"""The blur of an anchor that is likely to be near an equilibrium, and of one that is not."""
_ROUGH_VALUES = 1e-7
"""A policy's values may miss their equations by this share of the player's unit."""
_WORK_PER_SWEEP = 100_000
_WORK_PER_EVALUATED_ENTRY = 50


class Candidate(NamedTuple):
    """Play that is an equilibrium if no stage is unsettled."""

    play: np.ndarray
    unsettled: int


class Search:
    """The search in a model's last table."""

    def __init__(
        self, model: Model, game: AgentForm, shocks: Shocks | None, stages: Stages
    ) -> None:
        self._model = model
        self._game = game
        self._shocks = shocks
        self._stages = stages
        self._effort = stages.effort
        self._system = self._system_for(game)
        self._profile = blank_profile(game)
        self._onward = self._profile.values.copy()

    def candidates(self, guess: np.ndarray | None) -> Iterator[Candidate]:
        """Yield the play that each method ends with, until the effort is used up."""
        game = self._game
        if guess is not None or self._shocks is not None:
            yield from self._from_guess(guess)
        if guess is None:
            mean, _ = yield from self._relax(_OPENING, only_once=True)
            self._onward = mean.values.copy()
        for number in itertools.count(1):
            for target, rate, window in _RELAXATIONS:
                if self._effort.is_used_up:
                    return
                # Later rounds are gentler, so that one relaxation keeps what the last has settled.
                mean, unsettled = yield from self._relax(Relaxation(target, rate / number, window))
                yield from self._by_path(mean, unsettled, number)
            # The stages that will not settle may do better at other equilibria of their own.
            play = self._profile.play
            random_play = self._stages.rng.random(len(play)) ** 3
            play[:] = normalised(game, np.where(for_each_slot(game, unsettled), random_play, play))

    def _from_guess(self, guess: np.ndarray | None) -> Iterator[Candidate]:
        """Newton's method keeps to a nearby equilibrium, even one that relaxations would leave."""
        game = self._game
        play = normalised(game, self._profile.play) if guess is None else guess
        start = self._evaluated(play)
        end = polished(game, self._system, start, _STEPS_FROM_AFAR, self._effort, _HELD_STEPS)
        yield Candidate(end.profile.play, 0) if end.is_equilibrium else Candidate(play, len(play))
        if len(start.values) <= DENSE_AGENTS:
            yield from self._whole_path(play, _NEAR, _LEAST_PATH_WORK)
        self._profile = start.copy()
        self._onward = start.values

    def _relax(
        self, relaxation: Relaxation, only_once: bool = False
    ) -> Generator[Candidate, None, tuple[Profile, np.ndarray]]:
        """Sweep while that helps. Returns the mean of the latest play, and the unsettled stages."""
        profile = self._profile
        patience = _FIRST_CALM
        calm = 0
        earlier_switches = np.inf
        while True:
            switches = np.zeros(len(self._game.states))
            total = np.zeros(len(profile.play))
            for sweep in range(relaxation.window):
                switched = self._sweep(relaxation)
                calm = calm + 1 if switched.max() < 1 else 0
                if calm == patience:
                    calm = 0
                    patience *= 2
                    if (end := self._polished(profile)).is_equilibrium:
                        yield Candidate(end.profile.play, 0)
                if 2 * sweep >= relaxation.window or self._effort.is_used_up:
                    switches += switched
                    total += profile.play
                if self._effort.is_used_up:
                    break
            unsettled = switches > _MINOR_MOVES * switches.max()
            is_stuck = unsettled.sum() <= _HANDFUL and switches.max() > 1
            has_stalled = switches.sum() >= _PROGRESS * earlier_switches
            if only_once or is_stuck or has_stalled or self._effort.is_used_up:
                break
            earlier_switches = switches.sum()
        mean = self._evaluated(normalised(self._game, total))
        yield Candidate(mean.play, max(int(unsettled.sum()), 1))
        return mean, unsettled

    def _sweep(self, relaxation: Relaxation) -> np.ndarray:
        """Solve the stages, move the values, and return how far each stage switched.

        With shocks every action is played, so a move of `_LARGE_MOVE` counts as one switch.
        """
        target, rate, _ = relaxation
        game = self._game
        profile = self._profile
        at_once = rate if target is Target.STAGE_VALUES_AT_ONCE else 0.0
        before = profile.play.copy()
        self._stages.solve(game, profile, self._onward, at_once)
        if target is Target.STAGE_VALUES:
            self._onward += rate * (profile.values - self._onward)
        elif target is Target.POLICY_VALUES:
            self._onward += rate * (self._evaluated(profile.play).values - self._onward)
        self._effort.add(_WORK_PER_SWEEP + 5 * len(profile.play))
        if self._shocks is None:
            return largest_by_stage(game, (profile.play > 0) != (before > 0))
        return largest_by_stage(game, np.abs(profile.play - before)) / _LARGE_MOVE

    def _by_path(self, mean: Profile, unsettled: np.ndarray, number: int) -> Iterator[Candidate]:
        """In round `number`, give a path a share of all the work so far."""
        work = max(self._effort.spent / np.sqrt(number), _LEAST_PATH_WORK)
        size = _WORKING_SET * number
        agents = len(mean.values)
        if agents > DENSE_AGENTS and unsettled.sum() <= size:
            yield from self._on_working_set(mean, unsettled, 2 * size, work)
        elif agents <= min(DENSE_AGENTS * number, _MOST_PATH_AGENTS):
            yield from self._whole_path(mean.play, _FAR, work)

    def _whole_path(self, play: np.ndarray, blur: float, work: float) -> Iterator[Candidate]:
        game = self._game
        found = self._stages.traced(game, self._system, dense_for(game), play, blur, work)
        if found is not None:
            yield Candidate(found.play, 0)

    def _on_working_set(
        self, profile: Profile, unsettled: np.ndarray, most: int, work: float
    ) -> Iterator[Candidate]:
        """Solve the unsettled stages, add those that then fit worst, and repeat."""
        inside = unsettled.copy()
        stop = min(self._effort.spent + max(work, _LEAST_GROWTH_WORK), self._effort.budget)
        while inside.sum() <= most and self._effort.spent < stop:
            solved = self._solved_on(inside, profile, work) if inside.any() else profile
            if solved is None:
                return
            profile, is_equilibrium, objections, strains = self._polished(solved)
            misfits = objections * ~inside
            if not misfits.any():  # Frozen mixed play is no longer quite right.
                misfits = strains * ~inside
            count = int(np.count_nonzero(misfits))
            yield Candidate(profile.play, 0 if is_equilibrium else max(count, 1))
            if not count or self._shocks is not None:  # With shocks, every stage is a misfit.
                return
            inside[np.argsort(-misfits)[: min(count, _ADDED_STAGES)]] = True

    def _solved_on(self, inside: np.ndarray, profile: Profile, work: float) -> Profile | None:
        """`profile`, with the stages `inside` in equilibrium given the play in all others."""
        stages = np.flatnonzero(inside)
        part = folded(self._model, self._game, self._shocks, profile.play, stages, self._effort)
        system = self._system_for(part.game)
        start = part.part_of(profile)
        end = polished(part.game, system, start, _POLISH_STEPS, self._effort)
        found: Profile | None = end.profile
        if not end.is_equilibrium:
            dense = dense_for(part.game)
            found = self._stages.traced(part.game, system, dense, start.play, _NEAR, work)
        return None if found is None else part.unfolded(self._game, profile, found)

    def _system_for(self, game: AgentForm) -> System:
        return system_for(game, self._model.space.most_cells, self._effort.work)

    def _polished(self, profile: Profile) -> Polished:
        steps = _POLISH_STEPS if self._shocks is None else _STEPS_FROM_AFAR
        return polished(self._game, self._system, profile, steps, self._effort)

    def _evaluated(self, play: np.ndarray) -> Profile:
        """The play, with what it earns for ever."""
        game = self._game
        near = self._onward[game.agents]
        slack = _ROUGH_VALUES * game.scales[:, UNIT]
        values = np.empty(len(self._onward))
        rule = rule_of(game, play)
        values[game.agents] = rule_values(self._model, rule, self._shocks, near, slack)
        entries = len(game.successors) / len(game.rewards) * game.agents.size
        self._effort.add(
            3 * _WORK_PER_SWEEP + 5 * len(game.rewards) + _WORK_PER_EVALUATED_ENTRY * entries
        )
        return Profile(play, values)
