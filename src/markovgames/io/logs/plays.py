"""Put the rows of a log in the order of play, and find what followed each."""

from collections.abc import Callable

import numpy as np

from markovgames.estimation.recorded import CUT_OFF, Moves
from markovgames.io.logs.codes import BLANK
from markovgames.io.logs.numbering import Numbered
from markovgames.io.logs.records import Records
from markovgames.io.logs.sources import Source
from markovgames.model.game import END


def moves_of(source: Source, records: Records, rows: Numbered) -> Moves:
    """The moves by episode and step. It raises every fault that has been noted so far."""
    ended = _ended(records)
    episodes = records.episodes
    if episodes is None:
        episodes = _episodes_by_order(records, rows, ended)
    steps = records.steps
    if episodes is None:
        order = np.arange(len(ended))
    else:
        steps = _steps_by_order(episodes) if steps is None else steps
        order = np.lexsort((steps, episodes))
    successors = np.full(len(order), CUT_OFF, np.int32)
    if rows.successors is not None:
        np.copyto(successors, rows.successors, where=rows.successors != BLANK)
    if episodes is not None and steps is not None:
        earlier, later = _neighbours(source, records, order, episodes, steps, ended)
        _fault_contradictions(source, rows, earlier, later)
        is_open = ~records.truncated[earlier]
        successors[earlier[is_open]] = rows.states[later[is_open]]
    successors[ended] = END
    source.sheet.check()
    steps = None if steps is None else steps[order] - steps.min()
    return Moves(
        steps, rows.states[order], rows.cells[order], rows.rewards[order], successors[order]
    )


def _ended(records: Records) -> np.ndarray:
    """The rows that say that play ended. Without a column for that, a blank next state does."""
    if records.ended is not None:
        return records.ended
    if records.successors is None:
        return np.zeros_like(records.truncated)
    return (records.successors == BLANK) & ~records.truncated


def _episodes_by_order(records: Records, rows: Numbered, ended: np.ndarray) -> np.ndarray | None:
    """The episodes of a log that names none, or None if its rows are separate moves."""
    steps = records.steps
    stops = (ended | records.truncated)[:-1]
    if rows.successors is not None:
        # Only next states that all lead on to the next row show that the order means something.
        leads_on = (rows.successors[:-1] == rows.states[1:]) | (rows.successors[:-1] == BLANK)
        if steps is not None or not (stops | leads_on).all():
            return None
    if steps is not None:
        is_one_play = not stops.any() and len(np.unique(steps)) == len(steps)
        stops = stops if is_one_play else stops | (np.diff(steps) <= 0)
    return np.concatenate([[0], np.cumsum(stops)])


def _steps_by_order(episodes: np.ndarray) -> np.ndarray:
    order = np.argsort(episodes, kind="stable")
    sizes = np.bincount(episodes - BLANK)
    steps = np.empty(len(order), np.int64)
    steps[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return steps


def _neighbours(
    source: Source,
    records: Records,
    order: np.ndarray,
    episodes: np.ndarray,
    steps: np.ndarray,
    ended: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that are one step apart in one episode. Other neighbours may be faults."""
    sheet = source.sheet
    roles = source.roles
    is_pair = np.diff(episodes[order]) == 0
    is_pair &= ((steps >= 0) & (episodes != BLANK))[order[:-1]]  # The rest are faults already.
    earlier = order[:-1][is_pair]
    later = order[1:][is_pair]
    gaps = steps[later] - steps[earlier]
    is_repeat = gaps == 0
    _fault_pairs(
        source,
        later[is_repeat],
        earlier[is_repeat],
        roles.step,
        lambda _, other: f"row {sheet.rows[other]} has the same episode and step. Keep one.",
    )
    is_late = ended[earlier] & ~is_repeat
    cause = "its next state is blank" if records.ended is None else "it says so"
    _fault_pairs(
        source,
        later[is_late],
        earlier[is_late],
        roles.step,
        lambda _, other: f"this episode has ended in row {sheet.rows[other]}, since {cause}.",
    )
    return earlier[gaps == 1], later[gaps == 1]


def _fault_contradictions(
    source: Source, rows: Numbered, earlier: np.ndarray, later: np.ndarray
) -> None:
    if rows.successors is None:
        return
    successors = rows.successors
    claimed = successors[earlier]
    seen = rows.states[later]
    differs = (claimed != seen) & (claimed != BLANK) & (seen != BLANK)
    labels = rows.space.states

    def why(row: int, other: int) -> str:
        return (
            f"it says {labels[int(successors[row])]!r}, but the episode goes on in row "
            f"{source.sheet.rows[other]} from {labels[int(rows.states[other])]!r}."
        )

    _fault_pairs(source, earlier[differs], later[differs], source.roles.next_state[0], why)


def _fault_pairs(
    source: Source,
    rows: np.ndarray,
    others: np.ndarray,
    column: int | None,
    why: Callable[[int, int], str],
) -> None:
    """Note a fault in each of `rows`, which is at odds with the same entry of `others`."""
    source.sheet.fault(rows, column, lambda row: why(row, others[(rows == row).argmax()]))
