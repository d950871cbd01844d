"""The rows of a policy table, as positions in a game."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io.tables.policy_columns import action_columns, require_known_columns
from markovgames.io.tables.positions import positions_in
from markovgames.io.tables.sheet import Sheet
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.labels import Labels, TypedLabels
from markovgames.model.space import Layout, Space, offsets

MOST_PROBABILITY = 1 + 1e-5
"""A probability or a weight may pass 1 by a rounding error. Chosen by judgement."""


@dataclass(frozen=True)
class PolicyRows:
    """One entry for each row of the sheet. A blank is -1."""

    space: Space
    step: np.ndarray
    state: np.ndarray
    component: np.ndarray
    weight: np.ndarray
    player: np.ndarray  # -1 in the row of a joint action
    choice: np.ndarray  # a slot, or the cell of a joint action; -1 if illegal, and never played
    probability: np.ndarray


def read_rows(sheet: Sheet, game: Game) -> PolicyRows:
    state_column = sheet.required("state")
    joint = action_columns(sheet, game)
    player_column = sheet.column("player") if joint else sheet.required("player")
    probability_column = sheet.column("probability")
    choice_columns = sheet.column("action"), *joint.values()
    require_known_columns(sheet, game)
    sheet.drop_empty_rows([state_column, player_column, probability_column, *choice_columns])
    _require_same_horizon(sheet, game)
    step = sheet.whole_numbers(
        sheet.column("step"), game.duration.horizon_or(limits.MAX_HORIZON) - 1
    )
    probability = sheet.numbers(probability_column, blank=1 if probability_column is None else None)
    weight = sheet.numbers(sheet.column("weight"), blank=np.nan)
    for name, given in (("probability", probability), ("weight", weight)):
        outside = (given < 0) | (given > MOST_PROBABILITY)
        sheet.fault(outside, sheet.column(name), lambda _: "it must be from 0 to 1.")
    states = _typed_states(sheet, state_column) if game.discovers_states else game.states
    state = _positions(sheet, state_column, states, np.ones(len(sheet), bool))
    own = ~sheet.blank(player_column) | (not joint)
    player = np.where(own, _positions(sheet, player_column, game.players, own), -1)
    _fault_mixed_forms(sheet, joint, own)
    row, who, action = _choices(sheet, game, joint, player, ~own)
    sheet.check()
    space = game.space
    if game.discovers_states:
        space = _space_of(game, states, state[row], who, action)
    slot = _slots(space, state[row], who, action)
    illegal = (slot < 0) & (probability[row] > 0)
    culprit = np.zeros(len(sheet), np.int64)
    culprit[row[illegal]] = np.flatnonzero(illegal)

    def why(k: int) -> str:
        i = who[culprit[k]]
        a = action[culprit[k]]
        name = space.players[i]
        label = space.actions[i][a]
        return f"player {name!r} may not play {label!r} in state {space.states[state[k]]!r}."

    sheet.fault(row[illegal], None, why)
    sheet.check()
    column = sheet.column("component")
    component = np.where(sheet.blank(column) | ~own, -1, sheet.labels(column)[0])
    choice = _row_choices(space, state, own, row, who, slot)
    rows = PolicyRows(space, step, state, component, weight, player, choice, probability)
    _fault_repeats(sheet, rows)
    sheet.check()
    return rows


def states_horizon(sheet: Sheet) -> bool:
    """Whether the table says which horizon it is for."""
    return not sheet.blank(sheet.column("horizon")).all()


def _require_same_horizon(sheet: Sheet, game: Game) -> None:
    stated = sheet.whole_numbers(sheet.column("horizon"), limits.MAX_HORIZON, least=1)
    others = stated[(stated > 0) & (stated != game.horizon)]
    if not game.duration.is_endless and len(others):
        raise GameError(
            f"{sheet.name} is for a horizon of {others[0]}, but the game has {game.horizon}."
        )


def _fault_mixed_forms(sheet: Sheet, joint: dict[int, int], own: np.ndarray) -> None:
    """A cell that belongs to the other form of row would be ignored."""
    for column in joint.values():
        sheet.fault(
            own & ~sheet.blank(column),
            column,
            lambda _: "a row with a `player` has its action under `action`. Empty one of the two.",
        )
    for name in ("action", "component", "weight"):
        sheet.fault(
            ~own & ~sheet.blank(sheet.column(name)),
            sheet.column(name),
            lambda _: "this needs a `player`. A joint action has only its `probability`.",
        )


def _fault_repeats(sheet: Sheet, rows: PolicyRows) -> None:
    """Two halves for one action are more likely a slip for another action than a sum."""
    names = "step", "state", "component", "player", "choice"
    keys = pd.DataFrame({name: getattr(rows, name) for name in names}, copy=False)
    sheet.fault(
        keys.duplicated().to_numpy() & (rows.choice >= 0),
        None,
        lambda _: "an earlier row has the same step, state and action. Keep one of them.",
    )


def _typed_states(sheet: Sheet, column: int) -> Labels:
    return TypedLabels([label for label in sheet.labels(column)[1] if label] or [" "], "state")


def _positions(sheet: Sheet, column: int | None, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """The position of each row's label. Where `rows` is set, an unknown label is a fault."""
    codes, texts = sheet.labels(column)
    found = positions_in(texts, labels)[codes]
    if labels.kind == "player" and len(labels) == 1 and texts == ["0"]:
        found[:] = 0  # A log with a plain `action` does not know the only player's name.
    sheet.fault(
        rows & (found < 0),
        column,
        lambda k: f"unknown {labels.kind} {texts[codes[k]]!r}. The {labels.kind}s are {labels}.",
    )
    return found


