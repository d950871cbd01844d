"""Read a game from a table with one row for each state and joint action."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import GameError
from markovgames.io.tables import cells
from markovgames.io.tables.game_columns import DISCOUNT, refuse_stray_discount, refuse_unread
from markovgames.io.tables.moves import read_moves, total_of
from markovgames.io.tables.reach import first_uncovered
from markovgames.io.tables.sample_columns import estimated_game, read_samples
from markovgames.io.tables.sheet import SHOWN, Sheet, key_of
from markovgames.io.tables.twins import refuse_misspelt_states, refuse_twin_states
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.illegal import PARTLY_MARKED, legal_slots
from markovgames.model.labels import Labels
from markovgames.model.rounding import Scaled, scaled
from markovgames.model.rows import Rows, taken
from markovgames.model.space import Layout, Space, offsets
from markovgames.model.table import MAY_END, Table, checked_rewards, stored_rows
from markovgames.model.tabular import TabularGame


class _Body(NamedTuple):
    """The rows of legal moves."""

    space: Space
    states: np.ndarray  # (n,)
    slots: np.ndarray  # (n, m)
    rewards: np.ndarray  # (n, m)


def game_from_sheet(
    sheet: Sheet, horizon: int | None, discount: Any, start: Any, may_end: bool
) -> TabularGame:
    """The arguments take the place of what the table says."""
    _refuse_log(sheet)
    state_column = sheet.required("state")
    acts = sheet.prefixed("a_")
    pays = _reward_columns(sheet, acts)
    others = [sheet.column("horizon"), sheet.column("to_state")]
    sheet.drop_empty_rows([state_column, *acts.values(), *pays, *others])
    _refuse_totals(sheet, state_column, acts)
    _refuse_subtotals(sheet, [state_column, *acts.values()], pays)
    own_horizon = _horizon(sheet)
    own_discount = _without_delta(sheet, state_column, acts, pays)
    space, states, slots = _space(sheet, state_column, acts)
    own_start = _start(sheet, states)
    body = _legal_moves(sheet, pays, space, states, slots)
    moves, sums = read_moves(sheet, space.states, may_end)
    steps = sheet.whole_numbers(sheet.column("step"), limits.MAX_HORIZON - 1)
    choices = np.column_stack([steps, body.space.layout.slot_action[body.slots]])
    for refuse in (refuse_twin_states, refuse_misspelt_states):
        refuse(sheet, state_column, space.states, body.states, choices, moves, own_start)
    samples = read_samples(sheet, space.players, moves)
    refuse_unread(sheet, space.states)

    by_step = bool(steps.min() >= 0)
    if by_step and horizon is not None and own_horizon not in (None, horizon):
        raise GameError(
            f"{sheet.name} was listed step by step for its own horizon of {own_horizon}, and says "
            f"nothing of a game with horizon {horizon}. Leave out `horizon`, or build it anew."
        )
    horizon = own_horizon if horizon is None else horizon
    length = _length(sheet, steps, horizon)
    if horizon is None and steps.max() >= 0:
        horizon = length
    discount = own_discount if discount is None else discount
    if discount is None:
        refuse_stray_discount(sheet)
    rows = _row_of_each_cell(sheet, body, length, steps)
    short = np.zeros(len(sheet), bool)
    short[sums.missed[sums.totals < 1]] = not may_end
    if Game(space, horizon or limits.MAX_HORIZON, discount, None).duration.has_a_future:
        _refuse_short(sheet, short, rows[: max(length - 1, 1)], sums)
    sheet.check()
    if horizon is None and discount is None:
        raise GameError(
            f"{sheet.name} does not say how long play lasts. Give a horizon or a discount, "
            "or add a row with the state `delta` and each player's discount in the `u_` columns."
        )

    known = rows[:, body.space.cell_start[:-1]] >= 0
    game = TabularGame.from_tables(
        body.space,
        [_table(body, t, own, moves) for t, own in enumerate(rows)],
        horizon=horizon,
        discount=discount,
        start=own_start if start is None else start,
        known=None if known.all() else known,
        stationary=bool(steps.max() < 0),
        short_rows={t: np.flatnonzero(short[own] & (own >= 0)) for t, own in enumerate(rows)},
    )
    _require_covered(sheet, game, known)
    return game if samples is None else estimated_game(sheet, game, rows, samples)


def _refuse_log(sheet: Sheet) -> None:
    has_moves = sheet.column("to_state") is not None or sheet.prefixed("phi_")
    if not has_moves and sheet.column("next_state") is not None:
        raise GameError(
            f"{sheet.name} has a column `next_state`, as a log does. Read recorded play with "
            "`from_log`. In a game table, call that column `to_state`."
        )


def _refuse_short(sheet: Sheet, short: np.ndarray, followed: np.ndarray, sums: Scaled) -> None:
    """Refuse the `short` rows that are among those `followed` by another step."""
    rows = followed[followed >= 0]

    def why(row: int) -> str:
        return (
            f"the probabilities add up to {total_of(sums, row):.12g}. Correct them or, if play "
            f"ends with the rest, give that to a blank label or {MAY_END}."
        )

    sheet.fault(rows[short[rows]], sheet.column("to_state"), why)


def _require_covered(sheet: Sheet, game: TabularGame, known: np.ndarray) -> None:
    if uncovered := first_uncovered(game, known):
        t, missed = uncovered
        places = [game.space.place(t, s) for s in missed[:SHOWN]]
        lines = [f"no rows for {x}, which play can reach. Steps count from 0." for x in places]
        sheet.lacks(lines, len(missed))
        sheet.check()


def _reward_columns(sheet: Sheet, acts: dict[str, int]) -> list[int]:
    """The `u_` column of each player, matched by name."""
    pays = sheet.prefixed("u_")
    folded = {key_of(name): column for name, column in pays.items()}
    columns = [pays.get(name, folded.get(key_of(name), -1)) for name in acts]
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


def _refuse_subtotals(sheet: Sheet, columns: list[int], pays: list[int]) -> None:
    """A row that is called a total, leads nowhere and adds up the rows above it is no move."""
    why = "this looks like a sum of the rows above. Remove it, or put the label in double quotes."
    for column in columns:
        codes, texts = sheet.texts(column)
        rows = np.flatnonzero(np.array([bool(cells.SUBTOTAL.fullmatch(x)) for x in texts])[codes])
        rows = rows[sheet.blank(sheet.column("to_state"), rows)]
        if not len(rows):
            continue
        rewards = np.stack([sheet.parsed(pay) for pay in pays], axis=1)
        for first, row in zip([0, *(rows + 1)], rows, strict=False):
            sums = rewards[first:row][::-1].cumsum(axis=0)
            if rewards[row].any() and np.isclose(sums, rewards[row]).all(axis=1).any():
                sheet.fault(np.array([row]), column, lambda _: why)


def _horizon(sheet: Sheet) -> int | None:
    column = sheet.column("horizon")
    given = sheet.whole_numbers(column, limits.MAX_HORIZON, least=1)
    first = int(given[(given > 0).argmax()])
    sheet.fault((given > 0) & (given != first), column, lambda _: f"an earlier row has {first}.")
    return first if first > 0 else None


def _without_delta(
    sheet: Sheet, column: int, acts: dict[str, int], pays: list[int]
) -> np.ndarray | None:
    """Take the discounts' row out of the sheet, and return them."""
    codes, texts = sheet.texts(column)
    rows = np.flatnonzero(np.array([_names_discounts(sheet, text) for text in texts])[codes])
    idle = np.all([sheet.blank(act, rows) for act in acts.values()], axis=0)
    rows = rows[idle | (texts[codes[rows]] == "delta")]
    if not len(rows):
        return None
    sheet.fault(rows[1:], column, lambda _: 'a second `delta` row. Write a state as "delta".')
    first = rows[:1]
    has_actions = not all(sheet.blank(act, first)[0] for act in acts.values())
    if has_actions and not sheet.blank(sheet.column("to_state"), first)[0]:
        why = 'the `delta` row holds the discounts, and no move. Write a state as "delta".'
        sheet.fault(first, column, lambda _: why)
    discounts = np.array([sheet.parsed(pay, first)[0] for pay in pays])
    for pay, discount in zip(pays, discounts, strict=True):
        if not 0 <= discount <= 1:
            sheet.fault(first, pay, lambda _: "a discount must be a number from 0 to 1.")
    others = np.delete(np.arange(len(sheet)), rows)
    if not len(others):
        raise GameError(f"{sheet.name} has no rows but `delta`.")
    sheet.keep(others)
    return np.clip(np.nan_to_num(discounts), 0, 1)  # Any that this changes is already a fault.


