"""Take over the samples of an earlier run or of a log, once they are seen to fit the game."""

from dataclasses import replace

import numpy as np

from markovgames.collection.collector import Collector
from markovgames.collection.tally import Requests, tally
from markovgames.errors import GameError
from markovgames.estimation.counts import Counts
from markovgames.estimation.differences import differing_cell
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.grouping import grouped, parts_of
from markovgames.execution.run import Run
from markovgames.model.labels import Labels
from markovgames.model.outcomes import too_many_states
from markovgames.model.rebuilding import StateBuilder
from markovgames.model.space import Space
from markovgames.model.spelling import readable_text
from markovgames.policies.matching import find_all
from markovgames.sampling.streams import keys_for

# Each of these numbers is a judgement, for the reason given.

TEST_SHARE = 0.1
"""The share of the budget that tests whether the samples are of this game. Its calls are kept."""
FEWEST_TEST_CALLS = 1_000
"""A smaller budget gives the test this many, or half of its own, to see a large change."""
MOST_TEST_CALLS = 10_000
"""With this many, a probability that has moved by a few hundredths is seen."""
DEEP_CALLS = 128
"""Half of the test's calls go to the best-known cells, up to so many each, for a slight change."""
BROAD_CALLS = 4
"""The other half go so many at a time to any cells, to see a large change in a few."""
SEARCH_SHARE = 0.25
"""The most of the budget that is spent on meeting states again that cannot be rebuilt."""
EXAMPLES = 200
"""The states from which to learn what classes a state is made of."""
ROUNDING = 1e-6
"""How far a mean reward may lie outside the declared range, as a share of the range's ends."""

MISSING = -1


def adopted(run: Run, model: EstimatedGame, budget: int) -> Counts:
    """The model's samples in the run's numbering, with those of a few of the `budget`'s calls.

    Raises:
        GameError: If they belong to another game.
    """
    game = run.game
    counts = model.counts if game.stationary else model.kept
    is_pooled = model.stationary and counts.layers == 1 and model.duration.most_steps > 1
    if is_pooled and not game.stationary and game.horizon != 1:
        raise GameError(
            "The samples of `model` are shared by all steps, but this game is not `stationary`. "
            "Declare that it is, or make the model anew with `stationary=False`."
        )
    run.remember("model", [counts.calls, counts.means, *counts.transitions])
    players = _players(model, game.players)
    actions = [
        _positions(model.actions[i], own, by_position=False)
        for i, own in zip(players, game.actions, strict=True)
    ]
    if game.discovers_states:
        states = _found_states(run, model, counts, players, actions, int(SEARCH_SHARE * budget))
    else:
        states = _positions(model.states, game.states, by_position=False)
        _require_all(model.states, states, game.states)
    counts = _renumbered(run, counts, players, actions, states)
    _require_rewards_in_range(run, counts)
    calls = int(min(max(TEST_SHARE * budget, min(FEWEST_TEST_CALLS, budget / 2)), MOST_TEST_CALLS))
    return _tested(run, counts, calls, model.origin.is_log)


def _refusal(cause: str) -> GameError:
    return GameError(f"`model` is not a model of this game: {cause}.")


def _positions(theirs: Labels, ours: Labels, by_position: bool) -> np.ndarray:
    """Where each of the model's labels is among the game's, or MISSING."""
    positions = np.full(len(theirs), MISSING)
    for position, found in enumerate(find_all(theirs, ours)):
        if found is not None:
            positions[found] = position
    if by_position and (positions == MISSING).all():
        return np.arange(len(theirs))
    return positions


def _require_all(theirs: Labels, positions: np.ndarray, ours: Labels) -> None:
    if (positions == MISSING).any():
        label = theirs[int((positions == MISSING).argmax())]
        raise _refusal(f"it has the {theirs.kind} {label!r}, and the game's are {ours}")


def _players(model: EstimatedGame, ours: Labels) -> np.ndarray:
    """The model's position of each of the game's players. A log may give them other names."""
    if len(model.players) != len(ours):
        raise _refusal(f"it has {len(model.players)} players, and the game has {len(ours)}")
    positions = _positions(model.players, ours, by_position=model.origin.is_log)
    _require_all(model.players, positions, ours)
    return np.argsort(positions)


