"""`from_log`: estimate a game from recorded play."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame, Origin
from markovgames.estimation.grouping import require_room
from markovgames.estimation.recorded import CUT_OFF, Moves, completed, counts_of
from markovgames.estimation.step_dependence import cell_that_changes
from markovgames.io.files import AnyPath
from markovgames.io.logs.numbering import in_own_space, in_space_of, with_remedy
from markovgames.io.logs.plays import moves_of
from markovgames.io.logs.records import read_records
from markovgames.io.logs.roles import ColumnNames
from markovgames.io.logs.sources import Source, read_source
from markovgames.model.game import END, Game, require_game
from markovgames.model.space import Space
from markovgames.model.types import ActionsLike, DiscountLike, LegalLike, StartLike

if TYPE_CHECKING:
    import pandas as pd

MOST_SPARE_CELLS = 2_000_000
MOST_SPARE_LAYERS = 1_000
"""A pooled model also keeps its counts by step, up to these sizes: about 150 MB."""
PRINTED = 1e-5
"""The share of a reward that is lost when it is printed with six digits."""
CANCELLED = 1e-12
"""What arithmetic may leave of a reward of 0, as a share of the usual reward."""
UNEVEN = 0.01
"""Rewards whose sum is off by this share of their size were not just rounded."""
FEW = 0.05
"""Under this share of the rows or the episodes are exceptions. A judgement."""


def from_log(
    moves: "AnyPath | pd.DataFrame",
    *,
    horizon: int | None = None,
    discount: DiscountLike | None = None,
    start: StartLike | None = None,
    columns: ColumnNames | None = None,
    stationary: bool | None = None,
    game: Game | None = None,
    actions: ActionsLike | Mapping[Hashable, Sequence[Hashable]] | None = None,
    legal: LegalLike | None = None,
) -> EstimatedGame:
    """Estimate a game from recorded play, with one row per move.

    A blank next state ends a play. An episode whose last row has a next state was only cut off.
    Without a column for the next state, it is that of the episode's next row, and a play ends only
    where a column `ended`, `terminated` or `done` says so.

    Args:
        moves: A DataFrame, or the path of a `.csv`, `.tsv`, `.txt`, `.xlsx` or `.parquet` file. Its
            columns are those of `simulate`: `episode`, `step`, `state`, `a_<player>`, `u_<player>`
            and `next_state`. One player's may be `action` and `reward`. Others are ignored.
        horizon: The number of steps. Give this, `discount` or both, or a `game`.
        discount: One discount for all players, or one per player.
        start: A state, or a dict of states and probabilities. By default the states at the log's
            first step, as often as they occur there.
        columns: Your heading for each of the names above, as in `{"state": "stock", "a_shop":
            "order", "u_shop": "profit"}`. A list of headings makes a state that is a tuple.
            `cost_<player>` is subtracted from the player's reward.
        stationary: Whether all steps share their samples. By default they do, unless the log shows
            that the rules depend on the step.
        game: The game that was played. It lends its labels and their order, its legal actions, its
            duration, its start and its reward range. Its step function is not called.
        actions: Without a `game`: all of each player's actions, in the order of the log's columns
            or in a dict by player. By default those that the log shows, sorted.
        legal: Without a `game`: a function from a state to one list of legal actions per player.
            By default every action counts as legal in every state.

    Returns:
        The estimated game, for `solve`, `evaluate` or `learn(..., model=...)`. Its policies fit
        the real game by label.

    Raises:
        GameError: If the log cannot be read, or lacks a column. Faulty rows are listed together.
        TooLargeError: If the log or its model would not fit in memory.

    Example:
        >>> game = mg.games.intrusion(horizon=5)
        >>> moves = mg.simulate(game, episodes=2000, seed=0)
        >>> model = mg.from_log(moves, horizon=5)
        >>> model.samples == len(moves)
        True
        >>> mg.solve(model).exact
        False
    """
    if stationary not in (None, True, False):
        raise GameError(f"`stationary` must be True, False or None, not {stationary!r}.")
    if game is not None:
        require_game(game)
        if actions is not None or legal is not None:
            raise GameError("`game` has its own actions, so leave out `actions` and `legal`.")
        horizon = game.horizon if horizon is None else horizon
        discount = game.discounts if discount is None else discount
    if horizon is None and discount is None:
        raise GameError("A log does not say how long play lasts: give a `horizon` or a `discount`.")
    space, recorded = _read(moves, columns, game, actions, legal)
    outline = _outline(space, recorded, horizon, discount, start, game)
    _require_successors(recorded, outline)
    scales = outline.inverse_reward_ranges()
    complete = completed(recorded, outline.horizon, by_step=False)
    if stationary is None:
        is_declared = game is not None and game.stationary
        stationary = is_declared or _seems_stationary(complete, space, scales)
    outline.stationary = stationary
    layers = _layers(recorded, space, stationary)
    if not stationary:
        complete = completed(recorded, outline.horizon, by_step=True)
    origin = Origin(
        is_log=True,
        has_more_states=True,
        is_opposed=_is_opposed(complete, outline) or (game is not None and game.zero_sum),
        most_steps=None if stationary or outline.horizon is None else layers,
    )
    return EstimatedGame(outline, counts_of(complete, space, layers, scales), origin)


def _read(
    moves: "AnyPath | pd.DataFrame",
    columns: ColumnNames | None,
    game: Game | None,
    actions: Any,
    legal: LegalLike | None,
) -> tuple[Space, Moves]:
    source = read_source(moves, columns)
    records = read_records(source)
    if game is None:
        rows = in_own_space(source, records, actions, legal)
    else:
        rows = in_space_of(game, source, records)
        if game.zero_sum:
            _fault_uneven_sums(source, rows.rewards)
    recorded = moves_of(source, records, rows)
    says_nothing = records.ended is None and records.successors is None
    if says_nothing and not records.truncated.any() and getattr(game, "can_end", None) is not False:
        _require_even_episodes(source, recorded)
    return rows.space, recorded


def _fault_uneven_sums(source: Source, rewards: np.ndarray) -> None:
    """In a zero-sum game, note the few rows whose rewards do not add up as all the others' do."""
    sums = rewards.sum(axis=1)
    usual = np.nanmedian(sums)
    is_uneven = np.abs(sums - usual) > UNEVEN * np.abs(rewards).max(axis=1) + CANCELLED
    if is_uneven.mean() < FEW:  # Otherwise the sum may vary by state, or be right only on average.
        source.sheet.fault(
            is_uneven,
            None,
            lambda row: f"the rewards add up to {sums[row]:g}, but the game is zero-sum.",
        )


