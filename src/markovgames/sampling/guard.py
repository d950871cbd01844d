"""Check what a simulator returns, before it indexes anything."""

from typing import Any, Literal, NamedTuple

import numpy as np

from markovgames._numba import kernel, kernel_noalloc
from markovgames.errors import SimulatorError
from markovgames.model.game import END
from markovgames.model.simulator import Simulator
from markovgames.model.space import Space
from markovgames.sampling.batch import Batch

ProblemKind = Literal[
    "randomness",
    "shared draw",
    "hidden state",
    "changed in place",
    "stationary",
    "zero_sum",
    "reward_range",
    "return_range",
    "state",
    "error",
]
"""The ways in which a simulator can break its promises. docs/checking.md describes each."""

TOLERANCE = 1e-6
"""The share of a reward's size that rounding may add, enough for float32 rewards."""

LARGEST_TERM = 1e3
"""A reward near 0 may carry the rounding of larger terms that cancelled. The declared range hints
at their size, but is trusted only up to this, since it may be huge just to be safe. The number is
a judgement."""

CANCELLATION = 1e-12
"""The share of such a term that float64 arithmetic may leave behind. It is a judgement, which
allows some thousands of roundings."""

_END_ROUNDING = 4e-16
"""The share of its size by which an end of the range may be off: about twice float64's epsilon."""

_SMALL_WHOLE_NUMBER = 2**20
"""Below this, float32's 24 bits leave four for a fraction."""

FINE, UNKNOWN_STATE, OUT_OF_RANGE, NOT_CONSTANT, ENDS_EARLY = range(5)


class Guard(NamedTuple):
    """What a simulator has promised, in a form that kernels can read."""

    states: int  # A successor must be below this.
    last_step: int  # -1 if there is no horizon
    zero_sum: bool
    term: float  # The size of the terms that may have cancelled in a reward
    ranges: np.ndarray  # (m, 2), with room for rounding
    total: np.ndarray  # (2,): the least and the most that the constant sum can be, so far


def guard_for(game: Simulator) -> Guard:
    ranges = game.reward_range
    spans = np.ptp(ranges, axis=1, keepdims=True)
    sizes = np.minimum(spans, np.maximum(np.abs(ranges), LARGEST_TERM))
    slack = TOLERANCE * sizes + _END_ROUNDING * np.abs(ranges)
    return Guard(
        np.iinfo(np.int64).max if game.discovers_states else len(game.states),
        game.duration.horizon_or(0) - 1,
        game.zero_sum,
        min(float(spans.max()), LARGEST_TERM),
        ranges + slack * [-1, 1],
        np.array([-np.inf, np.inf]),
    )


@kernel_noalloc
def rounding(one: float, other: float, term: float) -> float:
    """How far rounding may have moved the sum or the difference of two rewards."""
    size = max(abs(one), abs(other))
    if np.float32(one) != one or np.float32(other) != other:
        return TOLERANCE * size + CANCELLATION * term
    # Even float32 has digits to spare for numbers this small, so whole ones were not rounded.
    are_exact = size < _SMALL_WHOLE_NUMBER and one == np.floor(one) and other == np.floor(other)
    return CANCELLATION * term if are_exact else TOLERANCE * (size + term)


@kernel
def same_rewards(one: np.ndarray, other: np.ndarray, term: float) -> np.ndarray:
    """Where two (n, m) arrays of rewards agree, to within rounding."""
    same = np.empty(one.shape, np.bool_)
    for row in range(one.shape[0]):
        for i in range(one.shape[1]):
            slack = rounding(one[row, i], other[row, i], term)
            same[row, i] = one[row, i] == other[row, i] or abs(one[row, i] - other[row, i]) <= slack
    return same


