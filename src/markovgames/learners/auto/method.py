"""Measure a game's sizes, and run the method that `choose` picks for them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from markovgames.collection.budgets import require_budget
from markovgames.collection.explore import explore, has_few_starts
from markovgames.collection.tally import Requests, tally
from markovgames.errors import BudgetError, UnsuitedError
from markovgames.estimation.counts import Counts
from markovgames.estimation.estimate import bytes_needed
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.grouping import grouped, parts_of
from markovgames.estimation.recorder import Recorder
from markovgames.execution.run import Run
from markovgames.learners import adaptive
from markovgames.learners.adaptive import Adaptive
from markovgames.learners.auto import choice
from markovgames.learners.auto.choice import NOISE_PROBES, Choice, Sizes, choose
from markovgames.learners.method import NEEDS_MODEL
from markovgames.learners.qftrl.method import QFTRL
from markovgames.learners.qftrl.steps import Steps
from markovgames.results.solution import Solution
from markovgames.sampling.batch import deviation_groups
from markovgames.sampling.streams import keys_for

LOOK_ONE_IN = 32
"""One call in this many goes to a look at which states play can reach. A judgement: it loses at
most about 3% of the budget."""
LOOK_DEPTH = 0.01
"""The look goes on until this share of a discounted return is left. A judgement."""
UNSEEN_FACTOR = 2
"""Play is taken to reach this many times the cells that so short a look saw. A judgement."""
KEPT_ONE_IN = 3
"""Where covering all that play reaches is not sure, one call in this many is kept for what follows:
for Q-FTRL, or for more calls to the first states. A judgement."""
UNBOUNDED_BYTES = 1e17
"""Stands for no bound on a policy's size. `QFTRL` takes only a finite `memory`."""


@dataclass(frozen=True)
class Auto:
    """The default method, which picks `Adaptive` or coupled `QFTRL` for the game and the budget.

    It runs `Adaptive` if the budget pays for a call to every joint action that play can reach, and
    the estimated model fits in 4 GB. Otherwise it runs `QFTRL(coupled=True)`, whose cost does not
    grow with the number of joint actions. There are two exceptions. It prefers Q-FTRL for a noisy
    general-sum game whose many joint actions would barely be covered. It prefers a partial result
    of `Adaptive` where Q-FTRL would save too few calls, or needs more than the budget.

    If `learn` is asked for a Nash equilibrium or a CE of a general-sum game, or to `select` one, it
    always runs `Adaptive`.

    The solution's `method` says which was picked, and why.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> mg.learn(game, 5_000, method=mg.Auto(), seed=0).method
        'adaptive plug-in, picked because the budget covers the joint actions'
    """

    @property
    def name(self) -> str:
        """The method's label in tables and plots."""
        return "default"

    def fit(self, run: Run, samples: int, recorder: Recorder | None = None) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        A run that may learn again passes its `recorder_for` each time. Q-FTRL then adds its moves
        to it, and `Adaptive` starts from them.

        :meta private:
        """
        stop = run.calls + samples
        sizes = _sizes_of(run, samples)
        if run.aim.needs_model(run.game):
            _require_model_fits(sizes)
            picked = Choice.ADAPTIVE
        else:
            _require_least(run, sizes)
            picked = choose(sizes)
        if picked is Choice.LOOK:
            sizes = _after_a_look(run, sizes)
            picked = choose(sizes)
        if picked is Choice.PROBE:
            picked = choose(replace(sizes, is_noisy=_is_noisy(run)))
        covers_all = picked is not Choice.QFTRL and sizes.cells <= stop - run.calls
        if covers_all and recorder is not None and (model := recorder.model()) is not None:
            return self.resume(run, stop - run.calls, _in_reach(model))
        if picked is Choice.ADAPTIVE:
            # Found states may have no end, and the first ones need more than one call per cell.
            kept = samples // KEPT_ONE_IN if run.game.discovers_states else 0
            collector = Adaptive().cover(run, samples, samples - kept)
            return _explained(Adaptive().refine(collector, stop, samples))
        if picked is Choice.ADAPTIVE_IF_COVERED:
            solution = _adaptive_if_covered(run, stop, sizes.least_for_qftrl)
            if solution is not None:
                return _explained(solution)
        solution = _coupled_qftrl(run, stop - run.calls, recorder).learn()
        return _because(solution, "the joint actions are too many to cover well")

    def resume(self, run: Run, samples: int, earlier: Counts) -> Solution:
        """As `fit`, with samples in hand, which only `Adaptive` can use.

        :meta private:
        """
        kept = samples // KEPT_ONE_IN if run.game.discovers_states else 0
        solution = Adaptive().resume(run, samples, earlier, kept)
        return _because(solution, "it reuses every sample in hand")


def recorder_for(run: Run) -> Recorder | None:
    """A place for Q-FTRL's moves, or None if `Adaptive` could never start from them."""
    game = run.game
    steps = adaptive.steps_to_solve(run, 1)
    # Where a discount cuts the steps short, the budget decides which of them share samples.
    has_fixed_layers = game.stationary or steps == game.horizon
    recorder = Recorder(game, steps, {})
    return recorder if has_fixed_layers and recorder.has_room else None


def _in_reach(model: EstimatedGame) -> Counts:
    """The samples of the states that play reaches. Any other would stay covered only in part."""
    counts = model.counts
    parts = parts_of(counts, counts.by_cell(model.reached))
    return grouped(counts.space, counts.layers, counts.reward_scales, parts)