def _found_states(
    run: Run,
    model: EstimatedGame,
    counts: Counts,
    players: np.ndarray,
    actions: list[np.ndarray],
    budget: int,
) -> np.ndarray:
    """Add the model's states to the run's space, and return their positions there.

    A file holds only texts and plain values, but the step function needs its own kind of state.
    Those that cannot be rebuilt are met again by calling the moves that led to them.
    """
    stop = run.calls + budget
    while True:
        positions = _with_rebuilt_states(run, model)
        calls = run.calls
        if (positions == MISSING).any():
            _call_towards_missing(run, counts, players, actions, positions, stop)
        if run.calls == calls:
            break
    if (positions == MISSING).all():
        raise _refusal(f"its states, such as {model.states[0]!r}, are not like the game's")
    return positions


def _with_rebuilt_states(run: Run, model: EstimatedGame) -> np.ndarray:
    labels = model.states
    known = run.space.states
    positions = _positions(labels, known, by_position=False)
    builder = StateBuilder([*known[:EXAMPLES], *known[-EXAMPLES:]])
    kinds = {type(example) for example in builder.examples}
    new: dict[object, int] = {}
    for k in np.flatnonzero(positions == MISSING).tolist():
        state = labels[k]
        is_text = isinstance(state, str)
        was_converted = labels.text(k) != readable_text(state)
        is_other_kind = type(state) not in kinds and (model.origin.is_log or type(state) is tuple)
        if is_text or was_converted or is_other_kind:
            state = builder.from_text(labels.text(k))
        if state is not None:
            found = known.match(state)
            positions[k] = new.setdefault(state, len(known) + len(new)) if found is None else found
    most = getattr(run.game, "max_states", np.inf)
    if len(known) + len(new) > most:
        raise too_many_states(int(most), next(reversed(new)))
    if new:
        try:
            run.sampler.grow(list(new))
        except GameError as error:
            raise _refusal(str(error).rstrip(".")) from error
    return positions


def _call_towards_missing(
    run: Run,
    counts: Counts,
    players: np.ndarray,
    actions: list[np.ndarray],
    positions: np.ndarray,
    stop: int,
) -> None:
    """For each missing state, call the known move that led to it most often."""
    parts = parts_of(counts)
    layers, cells = np.divmod(parts.rows, counts.cells)
    cells = _cells(counts.space, run.space, cells, players, actions, positions)
    successors = np.minimum(parts.successors, len(positions) - 1)
    useful = np.flatnonzero((cells[parts.owners] != MISSING) & (positions[successors] == MISSING))
    frequencies = parts.times[useful] / parts.calls[parts.owners[useful]]
    order = np.argsort(-frequencies, kind="stable")
    best = order[np.sort(np.unique(successors[useful[order]], return_index=True)[1])]
    repeats = np.round(1 / frequencies[best]).astype(np.int64)
    affordable = repeats.cumsum() <= stop - run.calls
    owners = parts.owners[useful[best[affordable]]]
    if len(owners):
        states, ranks = run.space.moves_of(cells[owners])
        keys = keys_for(run.key("model", run.calls), np.arange(len(owners)))
        offsets = np.zeros(len(owners), np.int64)
        requests = Requests(layers[owners], states, ranks, keys, offsets, repeats[affordable])
        tally(run, requests, stratified=False)


def _cells(
    old: Space,
    new: Space,
    cells: np.ndarray,
    players: np.ndarray,
    actions: list[np.ndarray],
    positions: np.ndarray,
) -> np.ndarray:
    """The game's number of each of the model's cells, or MISSING where its state is."""
    old_states, ranks = old.moves_of(cells)
    played = old.positions(old_states, ranks)
    is_known = positions[old_states] != MISSING
    states = positions[old_states[is_known]]
    # A slot's key rises with its position, so a search finds the slot of an action.
    width = max(new.shape)
    keys = np.repeat(np.arange(new.counts.size), new.counts.ravel()) * width
    keys += new.layout.slot_action
    new_ranks = np.empty((len(states), len(players)), np.int64)
    for i, player in enumerate(players):
        own = played[is_known, player]
        wanted = (states * len(players) + i) * width + actions[i][own]
        slots = np.minimum(np.searchsorted(keys, wanted), new.slots - 1)
        if (is_illegal := (actions[i][own] == MISSING) | (keys[slots] != wanted)).any():
            k = is_illegal.argmax()
            raise _refusal(
                f"it has player {new.players[i]!r} play {old.actions[player][own[k]]!r} in state "
                f"{new.states[states[k]]!r}, where the game has no such action"
            )
        new_ranks[:, i] = slots - new.first_slots[states, i]
    numbers = np.full(len(cells), MISSING)
    numbers[is_known] = new.cells_of(states, new_ranks)
    return numbers


