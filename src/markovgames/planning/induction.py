"""Backward induction over a finite horizon."""

from collections.abc import Iterator, Sequence

import numpy as np

from markovgames.model.rules import Mixture, Rule
from markovgames.model.space import Layout
from markovgames.model.table import Table
from markovgames.planning.correlated import Goal, correlated_effort, correlated_pass
from markovgames.planning.nash import nash_effort, nash_pass
from markovgames.planning.sweeps import steps_per_pass
from markovgames.stage.correlated import SELECTIONS


def backward_induction(
    layout: Layout,
    tables: Sequence[Table],
    horizon: int,
    discounts: np.ndarray,
    concept: str,
    select: str | None = None,
    workers: int | None = None,
    cautions: np.ndarray | None = None,
    final_values: np.ndarray | None = None,
) -> tuple[list[Rule], np.ndarray]:
    """A rule for each step, and the values (horizon, S, m).

    Args:
        tables: One a step. The last repeats from then on.
        discounts: (m,)
        concept: "cce", "ce", or "nash" for one player or a zero-sum pair.
        select: Which CCE or CE: None, "welfare", "worst" or "slack".
        cautions: (tables, cells), for "slack". See `stage.correlated.solve_cautiously`.
        final_values: (S, m), what each state is worth after the last step. By default nothing.
    """
    discounts = np.full(layout.players, discounts, np.float64)
    values = np.zeros((horizon + 1, len(tables[0].cell_start) - 1, layout.players))
    if final_values is not None:
        values[-1] = final_values
    if concept == "nash":
        rules = _nash_rules(layout, tables, discounts[0], values, workers)
    else:
        cautions = np.zeros((len(tables), 0)) if cautions is None else cautions
        goals = [Goal(concept == "cce", SELECTIONS[select], caution) for caution in cautions]
        rules = _correlated_rules(layout, tables, discounts, values, goals, workers)
    return rules, values[:-1]


def _passes(tables: Sequence[Table], horizon: int, effort: float) -> Iterator[tuple[Table, slice]]:
    """From the back: runs of steps that share a table, each with the step after it."""
    repeats_from, steps = len(tables) - 1, steps_per_pass(tables[0], effort)
    end = horizon
    while end:
        begin = min(end - 1, max(end - steps, repeats_from))
        yield tables[min(begin, repeats_from)], slice(begin, end + 1)
        end = begin


def _nash_rules(
    layout: Layout,
    tables: Sequence[Table],
    discount: float,
    values: np.ndarray,
    workers: int | None,
) -> list[Rule]:
    shares = np.zeros((len(values), len(layout.slot_action)))
    for table, steps in _passes(tables, len(values) - 1, nash_effort(tables[0])):
        nash_pass(layout, table, discount, values[steps], shares[steps], workers)
    weights = np.ones((1, values.shape[1]))
    return [Mixture(weights, own) for own in shares[:-1, None]]


def _correlated_rules(
    layout: Layout,
    tables: Sequence[Table],
    discounts: np.ndarray,
    values: np.ndarray,
    goals: Sequence[Goal],
    workers: int | None,
) -> list[Rule]:
    backwards: list[Rule] = []
    for table, steps in _passes(
        tables, len(values) - 1, correlated_effort(layout, goals[0].coarse)
    ):
        goal = goals[min(steps.start, len(goals) - 1)]
        backwards += correlated_pass(layout, table, discounts, values[steps], goal, workers)[::-1]
    return backwards[::-1]
