"""One run of Q-FTRL: how a budget becomes rounds, blocks of work, values and rules."""

import math
from typing import Protocol

import numpy as np

from markovgames.collection.budgets import (
    COARSEST,
    FEWEST_CALLS,
    ROLLOUT_SHARE,
    require_budget,
    steps_to_learn,
)
from markovgames.collection.correction import THIN, corrected
from markovgames.collection.explore import explore, has_few_starts
from markovgames.collection.tail import Timeline, extended
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.learners.qftrl.backward import learn_all
from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.kernel import Schedule
from markovgames.learners.qftrl.output import Form, assemble, most_states, thin
from markovgames.learners.qftrl.reached import ReachedStates, UnlearntStateFilter, first_states
from markovgames.learners.qftrl.restart import trial_updates
from markovgames.model.duration import return_bounds
from markovgames.model.space import Space, alike, offsets
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.results.solution import Solution
from markovgames.sampling.batch import deviation_groups

TUNED_MEMORY, TUNED_STEP = 2.0, 4.0
"""QFTRL() takes alpha_k = 2 / (k + 1) and eta = 4 sqrt(log A / (alpha_k variance))."""

RARELY_REACHED = 1 / 16
"""The share of the usual rounds for states that play from the start was not seen to reach."""
LOOKAHEAD_SHARE = 1 / 4
"""The share of the usual rounds for steps that are learnt only so that earlier ones look ahead."""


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
    """One run of Q-FTRL, as the backward drivers see it.

    With `single_rule`, the policy of an endless game plays one rule at every step.
    """

    def __init__(self, method: Settings, run: Run, samples: int, single_rule: bool = False) -> None:
        game = run.game
        self.method, self.run, self.samples = method, run, samples
        self.tuned = method.c_alpha is None
        self.fewest_rounds = 1 if self.tuned else 2
        self.single_rule = single_rule
        self.units = game.inverse_reward_ranges()
        if not self.tuned and game.can_end is not False:
            # A play that has ended earns 0, which the paper's scale must hold too (Lemma 2).
            spans = np.ptp(game.reward_bounds(), axis=1)
            self.units = np.minimum(self.units, 1 / np.maximum(spans, 1e-300))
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
        run, game, repeating = self.run, self.run.game, self.timeline.repeating
        require_budget(self.samples, self.least_budget, f"{self.method.name} on this game")
        self.timeline.require_room(game)
        stop = run.calls + self.samples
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
        # The paper's values are upper bounds, and no estimates.
        is_thin = game.discovers_states and self.tuned and self.samples < THIN * round_cost
        clipped = None
        if not self.tuned:
            clips = np.array([self._clip(t) for t in range(len(values))])
            clipped = int(((values >= clips[:, None]) & known[..., None]).sum())
        if repeating is not None:
            # Where exits are many, a chain over the learnt states would miss what they cost.
            calls = 0 if unlearnt else tail_calls
            policy, values = extended(run, policy, values, known, repeating, calls)
        if unlearnt or is_thin:
            thin = np.full((1, values.shape[1]), is_thin)
            values, met = corrected(run, policy, values, stop - run.calls, thin=thin)
            unlearnt = max(unlearnt, met)
        return solution_of(
            run, policy, values, self.method.name, clipped=clipped, unlearnt=unlearnt
        )

    def _learn_reached(self, samples: int) -> tuple[Policy, np.ndarray, int]:
        run, game = self.run, self.run.game
        starts = len(game.starts)
        # This refuses a bound on memory that is too small, before any call is made.
        self._choose_form(first_states(run.space, starts), samples)
        is_nash = game.has_minimax_value
        room = max(starts, most_states(run.space, self.steps, is_nash, self.method.memory))
        spare = samples - self.least_budget
        each = max(1, min(int(ROLLOUT_SHARE * samples), spare // 4))  # For rollouts, and episodes.
        stop = run.calls + samples - each
        layers = explore(run, self.steps, min(samples // 8, spare // 2), "learn", first_found=True)
        layers = [layer[layer < room] for layer in layers]
        costs = self.round_costs(run.space)
        rounds = samples // sum(int(costs[layer].sum()) for layer in layers)
        size = 1 + max(int(layer.max(initial=0)) for layer in layers)
        self._choose_form(first_states(run.space, size), rounds)
        return ReachedStates(run, self, layers, stop, each, room).learn()

    def _share_out(self, samples: int) -> list[list[tuple[np.ndarray, int]]]:
        """Equal rounds everywhere, as in the paper; if coupled, most go where play can reach."""
        run, everywhere = self.run, np.arange(len(self.run.space.states))
        repeating = self.timeline.repeating
        even = samples // (self.steps * self.round_cost)
        if repeating is not None and not self.single_rule and even >= 8:
            ahead = self.steps - repeating - 1
            few = int(LOOKAHEAD_SHARE * samples / self.round_cost / (repeating + 1 + ahead / 4))
            many = (samples // self.round_cost - few * ahead) // (repeating + 1)
            return [[(everywhere, many)]] * (repeating + 1) + [[(everywhere, few)]] * ahead
        few_starts = has_few_starts(run.game)
        if not self.method.coupled or not few_starts or even < 8 or repeating is not None:
            return [[(everywhere, even)]] * self.steps
        stop, costs = run.calls + samples, self.round_costs(run.space)
        layers = explore(run, self.steps, samples // 32, "learn")
        few, reached = (
            max(1, int(even * RARELY_REACHED)),
            sum(int(costs[layer].sum()) for layer in layers),
        )
        many = (stop - run.calls - few * (self.steps * self.round_cost - reached)) // reached
        return [[(layer, many), (np.setdiff1d(everywhere, layer), few)] for layer in layers]

    def _choose_form(self, space: Space, rounds: int) -> None:
        batch, nash = self._batch(rounds), self.run.game.has_minimax_value
        updates = max(1, rounds // batch)
        self.form = Form.choose(space, self.steps, nash, updates, batch, self.method.memory)

    def round_costs(self, space: Space) -> np.ndarray:
        return deviation_groups(space.counts) if self.method.coupled else space.counts.sum(axis=1)

    def _batch(self, rounds: int) -> int:
        """Rounds to an update, a power of two. Over about sqrt(K) rounds, noise outweighs drift."""
        if not self.tuned:
            return 1
        useful = max(32, 8 * self.run.sampler.lanes // len(self.run.space.states))
        # A pure equilibrium, which is rare in a zero-sum game, is found sooner with more updates.
        calm = math.sqrt(rounds) / (4 if self.run.game.zero_sum else 16)
        return 1 << int(math.log2(max(1, min(useful, calm))))

    def blocks(
        self,
        t: int,
        states: np.ndarray,
        rounds: int,
        onward: np.ndarray,
        state_filter: UnlearntStateFilter | None,
    ) -> list[Block]:
        run, method = self.run, self.method
        batch = self._batch(rounds)
        updates = rounds // batch
        trial = trial_updates(updates) if self.tuned else 0
        if method.c_alpha is None:
            memory, step = TUNED_MEMORY, TUNED_STEP
        else:
            memory = method.c_alpha * math.log(rounds)
            step = method.c_eta * math.sqrt(math.log(rounds) / self.steps)
        kept, weights = np.zeros(0, np.int64), np.ones(1)
        if self.form.kind == "mixture":
            rng = np.random.default_rng(run.key("thin", t))
            uniforms = rng.random(min(updates - trial, self.form.components))
            kept, weights = thin(updates, trial, memory, uniforms)
        padded = np.zeros((len(self.units), len(onward) + 2))
        padded[:, 1:-1] = (onward * run.game.discounts).T
        blocks = []
        for same in alike(run.space, states):
            counts = run.space.counts[same[0]]
            lanes = self._lanes(int(counts.sum()))
            # Eight blocks or more for the workers, as far as copies can fill the lanes.
            fewest = (lanes // 8 if run.sampler.kind == "plain" else lanes) // batch
            size = min(lanes, max(fewest, 1 << (max(len(same) // 8, 1).bit_length() - 1)))
            for first in range(0, len(same), size):
                own = same[first : first + size]
                copies = min(batch, 1 << ((lanes // len(own)).bit_length() - 1))
                key = np.uint64(run.key("qftrl", run.calls, t, own[0]))
                schedule = Schedule(
                    batch // copies,
                    memory,
                    step,
                    self.tuned,
                    key,
                    offsets(counts),
                    self.units,
                    padded,
                    kept,
                    trial,
                    watches_ends=not self.tuned and run.game.can_end is None,
                )
                joint = self.form.kind == "joint"
                blocks.append(
                    Block(
                        t,
                        own,
                        copies,
                        updates,
                        schedule,
                        weights,
                        coupled=method.coupled,
                        joint=joint,
                        state_filter=state_filter,
                        step=self._step_in_game(t),
                    )
                )
        return blocks

    def _step_in_game(self, t: int) -> int:
        """Those after the repeating step are the last of a long game, if its states are listed."""
        game, repeating = self.run.game, self.timeline.repeating
        if game.discovers_states or game.duration.is_endless or repeating is None or t <= repeating:
            return t
        return t + game.duration.horizon_or(self.steps) - self.steps

    def _lanes(self, slots: int) -> int:
        """Lanes for a block, fewer where one pass would be long or large."""
        kind, players = self.run.sampler.kind, len(self.units)
        calls = {"plain": 256, "vectorized": 1 << 13}.get(kind)
        if calls is None or (self.method.coupled and kind == "vectorized"):
            lanes = min(self.run.sampler.lanes, (1 << 21) // (slots * players))
        else:
            lanes = 2 * calls // slots
        return 1 << (max(lanes, 1).bit_length() - 1)

    def values(self, block: Block) -> np.ndarray:
        values = block.arrays["values"].T
        if self.tuned:
            return values / self.units
        space, rounds, steps = self.run.space, block.updates, self.steps
        log = math.log(rounds * space.slots / self.method.delta)
        bonus = (
            self.method.c_b
            * math.sqrt(log**3 / (rounds * steps))
            * (block.arrays["variances"].T + steps)
        )  # (24)
        self.saw_an_end |= bool(block.arrays["saw_an_end"][0]) and block.t + 1 < steps
        return np.minimum((values + bonus) / self.units, self._clip(block.t))

    def _clip(self, t: int) -> np.ndarray:
        """H - h + 1 of (20a), in the game's units: the most that a play can still earn."""
        game = self.run.game
        return return_bounds(
            game.reward_range, game.duration.discounted_length(self.steps - t), self.saw_an_end
        )[1]

    def rule(self, space: Space, blocks: list[Block]) -> Rule:
        return assemble(space, self.form, blocks)
