"""Read a game from a table with one row for each state and joint action."""

import itertools
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.io import cells
from markovgames.io.moves import read_moves, taken
from markovgames.io.reach import first_uncovered
from markovgames.io.sheet import SHOWN, Sheet
from markovgames.model import limits
from markovgames.model.labels import Labels
from markovgames.model.space import Layout, Space, offsets
from markovgames.model.table import Rows, Table, checked_rewards, checked_rows
from markovgames.model.tabular import TabularGame


def game_from_sheet(sheet: Sheet, horizon: int | None, discount: Any, start: Any) -> TabularGame:
    """The arguments take the place of what the table says."""
    state_column, acts = sheet.required("state"), sheet.prefixed("a_")
    pays = _reward_columns(sheet, acts)
    sheet.drop_empty_rows([state_column, *acts.values(), *pays, sheet.column("horizon")])
    _refuse_totals(sheet, state_column, acts)
    own_horizon = _horizon(sheet)
    rewards = np.stack([sheet.numbers(column) for column in pays], axis=1)
    own_discount, rewards = _without_delta(sheet, state_column, acts, pays, rewards)
    space, states, ranks = _space(sheet, state_column, acts)
    moves, own_start = read_moves(sheet, space.states), _start(sheet, states)
    steps = sheet.whole_numbers(sheet.column("step"), limits.MAX_HORIZON - 1)
    horizon = own_horizon if horizon is None else horizon
    length = _length(sheet, steps, horizon)
    rows = _row_of_each_cell(sheet, space, length, steps, states, ranks)
    sheet.check()
    discount = own_discount if discount is None else discount
    if horizon is None and steps.max() >= 0:
        horizon = length
    if horizon is None and discount is None:
        raise GameError(
            f"{sheet.name} does not say how long play lasts. Give a horizon or a discount, "
            "or add a row with the state `delta` and each player's discount in the `u_` columns."
        )
    tables = [_table(space, t, own, rewards, moves) for t, own in enumerate(rows)]
    start = own_start if start is None else start
    game = TabularGame.from_tables(space, tables, horizon=horizon, discount=discount, start=start)
    known = rows[:, space.cell_start[:-1]] >= 0
    if uncovered := first_uncovered(game, known):
        t, missed = uncovered
        lines = [f"no rows for {space.place(t, s)}, which play can reach." for s in missed[:SHOWN]]
        sheet.lacks([f"{line} Steps count from 0." for line in lines], len(missed))
        sheet.check()
    game.known = None if known.all() else known
    return game


def _reward_columns(sheet: Sheet, acts: dict[str, int]) -> list[int]:
    """The `u_` column of each player, matched by name."""
    pays = sheet.prefixed("u_")
    folded = {name.casefold(): column for name, column in pays.items()}
    columns = [pays.get(name, folded.get(name.casefold(), -1)) for name in acts]
    if not acts or sorted(columns) != sorted(pays.values()):
        raise GameError(
            f"{sheet.name} needs a column `a_<player>` and a column `u_<player>` for each player. "
            f"It has actions for {list(acts)} and rewards for {list(pays)}."
        )
    return columns


def _refuse_totals(sheet: Sheet, column: int, acts: dict[str, int]) -> None:
    last = len(sheet) - 1
    name = sheet.cell(last, column)
    if name.casefold() in cells.TOTALS and not any(sheet.cell(last, k) for k in acts.values()):
        why = f'this looks like a row of totals. Remove it, or write the state as "{name}".'
        sheet.fault(np.array([last]), column, lambda _: why)


def _horizon(sheet: Sheet) -> int | None:
    column = sheet.column("horizon")
    given = sheet.whole_numbers(column, limits.MAX_HORIZON, least=1)
    first = int(given[(given > 0).argmax()])
    sheet.fault((given > 0) & (given != first), column, lambda _: f"an earlier row has {first}.")
    return first if first > 0 else None


