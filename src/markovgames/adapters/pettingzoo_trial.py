"""Try an environment out: test `set_state`, and find what a clock outside the state does."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from markovgames.adapters.pettingzoo_driver import INCOMPLETE_STATE, Driver, Move, pays_alike
from markovgames.errors import GameError
from markovgames.sampling.watch import global_generators

TRIAL_MOVES = 300
"""The moves that are played, then repeated from restored states, to test `set_state`."""

MOST_MOVES_PER_RESET = 256
"""Enough to make even a slow `reset` a small part of each call's cost."""

LAST_STEP_BUDGET = 5000
FEWEST_LAST_MOVES = 4
"""To try a move at the last step takes a whole episode. These bound the moves spent on that."""


class Limit(NamedTuple):
    """The first step at which a move goes otherwise than it does just after a `reset`."""

    t: int
    truncates: bool
    ends: bool


def find_generators(driver: Driver, horizon: int | None) -> None:
    readers = global_generators().values()
    before = [read() for read in readers]
    driver.restart()
    driver.generators.find(driver.env)
    _episodes(driver, horizon, horizon or TRIAL_MOVES)
    driver.generators.find(driver.env)  # Some are made at their first use.
    driver.generators.seeds_globals = before != [read() for read in readers]


def try_out(driver: Driver, horizon: int | None, steps: int) -> None:
    """Set the driver up so that no call depends on another, or refuse the environment.

    Args:
        steps: How long a play must be for the rest not to matter.
    """
    driver.steps = steps
    moves = _episodes(driver, horizon, steps)
    differences = [(move, _difference(driver, move, horizon)) for move in moves]
    driver.idle_moves = _idle(driver, [move for move, fault in differences if not fault])
    limit = _find_limit(driver, max(steps, 2 * MOST_MOVES_PER_RESET))
    for move, fault in differences:
        if fault and (limit is None or move.t != limit.t or move.t == 0):
            raise GameError(fault)
    if limit is not None and limit.t + 1 == horizon:
        _settle_last_step(driver, moves, horizon)
    elif limit is not None and limit.t < steps and not limit.truncates:
        raise _reads_the_clock(limit)
    driver.moves_per_reset = _moves_per_reset(driver, limit)
    driver.record.copy_fault = _copy_fault(driver, moves, horizon)


def _episodes(driver: Driver, horizon: int | None, steps: int) -> list[Move]:
    """Random episodes as the environment itself plays them, with no `set_state`."""
    rng = np.random.default_rng(0)
    moves = []
    state = None
    for seed in range(TRIAL_MOVES):
        if state is None or driver.record.needs_reset or driver.record.clock == steps:
            state = driver.reset(seed)
        t = driver.record.clock
        actions = tuple(own[rng.integers(len(own))] for own in driver.legal(state))
        played = driver.play(state, actions, np.random.default_rng(seed))
        # A truncating move tells nothing of the rules, except for what the game's last step pays.
        is_cut_short = played.truncated and t > 0
        successor = None if is_cut_short else driver.successor(played)
        if not is_cut_short or t + 1 == horizon:
            moves.append(Move(t, state, actions, seed, successor, played.rewards, played.truncated))
        state = successor
    return moves


def _difference(driver: Driver, move: Move, horizon: int | None) -> str:
    """How a move goes otherwise when the simulator plays it, or nothing if it does not."""
    driver.restart()
    driver.restore(move.state)
    if (restored := driver.get_state(driver.env)) != move.state:
        raise GameError(
            f"`set_state` does not restore the state: after setting {move.state!r}, `get_state` "
            f"gives {restored!r}. It must change the environment that it is given, and "
            "states must compare by value."
        )
    clock = move.t if move.t == driver.last_step else 0
    played = driver.play_at(clock, move.state, move.actions, np.random.default_rng(move.seed))
    successor = driver.successor(played) if clock == 0 else None
    is_last = move.t + 1 == horizon and (move.successor is None or clock > 0)
    if (is_last or successor == move.successor) and pays_alike(played.rewards, move.rewards):
        return ""
    return (
        f"In state {move.state!r}, the actions {move.actions} gave {move.successor, move.rewards} "
        f"at step {move.t} of an episode, but {successor, played.rewards} after `set_state`. "
        f"{INCOMPLETE_STATE}"
    )


