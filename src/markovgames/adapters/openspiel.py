"""OpenSpiel's simultaneous-move games in, and our policies out as bots."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError, TooLargeError, missing_extra
from markovgames.model.game import Game
from markovgames.model.policy import Policy
from markovgames.model.simulator import Simulator
from markovgames.model.tabular import TabularGame

MOST_CELLS = 3_000_000
"""A game with more (state, joint action) pairs than this is too slow to list."""

TEXT_IS_STATE = {"goofspiel", "laser_tag", "markov_soccer", "oshi_zumo", "pathfinding"}
"""Games whose printed state holds all that matters but the move counter. In the others, two plays
count as the same state only if they have the same history."""

TEXT, COUNTED, HISTORY = range(3)


class Action(int):
    """An OpenSpiel action number that prints as its name."""

    name: str

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__


class Position(str):
    """A state's text, which carries the history that leads to it."""

    history: tuple[int, ...]


def _pyspiel() -> Any:
    with missing_extra("openspiel"):
        import pyspiel
    return pyspiel


def _joint_moves(state: Any) -> int:
    return sum(entry.player >= 0 for entry in state.full_history()) // state.num_players()


def _text(state: Any, identity: int) -> str:
    if identity == TEXT:
        return str(state)
    detail = f"move {_joint_moves(state)}" if identity == COUNTED else f"history {state.history()}"
    return f"{str(state).rstrip()}\n{detail}\n"


def _past_chance(state: Any, chance: float = 1.0) -> Iterator[tuple[float, Any]]:
    if not state.is_chance_node():
        yield chance, state
        return
    for outcome, probability in state.chance_outcomes():
        yield from _past_chance(state.child(outcome), chance * probability)


def _paid(state: Any, earned: list[float] | None) -> list[float]:
    """The rewards since the returns were `earned`, whenever the game pays them."""
    if earned is None:
        return state.returns()
    return [now - then for now, then in zip(state.returns(), earned, strict=True)]