def _without_delta(
    sheet: Sheet, column: int, acts: dict[str, int], pays: list[int], rewards: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Take the discounts' row out of the sheet. Returns them, and the other rows' rewards."""
    codes, texts = sheet.texts(column)
    rows = np.flatnonzero(np.array([text.casefold() == "delta" for text in texts])[codes])
    idle = np.all([sheet.blank(act, rows) for act in acts.values()], axis=0)
    rows = rows[idle | (texts[codes[rows]] == "delta")]
    if not len(rows):
        return None, rewards
    sheet.fault(rows[1:], column, lambda _: 'a second `delta` row. Write a state as "delta".')
    for pay, discount in zip(pays, rewards[rows[0]], strict=True):
        if discount < 0 or discount > 1:
            sheet.fault(rows[:1], pay, lambda _: "a discount must be from 0 to 1.")
    others = np.delete(np.arange(len(sheet)), rows)
    if not len(others):
        raise GameError(f"{sheet.name} has no rows but `delta`.")
    sheet.keep(others)
    return rewards[rows[0]], rewards[others]


def _space(sheet: Sheet, column: int, acts: dict[str, int]) -> tuple[Space, np.ndarray, np.ndarray]:
    """The space, and each row's state (n,) and ranks (n, m)."""
    players = Labels.of(list(acts), "player", limits.MAX_PLAYERS)
    states, names = sheet.labels(column)
    sheet.fault(sheet.blank(column), column, lambda _: "the state is blank. Fill in every row.")
    orders = sheet.prefixed("order_")
    own = [_actions(sheet, k, orders.get(name)) for name, k in acts.items()]
    actions = tuple(labels for _, labels in own)
    owners, width = states[:, None] * len(acts) + np.arange(len(acts)), max(map(len, actions))
    keys = owners * width + np.stack([codes for codes, _ in own], axis=1)
    slots, slot_of_row = np.unique(keys, return_inverse=True)
    slot_start = offsets(np.bincount(slots // width))
    layout = Layout(len(acts), slot_start, (slots % width).astype(np.int32))
    space = Space(players, Labels.of(names, "state", limits.MAX_STATES), actions, layout)
    return space, states, slot_of_row.reshape(keys.shape) - slot_start[owners]


def _actions(sheet: Sheet, column: int, order_column: int | None) -> tuple[np.ndarray, Labels]:
    codes, names = sheet.labels(column)
    if order_column is not None:
        places = np.zeros(len(names))
        places[codes] = sheet.numbers(order_column, blank=np.inf)
        order = np.argsort(places, kind="stable")
        codes, names = np.argsort(order)[codes], [names[k] for k in order]
    return codes, Labels.of(names, "action", limits.MAX_ACTIONS)


def _start(sheet: Sheet, states: np.ndarray) -> np.ndarray | None:
    column = sheet.column("start_probability")
    given = sheet.numbers(column, blank=np.nan)
    filled = ~np.isnan(given)
    if not filled.any():
        return None
    weights = np.zeros(states.max() + 1)
    weights[states[filled]] = given[filled]
    differs = filled & (given != weights[states])
    sheet.fault(differs, column, lambda _: "a later row of this state has another number.")
    sheet.fault((given < 0) | (given > 1), column, lambda _: "it must be from 0 to 1.")
    if cells.rounded_to_one(np.array([0, len(weights)]), np.clip(weights, 0, 2), 2)[0]:
        return weights / (weights.sum() or 1)
    sheet.lacks([f"column start_probability adds up to {weights.sum():g} over states, not 1."], 1)
    return None


def _length(sheet: Sheet, steps: np.ndarray, horizon: int | None) -> int:
    """How many tables the game has."""
    if steps.max() < 0 or horizon is None:
        return max(int(steps.max()) + 1, 1)
    length = limits.whole_number(horizon, "The horizon", limits.MAX_HORIZON)
    why = f"steps count from 0, and the horizon is {length}."
    sheet.fault(steps >= length, sheet.column("step"), lambda _: why)
    return max(length, int(steps.max()) + 1)


def _row_of_each_cell(
    sheet: Sheet,
    space: Space,
    length: int,
    steps: np.ndarray,
    states: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """(length, cells), with -1 throughout a pair of step and state that has no rows."""
    if space.cell_counts.sum() > 100 * len(sheet) + 1e6:
        s = int(space.cell_counts.argmax())
        line = f"state {space.states[s]!r} has actions that make {space.cell_counts[s]:,.0f}"
        sheet.lacks([f"{line} joint actions, but only {(states == s).sum():,} rows."], 1)
        sheet.check()
    size = length * (space.cell_counts.sum() * 8 * (len(space.players) + 6) + 1000)
    limits.require_memory(size, f"{length:,} steps of {sheet.name}")
    local = np.zeros(len(states), np.int64)
    for counts, own in zip(space.counts.T, ranks.T, strict=True):
        local = local * counts[states] + own
    cell, count = space.cell_start[states] + local, int(space.cell_start[-1])
    # Rows with a blank step go in an extra last layer, which then fills the gaps in the others.
    rows = np.full((length + 1, count), -1)
    _, earliest = np.unique(steps * count + cell, return_index=True)
    rows[steps[earliest], cell[earliest]] = earliest
    first = rows[steps, cell]

    def repeats(row: int) -> str:
        place = space.place(None if steps[row] < 0 else steps[row], states[row], ranks[row])
        return f"it repeats row {sheet.rows[first[row]]} ({place.removeprefix('every step, ')})."

    sheet.fault(first != np.arange(len(cell)), None, repeats)
    rows = np.where(rows[:-1] >= 0, rows[:-1], rows[-1])
    listed = np.maximum.reduceat(rows, space.cell_start[:-1], axis=1) >= 0
    missing = np.argwhere((rows < 0) & np.repeat(listed, np.diff(space.cell_start), axis=1))
    places = (space.cell_place(t if steps.max() >= 0 else None, c) for t, c in missing)
    lines = [
        f"missing: no row for {x.removeprefix('every step, ')}."
        for x in itertools.islice(places, SHOWN // 2)
    ]
    sheet.lacks(lines, len(missing))
    return rows


def _table(space: Space, t: int, rows: np.ndarray, rewards: np.ndarray, moves: Rows) -> Table:
    """One step. A cell with no row pays nothing, and ends the play."""
    listed = rows >= 0
    start, successors, chances = taken(moves, rows[listed])
    paid = checked_rewards(space, t, rewards[rows] * listed[:, None])
    onward = checked_rows(space, t, (start[offsets(listed)], successors, chances))
    return Table(space.cell_start, paid, *onward)
