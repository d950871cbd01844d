"""List an OpenSpiel game as a table, or find out early that it is too large."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from markovgames.adapters.openspiel_driver import Driver, Node, Outcome
from markovgames.adapters.openspiel_games import SpielGame, SpielState, is_written_in_python
from markovgames.adapters.openspiel_states import Naming, Position
from markovgames.errors import TooLargeError
from markovgames.model.tabular import TabularGame
from markovgames.model.types import DiscountLike

MOST_BYTES = 500e6
"""The memory for states while listing. Goofspiel with five cards just fits."""

STATE_BYTES = 2_000
PYTHON_STATE_BYTES = 10_000
HISTORY_ENTRY_BYTES = 32
"""Roughly what a state costs to hold, and what each action in its history adds."""

PYTHON_SLOWNESS = 20
"""How many moves of a C++ game take as long as one of a Python game, which is deep-copied."""

OUTCOMES_PER_CELL = 3
"""The chance outcomes that are allowed, on average, in a game with the most cells."""

SCOUT_AFTER = 0.05
"""The share of a limit at which to look ahead. Smaller games are listed sooner than scouted."""

SCOUT_TRIES = 2
"""Joint actions tried in each state: the fewest with which a search spreads."""

SCOUT_WIDTH = 64
"""The states of a tree that are tried at each depth."""


@dataclass
class Size:
    """The work of listing a game, counted so that every machine decides alike."""

    most_cells: float
    in_python: bool
    cells: float = 0
    memory: float = 0

    def add_state(self, node: Node, copies: float = 1) -> float:
        """Returns the share of the limits that is used."""
        fixed = PYTHON_STATE_BYTES if self.in_python else STATE_BYTES
        growing = len(node.position) + HISTORY_ENTRY_BYTES * len(node.position.history)
        self.memory += copies * (fixed + growing)
        self.cells += copies * cell_count(node)
        share = max(self.cells / self.most_cells, self.memory / MOST_BYTES)
        if share > 1:
            raise _too_large()
        return share


def _too_large() -> TooLargeError:
    return TooLargeError("This OpenSpiel game is too large to list.")


def cell_count(node: Node) -> int:
    return math.prod(map(len, node.legal))


class Lister(Driver):
    """A driver that counts its work, and raises `TooLargeError` once the game looks too large.

    Args:
        scout_naming: The naming by which to judge the size, if a finer one may have to follow.
    """

    def __init__(
        self,
        game: SpielGame,
        naming: Naming,
        horizon: int | None,
        most_cells: int,
        scout_naming: Naming,
    ) -> None:
        super().__init__(game, naming)
        self.horizon = horizon
        in_python = is_written_in_python(game)
        self.size = Size(most_cells / PYTHON_SLOWNESS if in_python else most_cells, in_python)
        self.outcomes_left = OUTCOMES_PER_CELL * self.size.most_cells
        self.scout: Driver | None = Driver(game, scout_naming)

    def table(self, discount: DiscountLike | None) -> TabularGame:
        return TabularGame.from_outcomes(
            self.outcomes, horizon=self.horizon, discount=discount, **self.outline()
        )

    def _add(self, name: str, state: SpielState, before: Position | None = None) -> Position:
        if before is not None and before.moves + 1 == self.horizon:
            return Position(name)  # Listing is breadth first, so play never moves from here.
        position = super()._add(name, state, before)
        share_used = self.size.add_state(self.nodes[position])
        if self.scout is not None and share_used > SCOUT_AFTER:
            look_ahead = estimate_tree if self.namer.naming is Naming.HISTORY else count_some_states
            look_ahead(self.scout, self.horizon, Size(self.size.most_cells, self.size.in_python))
            self.scout = None
        return position

    def _chance_outcomes(self, node: Node, state: SpielState, chance: float) -> list[Outcome]:
        outcomes = Driver._chance_outcomes(self, node, state, chance)
        self.outcomes_left -= len(outcomes)
        if self.outcomes_left < 0:
            raise _too_large()
        return outcomes


def count_some_states(driver: Driver, horizon: int | None, size: Size) -> None:
    """Add to `size` the states that a few moves from each one reach: a lower bound."""
    rng = np.random.default_rng(0)
    seen = set(driver.starts)
    waiting = deque(driver.starts)
    while waiting and waiting[0].moves + 1 != horizon:
        for successor in _some_successors(driver, waiting.popleft(), rng):
            if successor not in seen:
                size.add_state(driver.node(successor))
                seen.add(successor)
                waiting.append(successor)


def estimate_tree(driver: Driver, horizon: int | None, size: Size) -> None:
    """Add to `size` an unbiased estimate of a tree, from a sample of the states at each step."""
    rng = np.random.default_rng(0)
    layer: dict[Position, float] = dict.fromkeys(driver.starts, 1)
    while layer:
        following: dict[Position, float] = defaultdict(float)
        for position, copies in _sample(layer, rng).items():
            node = driver.node(position)
            size.add_state(node, copies)
            if position.moves + 1 != horizon:
                for successor in _some_successors(driver, position, rng):
                    following[successor] += copies * cell_count(node) / SCOUT_TRIES
        layer = following


def _some_successors(
    driver: Driver, position: Position, rng: np.random.Generator
) -> Iterator[Position]:
    for _ in range(SCOUT_TRIES):
        actions = driver.node(position).random_actions(rng)
        for _, successor, _ in driver.outcomes(0, position, actions):
            if successor is not None:
                yield successor


def _sample(layer: dict[Position, float], rng: np.random.Generator) -> dict[Position, float]:
    """At most `SCOUT_WIDTH` states, each of which also stands for some that were left out."""
    if len(layer) <= SCOUT_WIDTH:
        return layer
    positions = list(layer)
    kept = [positions[k] for k in rng.choice(len(layer), SCOUT_WIDTH, replace=False)]
    return {position: layer[position] * len(layer) / SCOUT_WIDTH for position in kept}


def longest_play(game: TabularGame) -> float:
    """The most moves that a play can have; infinite if a state can come again."""
    table = game.tables[0]
    alive = np.ones(len(game.states), bool)
    owners = np.repeat(np.arange(len(alive)), np.diff(table.row_start[table.cell_start]))
    moves = 1
    while (going_on := np.bincount(owners, alive[table.successors], len(alive)) > 0).any():
        if np.array_equal(going_on, alive):
            return math.inf
        alive = going_on
        moves += 1
    return moves
