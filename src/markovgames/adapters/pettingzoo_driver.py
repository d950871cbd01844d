"""Play one move of a PettingZoo environment from any state, on our random numbers."""

import copy
import dataclasses
import random
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.sampling.watch import GENERATORS

Turn = tuple[tuple[int, ...] | None, ...]
"""For each possible agent its legal actions, or None if it is not in play."""


@cache
def _carrier_of(kind: Any) -> type:
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _carrying, (self._plain, self._turn)

    return type(kind.__name__, (kind,), {"__reduce_ex__": reduce})


def _carrying(state: Any, turn: Turn) -> Any:
    """An equal state that also holds its masks, which another process could not ask for."""
    plain = state.item() if isinstance(state, np.generic) else state
    if isinstance(plain, tuple):
        carrier: Any = tuple.__new__(_carrier_of(type(plain)), plain)
    elif type(plain) in (bool, int, float, str, bytes, frozenset):
        kind: Any = int if type(plain) is bool else type(plain)
        carrier = _carrier_of(kind)(plain)
    elif dataclasses.is_dataclass(plain) and hasattr(plain, "__dict__"):
        carrier = copy.copy(plain)
    else:
        raise GameError(f"`get_state` returned a {type(state).__name__}. Wrap it in a tuple.")
    vars(carrier).update(_plain=state, _turn=turn)
    return carrier


def _is_factory(source: Any) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "step"))


