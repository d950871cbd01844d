"""Backward induction for a zero-sum pair, or for one player."""

import numpy as np

from markovgames.model.model import Model
from markovgames.policies.rules import Mixture, Rule
from markovgames.solvers.passes import blank_values, passes_from_the_back
from markovgames.solvers.protocol import Equilibrium, Request
from markovgames.solvers.zero_sum_pass import zero_sum_effort, zero_sum_pass


class ZeroSumInduction:
    """Solves a matrix game in each state, from the last step back.

    The Nash equilibrium is also a CCE and a CE, and all of those have the same welfare. So it
    answers a request for any concept.
    """

    def handles(self, model: Model, request: Request) -> bool:
        return request.is_minimax(model) and not model.duration.is_endless

    def solve(self, model: Model, request: Request) -> Equilibrium:
        rules, values = induct_zero_sum(model, request, model.duration.horizon_or(0))
        return Equilibrium(rules, values, "backward induction")


def induct_zero_sum(
    model: Model, request: Request, steps: int, final_values: np.ndarray | None = None
) -> tuple[list[Rule], np.ndarray]:
    """The rules and the (steps, S, m) values of the first steps, given (S, m) values after them."""
    space = model.space
    discount = model.duration.discounts[0]
    values = blank_values(space, steps, final_values)
    probabilities = np.zeros((steps + 1, space.slots))
    for table, span in passes_from_the_back(model, steps, zero_sum_effort(model.tables[0])):
        zero_sum_pass(
            space.layout, table, discount, values[span], probabilities[span], request.workers
        )
    weights = np.ones((1, len(space.states)))
    return [Mixture(weights, own) for own in probabilities[:-1, None]], values[:-1]
