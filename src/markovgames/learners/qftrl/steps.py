"""One run of Q-FTRL: how a budget becomes rounds, blocks of work, values and rules."""

import math
from typing import TYPE_CHECKING

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.backward import alike, learn_all, learn_reached
from markovgames.learners.explore import explore, has_few_starts
from markovgames.learners.method import require_budget, solution_of, steps_to_learn
from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.kernel import Schedule
from markovgames.learners.qftrl.output import Form, assemble, thin
from markovgames.model.results import Solution
from markovgames.model.rules import Rule
from markovgames.model.space import Space, offsets
from markovgames.sampling.batch import deviation_groups

if TYPE_CHECKING:
    from markovgames.learners.qftrl.method import QFTRL

TUNED_MEMORY, TUNED_STEP = 2.0, 4.0
"""QFTRL() takes alpha_k = 2 / (k + 1) and eta = 4 sqrt(log A / (alpha_k variance))."""

RARELY_REACHED = 1 / 16
"""The share of the usual rounds for states that play from the start was not seen to reach."""


class Steps:
    """One run of Q-FTRL, as the backward driver sees it."""

    def __init__(self, method: "QFTRL", run: Run, samples: int) -> None:
        self.method, self.run, self.samples = method, run, samples
        self.tuned = method.c_alpha is None
        self.fewest_rounds = 1 if self.tuned else 2
        self.units = run.game.reward_units()
        self.round_cost = int(self.round_costs(run.space).sum())
        self.steps = steps_to_learn(run.game, samples, self.round_cost)

    def learn(self) -> Solution:
        run, unlearnt = self.run, 0
        if run.game.open_ended:
            stop = run.calls + self.samples
            layers = explore(run, self.steps, self.samples // 8, "learn")
            self._choose_form(
                self.samples // sum(self.round_costs(run.space)[layer].sum() for layer in layers)
            )
            policy, values, unlearnt = learn_reached(run, self, layers, stop)
        else:
            least = self.fewest_rounds * self.round_cost * run.game.steps_for(0.1)
            require_budget(self.samples, least, f"{self.method.name} on this game")
            self.steps = min(self.steps, self.samples // (self.fewest_rounds * self.round_cost))
            rounds = self._share_out()
            self._choose_form(max(count for step in rounds for _, count in step))
            policy, values = learn_all(run, self, rounds)
        clips = np.array([self._clip(t) for t in range(len(values))])
        learnt = True if policy.known is None else policy.known[..., None]
        clipped = None if self.tuned else int(((values >= clips[:, None]) & learnt).sum())
        return solution_of(
            run, policy, values, self.method.name, clipped=clipped, unlearnt=unlearnt
        )

    def _share_out(self) -> list[list[tuple[np.ndarray, int]]]:
        """Equal rounds everywhere, as in the paper; if coupled, most go where play can reach."""
        run, everywhere = self.run, np.arange(len(self.run.space.states))
        even = self.samples // (self.steps * self.round_cost)
        few_starts = has_few_starts(run.game)
        if not self.method.coupled or not few_starts or even < 8 or run.game.has_stationary_nash:
            return [[(everywhere, even)]] * self.steps
        stop, costs = run.calls + self.samples, self.round_costs(run.space)
        layers = explore(run, self.steps, self.samples // 32, "learn")
        few, reached = (
            max(1, int(even * RARELY_REACHED)),
            sum(int(costs[layer].sum()) for layer in layers),
        )
        many = (stop - run.calls - few * (self.steps * self.round_cost - reached)) // reached
        return [[(layer, many), (np.setdiff1d(everywhere, layer), few)] for layer in layers]

    def _choose_form(self, rounds: int) -> None:
        batch, nash = self._batch(rounds), self.run.game.concept == "nash"
        updates = max(1, rounds // batch)
        self.form = Form.choose(
            self.run.space, self.steps, nash, updates, batch, self.method.memory
        )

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
        settled: np.ndarray | None,
    ) -> list[Block]:
        run, method = self.run, self.method
        batch = self._batch(rounds)
        updates = rounds // batch
        if method.c_alpha is None:
            memory, step = TUNED_MEMORY, TUNED_STEP
        else:
            memory = method.c_alpha * math.log(rounds)
            step = method.c_eta * math.sqrt(math.log(rounds) / self.steps)
        kept, weights = np.zeros(0, np.int64), np.ones(1)
        if self.form.kind == "mixture":
            rng = np.random.default_rng(run.key("thin", t))
            kept, weights = thin(updates, memory, rng.random(min(updates, self.form.components)))
        padded = np.zeros((len(self.units), 1 + len(onward)))
        padded[:, 1:] = (onward * run.game.discounts).T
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
                        settled=settled,
                    )
                )
        return blocks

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
        return np.minimum((values + bonus) / self.units, self._clip(block.t))

    def _clip(self, t: int) -> np.ndarray:
        """H - h + 1 of (20a), in the game's units. A play that has ended earns 0."""
        most, later = self.run.game.reward_range[:, 1], self.run.game.weight_of(self.steps - t) - 1
        return most + later * np.maximum(most, 0)

    def rule(self, blocks: list[Block]) -> Rule:
        return assemble(self.run.space, self.form, blocks)
