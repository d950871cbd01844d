"""PettingZoo's parallel environments as simulators."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.adapters import pettingzoo_trial as trial
from markovgames.adapters.guard import trying_out
from markovgames.adapters.pettingzoo_driver import Driver
from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.simulator import Simulator
from markovgames.model.types import DiscountLike, Label, RewardRangeLike, StartLike
from markovgames.sampling.reach import digests

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

FEWEST_RESETS = 1000
"""The resets made at first, to find the starts. Chosen by judgement, as are the next three."""

MOST_RESETS = 128_000
"""An environment whose start states would take more resets than this to find is refused."""

UNSEEN_STARTS = 1e-3
"""The resets are doubled until less than this fraction of episodes seem to start elsewhere."""

NEGLIGIBLE_WEIGHT = 1e-4
"""With a discount, the clock is tested until only this fraction of the return is still to come."""


def from_pettingzoo(
    env: "ParallelEnv | Callable[[], ParallelEnv]",
    get_state: Callable[[Any], Hashable] | None = None,
    set_state: Callable[[Any, Label], object] | None = None,
    *,
    reward_range: RewardRangeLike,
    horizon: int | None = None,
    discount: DiscountLike | None = None,
    start: StartLike | None = None,
    resets: int | None = None,
    **options: Any,
) -> Simulator:
    """Turn a parallel PettingZoo environment with discrete actions into a simulator.

    Learning plays moves from states of its own choosing, and PettingZoo has no standard way to save
    and restore a state. So `get_state` and `set_state` are required. They are tested here, on
    random moves.

    An agent that has left plays its first action, and play ends when all agents have terminated.
    Truncation does not end play: `horizon` and `discount` say how long it lasts.

    Args:
        env: A function that makes a `ParallelEnv`, such as its class. An instance works too, but
            the simulator takes it over.
        get_state: `get_state(env)` returns all that the future depends on, as a tuple or another
            hashable value. Leave out the random generator, and also the step counter unless the
            rules depend on it.
        set_state: `set_state(env, state)` puts the environment back in that state.
        reward_range: The least and the most reward of one step: one pair, or one per player.
        horizon: The number of steps. Give it, `discount` or both.
        discount: One discount for all players, or one per player.
        start: Where play starts: a state, or a dict of states and probabilities. By default, the
            states that `reset` gives, with their observed frequencies as probabilities.
        resets: How often to call `reset` to find the start states. By default, until fewer than
            0.1% of episodes seem to start in a state that has not been seen.
        **options: Further arguments for `Simulator`, such as `zero_sum` and `max_states`.

    Returns:
        A simulator whose states are discovered by playing. Its players are the `possible_agents`.

    Raises:
        GameError: If the environment is not parallel or its actions are not discrete, if it raises
            an error, if a move comes out differently after `set_state`, or if `reset` gives too
            many start states to find.
    """
    if not (callable(get_state) and callable(set_state)):
        raise GameError(
            "Give `get_state(env)` and `set_state(env, state)`. PettingZoo has no standard way to "
            "save a state, and copying an environment often rebuilds it and loses its state."
        )
    if resets is not None:
        resets = limits.whole_number(resets, "`resets`", limits.MAX_STATES)
    driver = Driver(env, get_state, set_state)
    with trying_out("The environment, `get_state` or `set_state`"), _keeping_global_generators():
        _require_parallel(driver.env)
        trial.find_generators(driver, horizon)
        # Even given starts must be seen, for their masks.
        starts = _starts(driver, resets if start is None else resets or FEWEST_RESETS)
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
        trial.try_out(driver, game.horizon, game.duration.truncation_horizon(NEGLIGIBLE_WEIGHT))
        if driver.factory is None:
            driver.restart()
            driver.settings = digests(("env", driver.env))
    if driver.last_step is not None:
        game.stationary = False
    return game


@contextmanager
def _keeping_global_generators() -> Iterator[None]:
    python_position = random.getstate()
    numpy_position = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_position)
        np.random.set_state(numpy_position)


def _require_parallel(env: Any) -> None:
    if hasattr(type(env), "agent_iter"):
        raise GameError("This environment takes turns (AEC). Pass its `parallel_env()`.")
    if not all(hasattr(env, name) for name in ("reset", "step", "possible_agents")):
        raise GameError(
            "Expected a PettingZoo ParallelEnv with `possible_agents`, or a function that makes "
            f"one, not {type(env).__name__}."
        )


def _starts(driver: Driver, resets: int | None) -> dict[Any, float]:
    seen = Counter(map(driver.reset, range(resets or FEWEST_RESETS)))
    while resets is None and (unseen := _unseen_fraction(seen)) >= UNSEEN_STARTS:
        tries = seen.total()
        # With equally likely starts the fraction falls exponentially, and otherwise more slowly.
        if unseen ** (MOST_RESETS / tries) >= UNSEEN_STARTS:
            raise GameError(
                f"`reset` gives too many starts to find: after {tries:,} tries, {unseen:.1%} of "
                "episodes still start in a new state. Give `start`, or give `resets` to cover "
                "only the starts of that many episodes."
            )
        seen.update(map(driver.reset, range(tries, 2 * tries)))
    tries = seen.total()
    return {state: count / tries for state, count in seen.items()}


def _unseen_fraction(seen: Counter[Any]) -> float:
    """The Good-Turing estimate: the fraction of tries that gave a start that came only once."""
    return list(seen.values()).count(1) / seen.total()
