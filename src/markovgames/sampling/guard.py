"""Check what a simulator returns, before it indexes anything."""

from typing import Any, NamedTuple

import numpy as np

from markovgames._jit import tight
from markovgames.errors import SimulatorError
from markovgames.model.game import END
from markovgames.model.simulator import Simulator
from markovgames.model.space import Space
from markovgames.sampling.batch import Batch

TOLERANCE = 1e-6
"""The share of the reward range that rounding may add, enough for float32 rewards."""

FINE, UNKNOWN_STATE, OUT_OF_RANGE, NOT_CONSTANT, ENDS_EARLY = range(5)


class Guard(NamedTuple):
    states: int
    last_step: int
    zero_sum: bool
    slack: float
    ranges: np.ndarray  # (m, 2), with the slack added
    total: np.ndarray  # (1,): what the two rewards add up to, NaN until the first call


def guard_for(game: Simulator) -> Guard:
    ranges = game.reward_range
    slack = TOLERANCE * np.ptp(ranges, axis=1) + 4e-16 * np.abs(ranges).max(axis=1)
    return Guard(
        np.iinfo(np.int64).max if game.open_ended else len(game.states),
        (game.horizon or 0) - 1,
        game.zero_sum,
        float(slack.max()),
        ranges + slack[:, None] * [-1, 1],
        np.full(1, np.nan),
    )


@tight
def find_fault(guard: Guard, batch: Batch, first: int, last: int) -> tuple[int, int]:
    """The first kind of fault in lanes `first` to `last`, and its group."""
    groups, players, _ = batch.rewards.shape
    if guard.zero_sum and np.isnan(guard.total[0]):
        guard.total[0] = batch.rewards[0, 0, first] + batch.rewards[0, 1, first]
    total = guard.total[0]
    may_end = not guard.zero_sum or abs(total) <= guard.slack or batch.t == guard.last_step
    for group in range(groups):
        successors = batch.successors[group, first:last]
        unknown = ended = outside = uneven = False
        for lane in range(len(successors)):
            unknown |= (successors[lane] < END) | (successors[lane] >= guard.states)
            ended |= successors[lane] == END
        for i in range(players):
            own, low, high = (
                batch.rewards[group, i, first:last],
                guard.ranges[i, 0],
                guard.ranges[i, 1],
            )
            for lane in range(len(own)):
                outside |= not (own[lane] >= low) & (own[lane] <= high)
        if guard.zero_sum:
            one, other = batch.rewards[group, 0, first:last], batch.rewards[group, 1, first:last]
            for lane in range(len(one)):
                uneven |= abs(one[lane] + other[lane] - total) > guard.slack
        if unknown or outside:
            return UNKNOWN_STATE if unknown else OUT_OF_RANGE, group
        if uneven or (ended and not may_end):
            return NOT_CONSTANT if uneven else ENDS_EARLY, group
    return FINE, 0


def error_at(space: Space, batch: Batch, group: int, lane: int, what: str) -> SimulatorError:
    place = space.place(batch.t, batch.states[lane], batch.ranks[group, :, lane])
    return SimulatorError(f"At {place}, the simulator {what}")


def raised(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {error}"


def unknown_state(space: Space, state: Any, end: Any) -> str:
    return (
        f"returned the unknown state {state!r}. The states are {space.states}; {end} ends the play."
    )


def require_no_fault(game: Simulator, space: Space, guard: Guard, batch: Batch) -> None:
    lanes = len(batch.states)
    if find_fault(guard, batch, 0, lanes)[0] == FINE:
        return
    faults = ((*find_fault(guard, batch, lane, lane + 1), lane) for lane in range(lanes))
    fault, group, lane = next(found for found in faults if found[0] != FINE)
    rewards = tuple(batch.rewards[group, :, lane].tolist())
    if fault == UNKNOWN_STATE:
        state = int(batch.successors[group, lane])
        if game.kind == "vectorized":
            what = unknown_state(space, state, END)
        else:  # Negative states are stored one lower, to keep them apart from END.
            what = unknown_state(space, state + (state < 0), None)
    elif fault == OUT_OF_RANGE:
        ranges = [tuple(ends) for ends in game.reward_range.tolist()]
        shown = ranges[0] if len(set(ranges)) == 1 else ranges
        what = f"returned the rewards {rewards}, outside its reward_range {shown}."
    elif fault == NOT_CONSTANT:
        what = (
            f"broke zero_sum=True: the rewards {rewards} add up to {sum(rewards):.9g}, "
            f"but another call's added up to {guard.total[0]:.9g}."
        )
    else:
        what = (
            f"broke zero_sum=True: it ended the play early, while its rewards add up to "
            f"{guard.total[0]:.9g} a step, so both players care how long play lasts. "
            "Shift the rewards to add up to 0, or drop zero_sum."
        )
    raise error_at(space, batch, group, lane, what)
