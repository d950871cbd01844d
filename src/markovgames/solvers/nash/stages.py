"""Drive the kernels that solve stages and follow paths, in calls short enough for Ctrl-C."""

import numpy as np

from markovgames.model.space import Space
from markovgames.solvers.nash.agents import AgentForm, Profile, sizes
from markovgames.solvers.nash.effort import Effort
from markovgames.solvers.nash.equations import System
from markovgames.solvers.nash.newton import Dense
from markovgames.solvers.nash.path import ARRIVED, GAUGES, PAUSED, begin, follow
from markovgames.solvers.nash.polish import solution_in
from markovgames.solvers.nash.sweep import STAGE_WORK, bench_for, load, sweep

_JITTER = 0.3
"""The standard deviation of the logs of `path.begin`'s random numbers. A judgement."""

_MOST_LOST = 10
"""So many paths may be lost in one try. On random degenerate games about 1% are."""

_DOUBLINGS = 16
"""A stage gets so many tries, each with twice the work of the last, while the effort lasts."""


class Stages:
    """Solves the stages of one game, with one stream of random numbers and one count of work."""

    def __init__(self, game: AgentForm, space: Space, effort: Effort, seed: int) -> None:
        self.effort = effort
        self.rng = np.random.default_rng(seed)
        self._bench = bench_for(game, space.counts, effort.work)
        self._jitter = self._random(game.slot_start[-1])

    def solve(
        self, game: AgentForm, profile: Profile, onward: np.ndarray, rate: float = 0.0
    ) -> None:
        """Make one `sweep`, and try harder on any stage that it leaves unsolved."""
        left = len(game.states)
        solved = np.empty(left, bool)
        arguments = game, self._bench, profile, onward, float(rate), self._jitter, solved
        for pause in self.effort.pauses():
            left = sweep(*arguments, left, pause)
            if not left:
                break
        for stage in np.flatnonzero(~solved).tolist():
            self._solve_again(game, stage, profile, onward)

    def traced(
        self,
        game: AgentForm,
        system: System,
        dense: Dense,
        play: np.ndarray,
        blur: float,
        work: float,
    ) -> Profile | None:
        """The end of a path that is anchored near `play`, if so much work reaches it.

        A path that is lost is replaced by one with another anchor.
        """
        gauges = np.zeros(GAUGES)
        lost = 0
        status = None
        for pause in self.effort.pauses(min(self.effort.spent + work, self.effort.budget)):
            if status != PAUSED:
                begin(game, system, dense, gauges, play, self._random(len(play), lost), blur)
            status = follow(game, system, dense, gauges, pause)
            if status == ARRIVED:
                return solution_in(game, system, dense)
            lost += status != PAUSED
            if lost == _MOST_LOST:
                break
        return None

    def _solve_again(
        self, game: AgentForm, stage: int, profile: Profile, onward: np.ndarray
    ) -> None:
        """Give a stage other anchors, and more work. If they fail too, its play is uniform."""
        own, system, dense, _ = self._bench
        load(game, stage, onward, self._bench)
        slots, agents = sizes(own)
        counts = np.diff(own.slot_start[: agents + 1])
        play = np.repeat(1 / counts, counts)
        found = None
        for doubling in range(1, _DOUBLINGS):
            found = found or self.traced(own, system, dense, play, 1.0, STAGE_WORK << doubling)
        first = game.agent_start[stage]
        profile.play[game.slot_start[first] :][:slots] = play if found is None else found.play
        if found is not None:
            profile.values[first:][:agents] = found.values

    def _random(self, count: int, lost: int = 0) -> np.ndarray:
        """They spread wider after each path that was lost."""
        return np.exp(_JITTER * np.sqrt(1 + lost) * self.rng.standard_normal(count))
