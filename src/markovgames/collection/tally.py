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

# These sizes are judgements. They are fixed, so that no result depends on the machine.

CALLS_PER_UNIT = {"table": 1 << 14, "compiled": 1 << 12, "plain": 1 << 7, "vectorized": 1 << 14}
"""The calls between two points at which a job can pause. Slower step functions get fewer."""
FEWEST_BLOCK_CALLS = 2048
"""A block is widened towards this many calls, so that it is worth the fixed cost of a job."""
WANTED_BLOCKS = 8
"""Long requests are cut until they fill the lanes of about this many blocks, for the workers."""
SHORTEST_PIECE = 256
"""They are not cut into pieces with fewer calls than this for that purpose."""
VECTOR_ROWS = 16
"""Requests are also cut until a call of a vectorised step function has about this many rows."""
SHORTEST_VECTOR_PIECE = 64
"""They are not cut into pieces with fewer calls than this for that purpose."""
RARE_EVENT_PIECE = 1 << 14
"""A piece that is stratified on its own may always be this long, so that it meets rare events."""

HASH_MULTIPLIER = 0x1E3779B97F4A7C15
_PIECE_MULTIPLIER = np.uint64(0xD1342543DE82EF95)


def power_of_two_up_to(number: int) -> int:
    """The largest power of two that is at most `number`, or 1 if there is none."""
    return 1 << (max(number, 1).bit_length() - 1)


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
    batch: Batch, seen: int, scales: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> None:
    """Welford's update, which leaves a constant reward exact."""
    groups, players, lanes = batch.rewards.shape
    for group in range(groups):
        weight = 1 / (seen + group + 1)
        for i in range(players):
            for lane in range(lanes):
                change = batch.rewards[group, i, lane] - means[i, lane]
                means[i, lane] += change * weight
                squares[i, lane] += (change * scales[i]) ** 2 * (1 - weight)


@kernel
def _add_moves(batch: Batch, table: np.ndarray, used: int) -> tuple[np.ndarray, int]:
    """Count each (lane, successor) in a hash table of (code, count) rows. Returns it, grown."""
    groups, lanes = batch.successors.shape
    for group in range(groups):
        if 2 * (used + lanes) > len(table):
            size = len(table)
            while size < 4 * (used + lanes):
                size *= 2
            old = table
            table = np.zeros((size, 2), np.int64)
            for row in range(len(old)):
                if old[row, 1]:
                    _count(table, old[row, 0], old[row, 1])
        for lane in range(lanes):
            used += _count(table, (lane << 32) + batch.successors[group, lane] + 1, 1)
    return table, used


@kernel
def _count(table: np.ndarray, code: int, count: int) -> bool:
    """Add `count` to the row of `code`, and return whether that row is new."""
    mask = len(table) - 1
    row = ((code * HASH_MULTIPLIER) >> 33) & mask
    while table[row, 1] and table[row, 0] != code:
        row = (row + 1) & mask
    table[row, 0] = code
    table[row, 1] += count
    return table[row, 1] == count


