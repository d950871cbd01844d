"""One run of Q-FTRL: how a budget becomes rounds, blocks of work, values and rules."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from markovgames.collection.budgets import (
    COARSEST,
    FEWEST_CALLS,
    ROLLOUT_SHARE,
    require_budget,
    steps_to_learn,
)
from markovgames.collection.correction import THIN_CALLS, corrected
from markovgames.collection.explore import explore, has_few_starts
from markovgames.collection.tail import Timeline, extended
from markovgames.collection.tally import power_of_two_up_to
from markovgames.estimation.recorder import Recorder
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.learners.qftrl.backward import learn_all
from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.kernel import Schedule
from markovgames.learners.qftrl.output import Form, Storage, assemble, most_states, thin
from markovgames.learners.qftrl.reached import ReachedStates, UnlearntStateFilter, first_states
from markovgames.learners.qftrl.regret import RegretMeter, warm_up_updates
from markovgames.learners.qftrl.restart import trial_updates
from markovgames.model.duration import return_bounds
from markovgames.model.space import Space, alike, offsets
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.results.solution import Solution
from markovgames.sampling.batch import deviation_groups

# No recorded measurement sets the numbers in this file. Each is a judgement, for the reason given.
# benchmarks/qftrl_quality.py and benchmarks/qftrl_speed.py show what a change does.

TUNED_RECENCY = 2.0
"""`QFTRL()` averages with alpha_k = 2 / (k + 1), so an update's weight is in proportion to k. The
kernel's weights for the output rely on that."""
TUNED_STEP = 4.0
"""The factor in the step size of `QFTRL()`, eta = 4 sqrt(log A / (alpha_k variance))."""

RARELY_REACHED_SHARE = 1 / 16
"""The share of the usual rounds for states that play from the start was not seen to reach."""
LOOKAHEAD_SHARE = 1 / 4
"""The share of the usual rounds for steps that are learnt only so that earlier ones look ahead."""
FEWEST_UNEVEN_ROUNDS = 8
"""With fewer rounds than this for every step and state, none has any to spare for another."""
LISTED_LOOK_ONE_IN = 32
"""If states are listed, one call in this many looks for those that play reaches. It can be few,
since a state that is missed is still learnt."""
DISCOVERY_ONE_IN = 8
"""If states are discovered, one call in this many looks for them. One that is missed costs more."""

ZERO_SUM_UPDATES = 4
"""In K rounds of a zero-sum game, `QFTRL()` makes at least this many times sqrt(K) updates. Over so
few rounds, the noise of the samples outweighs the drift of the policies."""
GENERAL_SUM_UPDATES = 16
"""The same in other games. More updates find a pure equilibrium sooner, and those are rare in
zero-sum games."""
AMPLE_ROUNDS_PER_UPDATE = 32
"""With this many rounds between updates, an update costs little beside the calls."""
FEWEST_BLOCKS = 8
"""A step is cut into this many blocks where it can be, so that workers can share it."""
CALLS_PER_PASS = {"plain": 1 << 9, "vectorized": 1 << 14}
"""The most calls in one pass of a step function in Python, between which a run can pause."""
MOST_PASS_ENTRIES = 1 << 21
"""The most rewards in one pass of any other block, which take 16 MB."""


class Settings(Protocol):
    """What a run reads of `QFTRL`, which describes them."""

    @property
    def name(self) -> str: ...
    @property
    def memory(self) -> float: ...
    @property
    def coupled(self) -> bool: ...
    @property
    def c_alpha(self) -> float | None: ...
    @property
    def c_b(self) -> float: ...
    @property
    def c_eta(self) -> float: ...
    @property
    def delta(self) -> float: ...


