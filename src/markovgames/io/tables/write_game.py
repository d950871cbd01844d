"""Write a game as a table that `game_table` reads back."""

from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.io.tables import cells
from markovgames.io.tables.moves import written_moves
from markovgames.io.tables.sample_columns import written_samples
from markovgames.io.tables.twins import near_twins, twins_among
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.rows import stacked, taken
from markovgames.model.tabular import TabularGame

EVERY_STEP = -1
"""It is written as a blank, which stands for each step that has no rows of its own."""


def game_to_frame(game: Game) -> pd.DataFrame:
    """A known or estimated model as a game table, with its discounts, horizon and start."""
    model = require_game(game).tabular()
    space = model.space
    by_step = not model.stationary or model.known is not None
    steps = _steps(model) if by_step else np.array([EVERY_STEP])
    length = len(steps)
    size = sum(200.0 * len(model.table(t).successors) for t in range(length))
    size += length * space.cell_counts.sum() * (100 + 32 * len(space.players))
    limits.require_memory(size, "This game's table", "Save it as .npz.")
    states, actions = space.cells()
    known = np.ones((length, len(space.states)), bool) if model.known is None else model.known
    listed = [np.flatnonzero(known[min(t, len(known) - 1), states]) for t in range(length)]
    cell = np.concatenate(listed)
    players = cells.cells_of(space.players)
    names = _state_cells(model)
    columns: dict[str, Any] = {}
    if by_step:
        columns["step"] = np.repeat(steps, list(map(len, listed)))
    columns["state"] = names[states[cell]]
    for player, labels, own in zip(players, space.actions, actions[cell].T, strict=True):
        columns[f"a_{player}"] = _texts(labels)[own]
    rewards = np.concatenate([model.table(t).rewards[own] for t, own in enumerate(listed)])
    columns |= {f"u_{player}": own for player, own in zip(players, rewards.T, strict=True)}
    columns["to_state"] = _moves(model, listed, names)
    if isinstance(model, EstimatedGame):
        columns |= written_samples(model, length, players)
    columns |= _settings(model, states[cell])
    for player, own in zip(players, actions[cell].T, strict=True):
        if (np.diff(pd.unique(own)) < 0).any():  # First appearance would give another order.
            columns[f"order_{player}"] = own
    if model.duration.is_discounted:
        delta = {f"u_{x}": g for x, g in zip(players, model.discounts, strict=True)}
        columns = _with_first_row(columns, {"state": "delta", **delta})
    return pd.DataFrame({name: _counts_or(column) for name, column in columns.items()})


def _steps(game: TabularGame) -> np.ndarray:
    """The step of each block of rows."""
    steps = np.arange(game.duration.horizon_or(1))
    if not isinstance(game, EstimatedGame):
        return steps
    if game.duration.is_endless:
        raise GameError(
            "This model keeps its samples by step and has no horizon, which a table cannot say. "
            "Save it as .npz, or give it a horizon."
        )
    layers = game.counts.layers
    # Samples that serve all the later steps are listed once, so that they count once.
    return steps if len(steps) <= layers else np.append(steps[: layers - 1], EVERY_STEP)


def _texts(labels: Any) -> np.ndarray:
    """Each label's cell. Twins go in quotes, which say that neither is a typo."""
    texts = np.array(list(map(str, cells.cells_of(labels))), object)
    for group in [] if labels.numbered else twins_among(texts.tolist()):
        texts[group] = [cells.quoted(cells.label_of(text)) for text in texts[group]]
    return np.array([cells.quoted(x) if cells.SUBTOTAL.fullmatch(x) else x for x in texts], object)


def _state_cells(game: TabularGame) -> np.ndarray:
    names = _texts(game.states)
    one_row = np.flatnonzero(game.space.cell_counts == 1)
    suspects = [suspect for suspect, _ in near_twins(names.tolist(), one_row)]
    names[suspects] = [cells.quoted(name) for name in names[suspects]]
    reserved = ("delta", *cells.TOTALS)
    return np.array([cells.quoted(x) if x.casefold() in reserved else x for x in names], object)


def _moves(game: TabularGame, listed: list[np.ndarray], names: np.ndarray) -> np.ndarray:
    rows = stacked([taken(game.table(t)[2:], own) for t, own in enumerate(listed)])
    last = len(game.tables) - 1
    short = [np.isin(own, game.short_rows.get(min(t, last), [])) for t, own in enumerate(listed)]
    return written_moves(rows, names, np.concatenate(short))


def _settings(game: TabularGame, states: np.ndarray) -> dict[str, np.ndarray]:
    """The horizon, in the first row, and each start's probability, in its state's first row."""
    columns = {}
    if len(game.starts) < len(game.states) or np.ptp(game.start_weights):
        present, first = np.unique(states, return_index=True)
        probabilities = columns["start_probability"] = np.full(len(states), np.nan)
        probabilities[first[np.searchsorted(present, game.starts)]] = game.start_weights
    if not game.duration.is_endless:
        columns["horizon"] = np.where(np.arange(len(states)) == 0, game.duration.most_steps, -1)
    return columns


def _with_first_row(columns: dict[str, np.ndarray], row: dict[str, Any]) -> dict[str, np.ndarray]:
    blanks = {"O": "", "f": np.nan, "i": -1}
    return {
        name: np.insert(column, 0, row.get(name, blanks[column.dtype.kind]))
        for name, column in columns.items()
    }


def _counts_or(column: np.ndarray) -> Any:
    """Integer columns hold -1 for a blank."""
    has_blanks = column.dtype.kind == "i" and column.min() < 0
    return pd.arrays.IntegerArray(column, column < 0) if has_blanks else column
