"""Backward induction for a CCE or a CE, with any number of players."""

import numpy as np

from markovgames.execution.threads import worker_count
from markovgames.matrix_games.correlated import SELECTIONS
from markovgames.model import limits
from markovgames.model.model import Model
from markovgames.model.space import Space
from markovgames.policies.rules import Rule
from markovgames.solvers.correlated_pass import Goal, correlated_effort, correlated_pass
from markovgames.solvers.passes import NO_TABLE_NEEDED, blank_values, passes_from_the_back
from markovgames.solvers.protocol import Equilibrium, Request


class CorrelatedInduction:
    """Solves a linear program in each state, from the last step back."""

    def handles(self, model: Model, request: Request) -> bool:
        return request.concept in ("cce", "ce") and not model.duration.is_endless

    def solve(self, model: Model, request: Request) -> Equilibrium:
        require_room_for_stages(model.space, request)
        rules, values = induct_correlated(model, request, model.duration.horizon_or(0))
        return Equilibrium(rules, values, "backward induction")


def induct_correlated(
    model: Model, request: Request, steps: int, final_values: np.ndarray | None = None
) -> tuple[list[Rule], np.ndarray]:
    """The rules and the (steps, S, m) values of the first steps, given (S, m) values after them."""
    layout = model.space.layout
    discounts = model.duration.discounts
    is_coarse = request.concept == "cce"
    margins = np.zeros((1, 0)) if request.error_margins is None else request.error_margins
    values = blank_values(model.space, steps, final_values)
    backwards: list[Rule] = []
    effort = correlated_effort(layout, is_coarse)
    for table, span in passes_from_the_back(model, steps, effort):
        layer = min(span.start, len(margins) - 1)
        goal = Goal(is_coarse, SELECTIONS[request.select], margins[layer])
        rules = correlated_pass(layout, table, discounts, values[span], goal, request.workers)
        backwards += reversed(rules)
    return backwards[::-1], values[:-1]


def require_room_for_stages(space: Space, request: Request) -> None:
    """Refuse a state whose linear program memory cannot hold, before it is allocated."""
    actions = space.counts[space.cell_counts.argmax()].astype(float)
    deviations = actions if request.concept == "cce" else actions * (actions - 1)
    threads = min(worker_count(request.workers), len(space.states))
    # Each thread's `Workspace` has two arrays of floats, each as large as the tableau.
    size = 16 * (deviations.sum() + 2) * actions.prod() * threads
    shape = "×".join(f"{count:.0f}" for count in actions)
    what = f"Finding a {request.concept.upper()} of a {shape} stage"
    limits.require_memory(size, what, NO_TABLE_NEEDED)
