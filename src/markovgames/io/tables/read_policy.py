"""Read a policy from a tidy table, which people can type."""

from dataclasses import replace

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io.files import AnyPath
from markovgames.io.tables.policy_rows import PolicyRows, read_rows, states_horizon
from markovgames.io.tables.reach import first_uncovered
from markovgames.io.tables.sheet import SHOWN, Sheet
from markovgames.io.tables.spreadsheets import read_sheet
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.rounding import rounded_to_one
from markovgames.model.space import Space, offsets, runs
from markovgames.model.tabular import TabularGame
from markovgames.policies.policy import Policy
from markovgames.policies.profiles import ROUNDING
from markovgames.policies.rules import Joint, Mixture, Rule
from markovgames.verbs.simulate import simulate

TRIAL_PLAYS = 30
"""The episodes that test whether play outlasts a table's last step. Chosen by judgement."""

MOST_LONGER_PLAYS = 2
"""Of the trial plays, how many may outlast a table: the learner that wrote it saw far more."""


def load_policy(path: AnyPath, game: Game) -> Policy:
    return _policy_of(read_sheet(path), require_game(game))


def policy_from_frame(frame: pd.DataFrame, game: Game) -> Policy:
    if not isinstance(frame, pd.DataFrame):
        raise GameError(f"Expected a DataFrame, not {type(frame).__name__}.")
    return _policy_of(read_sheet(frame), require_game(game))


def _policy_of(sheet: Sheet, game: Game) -> Policy:
    rows = read_rows(sheet, game)
    space = rows.space
    steps = _steps(rows, game)
    order = np.argsort(rows.step, kind="stable")
    listed, first = np.unique(rows.step[order], return_index=True)
    by_step = dict(zip(listed.tolist(), np.split(order, first[1:]), strict=True))
    limits.require_memory(8.0 * len(listed) * space.slots + steps * len(space.states), sheet.name)
    standing = by_step.get(-1, order[:0])
    made: dict[int, tuple[Rule, np.ndarray]] = {}
    sources = [t if t in by_step else -1 for t in range(steps)]
    for t in dict.fromkeys(sources):
        which = standing if t < 0 else _overriding(rows, by_step[t], standing)
        made[t] = _rule(sheet, rows, which, None if t < 0 else t)
        sheet.check()
    known = np.stack([made[t][1] for t in sources])
    has_otherwise = _has_otherwise(sheet)
    horizon = game.horizon if steps == game.horizon and steps > 1 else None
    rules = [made[t][0] for t in sources]
    partial = has_otherwise and (game.discovers_states or not known.all())
    policy = Policy(space, rules, None if known.all() else known, partial, horizon)
    if rows.step.min() >= 0 and not states_horizon(sheet):
        _require_long_enough(sheet, game, policy, int(rows.step.max()) + 1)
    if not has_otherwise:
        _require_covered(sheet, game, space, known)
    return policy


def _steps(rows: PolicyRows, game: Game) -> int:
    """How many rules the policy has. With no horizon, the last step listed repeats."""
    last = int(rows.step.max())
    has_blanks = bool(rows.step.min() < 0)
    listed = last + 1 + has_blanks
    return game.duration.horizon_or(listed) if last >= 0 else listed


def _require_long_enough(sheet: Sheet, game: Game, policy: Policy, listed: int) -> None:
    """A table whose steps stop while play goes on was made for a shorter game."""
    if listed < game.duration.horizon_or(0) and _goes_on(game, policy, listed):
        raise GameError(
            f"{sheet.name} is for a horizon of {listed}, but the game has {game.horizon}: it has "
            f"no rows for step {listed}. Rows with a blank `step` serve at all other steps. If no "
            f"more rows are needed, add a column `horizon` that says {game.horizon}."
        )


