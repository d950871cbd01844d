"""PettingZoo's parallel environments as simulators."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from markovgames.adapters.pettingzoo_driver import Driver
from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.simulator import Simulator
from markovgames.sampling.watch import global_generators

TRIAL_MOVES = 300
"""The moves that are played, then repeated from restored states, to test `set_state`."""

ALIKE_RESETS = 200
"""A start that comes this often in a row is taken to be the only one."""


class _Move(NamedTuple):
    state: Any
    actions: tuple[int, ...]
    seed: int
    result: tuple[Any, Any]


def from_pettingzoo(
    env: Any,
    get_state: Callable[[Any], Any] | None = None,
    set_state: Callable[[Any, Any], Any] | None = None,
    *,
    reward_range: Any,
    horizon: int | None = None,
    discount: Any = None,
    start: Any = None,
    resets: int = 1000,
    **options: Any,
) -> Simulator:
    """A parallel environment with discrete actions, as a simulator whose states are found.

    An agent that has left plays its first action, and play ends when all have terminated.
    Truncation ends nothing: `horizon` and `discount` say how long play lasts.

    Args:
        env: A `ParallelEnv`, which the simulator takes over, or a function that makes one.
        get_state: `get_state(env)` returns all that the future depends on, as a tuple or another
            hashable value. Leave out the random generator and the clock.
        set_state: `set_state(env, state)` puts the environment back in that state.
        start: By default the states that `reset` gives, as often as they come in `resets` tries.
        options: As for `Simulator`, such as `zero_sum` and `max_states`.
    """
    if not (callable(get_state) and callable(set_state)):
        raise GameError(
            "Give `get_state(env)` and `set_state(env, state)`. PettingZoo has no standard way to "
            "save a state, and copying an environment often rebuilds it and loses its state."
        )
    resets = limits.whole_number(resets, "`resets`", limits.MAX_STATES)
    driver = Driver(env, get_state, set_state)
    with _trying_out():
        _require_parallel(driver.env)
        driver.seeds_globals = _draws_from_globals(driver)
        starts = _starts(driver, resets)
        game = Simulator(
            driver.step,
            start=starts if start is None else start,
            legal=driver.legal,
            players=list(driver.actions),
            actions=list(driver.actions.values()),
            reward_range=reward_range,
            horizon=horizon,
            discount=discount,
            **{"stationary": True, **options},
        )
        moves = _trial(driver, game.horizon or game.steps_for(1e-3))
        _require_repeatable(driver, moves)
        driver.copy_fault = _copy_fault(driver, moves)
    return game


@contextmanager
def _trying_out() -> Iterator[None]:
    """Leave the global generators as they were, and report the user's exceptions as such."""
    positions = random.getstate(), np.random.get_state()
    try:
        yield
    except GameError:
        raise
    except Exception as error:
        raise GameError(
            f"The environment, `get_state` or `set_state` raised {error!r} when tried out."
        ) from error
    finally:
        random.setstate(positions[0])
        np.random.set_state(positions[1])


def _require_parallel(env: Any) -> None:
    if hasattr(type(env), "agent_iter"):
        raise GameError("This environment takes turns (AEC). Pass its `parallel_env()`.")
    if not all(hasattr(env, name) for name in ("reset", "step", "possible_agents")):
        raise GameError(
            "Expected a PettingZoo ParallelEnv with `possible_agents`, or a function that makes "
            f"one, not {type(env).__name__}."
        )


def _draws_from_globals(driver: Driver) -> bool:
    readers = global_generators().values()
    before = [read() for read in readers]
    _trial(driver, TRIAL_MOVES)
    return before != [read() for read in readers]


def _starts(driver: Driver, resets: int) -> dict[Any, float]:
    seen: Counter[Any] = Counter()
    for seed in range(resets):
        seen[driver.reset(seed)] += 1
        if seed >= ALIKE_RESETS and len(seen) == 1:
            break
    return {state: count / seen.total() for state, count in seen.items()}


def _trial(driver: Driver, steps: int) -> list[_Move]:
    """Random episodes as the environment itself plays them, with no `set_state`."""
    rng, state, t, moves = np.random.default_rng(0), None, 0, []
    for seed in range(TRIAL_MOVES):
        if state is None or driver.stale or t == steps:
            state, t = driver.reset(seed), 0
        actions = tuple(own[rng.integers(len(own))] for own in driver.legal(state))
        result = driver.advance(state, actions, np.random.default_rng(seed))
        moves.append(_Move(state, actions, seed, result))
        state, t = result[0], t + 1
    return moves


def _require_repeatable(driver: Driver, moves: list[_Move]) -> None:
    for k in np.random.default_rng(0).permutation(len(moves)):
        state, actions, seed, result = moves[k]
        driver.restore(state)
        if (restored := driver.get_state(driver.env)) != state:
            raise GameError(
                f"`set_state` does not restore the state: after setting {state!r}, `get_state` "
                f"gives {restored!r}. It must change the environment that it is given, and "
                "states must compare by value."
            )
        again = driver.advance(state, actions, np.random.default_rng(seed))
        if again[0] != result[0] or not np.allclose(again[1], result[1], 1e-9, 0, equal_nan=True):
            raise GameError(
                f"In state {state!r}, the actions {actions} gave {result} in play, but {again} "
                "after `set_state`. Either `get_state` and `set_state` leave out part of the "
                "state, or the environment draws from a generator that is not one of its "
                "attributes, such as `np_random`."
            )


def _copy_fault(driver: Driver, moves: list[_Move]) -> str:
    """Why other processes must not get a copy of the environment, or nothing if they may."""
    try:
        _require_repeatable(cloudpickle.loads(cloudpickle.dumps(driver)), moves)
    except Exception as error:
        return (
            f"A copy of this environment does not play as the original does ({error}). "
            "Give `from_pettingzoo` a function that makes the environment, or use workers=1."
        )
    return ""
