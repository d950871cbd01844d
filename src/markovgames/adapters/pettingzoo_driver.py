"""Play one move of a PettingZoo environment from any state, on our random numbers."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovgames.adapters.pettingzoo_generators import Generators
from markovgames.adapters.pettingzoo_states import Turn, carrying
from markovgames.errors import GameError
from markovgames.sampling.watch import global_generators

ROUNDING = 1e-9
"""Rewards that differ by no more than this fraction count as the same. Chosen by judgement."""

Result = tuple[Any, list[float]]
"""The next state and the rewards."""

INCOMPLETE_STATE = (
    "Either `get_state` and `set_state` leave out part of the state, such as a clock that the "
    "rules read, or the environment draws from a generator that is not one of its attributes, "
    "such as `np_random`."
)


def pays_alike(rewards: list[float], others: list[float]) -> bool:
    return rewards == others or np.allclose(rewards, others, rtol=ROUNDING, atol=0, equal_nan=True)


def is_alike(result: Result, other: Result) -> bool:
    return result[0] == other[0] and pays_alike(result[1], other[1])


def _is_factory(source: Any) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "step"))


class Played(NamedTuple):
    """What the environment answered to one move."""

    rewards: list[float]
    live: list[Any]
    """The agents that play on, with those that were only truncated."""
    truncated: bool
    observations: Any
    infos: Any


class Move(NamedTuple):
    """A move that can be played again, and what came of it in an episode."""

    t: int
    state: Any
    actions: tuple[int, ...]
    seed: int
    successor: Any
    rewards: list[float]
    truncated: bool


@dataclass
class Record:
    """What a driver has seen and done so far."""

    clock: int = 0
    """The moves since the latest `reset`."""
    needs_reset: bool = True
    states: dict[Any, Any] = field(default_factory=dict)
    """Each state that was met, and its equal that carries the masks."""
    masked: bool = False
    kinds_met: Counter[tuple[int, ...]] = field(default_factory=Counter)
    copy_fault: str = ""


class Driver:
    """One environment, in the terms of `Simulator`. Each process has its own.

    A clock that the state leaves out runs on from call to call. So every call must give what it
    would give just after a `reset`, which is the only standard way to set that clock back.

    Attributes:
        settings: Digests of a given instance's code and data, as they are after a `reset`.
        steps: How long a play must be for the rest not to matter.
        moves_per_reset: How many calls in a row are known to be untouched by the clock.
        last_step: The step at which the clock runs out, if the environment pays that move
            differently and the game ends with it. That step alone is played at its true time.
        idle_moves: Moves that end nothing, with which to run the clock on.
    """

    def __init__(
        self, source: Any, get_state: Callable[[Any], Any], set_state: Callable[[Any, Any], Any]
    ) -> None:
        self.factory = source if _is_factory(source) else None
        if self.factory is None:
            self.env = source
        self.settings: dict[str, str] = {}
        self.get_state = get_state
        self.set_state = set_state
        self.generators = Generators()
        self.steps = 1
        self.moves_per_reset = 1
        self.last_step: int | None = None
        self.idle_moves: list[Move] = []

    def __getstate__(self) -> dict[str, Any]:
        if self.record.copy_fault:
            raise GameError(self.record.copy_fault)
        kept = {k: v for k, v in vars(self).items() if k != "env" or self.factory is None}
        return kept | {"record": replace(self.record, needs_reset=True)}

    # A checkpoint is tied to a driver's attributes, so what changes in play is kept in caches.
    @cached_property
    def env(self) -> Any:
        return self.factory()  # type: ignore[misc]

    @cached_property
    def record(self) -> Record:
        return Record()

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
        # For an environment that ignores the seed.
        self.generators.lend(self.env, np.random.default_rng(seed))
        observations, infos = self.restart(seed)
        return self._noted(list(self.env.agents), observations, infos)

    def restart(self, seed: int = 0) -> Any:
        result = self.env.reset(seed=seed)
        self.record.needs_reset = False
        self.record.clock = 0
        return result

    def turn(self, state: Any) -> Turn:
        turn = getattr(self.record.states.get(state, state), "_turn", None)
        if turn is None and self.record.masked:
            raise GameError(
                "Its agents and masks are not known, since the environment has not been seen in "
                "that state. Start from a state that `reset` gives."
            )
        return turn or tuple(self.actions.values())

    def legal(self, state: Any) -> list[tuple[int, ...]]:
        """An agent that is out of play, or has nothing to do, passes its first action."""
        pairs = zip(self.turn(state), self.actions.values(), strict=True)
        return [allowed or every[:1] for allowed, every in pairs]

    def live(self, state: Any) -> list[Any]:
        pairs = zip(self.actions, self.turn(state), strict=True)
        return [agent for agent, allowed in pairs if allowed is not None]

    def step(self, t: int, state: Any, actions: Any, rng: np.random.Generator) -> Result:
        if t == self.last_step:
            return None, self.play_at(t, state, actions, rng).rewards
        if (
            self.record.needs_reset
            or self.record.clock >= self.moves_per_reset
            or self._lacks_an_agent(state)
        ):
            return self._result(self.play_at(0, state, actions, rng))
        draws = rng.bit_generator.state
        self.restore(state)
        played = self.play(state, actions, rng)
        if not played.truncated and not self._is_due_for_a_check(played):
            return self._result(played)

        def again(clock: int) -> Result:
            rng.bit_generator.state = draws
            return self._result(self.play_at(clock, state, actions, rng))

        if played.truncated:  # Earlier calls may be the cause, as with a limit on idle moves.
            return again(0)
        return self._checked(self._result(played), again)

    def _is_due_for_a_check(self, played: Played) -> bool:
        """The 1st, 2nd, 4th, … move of each kind, which includes kinds that trials never met."""
        kind = len(played.live), *[(reward > 0) - (reward < 0) for reward in played.rewards]
        self.record.kinds_met[kind] += 1
        return self.record.kinds_met[kind].bit_count() == 1

    def _checked(self, result: Result, again: Callable[[int], Result]) -> Result:
        """Test that the clock left the latest move alone. `again` plays it at a given time."""
        moves = self.record.clock
        readers = global_generators().values()
        positions = [read() for read in readers]
        fresh = again(0)
        drew_globally = positions != [read() for read in readers]
        if is_alike(fresh, result) or (drew_globally and not self.generators.seeds_globals):
            return result
        late = result if moves <= self.steps else again(self.steps - 1)
        if not is_alike(fresh, late):
            raise GameError(
                f"The environment gave {fresh} just after a `reset`, but {late} at move "
                f"{min(moves, self.steps)} of an episode. {INCOMPLETE_STATE}"
            )
        self.moves_per_reset = 1  # The clock matters, but only later than any play lasts.
        return fresh

    def _result(self, played: Played) -> Result:
        return self.successor(played), played.rewards

    def _lacks_an_agent(self, state: Any) -> bool:
        return any(agent not in self.env.agents for agent in self.live(state))

    def play_at(self, clock: int, state: Any, actions: Any, rng: np.random.Generator) -> Played:
        """Play a move when the environment has counted `clock` moves before it."""
        self.restart()
        for move in itertools.islice(itertools.cycle(self.idle_moves), clock):
            self.play_again(move)
        self.restore(state)
        return self.play(state, actions, rng)

    def play_again(self, move: Move) -> Played:
        self.restore(move.state)
        return self.play(move.state, move.actions, np.random.default_rng(move.seed))

    def restore(self, state: Any) -> None:
        self.record.needs_reset = True  # Until a move has gone well.
        self.set_state(self.env, getattr(state, "_plain", state))
        self._seat(self.live(state))

    def _seat(self, live: list[Any]) -> None:
        if set(self.env.agents) != set(live):
            for layer in (self.env, getattr(self.env, "unwrapped", self.env)):
                if "agents" in vars(layer):
                    layer.agents = list(live)

    def play(self, state: Any, actions: Any, rng: np.random.Generator) -> Played:
        """Play on from `state`, which the environment must be in."""
        before = self.live(state)
        joint = {a: k for a, k in zip(self.actions, actions, strict=True) if a in before}
        loans = self.generators.lend(self.env, rng)
        try:
            observations, rewards, ended, cut, infos = self.env.step(joint)
        finally:  # Or a later `reset` would use up another call's numbers.
            self.generators.take_back(loans)
        # Truncation is the environment's clock, not the game's: those agents play on.
        timed_out = [agent for agent in before if cut.get(agent) and not ended.get(agent)]
        staying = [*timed_out, *(agent for agent in self.env.agents if not ended.get(agent))]
        live = [agent for agent in self.actions if agent in staying]
        if live:
            self._seat(live)
        self.record.clock += 1
        truncated = any(cut.values())
        self.record.needs_reset = truncated or not live
        return Played(self._paid(rewards, before), live, truncated, observations, infos)

    def _paid(self, rewards: Mapping[Any, Any], movers: list[Any]) -> list[float]:
        """An agent with no reward gets 0, unless its reward may be under another key."""
        paid = dict.fromkeys(self.actions, 0.0)
        paid.update(rewards)
        for agent in movers:
            if agent not in rewards:
                if len(paid) > len(self.actions):
                    raise GameError(
                        f"The rewards {rewards!r} leave out {agent!r}, and have a key that is no "
                        f"agent. Use the agents as keys: {list(self.actions)}."
                    )
                with suppress(KeyError):
                    paid[agent] = rewards[agent]  # The default of a defaultdict.
        return [float(paid[agent]) for agent in self.actions]

    def successor(self, played: Played) -> Any:
        if not played.live:
            return None
        return self._noted(played.live, played.observations, played.infos, not played.truncated)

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
            known = self.record.states.get(state)
        except TypeError:
            raise GameError(
                f"`get_state` returned {state!r}, which is not hashable. Return a tuple, and "
                "turn each list or array in it into one."
            ) from None
        if known is None:
            known = self.record.states[state] = carrying(state, turn)
            self.record.masked |= turn != tuple(self.actions.values())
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
