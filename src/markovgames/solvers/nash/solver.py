"""Nash equilibria of any game: a search for endless play, and backward induction before it."""

import numpy as np

from markovgames.evaluation.rounding import require_resolvable
from markovgames.evaluation.shocked import rule_values
from markovgames.model.model import Model
from markovgames.policies.rules import Rule
from markovgames.solvers.nash.agents import (
    AgentForm,
    agent_form,
    blank_profile,
    normalised,
    on_table,
    play_of,
    rule_of,
)
from markovgames.solvers.nash.check import checked
from markovgames.solvers.nash.effort import Effort
from markovgames.solvers.nash.search import Candidate, Search
from markovgames.solvers.nash.stages import Stages
from markovgames.solvers.passes import require_room_for_steps
from markovgames.solvers.protocol import Equilibrium, Request

LEAST_WORK = 2e10
WORK_PER_ENTRY = 1000
"""An effort of 1 allows this much work, or about half a minute, and so much more for each player
and each entry of the table. Both are judgements."""

_KEPT_CANDIDATES = 5
"""If the search fails, so many of its most settled candidates are compared by their exact gaps."""

_DUST = 1e-13
"""A smaller probability is taken for a rounding error, if the answer is as good without it."""


class NashSearch:
    """Finds a Nash equilibrium of any game, or else the best play that its effort reached."""

    def handles(self, model: Model, request: Request) -> bool:
        return request.concept == "nash"

    def solve(self, model: Model, request: Request) -> Equilibrium:
        require_room_for_steps(model.space, model.duration.horizon_or(len(model.tables)))
        job = _Job(model, request)
        return job.search() if model.duration.is_endless else job.answer(None)


class _Job:
    def __init__(self, model: Model, request: Request) -> None:
        options = request.nash
        self.model = model
        self.request = request
        self.game: AgentForm = agent_form(model, options.agents, options.shocks)
        entries = len(self.game.successors) + len(self.game.rewards)
        usual = LEAST_WORK + WORK_PER_ENTRY * entries * len(model.space.players)
        self.budget = options.effort * usual
        self.effort = Effort(self.budget, options.progress)
        self.stages = Stages(self.game, model.space, self.effort, options.seed)

    def search(self) -> Equilibrium:
        """The first candidate that passes the check, or else the one with the least gap."""
        search = Search(self.model, self.game, self.request.nash.shocks, self.stages)
        kept: list[Candidate] = []
        for candidate in search.candidates(self._guess(len(self.model.tables) - 1)):
            if not candidate.unsettled:
                return self.answer(candidate.play)
            if self.request.tolerance and (found := self.answer(candidate.play)).has_converged:
                return found
            kept = sorted([candidate, *kept], key=lambda own: own.unsettled)[:_KEPT_CANDIDATES]
        answers = (self.answer(candidate.play) for candidate in kept)
        return min(answers, key=lambda own: (not own.has_converged, own.largest_gain))

    def answer(self, endless_play: np.ndarray | None) -> Equilibrium:
        """The checked policy that ends in this play, or that ends at the horizon."""
        game = self.game
        model = self.model
        plays = self._induct(endless_play)
        if endless_play is not None and self.request.tolerance is None:
            tail = [rule_of(game, endless_play)]
            require_resolvable(model.space, model.tables[-1], tail, game.discounts)
        if not game.shock_scale and any(((play > 0) & (play < _DUST)).any() for play in plays):
            found = self._checked([normalised(game, play * (play >= _DUST)) for play in plays])
            if found.has_converged:
                return found
        return self._checked(plays)

    def _checked(self, plays: list[np.ndarray]) -> Equilibrium:
        rules: list[Rule] = [rule_of(self.game, play) for play in plays]
        return checked(self.model, self.game, rules, self.request)

    def _induct(self, endless_play: np.ndarray | None) -> list[np.ndarray]:
        """The play at each step. Each stage keeps to the guess, or to its play one step later."""
        game = self.game
        model = self.model
        steps = model.duration.horizon_or(len(model.tables) - 1)
        profile = blank_profile(game)
        backwards = [] if endless_play is None else [endless_play]
        if endless_play is not None and steps:
            profile.play[:] = endless_play
            rule = rule_of(game, endless_play)
            profile.values[game.agents] = rule_values(model, rule, self.request.nash.shocks)
        for t in reversed(range(steps)):
            self.effort.renew(self.budget, share_done=1 - (t + 1) / steps)
            if (guess := self._guess(t)) is not None:
                profile.play[:] = guess
            self.stages.solve(on_table(game, model.table(t)), profile, profile.values.copy())
            backwards.append(profile.play.copy())
        return backwards[::-1]

    def _guess(self, t: int) -> np.ndarray | None:
        guess = self.request.nash.guess
        if guess is None:
            return None
        return play_of(self.game, self.model.space, guess[min(t, len(guess) - 1)])