def _choices(
    sheet: Sheet, game: Game, joint: dict[int, int], player: np.ndarray, is_joint: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the player and the action of every action that the sheet names, by player."""
    found = []
    for i, labels in enumerate(game.actions):
        action = np.full(len(sheet), -1)
        if (mine := player == i).any():
            action[mine] = _positions(sheet, sheet.required("action"), labels, mine)[mine]
        if is_joint.any():
            if i not in joint:
                raise GameError(
                    f"{sheet.name} says nothing for player {game.players[i]!r}: "
                    f"add a column a_{game.players.text(i)}."
                )
            action[is_joint] = _positions(sheet, joint[i], labels, is_joint)[is_joint]
        rows = np.flatnonzero(action >= 0)
        found.append((rows, np.full(len(rows), i), action[rows]))
    row, who, action = map(np.concatenate, zip(*found, strict=True))
    return row, who, action


def _space_of(
    game: Game, states: Labels, state: np.ndarray, who: np.ndarray, action: np.ndarray
) -> Space:
    """The space of a table's own states, for a game whose states are found by playing."""
    outline = game.space
    if getattr(game, "legal", None) is None:
        return Space.of(states, outline.actions, outline.players)
    # `legal` cannot be asked about a text, so only the actions that the table names are sure.
    players = len(outline.players)
    width = max(outline.shape)
    owners = state * players + who
    silent = np.setdiff1d(np.arange(len(states) * players), owners)  # Reported with its step.
    slots = np.union1d(owners * width + action, silent * width)
    layout = Layout(players, offsets(np.bincount(slots // width)), (slots % width).astype(np.int32))
    return replace(outline, states=states, layout=layout)


def _slots(space: Space, state: np.ndarray, who: np.ndarray, action: np.ndarray) -> np.ndarray:
    """The slot of each action, or -1 if it is not legal."""
    width = max(space.shape)
    counts = space.counts.ravel()
    keys = np.repeat(np.arange(len(counts)), counts) * width + space.layout.slot_action
    wanted = (state * len(space.players) + who) * width + action
    slots = np.minimum(np.searchsorted(keys, wanted), space.slots - 1)
    return np.where(keys[slots] == wanted, slots, -1)


def _row_choices(
    space: Space,
    state: np.ndarray,
    own: np.ndarray,
    row: np.ndarray,
    who: np.ndarray,
    slot: np.ndarray,
) -> np.ndarray:
    choice = np.zeros(len(state), np.int64)
    players = len(space.players)
    if not own.all():
        limits.whole_number(space.most_cells, "The number of joint actions in a state", 2**62)
        for i in range(players):
            rows = row[who == i]
            slots = slot[who == i]
            ranks = slots - space.layout.slot_start[state[rows] * players + i]
            choice[rows] = choice[rows] * space.counts[state[rows], i] + ranks
    choice[row[own[row]]] = slot[own[row]]
    choice[row[slot < 0]] = -1
    return choice