def _names_discounts(sheet: Sheet, state: str) -> bool:
    """`delta` does, and so does `discount` or `gamma` if no move leads to such a state."""
    word = state.casefold()
    if not word.startswith(("discount", "gamma")) or not DISCOUNT.fullmatch(key_of(word)):
        return word == "delta"
    successors = [*sheet.texts(sheet.column("to_state"))[1], *sheet.prefixed("phi_")]
    return not any(word in text.casefold() for text in successors)


def _space(sheet: Sheet, column: int, acts: dict[str, int]) -> tuple[Space, np.ndarray, np.ndarray]:
    """The space, and each row's state (n,) and slots (n, m)."""
    players = Labels.of(list(acts), "player", limits.MAX_PLAYERS)
    states, names = sheet.labels(column)
    sheet.fault(sheet.blank(column), column, lambda _: "the state is blank. Fill in every row.")
    orders = sheet.prefixed("order_")
    own = [_actions(sheet, k, orders.get(name)) for name, k in acts.items()]
    actions = tuple(labels for _, labels in own)
    owners = states[:, None] * len(acts) + np.arange(len(acts))
    width = max(map(len, actions))
    keys = owners * width + np.stack([codes for codes, _ in own], axis=1)
    slots, slot_of_row = np.unique(keys, return_inverse=True)
    slot_start = offsets(np.bincount(slots // width))
    layout = Layout(len(acts), slot_start, (slots % width).astype(np.int32))
    space = Space(players, Labels.of(names, "state", limits.MAX_STATES), actions, layout)
    return space, states, slot_of_row.reshape(keys.shape)


def _legal_moves(
    sheet: Sheet, pays: list[int], space: Space, states: np.ndarray, slots: np.ndarray
) -> _Body:
    """Read the rewards, and take the rows of actions that -inf marks out of the sheet."""
    rewards = np.stack([sheet.parsed(column) for column in pays], axis=1)
    if (rewards == -np.inf).any():
        legal = legal_slots(space, slots, [rewards])
        space = space.restricted(legal)
        rows = np.flatnonzero(legal[slots].all(axis=1))
        if not len(rows):
            raise GameError(f"Every row of {sheet.name} has an action that -inf marks as illegal.")
        sheet.keep(rows)
        states = states[rows]
        slots = offsets(legal)[slots[rows]]
        rewards = rewards[rows]
    for column, own in zip(pays, rewards.T, strict=True):
        marked_illegal = own == -np.inf
        sheet.fault(
            marked_illegal, column, lambda _: f"this action is legal in other rows. {PARTLY_MARKED}"
        )
        own[marked_illegal] = 0
        sheet.finite(column, own)
    return _Body(space, states, slots, rewards)


def _actions(sheet: Sheet, column: int, order_column: int | None) -> tuple[np.ndarray, Labels]:
    codes, names = sheet.labels(column)
    if order_column is not None:
        places = np.zeros(len(names))
        places[codes] = sheet.numbers(order_column, blank=np.inf)
        order = np.argsort(places, kind="stable")
        codes = np.argsort(order)[codes]
        names = [names[k] for k in order]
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
    if not len(scaled(np.array([0, len(weights)]), np.clip(weights, 0, 2)).missed):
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


def _row_of_each_cell(sheet: Sheet, body: _Body, length: int, steps: np.ndarray) -> np.ndarray:
    """(length, cells), with -1 throughout a pair of step and state that has no rows."""
    space = body.space
    states = body.states
    ranks = body.slots - space.first_slots[states]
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
    cell = space.cell_start[states] + local
    count = int(space.cell_start[-1])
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


def _table(body: _Body, t: int, rows: np.ndarray, moves: Rows) -> Table:
    """One step. A cell with no row pays nothing, and ends the play."""
    listed = rows >= 0
    start, successors, probabilities = taken(moves, rows[listed])
    paid = checked_rewards(body.space, t, body.rewards[rows] * listed[:, None])
    onward = stored_rows(body.space, t, (start[offsets(listed)], successors, probabilities))
    return Table(body.space.cell_start, paid, *onward)
