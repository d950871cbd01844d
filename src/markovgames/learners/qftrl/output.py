"""The output of Q-FTRL, (41), within a bound on memory."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames._numba import kernel
from markovgames.errors import TooLargeError
from markovgames.model import limits
from markovgames.model.space import Space, runs
from markovgames.policies.rules import Joint, Mixture, Rule

FEWEST_COMPONENTS = 8


@dataclass(frozen=True)
class Form:
    """How the mixture is stored: as its marginals, its joint distribution, or some components."""

    kind: str
    components: int = 0

    @classmethod
    def choose(
        cls, space: Space, steps: int, nash: bool, updates: int, batch: int, memory: float
    ) -> "Form":
        product = 8.0 * steps * (space.slots + len(space.states))
        joint = 16.0 * steps * (space.cell_counts.sum() + len(space.states) + 1)
        components = min(updates, int(memory / product))
        # Adding up the joint distribution is exact, but takes a multiplication a cell an update.
        quick = space.cell_counts.sum() <= 16 * batch * space.slots
        if nash:
            form, size = cls("marginals"), product
        elif joint <= min(memory, updates * product) and (quick or components < updates // 64):
            form, size = cls("joint"), joint
        else:
            form = cls("mixture", max(components, min(updates, FEWEST_COMPONENTS)))
            size = form.components * product
        if size > memory:
            raise TooLargeError(
                f"The policy needs at least {size:,.0f} bytes, but the bound is {memory:,.0f}. "
                f"Raise it, as in QFTRL(memory={2 * size:.0e})."
            )
        limits.require_memory(size, "The policy")
        return form


def most_states(space: Space, steps: int, nash: bool, memory: float) -> int:
    """How many states, with all actions legal, a policy has room for."""
    product = 8.0 * steps * (sum(space.shape) + 1)
    size = product if nash else FEWEST_COMPONENTS * product
    return int(min(memory, limits.memory_limit() / 4) // size)


@kernel
def _weight_up_to(update: int, updates: int, memory: float) -> float:
    """w_1 + … + w_k of (5). The product over later updates telescopes into Gamma functions."""
    if update == 0:
        return 0.0
    mine = math.lgamma(update + memory) - math.lgamma(update)
    return math.exp(mine - (math.lgamma(updates + memory) - math.lgamma(updates)))


@kernel
def thin(
    updates: int, trial: int, memory: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The updates to keep, and their weights: all that fit, or else one from each equal share.

    The first `trial` updates are left out.
    Averaging neighbours instead would destroy the correlation.
    """
    most, skipped = len(uniforms), _weight_up_to(trial, updates, memory)
    kept, weights, count = np.empty(most, np.int64), np.zeros(most), 0
    for k in range(most):
        if updates - trial <= most:
            low = trial + k + 1
            weight = _weight_up_to(low, updates, memory) - _weight_up_to(low - 1, updates, memory)
            weight /= 1 - skipped
        else:
            low, high, weight = trial + 1, updates, 1 / most
            target = skipped + (1 - skipped) * (k + uniforms[k]) / most
            while low < high:
                middle = (low + high) // 2
                if _weight_up_to(middle, updates, memory) < target:
                    low = middle + 1
                else:
                    high = middle
        if count == 0 or low > kept[count - 1]:
            kept[count] = low
            count += 1
        weights[count - 1] += weight
    return kept[:count], weights[:count]


def assemble(space: Space, form: Form, blocks: list[Any]) -> Rule:
    """One step's rule from its finished blocks. Later blocks win; other states are uniform."""
    uniform = Mixture.uniform(space)
    if form.kind == "joint":
        cells = np.diff(space.cell_start)
        dense = np.repeat(1 / cells, cells)
        for block in blocks:
            dense[runs(space.cell_start[block.states], cells[block.states])] = block.arrays[
                "joint"
            ].ravel()
        return Joint.from_dense(space, dense)
    count = max((len(block.weights) for block in blocks), default=1)
    shares, weights = (
        np.repeat(uniform.probabilities, count, axis=0),
        np.zeros((count, len(space.states))),
    )
    weights[0] = 1
    for block in blocks:
        own = (
            block.arrays["components"]
            if form.kind == "mixture"
            else block.arrays["marginals"][None]
        )
        first = space.layout.slot_start[block.states * len(space.players)]
        shares[: len(own), np.arange(own.shape[1])[:, None] + first] = own
        weights[:, block.states] = 0
        weights[: len(own), block.states] = block.weights[:, None]
    return Mixture(weights, shares)