def _require_even_episodes(source: Source, moves: Moves) -> None:
    """Episodes of one length were stopped by the clock. Others may have ended, or been cut off."""
    if moves.steps is None:
        return
    last_steps = moves.steps[moves.successors == CUT_OFF]
    short = np.count_nonzero(last_steps < moves.steps.max())
    if short > max(FEW * len(last_steps), 1):
        raise GameError(
            f"{source.sheet.name} has {short:,} episodes that stop early, and does not say whether "
            "their play ended or their record was cut off. Add a column `ended`, which is true "
            "only where a move ended the play, or a column `next_state`."
        )


def _outline(
    space: Space,
    moves: Moves,
    horizon: int | None,
    discount: DiscountLike | None,
    start: StartLike | None,
    game: Game | None,
) -> Game:
    if start is None:
        if game is None:
            first = moves.states if moves.steps is None else moves.states[moves.steps == 0]
            weights = np.bincount(first, minlength=len(space.states))
        else:
            weights = np.bincount(game.starts, game.start_weights, len(space.states))
        start = weights / weights.sum()
    outline = Game(space, horizon, discount, start)
    ends = np.array([[own.min(), own.max()] for own in moves.rewards.T])
    if game is not None:  # A table's range is that of its mean rewards, which draws may pass.
        ends = np.hstack([ends, game.reward_range])
    outline.reward_range = np.column_stack([ends.min(axis=1), ends.max(axis=1)])
    return outline


def _require_successors(moves: Moves, outline: Game) -> None:
    if outline.duration.has_a_future and (moves.successors == CUT_OFF).all():
        raise GameError(
            "The log never shows where a move led. It needs a column `next_state`, or episodes "
            "with rows whose steps go up by 1."
        )


def _seems_stationary(moves: Moves, space: Space, reward_scales: np.ndarray) -> bool:
    cell = cell_that_changes(moves, space, reward_scales)
    if cell is None or moves.steps is None:
        return True
    if np.bincount(np.unique(moves.steps, return_inverse=True)[1]).max() == 1:
        place = space.cell_place(None, cell).removeprefix("every step, ")
        raise GameError(
            f"The log shows that the rules depend on the step, most of all in {place}. But it has "
            "only one move at each step. Make what changes, such as the season, a part of the "
            "state, or pass `stationary=True` to average over it."
        )
    return False


def _layers(moves: Moves, space: Space, stationary: bool) -> int:
    """How many steps have counts of their own."""
    if moves.steps is None:
        if not stationary:
            raise GameError("With `stationary=False`, the log needs a column `step`.")
        return 1
    steps = int(moves.steps.max()) + 1
    if stationary:
        cells = steps * space.cell_counts.sum()
        return steps if steps <= MOST_SPARE_LAYERS and cells <= MOST_SPARE_CELLS else 1
    with with_remedy(f"Each of {steps:,} steps has its own. To pool them, pass `stationary=True`."):
        require_room(space, steps)
    return steps


def _is_opposed(moves: Moves, outline: Game) -> bool:
    """Whether two players' rewards add up to 0, or to a constant if no play ends early."""
    if len(outline.players) != 2:
        return False
    first, second = moves.rewards.T
    sizes = np.maximum(np.abs(first), np.abs(second))
    # What every move pays alike is not at stake, and must not hide what is.
    errors = PRINTED * np.minimum(sizes, np.ptp(first)) + CANCELLED * np.median(sizes)
    least = (first + second - errors).max()
    most = (first + second + errors).min()
    ends_early = moves.successors == END
    if moves.steps is not None:
        ends_early &= moves.steps < outline.duration.most_steps - 1
    return bool(least <= 0 <= most or (least <= most and not ends_early.any()))