@kernel_noalloc
def _keeps_sum(guard: Guard, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether these rewards add up to the same as all before, each pair within its own rounding."""
    middle = (guard.total[0] + guard.total[1]) / 2
    is_exact = True
    for lane in range(len(one)):
        is_exact &= abs(one[lane] + other[lane] - middle) <= CANCELLATION * guard.term
    if is_exact:
        return True
    least = guard.total[0]
    most = guard.total[1]
    for lane in range(len(one)):
        slack = rounding(one[lane], other[lane], guard.term)
        least = max(least, one[lane] + other[lane] - slack)
        most = min(most, one[lane] + other[lane] + slack)
    if least > most:
        return False
    guard.total[0] = least
    guard.total[1] = most
    return True


@kernel_noalloc
def find_fault(guard: Guard, batch: Batch, first: int, last: int) -> tuple[int, int]:
    """The first kind of fault in lanes `first` to `last`, and its group."""
    groups, players, _ = batch.rewards.shape
    for group in range(groups):
        successors = batch.successors[group, first:last]
        unknown = ended = outside = False
        for lane in range(len(successors)):
            unknown |= (successors[lane] < END) | (successors[lane] >= guard.states)
            ended |= successors[lane] == END
        for i in range(players):
            own = batch.rewards[group, i, first:last]
            low = guard.ranges[i, 0]
            high = guard.ranges[i, 1]
            for lane in range(len(own)):
                outside |= not (own[lane] >= low) & (own[lane] <= high)
        if unknown or outside:
            return UNKNOWN_STATE if unknown else OUT_OF_RANGE, group
        if not guard.zero_sum:
            continue
        rewards = batch.rewards[group]
        if not _keeps_sum(guard, rewards[0, first:last], rewards[1, first:last]):
            return NOT_CONSTANT, group
        may_end = guard.total[0] <= 0 <= guard.total[1] or batch.t == guard.last_step
        if ended and not may_end:
            return ENDS_EARLY, group
    return FINE, 0


def error_at(
    space: Space, batch: Batch, group: int, lane: int, what: str, kind: ProblemKind = "error"
) -> SimulatorError:
    place = space.place(batch.t, batch.states[lane], batch.ranks[group, :, lane])
    return SimulatorError(f"At {place}, the simulator {what}", kind)


def raised(error: BaseException) -> str:
    """What the step did, in words that follow "the simulator"."""
    if isinstance(error, SystemExit):
        return f"called sys.exit({error.code!r}). To end a play, return no next state instead."
    return f"raised {type(error).__name__}: {error}"


def unknown_state(space: Space, state: Any, end: Any) -> str:
    return (
        f"returned the unknown state {state!r}. The states are {space.states}; {end} ends the play."
    )


def require_no_fault(game: Simulator, space: Space, guard: Guard, batch: Batch) -> None:
    """Raise a `SimulatorError` that names the call, if an outcome breaks a promise."""
    lanes = len(batch.states)
    if find_fault(guard, batch, 0, lanes)[0] == FINE:
        return
    faults = ((*find_fault(guard, batch, lane, lane + 1), lane) for lane in range(lanes))
    fault, group, lane = next(found for found in faults if found[0] != FINE)
    rewards = tuple(batch.rewards[group, :, lane].tolist())
    total = sum(guard.total.tolist()) / 2
    kind: ProblemKind = "zero_sum"
    if fault == UNKNOWN_STATE:
        kind = "state"
        state = int(batch.successors[group, lane])
        if game.kind == "vectorized":
            what = unknown_state(space, state, END)
        else:  # Negative states are stored one lower, to keep them apart from END.
            what = unknown_state(space, state + (state < 0), None)
    elif fault == OUT_OF_RANGE:
        kind = "reward_range"
        ranges = [tuple(ends) for ends in game.reward_range.tolist()]
        shown = ranges[0] if len(set(ranges)) == 1 else ranges
        what = f"returned the rewards {rewards}, outside its reward_range {shown}."
    elif fault == NOT_CONSTANT:
        what = (
            f"broke zero_sum=True: the rewards {rewards} add up to {sum(rewards):.9g}, "
            f"but another call's added up to {total:.6g}."
        )
    else:
        what = (
            f"broke zero_sum=True: it ended the play early, while its rewards add up to "
            f"{total:.6g} a step, so both players care how long play lasts. "
            "Shift the rewards to add up to 0, or drop zero_sum."
        )
    raise error_at(space, batch, group, lane, what, kind)