def _goes_on(game: Game, policy: Policy, steps: int) -> bool:
    """Whether play lasts for more than `steps` steps."""
    if isinstance(game, TabularGame):
        covered = np.arange(steps + 1) < steps
        every_state = np.broadcast_to(covered[:, None], (steps + 1, len(game.states)))
        return first_uncovered(game, every_state) is not None
    # Only playing can tell. A learnt policy has no rows after the step at which its plays ended.
    lenient = replace(policy, partial=True)
    moves = simulate(game, lenient, TRIAL_PLAYS, steps=steps, seed=0, workers=1)
    return moves.next_state[moves.step == steps - 1].notna().sum() > MOST_LONGER_PLAYS


def _overriding(rows: PolicyRows, own: np.ndarray, standing: np.ndarray) -> np.ndarray:
    """A step's own rows, and those with a blank step that they do not replace."""
    replaced = np.zeros(rows.space.counts.shape, bool)
    replaced[rows.state[own], rows.player[own]] = True
    shared = (rows.player[own] < 0) | (rows.component[own] >= 0)
    replaced[rows.state[own[shared]]] = True
    state = rows.state[standing]
    player = rows.player[standing]
    shared = (player < 0) | (rows.component[standing] >= 0)
    dropped = np.where(shared, replaced[state].any(axis=1), replaced[state, player])
    return np.concatenate([own, standing[~dropped]])


def _rule(
    sheet: Sheet, rows: PolicyRows, which: np.ndarray, t: int | None
) -> tuple[Rule, np.ndarray]:
    """One step's rule, uniform in the states that have no rows, and which states have rows."""
    space = rows.space
    is_joint = rows.player[which] < 0
    covered = np.bincount(rows.state[which], minlength=len(space.states)) > 0
    own = which[~is_joint]
    joint = which[is_joint]
    sheet.fault(
        joint[np.isin(rows.state[joint], rows.state[own])],
        None,
        lambda _: "this state has both joint actions and rows by player. Keep one kind.",
    )
    mixture = _mixture(sheet, rows, own, t)
    return _joint(sheet, rows, joint, mixture) if len(joint) else mixture, covered


def _normalised(
    sheet: Sheet, at: np.ndarray, group: np.ndarray, given: np.ndarray, name: str
) -> np.ndarray:
    """`given`, scaled to add up to 1 in each group. A group far from that is a fault."""
    if not len(at):
        return given
    _, first, group, sizes = np.unique(
        group, return_index=True, return_inverse=True, return_counts=True
    )
    sums = np.bincount(group, given)
    valid = np.abs(sums - 1) <= ROUNDING
    if not valid.all():
        valid |= rounded_to_one(offsets(sizes), given[np.argsort(group, kind="stable")], 2)
    total = dict(zip(at[first[~valid]].tolist(), sums[~valid].tolist(), strict=True))
    why = "with the other rows of the same choice, it adds up to {:.9g}, not 1."
    sheet.fault(at[first[~valid]], sheet.column(name), lambda row: why.format(total[row]))
    return given / np.where(valid, sums, 1)[group]