class Driver:
    """One environment, in the terms of `Simulator`. Each process has its own."""

    def __init__(
        self, source: Any, get_state: Callable[[Any], Any], set_state: Callable[[Any, Any], Any]
    ) -> None:
        self.source, self.get_state, self.set_state = source, get_state, set_state
        self.seeds_globals = self.masked = False
        self.copy_fault = ""
        self.states: dict[Any, Any] = {}
        self.stale = True
        self.generators: list[tuple[Any, str]] = []

    def __getstate__(self) -> dict[str, Any]:
        if self.copy_fault:
            raise GameError(self.copy_fault)
        kept = {name: value for name, value in vars(self).items() if name != "env"}
        return kept | {"stale": True, "generators": []}

    @cached_property
    def env(self) -> Any:
        return self.source() if _is_factory(self.source) else self.source

    @cached_property
    def actions(self) -> dict[Any, tuple[int, ...]]:
        actions = {}
        for agent in self.env.possible_agents:
            space = self.env.action_space(agent)
            if not hasattr(space, "start") or space.shape != ():
                raise GameError(
                    f"Agent {agent!r} has the action space {space}, and only Discrete ones can be "
                    "used. Wrap the environment so that it numbers a finite set of actions."
                )
            actions[agent] = tuple(range(int(space.start), int(space.start + space.n)))
        return actions

    def reset(self, seed: int) -> Any:
        """Begin an episode, and return its state."""
        self._lend(np.random.default_rng(seed))  # For an environment that ignores the seed.
        observations, infos = self._restart(seed)
        return self._noted(list(self.env.agents), observations, infos)

    def _restart(self, seed: int) -> Any:
        result, self.stale, self.generators = self.env.reset(seed=seed), False, []
        layers = [self.env]
        for layer in layers:
            fields = getattr(layer, "__dict__", {})
            layers += [fields[name] for name in ("env", "aec_env") if name in fields]
            self.generators += [(layer, k) for k, v in fields.items() if isinstance(v, GENERATORS)]
        return result

    def _lend(self, rng: np.random.Generator) -> list[Any]:
        """Make the environment draw from `rng`. Returns its own generators."""
        own = [getattr(layer, name) for layer, name in self.generators]
        for (layer, name), generator in zip(self.generators, own, strict=True):
            if isinstance(generator, random.Random):
                generator.seed(int(rng.random() * 2**53))
            else:
                legacy = isinstance(generator, np.random.RandomState)
                setattr(layer, name, np.random.RandomState(rng.bit_generator) if legacy else rng)
        if self.seeds_globals:
            random.seed(int(rng.random() * 2**53))
            np.random.seed(int(rng.random() * 2**32))
        return own

    def turn(self, state: Any) -> Turn:
        turn = getattr(self.states.get(state, state), "_turn", None)
        if turn is None and self.masked:
            raise GameError(
                "Its agents and masks are not known, since the environment has not been seen in "
                "that state. Start from a state that `reset` gives."
            )
        return turn or tuple(self.actions.values())

    def legal(self, state: Any) -> list[tuple[int, ...]]:
        """An agent that is out of play, or has nothing to do, passes its first action."""
        pairs = zip(self.turn(state), self.actions.values(), strict=True)
        return [allowed or every[:1] for allowed, every in pairs]

    def _live(self, state: Any) -> list[Any]:
        pairs = zip(self.actions, self.turn(state), strict=True)
        return [agent for agent, allowed in pairs if allowed is not None]

    def restore(self, state: Any) -> None:
        live = self._live(state)
        if self.stale or any(agent not in self.env.agents for agent in live):
            self._restart(0)
        self.set_state(self.env, getattr(state, "_plain", state))
        self._seat(live)

    def _seat(self, live: list[Any]) -> None:
        if set(self.env.agents) != set(live):
            for layer in (self.env, getattr(self.env, "unwrapped", self.env)):
                if "agents" in vars(layer):
                    layer.agents = list(live)

    def step(self, t: int, state: Any, actions: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        self.restore(state)
        return self.advance(state, actions, rng)

    def advance(self, state: Any, actions: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        """Play on from `state`, which the environment must be in."""
        before, own, self.stale = self._live(state), self._lend(rng), True
        try:
            joint = {a: k for a, k in zip(self.actions, actions, strict=True) if a in before}
            observations, rewards, ended, cut, infos = self.env.step(joint)
        finally:  # Or a later `reset` would use up another call's numbers.
            for (layer, name), generator in zip(self.generators, own, strict=True):
                setattr(layer, name, generator)
        paid = [float(rewards.get(agent, 0.0)) for agent in self.actions]
        # Truncation is the environment's clock, not the game's: those agents play on.
        timed_out = [agent for agent in before if cut.get(agent) and not ended.get(agent)]
        staying = [*timed_out, *(agent for agent in self.env.agents if not ended.get(agent))]
        if not (live := [agent for agent in self.actions if agent in staying]):
            return None, paid
        self.stale = bool(timed_out)
        self._seat(live)
        return self._noted(live, observations, infos, trusted=not timed_out), paid

    def _noted(self, live: list[Any], observations: Any, infos: Any, trusted: bool = True) -> Any:
        """The environment's state, with the agents and the masks that go with it."""
        state = self.get_state(self.env)
        turn = tuple(
            self._allowed(agent, observations.get(agent), infos.get(agent))
            if agent in live
            else None
            for agent in self.actions
        )
        try:
            known = self.states.get(state)
        except TypeError:
            raise GameError(
                f"`get_state` returned {state!r}, which is not hashable. Return a tuple, and "
                "turn each list or array in it into one."
            ) from None
        if known is None:
            known = self.states[state] = _carrying(state, turn)
            self.masked |= turn != tuple(self.actions.values())
        elif trusted and known._turn != turn:
            raise GameError(
                f"The state {state!r} came with the legal actions {known._turn} and then {turn}, "
                "where None is an agent out of play. `get_state` must hold all that the action "
                "masks and `env.agents` depend on, and `set_state` must restore it."
            )
        return known

    def _allowed(self, agent: Any, *places: Any) -> tuple[int, ...]:
        for place in places:
            if isinstance(place, Mapping) and (mask := place.get("action_mask")) is not None:
                return tuple(k for k, ok in zip(self.actions[agent], mask, strict=True) if ok)
        return self.actions[agent]
