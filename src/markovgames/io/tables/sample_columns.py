"""The columns that make a game table an estimate: `samples`, `sd_<player>` and `sampled_from`."""

from dataclasses import dataclass

import numpy as np

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame, Origin
from markovgames.estimation.grouping import Parts, grouped
from markovgames.io.tables.game_columns import holds_data
from markovgames.io.tables.sheet import Sheet, key_of
from markovgames.model import limits
from markovgames.model.game import END
from markovgames.model.labels import Labels
from markovgames.model.rounding import endings
from markovgames.model.rows import Rows, row_sums, stacked, taken
from markovgames.model.tabular import TabularGame

LOG = "log"
SIMULATOR = "simulator"

DEALING_SEED = 0
"""It is fixed, so that one table always gives one estimated gap."""


@dataclass(frozen=True)
class SampleColumns:
    """What a table says of the samples behind each of its n rows."""

    calls: np.ndarray  # (n,)
    deviations: np.ndarray  # (n, m)
    is_log: bool


def written_samples(
    model: EstimatedGame, layers: int, players: np.ndarray
) -> dict[str, np.ndarray]:
    """The columns for every cell of the first so many layers."""
    counts = model.counts
    calls = counts.calls[:layers].ravel()
    squares = counts.squares[:layers].reshape(len(calls), -1)
    deviations = np.sqrt(squares / np.maximum(calls - 1, 1)[:, None]) / counts.reward_scales
    deviations[calls < 2] = np.nan
    source = np.full(len(calls), "", object)
    source[0] = LOG if model.origin.is_log else SIMULATOR
    by_player = {f"sd_{player}": own for player, own in zip(players, deviations.T, strict=True)}
    return {"samples": calls, **by_player, "sampled_from": source}


def read_samples(sheet: Sheet, players: Labels, moves: Rows) -> SampleColumns | None:
    """The samples, or None in the table of a known game. There the other columns do not matter."""
    spreads = sheet.prefixed("sd_")
    source = sheet.column("sampled_from")
    column = sheet.column("samples")
    texts = sheet.texts(column)[1]
    texts = texts[texts != ""]
    is_note = not spreads and not holds_data(texts, ())
    if not len(texts) or is_note:
        return None
    calls = sheet.whole_numbers(column, limits.MAX_SAMPLES)
    sheet.fault(sheet.blank(column), column, lambda _: "it is blank. Write 0 if there are none.")
    if not calls.any():
        sheet.lacks(["column samples is 0 in every row, so nothing is known of the game."], 1)
    _require_whole_outcomes(sheet, column, calls, moves)
    folded = {key_of(name): k for name, k in spreads.items()}
    deviations = [
        _deviations(sheet, name, spreads.get(name, folded.get(key_of(name))), calls)
        for name in players
    ]
    return SampleColumns(calls, np.stack(deviations, axis=1), _is_log(sheet, source))


def estimated_game(
    sheet: Sheet, game: TabularGame, rows: np.ndarray, samples: SampleColumns
) -> EstimatedGame:
    """`game` as an estimate. `rows` is the sheet's row for each step and cell, or -1."""
    rows = _without_repeats(sheet, rows, samples.calls)
    is_sampled = (rows >= 0) & (samples.calls[rows] > 0)
    calls = samples.calls[rows[is_sampled]]
    deviations = samples.deviations[rows[is_sampled]]
    tables = game.tables[: len(rows)]
    means = np.stack([table.rewards for table in tables])[is_sampled]
    outline = game.outline()
    outline.reward_range = np.stack(
        [(means - deviations).min(axis=0), (means + deviations).max(axis=0)], axis=1
    )
    scales = outline.inverse_reward_ranges()

    rng = np.random.default_rng(DEALING_SEED)
    owners, successors, times = _outcomes(_sampled_moves(game, is_sampled), calls)
    late_times = _dealt(owners, times, calls, rng)
    late_calls = np.bincount(owners, late_times).astype(np.int64)
    noise = rng.standard_normal(means.shape)
    if game.zero_sum:
        noise[:, 1] = -noise[:, 0]
    # The standard error of a mean over some of the samples, as an estimate of the mean of all.
    errors = deviations * np.sqrt(1 / np.maximum(late_calls, 1) - 1 / calls)[:, None]
    parts = Parts(
        rows=np.flatnonzero(is_sampled),
        calls=calls,
        means=means,
        squares=(deviations * scales) ** 2 * (calls - 1)[:, None],
        late_calls=late_calls,
        late_means=means + errors * noise,
        owners=owners,
        successors=successors,
        times=times,
        late_times=late_times,
    )
    origin = Origin(
        is_log=samples.is_log,
        has_more_states=True,
        is_opposed=game.zero_sum,
        most_steps=None if game.stationary else game.horizon,
    )
    return EstimatedGame(outline, grouped(game.space, len(rows), scales, parts), origin)