class _Tally(Job):
    """Requests for one step with equal repeats."""

    def __init__(self, requests: Requests, groups: int, coupling: int, scales: np.ndarray) -> None:
        self.repeats = int(requests.repeats[0])
        self.groups = min(groups, self.repeats)
        super().__init__(-(-self.repeats // self.groups), self.groups * len(requests.keys))
        self.requests = requests
        self.coupling = coupling
        self.reward_scales = scales

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        asked = self.requests
        if first == 0:
            means, squares = np.zeros((2, *asked.ranks.T.shape))
            self.arrays = {"means": means, "squares": squares, "moves": np.zeros((2, 2), np.int64)}
        batch = new_batch(
            sampler.space, asked.steps[0], asked.states, asked.keys, self.groups, self.coupling
        )
        batch.ranks[:] = asked.ranks.T
        source = sampler.source(batch, self.found)
        moves = self.arrays["moves"]
        used = int(np.count_nonzero(moves[:, 1]))
        calls = 0
        for seen in range(first * self.groups, last * self.groups, self.groups):
            batch = batch.head(self.repeats - seen)
            batch.lane_index[:] = asked.offsets + seen
            sampler.require(draw(source, batch), source, batch)
            _add_rewards(
                batch, seen, self.reward_scales, self.arrays["means"], self.arrays["squares"]
            )
            moves, used = _add_moves(batch, moves, used)
            calls += batch.successors.size
        self.arrays["moves"] = moves[moves[:, 1] > 0] if last == self.units else moves
        return calls


def _blocks(requests: Requests, sampler: Sampler) -> Iterator[np.ndarray]:
    """The positions of each job's requests, which have the same step and the same repeats."""
    unit_calls = CALLS_PER_UNIT[sampler.kind]
    most_lanes = 2 * unit_calls if sampler.kind == "plain" else unit_calls
    order = np.lexsort((requests.repeats, requests.steps))
    changes = (np.diff(requests.steps[order]) != 0) | (np.diff(requests.repeats[order]) != 0)
    for alike in np.split(order, np.flatnonzero(changes) + 1):
        repeats = int(requests.repeats[alike[0]])
        lanes = max(sampler.lanes, max(FEWEST_BLOCK_CALLS, unit_calls) // repeats)
        lanes = min(lanes, most_lanes)
        yield from np.array_split(alike, -(-len(alike) // lanes))


def _split_long(
    requests: Requests, sampler: Sampler, stratified: bool
) -> tuple[Requests, np.ndarray]:
    """Cut requests with very many repeats into pieces, to fill lanes and workers.

    Returns the pieces, and the position of the request that each came from.
    """
    calls_per_lane = int(requests.repeats.sum()) // (WANTED_BLOCKS * sampler.lanes)
    longest = np.full(len(requests.keys), max(SHORTEST_PIECE, 1 << calls_per_lane.bit_length()))
    rekeyed = stratified and sampler.kind == "vectorized"  # The keys of one call must differ.
    if rekeyed and requests.repeats.max() > SHORTEST_VECTOR_PIECE:
        # Each piece is then stratified on its own, so rare events need long ones. But only equal
        # requests share a call of the step, which must get enough rows to be worth making.
        _, kind, alike = np.unique(
            requests.repeats * (requests.steps.max() + 1) + requests.steps,
            return_inverse=True,
            return_counts=True,
        )
        per_row = np.maximum(alike[kind] * requests.repeats // VECTOR_ROWS, SHORTEST_VECTOR_PIECE)
        to_fill_rows = 1 << np.log2(per_row).astype(np.int64)
        longest = np.minimum(to_fill_rows, np.maximum(longest, RARE_EVENT_PIECE))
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
        cut = cut._replace(keys=cut.keys ^ (piece.astype(np.uint64) * _PIECE_MULTIPLIER))
    return cut, owner


def tally(run: Run, requests: Requests, stratified: bool) -> Totals:
    """Make the calls. States that they find are added to the run's space."""
    sampler = run.sampler
    known = len(run.space.states)
    cut, owner = _split_long(requests, sampler, stratified)
    scales = run.game.inverse_reward_ranges()
    coupling = STRATIFIED if stratified else INDEPENDENT
    blocks = list(_blocks(cut, sampler))
    jobs = []
    for block in blocks:
        groups = max(1, CALLS_PER_UNIT[sampler.kind] // len(block))
        jobs.append(_Tally(cut.take(block), groups, coupling, scales))
    means, squares = np.empty((2, *cut.ranks.shape))
    entries = []
    for block, job in zip(blocks, run.map(jobs), strict=True):
        means[block] = job.arrays["means"].T
        squares[block] = job.arrays["squares"].T
        codes, times = job.arrays["moves"].T
        lanes = codes >> 32
        successors = job.renumbered((codes & 0xFFFFFFFF) - 1, known)
        entries.append((owner[block[lanes]], successors, times))
    if len(owner) > len(requests.keys):
        # Join each request's pieces. Measuring from its first mean leaves a constant reward exact.
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        shifts = means - means[first][owner]
        sizes = cut.repeats[:, None]
        mean_shift = np.add.reduceat(shifts * sizes, first) / requests.repeats[:, None]
        between = sizes * ((shifts - mean_shift[owner]) * scales) ** 2
        squares = np.add.reduceat(squares + between, first)
        means = means[first] + mean_shift
    return Totals(means, squares, *map(np.concatenate, zip(*entries, strict=True)))
