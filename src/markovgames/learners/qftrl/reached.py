"""Learn backwards over states that are found by playing, and go back for those met late."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markovgames.collection.rollouts import roll_out
from markovgames.execution.run import Run
from markovgames.learners.qftrl.backward import StepLearner
from markovgames.model.labels import Labels
from markovgames.model.space import Space
from markovgames.planning.exits import Exits, ExitValues
from markovgames.policies.policy import Policy
from markovgames.sampling.batch import Batch

# Each of these numbers is a judgement, for the reason given.

RESERVE_SHARE = 0.15
"""The share of the budget that is held back for states that are met late."""
MOST_NOTED = 4096
"""The exits that one block notes. With more, their states are too many to go back for."""
RARE_SHARE = 0.01
"""If fewer calls than this share meet a new state, going back soon comes to an end."""
LEAST_SHARE = 1 / 4
"""Going back must leave the other states this share of their usual rounds, or `LEAST_ROUNDS`."""
LEAST_ROUNDS = 4
"""Rounds that are enough to leave them, even where that share would be more."""
USEFUL_ROUNDS = 16
"""If not all states can be learnt, only as many are kept as can get this many rounds."""
FIRST_ROLLOUT_SHARE = 1 / 4
"""The share of the rollouts' calls that is held back at first. Going back may spare the rest."""
SPARE_ROLLOUT_SHARE = 1 / 4
"""Once going back is given up, the most of the spare calls that is added to those for rollouts."""
NARROWING = 3 / 4
"""The share of a step's states that each attempt to fit the budget keeps."""


@dataclass
class UnlearntStateFilter:
    """Wraps a source of calls. It notes each move to an unlearnt state, and adds its price."""

    source: Any
    learnt: np.ndarray  # (S + 2,): by state, then for any new state, then for END
    exit_values: ExitValues
    arrays: dict[str, np.ndarray]

    def draw(self, batch: Batch) -> None:
        self.source.draw(batch)
        outside = len(self.learnt) - 2
        groups, lanes = np.nonzero(~self.learnt[np.minimum(batch.successors, outside)])
        if not len(lanes):
            return
        states = batch.states[lanes]
        ranks = batch.ranks[groups, :, lanes]
        self._note(np.column_stack([states, batch.successors[groups, lanes], ranks]))
        batch.rewards[groups, :, lanes] += self.exit_values.after(batch.t, states, ranks)
        batch.successors[groups, lanes] = outside

    def _note(self, exits: np.ndarray) -> None:
        """Keep one row of (state, successor, ranks) for each pair of state and successor."""
        noted = self.arrays.get("exits", exits[:0])
        if len(noted) < MOST_NOTED:
            noted = np.concatenate([noted, exits])
            pairs = (noted[:, 0] << 32) + noted[:, 1]
            _, first = np.unique(pairs, return_index=True)
            self.arrays["exits"] = noted[first]


def first_states(space: Space, count: int) -> Space:
    """The space as it was when it had so many states."""
    if count >= len(space.states):
        return space
    slot_start = space.layout.slot_start[: count * len(space.players) + 1]
    slot_action = space.layout.slot_action[: slot_start[-1]]
    layout = space.layout._replace(slot_start=slot_start, slot_action=slot_action)
    return replace(space, states=Labels(list(space.states)[:count], "state"), layout=layout)


