"""Solve an estimate, with a price on the moves that leave what it has learnt."""

from typing import NamedTuple

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.correction import EPISODE_SHARE, THIN, corrected
from markovgames.learners.estimate import Estimate
from markovgames.learners.method import require_budget, solution_of
from markovgames.learners.unlearnt import FEWEST_CALLS, ROLLOUT_SHARE, Exits, ExitValues
from markovgames.model.policy import Policy
from markovgames.model.results import Solution
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.equilibrium import equilibrium

PRECISION = 1e-5
"""The share of a discounted return that a plan may miss, which is far below the sampling error."""
FINE_PRECISION = 1e-9
"""For a finished Nash plan, where it costs little, and makes a deterministic game exact."""
SCATTERED = 8
"""A cell that found so many states by one call each will find more. Fewer may be all it has."""


class Plan(NamedTuple):
    """An equilibrium of the estimate. The last table and the last rule repeat."""

    space: Space
    tables: list[Table]
    rules: list[Rule]
    values: np.ndarray

    def table(self, t: int) -> Table:
        return self.tables[min(t, len(self.tables) - 1)]

    def rule(self, t: int) -> Rule:
        return self.rules[min(t, len(self.rules) - 1)]


def least_to_begin(run: Run) -> float:
    """The calls that cover the start states, and look at what lies beyond them."""
    return run.space.cell_counts[run.game.starts].sum() + FEWEST_CALLS


def require_starts(run: Run, samples: int) -> None:
    require_budget(samples, least_to_begin(run), "one call to each joint action at the start")


def covering_stop(run: Run, samples: int, share: float = ROLLOUT_SHARE) -> int:
    """The run's calls at which an estimate must stop growing, to leave some for rollouts."""
    spare = samples - int(run.space.cell_counts[run.game.starts].sum())
    return run.calls + samples - min(max(FEWEST_CALLS, int(share * samples)), spare)