def _mixture(sheet: Sheet, rows: PolicyRows, own: np.ndarray, t: int | None) -> Mixture:
    space = rows.space
    state = rows.state[own]
    states, players = space.counts.shape
    # A part is one component of one state. Each state numbers its own parts from 0.
    keys = state * (len(sheet) + 1) + rows.component[own] + 1
    _, first, part = np.unique(keys, return_index=True, return_inverse=True)
    home = state[first]
    number = np.arange(len(home)) - np.searchsorted(home, home)
    count = int(number.max(initial=0)) + 1
    limits.require_memory(16.0 * count * space.slots, f"The components of {sheet.name}")
    owner = part * players + rows.player[own]
    silent = np.flatnonzero(np.bincount(owner, minlength=len(home) * players) == 0)
    places = ((space.players[k % players], home[k // players]) for k in silent[:SHOWN])
    lines = [f"nothing for player {who!r} at {space.place(t, s)}." for who, s in places]
    sheet.lacks(lines, len(silent))
    weights = np.zeros((count, states))
    weights[0] = 1
    weights[number, home] = _weights(sheet, rows, own, part, first)
    given = _normalised(sheet, own, owner, rows.probability[own], "probability")
    probabilities = np.repeat(Mixture.uniform(space).probabilities, count, axis=0)
    sizes = space.counts[home].sum(axis=1)
    probabilities[
        np.repeat(number, sizes), runs(space.layout.slot_start[home * players], sizes)
    ] = 0
    legal = rows.choice[own] >= 0
    np.add.at(probabilities, (number[part[legal]], rows.choice[own[legal]]), given[legal])
    return Mixture(weights, probabilities)


def _weights(
    sheet: Sheet, rows: PolicyRows, own: np.ndarray, part: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """The weight of each part, which one of its rows gives. A part with none has weight 1."""
    given = rows.weight[own]
    filled = ~np.isnan(given)
    weights = np.ones(len(first))
    weights[part[filled]] = given[filled]
    sheet.fault(
        own[filled & (given != weights[part])],
        sheet.column("weight"),
        lambda _: "a later row of this component has another weight.",
    )
    return _normalised(sheet, own[first], rows.state[own[first]], weights, "weight")


def _joint(sheet: Sheet, rows: PolicyRows, listed: np.ndarray, rest: Mixture) -> Joint:
    """The listed joint actions, and `rest` in the states that have none."""
    space = rows.space
    state = rows.state[listed]
    probabilities = _normalised(sheet, listed, state, rows.probability[listed], "probability")
    others = np.setdiff1d(np.arange(len(space.states)), state)
    limits.require_memory(64 * space.cell_counts[others].sum(), f"Joint actions for {sheet.name}")
    sizes = space.cell_counts[others].astype(np.int64)
    state = np.concatenate([state, np.repeat(others, sizes)])
    cell = np.concatenate([rows.choice[listed], runs(np.zeros_like(sizes), sizes)])
    filled = np.repeat(1 / sizes, sizes)
    start = offsets(sizes)
    for k in np.flatnonzero(np.isin(others, rows.state[rows.player >= 0])):
        filled[start[k] : start[k + 1]] = rest.joint(space, others[k])
    probabilities = np.concatenate([probabilities, filled])
    played = np.flatnonzero(probabilities > 0)
    played = played[np.argsort(state[played], kind="stable")]
    start = offsets(np.bincount(state[played], minlength=len(space.states)))
    return Joint(start, cell[played], probabilities[played])


def _has_otherwise(sheet: Sheet) -> bool:
    column = sheet.column("otherwise")
    codes, texts = sheet.texts(column)
    other = np.array([text.casefold() not in ("", "uniform") for text in texts])[codes]
    sheet.fault(other, column, lambda _: "write `uniform`, or leave it blank.")
    sheet.check()
    return any(texts)


def _require_covered(sheet: Sheet, game: Game, space: Space, known: np.ndarray) -> None:
    """A table with no `otherwise` must cover all that play can reach."""
    t, missed = _uncovered(game, space, known)
    remedy = "Add them, or a column `otherwise` with the word `uniform`."
    lines = [f"no rows for step {t}, state {x!r}. {remedy}" for x in missed[:SHOWN]]
    sheet.lacks(lines, len(missed))
    sheet.check()


def _uncovered(game: Game, space: Space, known: np.ndarray) -> tuple[int, list[object]]:
    if game.discovers_states:
        found = [(state, space.states.match(state)) for state in game.states]
        return 0, [state for state, s in found if s is None or not known[0, s]]
    if isinstance(game, TabularGame):
        t, missed = first_uncovered(game, known) or (0, np.zeros(0, np.int64))
    else:  # A simulator may go anywhere after its first step.
        lacking = ~known
        if len(known) > 1 or game.duration.is_last(0):
            lacking[0] &= np.isin(np.arange(len(game.states)), game.starts)
        t = int(lacking.any(axis=1).argmax())
        missed = np.flatnonzero(lacking[t])
    return t, [game.states[s] for s in missed.tolist()]
