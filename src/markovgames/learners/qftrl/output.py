"""The output of Q-FTRL, (41), within a bound on memory."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from markovgames._numba import kernel
from markovgames.errors import TooLargeError
from markovgames.learners.qftrl.block import Block
from markovgames.model import limits
from markovgames.model.space import Space, runs
from markovgames.policies.rules import Joint, Mixture, Rule

FEWEST_COMPONENTS = 8
"""A mixture is never thinned below this. A judgement: fewer would keep little correlation."""
QUICK_CELLS_PER_CALL = 16
"""The joint distribution takes one multiplication per cell at each update. It counts as quick if
that is at most this many for each call. A judgement."""
MOST_THINNING = 64
"""If fewer than one component in this many would fit, the joint distribution is worth its time
even where it is slow. A judgement."""
MEMORY_SHARE = 1 / 4
"""The most of the machine's memory for a policy on discovered states. A judgement: the rest is for
the states themselves, and for the blocks that the policy is made from."""


class Storage(Enum):
    """How the output, a mixture of one independent policy per update, is stored."""

    MARGINALS = auto()
    """As each player's average policy, which is all that a minimax solution needs."""
    JOINT = auto()
    """As its exact distribution over joint actions."""
    MIXTURE = auto()
    """As some or all of its components."""


@dataclass(frozen=True)
class Form:
    """The storage of the output and, for a mixture, the most components that are kept."""

    storage: Storage
    components: int = 0

    @classmethod
    def choose(
        cls,
        space: Space,
        steps: int,
        has_minimax_value: bool,
        updates: int,
        rounds_per_update: int,
        most_bytes: float,
    ) -> "Form":
        """The form that loses least within `most_bytes`. Raises `TooLargeError` if none fits."""
        cells = space.cell_counts.sum()
        component_bytes = 8.0 * steps * (space.slots + len(space.states))
        joint_bytes = 16.0 * steps * (cells + len(space.states) + 1)
        components = min(updates, int(most_bytes / component_bytes))
        joint_fits = joint_bytes <= min(most_bytes, updates * component_bytes)
        joint_is_quick = cells <= QUICK_CELLS_PER_CALL * rounds_per_update * space.slots
        mixture_is_sparse = components < updates // MOST_THINNING
        if has_minimax_value:
            form = cls(Storage.MARGINALS)
            size = component_bytes
        elif joint_fits and (joint_is_quick or mixture_is_sparse):
            form = cls(Storage.JOINT)
            size = joint_bytes
        else:
            form = cls(Storage.MIXTURE, max(components, min(updates, FEWEST_COMPONENTS)))
            size = form.components * component_bytes
        if size > most_bytes:
            raise TooLargeError(
                f"The policy needs at least {size:,.0f} bytes, but the bound is {most_bytes:,.0f}. "
                f"Raise it, as in QFTRL(memory={2 * size:.0e})."
            )
        limits.require_memory(size, "The policy")
        return form


def most_states(space: Space, steps: int, has_minimax_value: bool, most_bytes: float) -> int:
    """How many states, with all actions legal, a policy has room for."""
    component_bytes = 8.0 * steps * (sum(space.shape) + 1)
    size = component_bytes if has_minimax_value else FEWEST_COMPONENTS * component_bytes
    return int(min(most_bytes, MEMORY_SHARE * limits.memory_limit()) // size)


@kernel
def weight_up_to(update: int, updates: int, recency: float) -> float:
    """w_1 + … + w_k of (5). The product over later updates telescopes into Gamma functions."""
    if update == 0:
        return 0.0
    mine = math.lgamma(update + recency) - math.lgamma(update)
    return math.exp(mine - (math.lgamma(updates + recency) - math.lgamma(updates)))


@kernel
def thin(
    updates: int, trial: int, recency: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The updates whose policies are kept as components, and their weights.

    The first `trial` updates are left out, and there is room for one component per uniform. If the
    rest do not fit, their weight is cut into equal parts, and one update is drawn from each part.
    Averaging neighbours instead would destroy the correlation.
    """
    most = len(uniforms)
    skipped = weight_up_to(trial, updates, recency)
    kept = np.empty(most, np.int64)
    weights = np.zeros(most)
    count = 0
    for k in range(most):
        if updates - trial <= most:
            low = trial + k + 1
            weight = weight_up_to(low, updates, recency) - weight_up_to(low - 1, updates, recency)
            weight /= 1 - skipped
        else:
            low = trial + 1
            high = updates
            weight = 1 / most
            target = skipped + (1 - skipped) * (k + uniforms[k]) / most
            while low < high:
                middle = (low + high) // 2
                if weight_up_to(middle, updates, recency) < target:
                    low = middle + 1
                else:
                    high = middle
        if count == 0 or low > kept[count - 1]:
            kept[count] = low
            count += 1
        weights[count - 1] += weight
    return kept[:count], weights[:count]


def assemble(space: Space, form: Form, blocks: list[Block]) -> Rule:
    """One step's rule from its finished blocks. Later blocks win, and other states are uniform."""
    if form.storage is Storage.JOINT:
        sizes = np.diff(space.cell_start)
        dense = np.repeat(1 / sizes, sizes)
        for block in blocks:
            cells = runs(space.cell_start[block.states], sizes[block.states])
            dense[cells] = block.arrays["joint"].ravel()
        return Joint.from_dense(space, dense)
    components = max((len(block.weights) for block in blocks), default=1)
    probabilities = np.repeat(Mixture.uniform(space).probabilities, components, axis=0)
    weights = np.zeros((components, len(space.states)))
    weights[0] = 1
    for block in blocks:
        if form.storage is Storage.MIXTURE:
            own = block.arrays["components"]
        else:
            own = block.arrays["marginals"][None]
        first_slots = space.layout.slot_start[block.states * len(space.players)]
        slots = np.arange(own.shape[1])[:, None] + first_slots
        probabilities[: len(own), slots] = own
        weights[:, block.states] = 0
        weights[: len(own), block.states] = block.weights[:, None]
    return Mixture(weights, probabilities)
