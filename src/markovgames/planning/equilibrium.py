"""An equilibrium of stored tables, with a horizon or for ever."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovgames.errors import TooLargeError
from markovgames.execution.threads import worker_count
from markovgames.model import limits
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.accuracy import PRECISION, Accuracy
from markovgames.planning.induction import backward_induction
from markovgames.planning.stationary import stationary_nash
from markovgames.planning.stationary_correlated import Candidate, StationarySearch, steps_until
from markovgames.stage.zero_sum import smallest_size


class Equilibrium(NamedTuple):
    """Play for every step and state.

    Attributes:
        rules: One for each step. Without a horizon, the last repeats for ever.
        values: (len(rules), S, m), what that play earns from each step and state.
        method: What found it, in words.
        is_proved: False if rounding kept the method from proving the accuracy asked for.
    """

    rules: list[Rule]
    values: np.ndarray
    method: str
    is_proved: bool = True


def equilibrium(
    space: Space,
    tables: Sequence[Table],
    horizon: int | None,
    discounts: np.ndarray,
    concept: str,
    *,
    select: str | None = None,
    cautions: np.ndarray | None = None,
    precision: float = PRECISION,
    tolerance: float | None = None,
    workers: int | None = None,
) -> Equilibrium:
    """Solve a model whose last table repeats until the horizon, or for ever.

    `precision` and `tolerance` are those of `Accuracy`, and matter only without a horizon. The
    other arguments are those of `backward_induction`.
    """

    def induct(steps: int, final_values: np.ndarray | None) -> tuple[list[Rule], np.ndarray]:
        _require_room(space, steps, concept, workers)
        return backward_induction(
            space.layout, tables, steps, discounts, concept, select, workers, cautions, final_values
        )

    if horizon is not None:
        return Equilibrium(*induct(horizon, None), "backward induction")
    # A zero-sum pair is solved through the first player's rewards.
    players = 1 if concept == "nash" else len(discounts)
    ranges = np.array([np.ptp(own) or np.inf for own in tables[-1].rewards.T[:players]])
    accuracy = Accuracy(precision, tolerance, np.squeeze(ranges / (1 - discounts[:players])))
    _require_room(space, 2, concept, workers)
    steps = len(tables) - 1
    if concept == "nash":
        rule, values, is_proved = stationary_nash(
            space.layout, tables[-1], discounts[0], accuracy, workers
        )
        method = f"Newton's method, to a gap of at most {accuracy}"
    else:
        last_cautions = None if cautions is None else cautions[-1:]
        search = StationarySearch(
            space, tables[-1], discounts, concept, select, last_cautions, accuracy, workers
        )
        tail = search.best_rule()
        rule = tail.rule
        values = tail.values
        method = f"policy iteration, to a gap of at most {accuracy}"
        gains = np.maximum(tail.gains, 0)
        if not search.is_answer(tail):
            steps += _steps_before(tail, tables[-1], discounts, accuracy, select is not None)
            method = f"backward induction over {steps:,} steps, to a gap of at most {accuracy}"
            gains[:] = 0  # They are discounted away.
        if not search.is_equilibrium(tail):
            method += " from step 0; play after those steps is only an approximate equilibrium"
        is_proved = accuracy.is_proved_by(gains, tail.stakes, discounts)
    if not steps:
        return Equilibrium([rule], values[None].copy(), method, is_proved)
    rules, earlier = induct(steps, values)
    return Equilibrium([*rules, rule], np.concatenate([earlier, values[None]]), method, is_proved)


def _steps_before(
    tail: Candidate, table: Table, discounts: np.ndarray, accuracy: Accuracy, selected: bool
) -> int:
    """The exact steps after which the flaws of the tail are discounted to within the accuracy."""
    flaws = np.maximum(tail.gains.max(axis=0), 0) / (1 - discounts)
    if selected:  # It may be an equilibrium, but not the one that was asked for.
        flaws = np.maximum(flaws, np.abs(tail.values).max(axis=0))
    smallest_rewards = [smallest_size(own) for own in table.rewards.T]
    least_stakes = np.maximum(tail.stakes.min(axis=0), smallest_rewards)
    # Half of the gap is for the tail, and half for rounding in the stages.
    allowed = np.broadcast_to(accuracy.allowed_gap(least_stakes) / 2, flaws.shape)
    steps = steps_until((allowed[flaws > 0] / flaws[flaws > 0]).min(initial=1), discounts)
    if steps > limits.MAX_HORIZON:
        raise TooLargeError(
            f"A discount of {discounts.max()} needs {steps:,} steps at this tolerance, and "
            f"the limit is {limits.MAX_HORIZON:,}. Give a larger `tolerance`, or a `horizon`."
        )
    return steps


def _require_room(space: Space, steps: int, concept: str, workers: int | None) -> None:
    """Refuse a solution or a stage that memory cannot hold, before it is allocated."""
    remedy = "Use `learn`, whose Q-FTRL needs no table."
    states, players = space.counts.shape
    per_step = 8.0 * (space.slots + states * (players + 1)) + 500
    what = f"A solution with {steps:,} steps and {states:,} states"
    limits.require_memory(steps * per_step, what, remedy)
    if concept != "nash":
        counts = space.counts[space.cell_counts.argmax()].astype(float)
        constraints = (counts if concept == "cce" else counts * (counts - 1)).sum()
        size = 16 * (constraints + 2) * counts.prod() * min(worker_count(workers), states)
        shape = "×".join(f"{count:.0f}" for count in counts)
        limits.require_memory(size, f"Finding a {concept.upper()} of a {shape} stage", remedy)