def _renumbered(
    run: Run, counts: Counts, players: np.ndarray, actions: list[np.ndarray], positions: np.ndarray
) -> Counts:
    """The counts on the run's space. A cell that led to a missing state must be sampled anew."""
    row_start, successors, _ = counts.transitions
    positions = np.append(positions, np.full(counts.states_named - len(positions), MISSING))
    kept = counts.by_cell(positions[None, : len(counts.space.states)] != MISSING)
    kept = np.repeat(kept, counts.layers, axis=0)
    lost = np.flatnonzero(positions[successors] == MISSING)
    kept.ravel()[np.searchsorted(row_start, lost, side="right") - 1] = False
    parts = parts_of(counts, kept)
    layers, cells = np.divmod(parts.rows, counts.cells)
    cells = _cells(counts.space, run.space, cells, players, actions, positions)
    scales = run.game.inverse_reward_ranges()
    parts = parts._replace(
        rows=layers * run.space.cell_start[-1] + cells,
        means=parts.means[:, players],
        squares=(np.sqrt(parts.squares[:, players]) / counts.reward_scales[players] * scales) ** 2,
        late_means=parts.late_means[:, players],
        successors=positions[parts.successors],
    )
    return replace(grouped(run.space, counts.layers, scales, parts), stream=counts.stream)


def _require_rewards_in_range(run: Run, counts: Counts) -> None:
    low, high = run.game.reward_range.T
    slack = ROUNDING * np.maximum(np.abs(low), np.abs(high))
    is_outside = (counts.means < low - slack) | (counts.means > high + slack)
    is_outside &= counts.calls[..., None] > 0
    if is_outside.any():
        layer, cell, player = np.argwhere(is_outside)[0]
        raise _refusal(
            f"it pays {counts.means[layer, cell, player]:g} at {_place(run, counts, layer, cell)}, "
            "which is outside the game's `reward_range`"
        )


def _tested(run: Run, counts: Counts, budget: int, is_log: bool) -> Counts:
    """The counts with some more calls, if those agree with the earlier ones."""
    calls = counts.calls.ravel()
    rows = np.flatnonzero(calls)
    if not run.game.stationary:
        # The last layer may hold later steps' calls, or the guessed successors of a log's end.
        is_whole = counts.layers == run.game.horizon and not is_log
        rows = rows[rows // counts.cells < run.game.duration.capped(counts.layers - 1 + is_whole)]
    rows = np.random.default_rng(run.key("model test")).permutation(rows)
    repeats = np.zeros(len(calls), np.int64)
    broad = rows[: budget // 2 // BROAD_CALLS]
    if not len(broad):
        return counts
    repeats[broad] = budget // 2 // len(broad)
    deep = rows[np.argsort(-calls[rows], kind="stable")]
    wanted = np.minimum(calls[deep], DEEP_CALLS)
    repeats[deep] += np.clip(budget // 2 - (wanted.cumsum() - wanted), 0, wanted)
    shared = run.game.stationary
    collector = Collector(run, counts.layers, shared, stratified=True, earlier=counts)
    fresh = collector.sample(repeats.reshape(counts.calls.shape))
    empty = Counts.empty(counts.space, counts.layers, counts.reward_scales)
    row = differing_cell(counts, empty.with_samples(fresh))
    if row is not None:
        raise _refusal(
            "the simulator's rewards or next states differ from its samples by more than chance, "
            f"most of all at {_place(run, counts, *divmod(row, counts.cells))}"
        )
    return collector.counts


def _place(run: Run, counts: Counts, layer: int, cell: int) -> str:
    return counts.space.cell_place(None if run.game.stationary else int(layer), int(cell))
