"""The batch contract: a grid of (state, joint action) goes in, rewards and successors come out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from markovgames._numba import NO_ALLOCATION, in_python, inline, kernel_noalloc
from markovgames.model.space import Space

INDEPENDENT, SHARED, STRATIFIED = range(3)
"""The *couplings*: how the random streams of one lane's calls relate. See `streams`."""


class Batch(NamedTuple):
    """G groups of calls over L lanes. A lane keeps its state and its key; lanes are innermost."""

    t: int
    coupling: int
    states: np.ndarray  # int64 (L,)
    counts: np.ndarray  # int32 (m, L): the numbers of legal actions
    keys: np.ndarray  # uint64 (L,); distinct, if the step is vectorised and the calls are related
    lane_index: np.ndarray  # uint64 (L,); a call's index is its lane's plus its group's
    group_index: np.ndarray  # uint64 (G,)
    only_player: np.ndarray  # int64 (G,): the one whose reward is wanted, or -1 for all
    ranks: np.ndarray  # int32 (G, m, L)
    successors: np.ndarray  # int64 (G, L), out
    rewards: np.ndarray  # float64 (G, m, L), out

    def head(self, groups: int) -> "Batch":
        """The first groups alone, on the same memory."""
        if groups >= len(self.group_index):
            return self
        # The fields from `group_index` on have one entry per group.
        return Batch(*self[:6], *(part[:groups] for part in self[6:]))


def new_batch(
    space: Space, t: int, states: np.ndarray, keys: np.ndarray, groups: int, coupling: int
) -> Batch:
    """A batch with one lane per state and key. The caller fills in its `ranks`."""
    lanes = len(states)
    players = len(space.players)
    return Batch(
        int(t),
        coupling,
        states.astype(np.int64),
        np.ascontiguousarray(space.counts[states].T, np.int32),
        np.array(keys, np.uint64),
        np.zeros(lanes, np.uint64),
        np.arange(groups, dtype=np.uint64),
        np.full(groups, -1),
        np.zeros((groups, players, lanes), np.int32),
        np.zeros((groups, lanes), np.int64),
        np.zeros((groups, players, lanes)),
    )


COMPILED_DRAWS: dict[type, Callable[..., bool]] = {}
"""For each kind of source that kernels can call, its `draw`."""


def draw(source: Any, batch: Batch) -> bool:
    """Make the batch's calls. False means a fault, which `Sampler.require` explains."""
    return COMPILED_DRAWS.get(type(source), _draw_in_python)(source, batch)


def _draw_in_python(source: Any, batch: Batch) -> bool:
    source.draw(batch)
    return True


@overload(draw, jit_options=NO_ALLOCATION)
def _draw_in_kernel(source: Any, batch: Any) -> Any:
    compiled = COMPILED_DRAWS[source.instance_class]

    def call(source: Any, batch: Any) -> bool:
        return compiled(source, batch)

    return call


def run_loop(loop: Any, source: Any, *arguments: Any) -> Any:
    """Run a kernel that calls `draw`: compiled if the source is, and else as the Python it is."""
    runnable = loop if type(source) in COMPILED_DRAWS else in_python(loop)
    return runnable(source, *arguments)


def deviation_groups(counts: np.ndarray) -> Any:
    """The calls that one joint action and every one-player change of it take."""
    return 1 + (counts - 1).sum(axis=-1)


@inline
def deviation_group(first_slot: int, player: int, shift: int) -> int:
    """The group in which a player, whose slots start at `first_slot`, shifts its rank."""
    return first_slot - player + shift if shift else 0


@inline
def deviation(base: int, shift: int, count: int) -> int:
    """The rank that is `shift` places after `base`, going round among `count` actions."""
    rank = base + shift
    return rank - count if rank >= count else rank


@kernel_noalloc
def fill_deviations(batch: Batch) -> None:
    """From the joint actions in group 0, fill the other groups with every one-player change.

    They come player by player, as shifts of 1, 2, … in rank. All lanes have the same counts.
    """
    ranks = batch.ranks
    _, players, lanes = ranks.shape
    group = 1
    for i in range(players):
        count = batch.counts[i, 0]
        for shift in range(1, count):
            for j in range(players):
                own_shift = shift if j == i else 0
                limit = batch.counts[j, 0]
                for lane in range(lanes):
                    ranks[group, j, lane] = deviation(ranks[0, j, lane], own_shift, limit)
            group += 1