class _Spiel:
    """One OpenSpiel game, in the terms of `Simulator` and `TabularGame.from_outcomes`."""

    def __init__(self, spec: Any, horizon: int | None, discount: Any) -> None:
        self.spec, self.cells = str(spec), 0
        self.states: dict[str, Any] = {}
        kind, parameters = self.game.get_type(), self.game.get_parameters()
        self.identity = TEXT if kind.short_name in TEXT_IS_STATE or self.one_shot else HISTORY
        self.limit = parameters["horizon"] if parameters.get("horizon", 0) > 0 else math.inf
        outlasts = horizon is None or horizon >= self.limit - 1
        # A discount takes the place of a default limit, but not of one that the user wrote.
        matters = (
            discount is None
            or horizon is not None
            or (isinstance(spec, str) and "horizon=" in spec)
        )
        self.near_limit = math.isfinite(self.limit) and outlasts and matters

    def __getstate__(self) -> dict[str, Any]:
        return {**{k: v for k, v in vars(self).items() if k != "game"}, "states": {}}

    @cached_property
    def game(self) -> Any:
        pyspiel, name = _pyspiel(), self.spec.partition("(")[0]
        kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
        if name not in kinds:
            offered = [k for k, kind in kinds.items() if kind.dynamics.name == "SIMULTANEOUS"]
            raise GameError(
                f"OpenSpiel has no game {name!r}. "
                f"Its simultaneous-move games are {', '.join(offered)}."
            )
        try:
            game = pyspiel.load_game(self.spec)
        except Exception as error:
            raise GameError(f"OpenSpiel cannot load {self.spec!r}: {error}") from None
        kind = game.get_type()
        if kind.dynamics.name != "SIMULTANEOUS":
            raise GameError(f"OpenSpiel's {name} is not a simultaneous-move game.")
        if (
            kind.information.name == "IMPERFECT_INFORMATION"
            or game.get_parameters().get("fully_obs") is False
        ):
            raise GameError(f"OpenSpiel's {self.spec} hides part of its state from the players.")
        if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
            raise GameError(
                f"OpenSpiel's {name} draws its own random numbers, which cannot be listed."
            )
        return game

    @property
    def one_shot(self) -> bool:
        return self.game.get_type().information.name == "ONE_SHOT"

    def position(self, state: Any) -> Position | None:
        if state.is_terminal():
            return None
        text = _text(state, self.identity) if self.identity else str(state)
        if (known := self.states.get(text)) is None:
            position = Position(text)
            position.history = tuple(state.history())
            earned = state.returns()
            known = self.states[text] = position, state, earned if any(earned) else None
        return known[0]

    def restore(self, position: Position) -> tuple[Any, list[float] | None]:
        """The OpenSpiel state, and the returns up to it, or None for zeros."""
        if position not in self.states:
            state, moves = self.game.new_initial_state(), iter(position.history)
            for move in moves:
                if state.is_chance_node():
                    state.apply_action(move)
                else:
                    state.apply_actions([move, *itertools.islice(moves, state.num_players() - 1)])
            self.position(state)
        return self.states[position][1:]

    def legal(self, position: Position) -> list[list[int]]:
        state = self.restore(position)[0]
        # A player who is out of the game has no action, and passes 0.
        return [state.legal_actions(i) or [0] for i in range(state.num_players())]

    def legal_to_list(self, position: Position) -> list[list[int]]:
        legal = self.legal(position)
        self.cells += math.prod(map(len, legal))
        if self.cells > MOST_CELLS:
            raise TooLargeError(f"OpenSpiel's {self.spec} is too large to list.")
        return legal

    def outcomes(self, t: int, position: Position, actions: tuple[int, ...]) -> list[Any]:
        before, earned = self.restore(position)
        state = before.clone()
        state.apply_actions(actions)
        if not state.is_chance_node():
            return [(1.0, self.position(state), _paid(state, earned))]
        return [(p, self.position(after), _paid(after, earned)) for p, after in _past_chance(state)]

    def step(
        self, t: int, position: Position, actions: tuple[int, ...], rng: Any
    ) -> tuple[Any, Any]:
        before, earned = self.restore(position)
        state = before.clone()
        state.apply_actions(actions)
        while state.is_chance_node():
            left = rng.random()
            for outcome, probability in state.chance_outcomes():  # noqa: B007
                if (left := left - probability) < 0:
                    break
            state.apply_action(outcome)
        return self.position(state), _paid(state, earned)

    def outline(self, identity: int) -> dict[str, Any]:
        """Start afresh with this way to tell states apart. Returns what every game needs."""
        self.identity, self.cells, self.states = max(self.identity, identity), 0, {}
        start: dict[Any, float] = {}
        for chance, state in _past_chance(self.game.new_initial_state()):
            if (position := self.position(state)) is None:
                raise GameError(f"OpenSpiel's {self.spec} ends before the first move.")
            start[position] = start.get(position, 0.0) + chance
        actions = [self._actions(state, i) for i in range(self.game.num_players())]
        return {"start": start, "actions": actions, "stationary": True}

    def _actions(self, state: Any, player: int) -> list[Action]:
        count = (
            len(state.legal_actions(player)) if self.one_shot else self.game.num_distinct_actions()
        )
        actions = [Action(number) for number in range(count)]
        names = [state.action_to_string(player, action) for action in actions]
        for action, name in zip(actions, names, strict=True):
            action.name = name if len(set(names)) == count else str(int(action))
        return actions


def _longest_play(game: TabularGame) -> float:
    """The most moves that a play can have; infinite if a state can come again."""
    table, alive = game.tables[0], np.ones(len(game.states), bool)
    owners = np.repeat(np.arange(len(alive)), np.diff(table.row_start[table.cell_start]))
    for moves in itertools.count(1):
        going_on = np.bincount(owners, alive[table.successors], len(alive)) > 0
        if not going_on.any() or np.array_equal(going_on, alive):
            return math.inf if going_on.any() else moves
        alive = going_on
    raise AssertionError