def _sizes_of(run: Run, samples: int) -> Sizes:
    game = run.game
    qftrl = _coupled_qftrl(run, samples)
    # Every budget that is too small for Q-FTRL must work for `Adaptive`, from its least on.
    smallest_cells = adaptive.cells_to_cover(run, qftrl.least_budget)
    can_fit = _estimate_bytes(run, smallest_cells, qftrl.least_budget) <= choice.MOST_BYTES
    cells = adaptive.cells_to_cover(run, samples)
    steps_per_layer = qftrl.timeline.steps if game.stationary else 1
    return Sizes(
        budget=samples,
        calls_left=samples,
        least_for_adaptive=adaptive.least_budget(run) if can_fit else np.inf,
        least_for_qftrl=qftrl.least_budget,
        cells=cells,
        estimate_bytes=_estimate_bytes(run, cells, samples),
        refinements=adaptive.affordable_rounds(run, samples),
        joint_actions=math.prod(run.space.shape),
        qftrl_calls_per_state=steps_per_layer * int(deviation_groups(np.array(run.space.shape))),
        discovers_states=game.discovers_states,
        has_few_starts=has_few_starts(game),
        has_minimax_value=game.has_minimax_value,
    )


def _estimate_bytes(run: Run, cells: float, samples: int) -> float:
    return bytes_needed(run.game, run.space, cells, samples, adaptive.steps_to_solve(run, samples))


def _require_least(run: Run, sizes: Sizes) -> None:
    """No call is made unless one of the methods is sure to have enough."""
    if sizes.budget >= min(sizes.least_for_adaptive, sizes.least_for_qftrl):
        return
    enough = sizes.least_for_adaptive
    if not sizes.discovers_states:  # Name a budget that covers the whole game.
        enough = max(enough, adaptive.cells_to_cover(run, 1))
    require_budget(sizes.budget, min(enough, sizes.least_for_qftrl), "this game")


def _require_model_fits(sizes: Sizes) -> None:
    """Only a model gives the equilibrium that is asked for, so Q-FTRL cannot stand in."""
    if sizes.estimate_bytes > choice.MOST_BYTES:
        raise UnsuitedError(
            f"{NEEDS_MODEL}, and one of this game's {sizes.cells:,.0f} joint actions would take "
            f"{sizes.estimate_bytes / 1e9:,.3g} GB. Q-FTRL needs none, but learns only a CCE: "
            "leave out `concept` and `select`."
        )
    least = max(sizes.least_for_adaptive, 0 if sizes.discovers_states else sizes.cells)
    if sizes.budget < sizes.least_for_adaptive:
        raise BudgetError(
            f"{NEEDS_MODEL}, which takes one call to each joint action: at least {least:,.0f} "
            "calls. For a CCE from fewer, leave out `concept` and `select`.",
            math.ceil(least),
        )


def _after_a_look(run: Run, sizes: Sizes) -> Sizes:
    before = run.calls
    calls = min(sizes.budget // LOOK_ONE_IN, sizes.budget - sizes.least_for_qftrl)
    layers = explore(run, run.game.duration.truncation_horizon(LOOK_DEPTH), calls, "choose")
    if run.game.stationary:
        layers = [np.unique(np.concatenate(layers))]
    cell_counts = run.space.cell_counts
    cells = max(sizes.cells, cell_counts.sum() * len(layers))
    return replace(
        sizes,
        calls_left=sizes.budget - (run.calls - before),
        estimate_bytes=_estimate_bytes(run, cells, sizes.budget),
        refinements=adaptive.affordable_rounds(run, sizes.budget),
        reachable_cells=UNSEEN_FACTOR * sum(cell_counts[layer].sum() for layer in layers),
    )


def _is_noisy(run: Run) -> bool:
    """Whether a few cells, called twice each, ever answer differently."""
    key = run.key("probe", run.calls)
    rng = np.random.default_rng(key)
    states = rng.choice(run.game.starts, NOISE_PROBES)
    ranks = rng.integers(run.space.counts[states])
    keys = keys_for(key, np.arange(NOISE_PROBES))
    zeros = np.zeros(NOISE_PROBES, np.int64)
    requests = Requests(zeros, states, ranks, keys, offsets=zeros, repeats=zeros + 2)
    totals = tally(run, requests, stratified=True)
    has_two_successors = len(totals.times) > NOISE_PROBES
    return has_two_successors or bool(totals.squares.any())


def _adaptive_if_covered(run: Run, stop: int, least_for_qftrl: int) -> Solution | None:
    """Run `Adaptive`, or return None, with calls left for Q-FTRL, if it cannot cover the game."""
    left = stop - run.calls
    is_sure = not run.game.discovers_states and adaptive.cells_to_cover(run, left) <= left
    most = left if is_sure else left - max(left // KEPT_ONE_IN, least_for_qftrl)
    if most < adaptive.least_budget(run):
        return None
    collector = Adaptive().cover(run, left, most)
    return None if collector.estimate.unlearnt else Adaptive().refine(collector, stop, left)


def _coupled_qftrl(run: Run, samples: int, recorder: Recorder | None = None) -> Steps:
    game = run.game
    method = QFTRL(coupled=True)
    if game.has_minimax_value:  # Only a correlated policy can be made smaller to meet a bound.
        method = replace(method, memory=UNBOUNDED_BYTES)
    single_rule = game.is_discounted_zero_sum and not game.discovers_states
    return Steps(method, run, samples, single_rule, recorder)


def _explained(solution: Solution) -> Solution:
    where = " near the start" if solution.unlearnt else ""
    return _because(solution, f"the budget covers the joint actions{where}")


def _because(solution: Solution, reason: str) -> Solution:
    return replace(solution, method=f"{solution.method}, picked because {reason}")