def _deviations(sheet: Sheet, player: str, column: int | None, calls: np.ndarray) -> np.ndarray:
    if column is None:
        raise GameError(
            f"{sheet.name} has a column `samples`, so it needs a column `sd_{player}` with the "
            "standard deviation of that player's reward. For a known game, delete `samples`."
        )
    is_needed = calls > 1
    why = "it is blank. Write 0 if the reward never varied."
    sheet.fault(is_needed & sheet.blank(column), column, lambda _: why)
    deviations = sheet.numbers(column, blank=0)
    sheet.fault(deviations < 0, column, lambda _: "a standard deviation cannot be below 0.")
    return deviations * is_needed


def _is_log(sheet: Sheet, column: int | None) -> bool:
    """A table that does not say is taken for a log, which is solved with more caution."""
    codes, texts = sheet.texts(column)
    words = np.array([text.casefold() for text in texts])
    is_other = ~np.isin(words, ["", LOG, SIMULATOR])
    sheet.fault(is_other[codes], column, lambda _: f"write `{LOG}` or `{SIMULATOR}`.")
    return LOG in words or SIMULATOR not in words


def _require_whole_outcomes(
    sheet: Sheet, column: int | None, calls: np.ndarray, moves: Rows
) -> None:
    """Each row's probabilities must be shares of its samples."""
    row_start, successors, probabilities = moves
    is_sound = np.isfinite(row_sums(row_start, probabilities))  # Any other is already a fault.
    moves = row_start, successors, np.nan_to_num(probabilities)
    owners, _, times = _outcomes(moves, calls)
    is_uneven = np.bincount(owners, times, len(calls)) != calls
    is_uneven[owners[times == 0]] = True

    def why(row: int) -> str:
        return f"{calls[row]:,} samples cannot give this row's probabilities. Correct either."

    sheet.fault(is_uneven & is_sound & (calls > 0), column, why)


def _without_repeats(sheet: Sheet, rows: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """The last layer stands for all later steps. No other samples may serve several steps."""
    own_steps = np.flatnonzero((rows != rows[-1]).any(axis=1))
    rows = rows[: own_steps.max(initial=-1) + 2]
    is_shared = np.bincount(rows[rows >= 0], minlength=len(calls)) > 1
    why = "its samples would count at several steps. Give the row a step."
    sheet.fault(is_shared & (calls > 0), sheet.column("step"), lambda _: why)
    sheet.check()
    return rows


def _sampled_moves(game: TabularGame, is_sampled: np.ndarray) -> Rows:
    """The transitions of the cells that are set in the (layers, cells) of `is_sampled`."""
    layers = [taken(game.table(t)[2:], np.flatnonzero(own)) for t, own in enumerate(is_sampled)]
    return stacked(layers)


def _outcomes(moves: Rows, calls: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each outcome, an ending too: its row, its successor, and how often it was seen."""
    row_start, successors, probabilities = moves
    rows = np.arange(len(calls))
    owners = np.concatenate([np.repeat(rows, np.diff(row_start)), rows])
    successors = np.concatenate([successors, np.full(len(rows), END)])
    probabilities = np.concatenate([probabilities, endings(row_start, probabilities)])
    times = np.round(probabilities * calls[owners]).astype(np.int64)
    occurs = np.where(successors == END, times > 0, probabilities > 0)
    return owners[occurs], successors[occurs], times[occurs]


def _dealt(
    owners: np.ndarray, times: np.ndarray, calls: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How many of each outcome a coin puts in the late half. It is tossed until both have some."""
    late_times = np.zeros_like(times)
    is_lopsided = calls > 1
    while is_lopsided.any():
        again = is_lopsided[owners]
        late_times[again] = rng.binomial(times[again], 0.5)
        late_calls = np.bincount(owners, late_times)
        is_lopsided &= (late_calls == 0) | (late_calls == calls)
    return late_times