def _idle(driver: Driver, moves: list[Move]) -> list[Move]:
    """Moves that can follow each other with no `reset`: the same agents play, and all stay."""
    by_agents = defaultdict(list)
    for move in moves:
        goes_on = move.successor is not None and not move.truncated
        if goes_on and driver.live(move.state) == driver.live(move.successor):
            by_agents[tuple(driver.live(move.state))].append(move)
    return max(by_agents.values(), key=len, default=[])


def _find_limit(driver: Driver, steps: int) -> Limit | None:
    """Repeat moves that end nothing, which runs the clock on further than random play lasts."""
    driver.restart()
    for t, move in enumerate(itertools.islice(itertools.cycle(driver.idle_moves), steps)):
        try:
            played = driver.play_again(move)
        except Exception:  # As where a table by time runs out.
            return Limit(t, truncates=False, ends=False)
        if not played.live or played.truncated:
            return Limit(t, truncates=bool(played.live), ends=not played.live)
        same_state = driver.get_state(driver.env) == move.successor
        same_agents = played.live == driver.live(move.successor)
        if not (same_state and same_agents and pays_alike(played.rewards, move.rewards)):
            return Limit(t, truncates=False, ends=False)
    return None


def _reads_the_clock(limit: Limit) -> GameError:
    remedy = "Put the clock, or whatever else counts the moves, in `get_state` and `set_state`"
    if limit.ends:
        return GameError(
            f"The environment terminates at move {limit.t + 1} of an episode, which the state does "
            f"not explain. {remedy}, or give horizon={limit.t + 1}. If play should go on, report "
            "the time limit as a truncation."
        )
    return GameError(
        f"At move {limit.t + 1} of an episode, the environment plays otherwise than it does from "
        f"the same state after a `reset`. {remedy}."
    )


def _settle_last_step(driver: Driver, moves: list[Move], horizon: int) -> None:
    """Play the last step at its true time if that changes what it pays."""
    last = horizon - 1
    played_last = [move for move in moves if move.t == last]
    # Moves that pay alike often go alike, so one of each kind comes first.
    unlike = {(*move.rewards, move.successor is None): move for move in moves if move.t != last}
    count = max(FEWEST_LAST_MOVES, LAST_STEP_BUDGET // horizon)
    for move in [*played_last, *unlike.values(), *moves][:count]:
        early, late = (
            driver.play_at(clock, move.state, move.actions, np.random.default_rng(move.seed))
            for clock in (0, last)
        )
        if not pays_alike(early.rewards, late.rewards):
            driver.last_step = last
            break
    for move in played_last:
        if fault := _difference(driver, move, horizon):
            raise GameError(fault)


def _moves_per_reset(driver: Driver, limit: Limit | None) -> int:
    if limit is None:
        return MOST_MOVES_PER_RESET if driver.idle_moves else 1
    # Any other effect of the clock may have begun before it was seen.
    is_time_limit = limit.truncates or limit.ends
    return min(limit.t, MOST_MOVES_PER_RESET) if is_time_limit else 1


def _copy_fault(driver: Driver, moves: list[Move], horizon: int | None) -> str:
    """Why other processes must not get a copy of the environment, or nothing if they may."""
    fault: Any
    try:
        copy = cloudpickle.loads(cloudpickle.dumps(driver))
        fault = next(filter(None, (_difference(copy, move, horizon) for move in moves)), "")
    except Exception as error:
        fault = error
    if not fault:
        return ""
    return (
        f"A copy of this environment does not play as the original does ({fault}). "
        "Give `from_pettingzoo` a function that makes the environment, or use workers=1."
    )