class Planner:
    """Turns an estimate, as it grows, into plans, and at last into a solution."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.run = estimate.run
        self.exit_values = ExitValues(self.run.game, self.run.game.horizon)
        self.episode_calls = 0

    def keep_episode_calls(self, samples: int, left: int) -> None:
        """Set calls aside for episodes, if `samples` leave the found states thin on average."""
        estimate = self.estimate
        is_thin = self.run.game.open_ended and samples < THIN * np.count_nonzero(estimate.calls)
        is_needed = is_thin and not estimate.is_deterministic()
        self.episode_calls = min(int(EPISODE_SHARE * samples), left // 2) if is_needed else 0

    def draft(self, cautions: np.ndarray | None) -> Plan:
        """A plan for the steps that matter from the start, to guide the sampling."""
        horizon = None if self.run.game.has_stationary_nash else self.estimate.steps
        return self._solve(horizon, cautions, PRECISION)

    def solution(self, cautions: np.ndarray | None, stop: int, method: str) -> Solution:
        """The plan for the whole game. If it is in doubt, calls go on until the run has `stop`."""
        estimate, run, game = self.estimate, self.run, self.run.game
        self.price_exits((stop - run.calls - self.episode_calls) // 2)
        precision = FINE_PRECISION if game.concept == "nash" else PRECISION
        plan = self._solve(game.horizon, cautions, precision)
        policy = self._policy(plan)
        values = plan.values
        unlearnt = estimate.unlearnt()
        thin = np.zeros_like(estimate.covered)
        if game.open_ended and not estimate.is_deterministic():
            thin = estimate.covered & (estimate.calls_per_cell() < THIN)
        # One call to a cell cannot show whether it leads anywhere else.
        has_gaps = not estimate.covered.all() or game.open_ended
        if self.exit_values.is_sampled or thin.any() or (has_gaps and (estimate.calls == 1).any()):
            values, met = corrected(run, policy, values, stop - run.calls, thin=thin)
            unlearnt = max(unlearnt, met)
        return solution_of(run, policy, values, method, unlearnt=unlearnt)

    def price_exits(self, budget: int) -> None:
        """Make rollouts from the unlearnt states that play can reach, if there are any."""
        estimate, horizon = self.estimate, self.run.game.horizon
        entries, layers, cells = self._exits()
        if not len(entries):
            return
        states, ranks = self._moves_of(cells)
        steps = estimate.first_visits()[layers, states]
        is_reached = steps < min(estimate.depth, (horizon or np.inf) - 1)
        exits = Exits(steps, states, ranks, estimate.moves[1][entries]).take(is_reached)
        # An exit from the last layer may be taken at any later step.
        repeats = layers[is_reached] == estimate.layers - 1
        self.exit_values.roll_out(self.run, exits, budget, repeats)

    def _exits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries of `estimate.moves` that stand for unlearnt states, with layer and cell."""
        estimate = self.estimate
        start, successors, counts = estimate.moves
        covered = estimate.covered
        if covered.all() and not self.run.game.open_ended:
            return (np.zeros(0, np.int64),) * 3
        rows = np.repeat(np.arange(len(start) - 1), np.diff(start))
        layers, cells = np.divmod(rows, estimate.calls.shape[1])
        # All states for which the estimate has no room share one column.
        covered = np.pad(covered, ((0, 0), (0, 1)))
        first = np.pad(estimate.first_visits(), ((0, 0), (0, 1)))
        later = np.minimum(layers + 1, estimate.layers - 1)
        targets = later * covered.shape[1] + np.minimum(successors, covered.shape[1] - 1)
        # A cell will find new states about as often as it has found states by a single call (Good
        # and Turing), so those stand in for the new ones. A move back to a state does not find it.
        origins = estimate.cells_of(first[:, :-1])[layers, cells]
        finds = origins < first.ravel()[targets]
        is_single = finds & (np.bincount(targets, counts * finds, covered.size)[targets] == 1)
        is_scattered = np.bincount(rows, is_single, len(start))[rows] >= SCATTERED
        is_exit = ~covered.ravel()[targets] | (is_single & is_scattered)
        if estimate.layers == self.run.game.horizon:
            is_exit &= (layers < estimate.layers - 1) | (successors >= len(estimate.space.states))
        entries = np.flatnonzero(is_exit)
        return entries, layers[entries], cells[entries]

    def _moves_of(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        space = self.estimate.space
        states = np.searchsorted(space.cell_start, cells, side="right") - 1
        return states, space.ranks(states, cells - space.cell_start[states])

    def _tables(self, horizon: int | None) -> list[Table]:
        """The estimate's tables, in which an exit pays its value at once, and ends the play."""
        estimate, game = self.estimate, self.run.game
        entries, layers, cells = self._exits()
        left_out = np.zeros(len(estimate.moves[1]), bool)
        left_out[entries] = True
        if not self.exit_values.is_sampled:
            return estimate.tables(left_out & (estimate.moves[1] >= len(estimate.space.states)))
        tables = estimate.tables(left_out)
        probabilities = estimate.moves[2][entries] / estimate.calls[layers, cells]
        priced: list[Table] = []
        for t in range(horizon if horizon and game.horizon else len(tables)):
            is_far_from_the_end = t + game.steps_for(FINE_PRECISION) < (game.horizon or 0)
            if t >= len(tables) and is_far_from_the_end:
                priced.append(priced[-1])
                continue
            layer = min(t, len(tables) - 1)
            own = slice(*np.searchsorted(layers, [layer, layer + 1]))
            values = self.exit_values.after(t, *self._moves_of(cells[own]))
            rewards = tables[layer].rewards.copy()
            np.add.at(rewards, cells[own], probabilities[own, None] * values)
            priced.append(tables[layer]._replace(rewards=rewards))
        return priced

    def _solve(self, horizon: int | None, cautions: np.ndarray | None, precision: float) -> Plan:
        """With `cautions`, a CCE is the one that leaves most room for error."""
        game, tables = self.run.game, self._tables(horizon)
        found = equilibrium(
            self.estimate.space,
            tables,
            horizon,
            game.discounts,
            game.concept,
            select=None if cautions is None or game.concept == "nash" else "slack",
            cautions=cautions,
            precision=precision,
            workers=self.run.threads,
        )
        return Plan(self.estimate.space, tables, found.rules, found.values)

    def _policy(self, plan: Plan) -> Policy:
        """The plan's policy, made uniform where nothing was learnt."""
        estimate, game = self.estimate, self.run.game
        space, covered, rules = estimate.space, estimate.covered, plan.rules
        if not covered.all():
            origins = np.where(covered, np.arange(len(space.states)), -1)
            rules = [
                rule.moved(space, space, origins[min(t, estimate.layers - 1)])
                for t, rule in enumerate(rules)
            ]
        known = None if covered.all() else covered
        has_last_states = estimate.shared and game.horizon and known is not None
        if has_last_states and not covered[0].take(estimate.moves[1], mode="clip").all():
            # Played sooner than it can be reached, a state may lead to others that were not learnt.
            known = covered & (estimate.first_visits() <= np.arange(len(rules))[:, None])
        return Policy(space, rules, known, game.open_ended, game.horizon)
