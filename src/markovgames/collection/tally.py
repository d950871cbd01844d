"""Call chosen cells over and over, and keep only the totals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.counts import Totals
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.sampling.batch import INDEPENDENT, STRATIFIED, Batch, draw, new_batch
from markovgames.sampling.sampler import Sampler

CALLS_PER_UNIT = {"table": 1 << 14, "compiled": 1 << 12, "plain": 1 << 7, "vectorized": 1 << 14}


class Requests(NamedTuple):
    """n cells to call. Each makes `repeats` calls on its key's stream, from the index `offsets`."""

    steps: np.ndarray  # (n,)
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    keys: np.ndarray  # (n,)
    offsets: np.ndarray  # (n,)
    repeats: np.ndarray  # (n,)

    def take(self, which: np.ndarray) -> "Requests":
        return Requests(*(column[which] for column in self))


@kernel
def _add_rewards(
    batch: Batch, seen: int, units: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> None:
    """Welford's update, which leaves a constant reward exact."""
    groups, players, lanes = batch.rewards.shape
    for group in range(groups):
        share = 1 / (seen + group + 1)
        for i in range(players):
            for lane in range(lanes):
                change = batch.rewards[group, i, lane] - means[i, lane]
                means[i, lane] += change * share
                squares[i, lane] += (change * units[i]) ** 2 * (1 - share)


@kernel
def _add_moves(batch: Batch, table: np.ndarray, used: int) -> tuple[np.ndarray, int]:
    """Count each (lane, successor) in a hash table of (code, count) rows. Returns it, grown."""
    groups, lanes = batch.successors.shape
    for group in range(groups):
        if 2 * (used + lanes) > len(table):
            size = len(table)
            while size < 4 * (used + lanes):
                size *= 2
            old, table = table, np.zeros((size, 2), np.int64)
            for row in range(len(old)):
                if old[row, 1]:
                    _count(table, old[row, 0], old[row, 1])
        for lane in range(lanes):
            used += _count(table, (lane << 32) + batch.successors[group, lane] + 1, 1)
    return table, used


@kernel
def _count(table: np.ndarray, code: int, count: int) -> bool:
    mask = len(table) - 1
    row = ((code * 0x1E3779B97F4A7C15) >> 33) & mask
    while table[row, 1] and table[row, 0] != code:
        row = (row + 1) & mask
    table[row, 0] = code
    table[row, 1] += count
    return table[row, 1] == count


class _Tally(Job):
    """Requests for one step with equal repeats."""

    def __init__(self, requests: Requests, groups: int, coupling: int, units: np.ndarray) -> None:
        self.repeats = int(requests.repeats[0])
        self.groups = min(groups, self.repeats)
        super().__init__(-(-self.repeats // self.groups), self.groups * len(requests.keys))
        self.requests, self.coupling, self.inverse_reward_ranges = requests, coupling, units

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        asked = self.requests
        if first == 0:
            means, squares = np.zeros((2, *asked.ranks.T.shape))
            self.arrays = {"means": means, "squares": squares, "moves": np.zeros((2, 2), np.int64)}
        batch = new_batch(
            sampler.space, asked.steps[0], asked.states, asked.keys, self.groups, self.coupling
        )
        batch.ranks[:] = asked.ranks.T
        source, moves = sampler.source(batch, self.found), self.arrays["moves"]
        used, calls = int(np.count_nonzero(moves[:, 1])), 0
        for seen in range(first * self.groups, last * self.groups, self.groups):
            batch = batch.head(self.repeats - seen)
            batch.lane_index[:] = asked.offsets + seen
            sampler.require(draw(source, batch), source, batch)
            _add_rewards(
                batch,
                seen,
                self.inverse_reward_ranges,
                self.arrays["means"],
                self.arrays["squares"],
            )
            moves, used = _add_moves(batch, moves, used)
            calls += batch.successors.size
        self.arrays["moves"] = moves[moves[:, 1] > 0] if last == self.units else moves
        return calls


def _blocks(requests: Requests, sampler: Sampler) -> Iterator[np.ndarray]:
    order = np.lexsort((requests.repeats, requests.steps))
    changes = (np.diff(requests.steps[order]) != 0) | (np.diff(requests.repeats[order]) != 0)
    for alike in np.split(order, np.flatnonzero(changes) + 1):
        repeats = int(requests.repeats[alike[0]])
        lanes = max(sampler.lanes, max(2048, CALLS_PER_UNIT[sampler.kind]) // repeats)
        lanes = min(lanes, CALLS_PER_UNIT[sampler.kind] * (1 if sampler.kind != "plain" else 2))
        yield from np.array_split(alike, -(-len(alike) // lanes))


def _split_long(
    requests: Requests, sampler: Sampler, stratified: bool
) -> tuple[Requests, np.ndarray]:
    """Cut requests with very many repeats into pieces, to fill lanes and workers."""
    total, wanted = int(requests.repeats.sum()), 8 * sampler.lanes
    longest = np.full(len(requests.keys), 1 << max(8, (total // wanted).bit_length()))
    rekeyed = stratified and sampler.kind == "vectorized"  # The keys of one call must differ.
    if rekeyed and requests.repeats.max() > 64:
        # Each piece is then stratified on its own, so rare events need long ones. But only equal
        # requests share a call of the step, which must get enough rows to be worth making.
        _, kind, alike = np.unique(
            requests.repeats * (requests.steps.max() + 1) + requests.steps,
            return_inverse=True,
            return_counts=True,
        )
        spread = np.maximum(alike[kind] * requests.repeats // 16, 64)
        longest = np.minimum(1 << np.log2(spread).astype(np.int64), np.maximum(longest, 1 << 14))
    pieces = -(-requests.repeats // longest)
    owner = np.repeat(np.arange(len(pieces)), pieces)
    if len(owner) == len(pieces):
        return requests, owner
    piece = np.arange(len(owner)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    cut = requests.take(owner)
    cut = cut._replace(
        offsets=cut.offsets + piece * longest[owner],
        repeats=np.minimum(longest[owner], cut.repeats - piece * longest[owner]),
    )
    if rekeyed:
        cut = cut._replace(
            keys=cut.keys ^ (piece.astype(np.uint64) * np.uint64(0xD1342543DE82EF95))
        )
    return cut, owner


def tally(run: Run, requests: Requests, stratified: bool) -> Totals:
    """Make the calls. States that they find are added to the run's space."""
    sampler, known = run.sampler, len(run.space.states)
    cut, owner = _split_long(requests, sampler, stratified)
    units, coupling = run.game.inverse_reward_ranges(), STRATIFIED if stratified else INDEPENDENT
    blocks = list(_blocks(cut, sampler))
    jobs = run.map(
        [
            _Tally(
                cut.take(block), max(1, CALLS_PER_UNIT[sampler.kind] // len(block)), coupling, units
            )
            for block in blocks
        ]
    )
    means, squares = np.empty((2, *cut.ranks.shape))
    entries = []
    for block, job in zip(blocks, jobs, strict=True):
        means[block], squares[block] = job.arrays["means"].T, job.arrays["squares"].T
        code, count = job.arrays["moves"].T
        entries.append(
            (owner[block[code >> 32]], job.renumbered((code & 0xFFFFFFFF) - 1, known), count)
        )
    if len(owner) > len(requests.keys):
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        shifts, sizes = means - means[first][owner], cut.repeats[:, None]
        shift = np.add.reduceat(shifts * sizes, first) / requests.repeats[:, None]
        squares = np.add.reduceat(squares + sizes * ((shifts - shift[owner]) * units) ** 2, first)
        means = means[first] + shift
    return Totals(means, squares, *map(np.concatenate, zip(*entries, strict=True)))