def _list(spiel: _Spiel, identity: int, horizon: int | None, discount: Any) -> TabularGame:
    open_end = horizon is None and discount is None
    game = TabularGame.from_outcomes(
        spiel.outcomes,
        legal=spiel.legal_to_list,
        horizon=horizon,
        discount=0.5 if open_end else discount,  # Any discount lists the same states.
        **spiel.outline(identity),
    )
    if horizon is not None or not (open_end or spiel.near_limit):
        return game
    longest = _longest_play(game)
    if spiel.identity == TEXT and longest >= spiel.limit - 1 and spiel.near_limit:
        if spiel.cells * spiel.limit > MOST_CELLS:
            raise GameError(
                f"OpenSpiel's {spiel.spec} can last until its own limit of {spiel.limit} moves. "
                "Give a shorter `horizon`, or a `discount` in its place."
            )
        return _list(spiel, COUNTED, horizon, discount)
    if open_end and math.isinf(longest):
        raise GameError(
            f"OpenSpiel's {spiel.spec} need never end: give a `horizon` or a `discount`."
        )
    return game.replace(horizon=int(longest), discount=1.0) if open_end else game


def from_openspiel(spec: Any, horizon: int | None = None, discount: Any = None) -> Game:
    """A simultaneous-move OpenSpiel game with a fully seen state.

    It comes as a `TabularGame`, or as a `Simulator` if it is too large to list. `horizon` counts
    joint moves; without it and `discount`, play goes on to the game's own end. A `discount`
    alone replaces the game's default move limit.
    """
    spiel = _Spiel(spec, horizon, discount)
    try:
        return _list(spiel, COUNTED if horizon and spiel.near_limit else TEXT, horizon, discount)
    except TooLargeError:
        return openspiel_simulator(spec, horizon, discount)


def openspiel_simulator(
    spec: Any, horizon: int | None = None, discount: Any = None, reward_range: Any = None
) -> Simulator:
    """An OpenSpiel game as a black box, whose states are found by playing."""
    spiel = _Spiel(spec, horizon, discount)
    game, kind = spiel.game, spiel.game.get_type()
    low, high = min(game.min_utility(), 0), max(game.max_utility(), 0)
    at_the_end = kind.reward_model.name == "TERMINAL"
    return Simulator(
        spiel.step,
        legal=spiel.legal,
        horizon=game.max_game_length() if horizon is None and discount is None else horizon,
        discount=discount,
        reward_range=reward_range or ((low, high) if at_the_end else (low - high, high - low)),
        zero_sum=kind.utility.name == "ZERO_SUM" and game.num_players() == 2,
        **spiel.outline(COUNTED if spiel.near_limit else TEXT),
    )


def openspiel_bot(policy: Policy, player: int, seed: int | None = None) -> Any:
    """One player's part of a policy, as a `pyspiel.Bot`.

    Bots that share a correlated policy need the same `seed`. Past the policy's horizon a bot
    repeats its last step, and in a state that the policy lacks it plays uniformly.
    """
    policy = getattr(policy, "policy", policy)
    if policy.correlated and seed is None:
        raise GameError("This policy is correlated: give all of its bots the same `seed`.")
    seat, states = policy.space.players.index(player), policy.space.states
    rng = np.random.default_rng(seed if policy.correlated or seed is None else [seed, seat])

    class Bot(_pyspiel().Bot):  # type: ignore[misc]
        def restart_at(self, state: Any) -> None:
            """The bot keeps nothing between moves."""

        def step(self, state: Any) -> int:
            own = np.random.default_rng(rng.integers(2**63))  # One draw a move keeps bots in step.
            for identity in (TEXT, COUNTED, HISTORY):
                if (text := _text(state, identity)) in states:
                    t = min(_joint_moves(state), len(policy.rules) - 1)
                    return int(policy.sample(t, text, own)[seat])
            return int(own.choice(state.legal_actions(seat)))

    return Bot()