class Steps:
    """One run of Q-FTRL. It is the `StepLearner` that `learn_all` or `ReachedStates` drives.

    Attributes:
        single_rule: Whether the policy of an endless game plays one rule at every step.
        recorder: Takes the moves of every round, if given. Sampling must then be coupled, since
            other calls need not return every player's reward.
        tuned: Whether the method sets its own constants, instead of following the paper.
        reward_scales: (m,) the factors that give each player's rewards a range of 1.
        round_cost: The calls of one round at one step, over the states known at the outset.
        least_budget: The smallest budget that is accepted.
        steps: How many steps are learnt. `timeline` says which rule serves for the rest.
    """

    def __init__(
        self,
        method: Settings,
        run: Run,
        samples: int,
        single_rule: bool = False,
        recorder: Recorder | None = None,
    ) -> None:
        game = run.game
        self.method = method
        self.run = run
        self.samples = samples
        self.tuned = method.c_alpha is None
        self.fewest_rounds = 1 if self.tuned else 2  # The paper's schedules need log K > 0.
        self.single_rule = single_rule
        self.recorder = recorder
        self.reward_scales = game.inverse_reward_ranges()
        if not self.tuned and game.can_end is not False:
            # A play that has ended earns 0, which the paper's scale must hold too (Lemma 2).
            spans = np.ptp(game.reward_bounds(), axis=1)
            self.reward_scales = np.minimum(self.reward_scales, 1 / np.maximum(spans, 1e-300))
        self.saw_an_end = bool(game.can_end)
        costs = self.round_costs(run.space)
        self.round_cost = int(costs.sum())
        shortest = Timeline.of(game, game.duration.truncation_horizon(COARSEST), single_rule)
        if game.discovers_states:
            self.least_budget = self.fewest_rounds * int(costs[game.starts].sum()) + FEWEST_CALLS
        else:
            self.least_budget = self.fewest_rounds * self.round_cost * shortest.steps
        lookahead = steps_to_learn(game, samples, self.round_cost)
        self.timeline = Timeline.of(game, lookahead, single_rule)
        if self.fewest_rounds * self.round_cost * self.timeline.steps > samples:
            self.timeline = shortest
        self.steps = self.timeline.steps

    def learn(self) -> Solution:
        """Make the calls, and extend or correct the result where it does not span the game."""
        run = self.run
        game = self.run.game
        repeating = self.timeline.repeating
        require_budget(self.samples, self.least_budget, f"{self.method.name} on this game")
        self.timeline.require_room(game)
        stop = run.calls + self.samples
        self.regrets = RegretMeter(game, self.steps, run.key("regret", run.calls))
        least = self.least_budget
        if not game.discovers_states:
            least = self.fewest_rounds * self.round_cost * self.steps
        tail_calls = self.timeline.tail_calls(self.samples, least)
        if game.discovers_states:
            policy, values, unlearnt = self._learn_reached(self.samples - tail_calls)
        else:
            rounds = self._share_out(self.samples - tail_calls)
            self._choose_form(run.space, max(count for step in rounds for _, count in step))
            policy, values = learn_all(run, self, rounds)
            unlearnt = 0
        known = np.ones(values.shape[:2], bool) if policy.known is None else policy.known
        round_cost = (known @ self.round_costs(policy.space)).sum()
        # The paper's values are upper bounds rather than estimates, so they are never called thin.
        is_thin = game.discovers_states and self.tuned and self.samples < THIN_CALLS * round_cost
        clipped = None
        if not self.tuned:
            clips = np.array([self._clip(t) for t in range(len(values))])
            clipped = int(((values >= clips[:, None]) & known[..., None]).sum())
        if repeating is not None:
            # Where exits are many, a chain over the learnt states would miss what they cost.
            calls = 0 if unlearnt else tail_calls
            policy, values = extended(run, policy, values, known, repeating, calls)
        if unlearnt or is_thin:
            thin_pairs = np.full((1, values.shape[1]), is_thin)
            values, met = corrected(run, policy, values, stop - run.calls, thin=thin_pairs)
            unlearnt = max(unlearnt, met)
        facts = {"clipped": clipped, "unlearnt": unlearnt, "estimated_gap": self.regrets.result()}
        return solution_of(run, policy, values, self.method.name, **facts)

    def _learn_reached(self, samples: int) -> tuple[Policy, np.ndarray, int]:
        """Learn a game whose states are discovered. The result is as for `ReachedStates.learn`."""
        run = self.run
        game = self.run.game
        starts = len(game.starts)
        # This refuses a bound on memory that is too small, before any call is made.
        self._choose_form(first_states(run.space, starts), samples)
        fitting = most_states(run.space, self.steps, game.has_minimax_value, self.method.memory)
        room = max(starts, fitting)
        # Of the calls beyond the least budget, exploring takes up to half. Rollouts and the final
        # episodes each take up to a quarter.
        spare = samples - self.least_budget
        reserve = max(1, min(int(ROLLOUT_SHARE * samples), spare // 4))
        stop = run.calls + samples - reserve
        exploring_calls = min(samples // DISCOVERY_ONE_IN, spare // 2)
        layers = explore(run, self.steps, exploring_calls, "learn", first_found=True)
        layers = [layer[layer < room] for layer in layers]
        costs = self.round_costs(run.space)
        rounds = samples // sum(int(costs[layer].sum()) for layer in layers)
        size = 1 + max(int(layer.max(initial=0)) for layer in layers)
        self._choose_form(first_states(run.space, size), rounds)
        return ReachedStates(run, self, layers, stop, reserve, room).learn()

    def _share_out(self, samples: int) -> list[list[tuple[np.ndarray, int]]]:
        """For each step, pairs of some states and the rounds that they get.

        The paper gives all the same rounds. Here steps that only serve to look ahead get fewer and,
        if sampling is coupled, so do states that play was not seen to reach.
        """
        run = self.run
        everywhere = np.arange(len(run.space.states))
        repeating = self.timeline.repeating
        even = samples // (self.steps * self.round_cost)
        can_spare = even >= FEWEST_UNEVEN_ROUNDS
        if can_spare and repeating is not None and not self.single_rule:
            kept = repeating + 1
            ahead = self.steps - kept
            weighted_steps = kept + LOOKAHEAD_SHARE * ahead
            few = int(LOOKAHEAD_SHARE * samples / self.round_cost / weighted_steps)
            many = (samples // self.round_cost - few * ahead) // kept
            return [[(everywhere, many)]] * kept + [[(everywhere, few)]] * ahead
        favours_reached = self.method.coupled and has_few_starts(run.game) and repeating is None
        if not (can_spare and favours_reached):
            return [[(everywhere, even)]] * self.steps
        stop = run.calls + samples
        costs = self.round_costs(run.space)
        layers = explore(run, self.steps, samples // LISTED_LOOK_ONE_IN, "learn")
        reached_cost = sum(int(costs[layer].sum()) for layer in layers)
        unreached_cost = self.steps * self.round_cost - reached_cost
        few = max(1, int(even * RARELY_REACHED_SHARE))
        many = (stop - run.calls - few * unreached_cost) // reached_cost
        return [[(layer, many), (np.setdiff1d(everywhere, layer), few)] for layer in layers]

    def _choose_form(self, space: Space, rounds: int) -> None:
        per_update = self._rounds_per_update(rounds)
        updates = max(1, rounds // per_update)
        has_minimax_value = self.run.game.has_minimax_value
        self.form = Form.choose(
            space, self.steps, has_minimax_value, updates, per_update, self.method.memory
        )

    def round_costs(self, space: Space) -> np.ndarray:
        return deviation_groups(space.counts) if self.method.coupled else space.counts.sum(axis=1)

    def _rounds_per_update(self, rounds: int) -> int:
        """How many rounds are sampled under one policy. It is a power of two."""
        if not self.tuned:
            return 1
        run = self.run
        to_fill_lanes = FEWEST_BLOCKS * run.sampler.lanes // len(run.space.states)
        useful = max(AMPLE_ROUNDS_PER_UPDATE, to_fill_lanes)
        frequency = ZERO_SUM_UPDATES if run.game.zero_sum else GENERAL_SUM_UPDATES
        harmless = math.sqrt(rounds) / frequency
        return 1 << int(math.log2(max(1, min(useful, harmless))))

    def blocks(
        self,
        t: int,
        states: np.ndarray,
        rounds: int,
        onward: np.ndarray,
        state_filter: UnlearntStateFilter | None,
    ) -> list[Block]:
        """The jobs that learn these states at step `t`, from the next step's (S, m) values."""
        run = self.run
        method = self.method
        per_update = self._rounds_per_update(rounds)
        warm_up = warm_up_updates(rounds // per_update) if self.tuned else 0
        updates = rounds // per_update - warm_up
        trial = trial_updates(updates) if self.tuned else 0
        if method.c_alpha is None:
            recency = TUNED_RECENCY
            step_size = TUNED_STEP
        else:
            recency = method.c_alpha * math.log(rounds)
            step_size = method.c_eta * math.sqrt(math.log(rounds) / self.steps)
        kept = np.zeros(0, np.int64)
        weights = np.ones(1)
        if self.form.storage is Storage.MIXTURE:
            rng = np.random.default_rng(run.key("thin", t))
            uniforms = rng.random(min(updates - trial, self.form.components))
            kept, weights = thin(updates, trial, recency, uniforms)
        padded = np.zeros((len(self.reward_scales), len(onward) + 2))
        padded[:, 1:-1] = (onward * run.game.discounts).T
        blocks = []
        for own, copies in self._cut(states, per_update):
            schedule = Schedule(
                passes=per_update // copies,
                recency=recency,
                step_size=step_size,
                tuned=self.tuned,
                key=np.uint64(run.key("qftrl", run.calls, t, own[0])),
                first_slot=offsets(run.space.counts[own[0]]),
                reward_scales=self.reward_scales,
                onward=padded,
                kept=kept,
                warm_up=warm_up,
                trial=trial,
                watches_ends=not self.tuned and run.game.can_end is None,
            )
            block = Block(
                t,
                own,
                copies,
                updates,
                schedule,
                weights,
                coupled=method.coupled,
                joint=self.form.storage is Storage.JOINT,
                keeps_moves=self.recorder is not None,
                state_filter=state_filter,
                step=self._step_in_game(t),
            )
            blocks.append(block)
        return blocks

    def _cut(self, states: np.ndarray, per_update: int) -> Iterator[tuple[np.ndarray, int]]:
        """Each block's states, and the number of lanes that each of them takes."""
        space = self.run.space
        for same in alike(space, states):
            lanes = self._lanes(int(space.counts[same[0]].sum()))
            # Blocks are made small for the workers, as far as copies can still fill the lanes.
            is_plain = self.run.sampler.kind == "plain"
            lanes_to_fill = lanes // FEWEST_BLOCKS if is_plain else lanes
            for_workers = power_of_two_up_to(len(same) // FEWEST_BLOCKS)
            size = min(lanes, max(lanes_to_fill // per_update, for_workers))
            for first in range(0, len(same), size):
                own = same[first : first + size]
                yield own, min(per_update, power_of_two_up_to(lanes // len(own)))

    def _step_in_game(self, t: int) -> int:
        """The step that the game is told.

        If a long game's states are listed, the steps after the repeating one are its last steps.
        """
        game = self.run.game
        repeating = self.timeline.repeating
        is_after_repeating = repeating is not None and t > repeating
        if game.discovers_states or not is_after_repeating:
            return t
        return t + game.duration.horizon_or(self.steps) - self.steps

    def _lanes(self, slots: int) -> int:
        """The lanes of a block. They are fewer where one pass would be long or large."""
        sampler = self.run.sampler
        is_coupled_vector = self.method.coupled and sampler.kind == "vectorized"
        if sampler.kind in CALLS_PER_PASS and not is_coupled_vector:
            return power_of_two_up_to(CALLS_PER_PASS[sampler.kind] // slots)
        fitting = MOST_PASS_ENTRIES // (slots * len(self.reward_scales))
        return power_of_two_up_to(min(sampler.lanes, fitting))

    def values(self, block: Block) -> np.ndarray:
        """(n, m): the values of a finished block's states, in the game's units."""
        values = block.arrays["values"].T
        if self.tuned:
            return values / self.reward_scales
        space = self.run.space
        rounds = block.updates
        steps = self.steps
        log = math.log(rounds * space.slots / self.method.delta)
        factor = self.method.c_b * math.sqrt(log**3 / (rounds * steps))
        bonus = factor * (block.arrays["variances"].T + steps)  # (24)
        self.saw_an_end |= bool(block.arrays["saw_an_end"][0]) and block.t + 1 < steps
        return np.minimum((values + bonus) / self.reward_scales, self._clip(block.t))

    def _clip(self, t: int) -> np.ndarray:
        """H - h + 1 of (20a), in the game's units: the most that a play can still earn."""
        game = self.run.game
        lengths = game.duration.discounted_length(self.steps - t)
        _, most = return_bounds(game.reward_range, lengths, self.saw_an_end)
        return most

    def close_step(self, t: int, space: Space, blocks: list[Block]) -> Rule:
        self.regrets.add_step(t, len(space.states), blocks)
        if self.recorder is not None:
            for block in blocks:
                self.recorder.add(block.step, *block.moves())
        return assemble(space, self.form, blocks)