class ReachedStates:
    """One backward pass over the states in `layers`, and those that they lead to.

    A state whose calls met an unlearnt state is learnt again after it. Once new states come too
    fast for that, it is learnt again after rollouts from them instead.

    Args:
        stop: The run's calls at which the pass must be over.
        rollout_calls: How many of those calls are for rollouts.
        room: Only the run's first so many states can be learnt.
    """

    def __init__(
        self,
        run: Run,
        learner: StepLearner,
        layers: list[np.ndarray],
        stop: int,
        rollout_calls: int,
        room: int,
    ) -> None:
        self.run = run
        self.learner = learner
        self.stop = stop
        self.wanted_for_rollouts = rollout_calls
        self.rollout_calls = math.ceil(FIRST_ROLLOUT_SHARE * rollout_calls)
        self.room = room
        self.pending = {t: states for t, states in enumerate(layers) if len(states)}
        self.blocks: list[list[Any]] = [[] for _ in layers]
        self.exit_values = ExitValues(
            run.game.duration.with_horizon(len(layers)), run.game.reward_range
        )
        self.unlearnt: set[tuple[int, int]] = set()
        self.late_before: dict[int, int] = {}
        self.goes_back = True

    def learn(self) -> tuple[Policy, np.ndarray, int]:
        """The policy, its values, and how many pairs of step and state were left unlearnt."""
        if not self._affords(self.learner.fewest_rounds):
            self._narrow()
        usual = self._rounds()
        while self.pending:
            rounds = min(usual, self._rounds()) if self.goes_back else self._rounds()
            t = max(self.pending)
            exits = self._learn_states(t, self.pending.pop(t), rounds)
            if exits is None:
                continue
            if self.goes_back and self._is_worth_going_back(t, exits, rounds, usual):
                self.pending[t] = np.unique(exits.states)
                self.pending[t + 1] = np.unique(exits.successors)
            else:
                self._price(t, exits)
        return self._result()

    def _cost(self, *more: np.ndarray) -> int:
        """The calls of one round in the pending states, and in these."""
        costs = self.learner.round_costs(self.run.space)
        return sum(int(costs[states].sum()) for states in (*self.pending.values(), *more))

    @property
    def _left(self) -> int:
        return self.stop - self.rollout_calls - self.run.calls

    def _affords(self, rounds: int, *more: np.ndarray) -> bool:
        return rounds * self._cost(*more) <= self._left

    def _rounds(self, *more: np.ndarray) -> int:
        """The rounds that the pending states, and these, can each have."""
        # Once there is no going back, each state may be learnt twice.
        spare = int((1 - RESERVE_SHARE) * self._left) if self.goes_back else self._left // 2
        return max(self.learner.fewest_rounds, spare // self._cost(*more))

    def _is_worth_going_back(self, t: int, exits: Exits, rounds: int, usual: int) -> bool:
        again = np.unique(exits.states)
        late = np.unique(exits.successors)
        calls = rounds * self.learner.round_costs(self.run.space)[again].sum()
        # The late states will run out if they are few, or half as many as the last time.
        half_as_many = self.late_before.get(t, np.inf) / 2
        is_ending = len(late) <= max(1, RARE_SHARE * calls, half_as_many)
        self.late_before[t] = len(late)
        least = max(self.learner.fewest_rounds, min(int(LEAST_SHARE * usual), LEAST_ROUNDS))
        return is_ending and late.max() < self.room and self._affords(least, again, late)

    def _narrow(self) -> None:
        """Give up on learning all states. Those that were found first are kept."""
        self.goes_back = False
        costs = self.learner.fewest_rounds * self.learner.round_costs(self.run.space)
        spare = self._left - int(costs[self.pending.get(0, [])].sum())
        more = math.floor(SPARE_ROLLOUT_SHARE * spare)
        self.rollout_calls = min(self.wanted_for_rollouts, self.rollout_calls + more)
        everything = self.pending
        width = max(map(len, everything.values()), default=0)
        while width and not self._affords(2 * USEFUL_ROUNDS):
            width = int(NARROWING * width)
            if not width and self._affords(self.learner.fewest_rounds):
                break
            kept = max(width, 1)
            self.pending = {t: own[:kept] if t else own for t, own in everything.items()}
        # If not even one state per step can be paid for, the last steps are dropped.
        steps = sorted(self.pending)
        fits = np.cumsum([costs[self.pending[t]].sum() for t in steps]) <= self._left
        self.pending = {t: self.pending[t] for t, fit in zip(steps, fits, strict=True) if fit}

    def _price(self, t: int, exits: Exits) -> None:
        """Find what the exits are worth, and learn the states that they start from again."""
        run = self.run
        again = np.unique(exits.states)
        if self.goes_back:
            self._narrow()
        before = run.calls
        budget = math.ceil(self.rollout_calls / (t + 1))  # The earlier steps need theirs too.
        self.exit_values = roll_out(run, self.exit_values, exits, budget)
        self.rollout_calls -= run.calls - before
        if self._affords(self.learner.fewest_rounds, again):
            exits = self._learn_states(t, again, self._rounds(again)) or exits
        self.unlearnt.update((t + 1, state) for state in exits.successors.tolist())

    def _learn_states(self, t: int, states: np.ndarray, rounds: int) -> Exits | None:
        """Learn these states at step `t`, and return the exits that their calls took, if any."""
        run = self.run
        known = len(self.run.space.states)
        is_last = t + 1 == len(self.blocks)
        onward, learnt = self._values(run.space, [] if is_last else self.blocks[t + 1])
        has_value = np.append(learnt, [False, True])  # A new state has none, and END is worth 0.
        state_filter = UnlearntStateFilter(None, has_value, self.exit_values, {})
        finished = run.map(self.learner.blocks(t, states, rounds, onward, state_filter))
        self.blocks[t] += finished
        leaving = [block for block in finished if "exits" in block.arrays]
        if is_last or not leaving:
            return None
        rows = np.concatenate([block.arrays["exits"] for block in leaving])
        successors = [block.renumbered(block.arrays["exits"][:, 1], known) for block in leaving]
        return Exits(np.full(len(rows), t), rows[:, 0], rows[:, 2:], np.concatenate(successors))

    def _values(self, space: Space, blocks: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """One step's values, and which states have one."""
        values = np.zeros(space.counts.shape)
        learnt = np.zeros(len(space.states), bool)
        for block in blocks:
            values[block.states] = self.learner.values(block)
            learnt[block.states] = True
        return values, learnt

    def _result(self) -> tuple[Policy, np.ndarray, int]:
        size = 1 + max(int(block.states.max()) for own in self.blocks for block in own)
        space = first_states(self.run.space, size)
        by_step = [self._values(space, own) for own in self.blocks]
        values, known = map(np.array, zip(*by_step, strict=True))
        backwards = reversed(list(enumerate(self.blocks)))
        rules = [self.learner.close_step(t, space, own) for t, own in backwards]
        policy = Policy(space, rules[::-1], known, partial=True, horizon=self.run.game.horizon)
        unlearnt = sum(state >= size or not known[t, state] for t, state in self.unlearnt)
        return policy, values, unlearnt
