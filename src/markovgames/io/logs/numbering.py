"""The space of a log, and where each of its rows lies in that space."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import TooLargeError
from markovgames.estimation.grouping import require_room
from markovgames.io.logs.codes import BLANK, Coded, parsed
from markovgames.io.logs.records import Records, fault_blanks, fault_slips
from markovgames.io.logs.sources import Source
from markovgames.io.tables.positions import positions_in
from markovgames.io.tables.sheet import Sheet
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.labels import Labels, RecordedLabels
from markovgames.model.rebuilding import StateBuilder
from markovgames.model.space import Space
from markovgames.model.types import LegalLike
from markovgames.policies.matching import match_players

AN_ACTION = "an action, unless None is among the given `actions`"


class Numbered(NamedTuple):
    """A log's rows in the numbering of a space. BLANK also stands where a fault was noted."""

    space: Space
    states: np.ndarray
    successors: np.ndarray | None
    cells: np.ndarray
    rewards: np.ndarray


def in_own_space(
    source: Source, records: Records, actions: Any, legal: LegalLike | None
) -> Numbered:
    """The rows in a space of the states that the log shows, and of its or the given actions."""
    sheet = source.sheet
    roles = source.roles
    players = _players(source)
    fault_slips(sheet, records.state_labels, records.states, roles.state[0])
    if actions is None:
        actions = records.action_labels
        for labels, codes, columns in zip(actions, records.actions, roles.actions, strict=True):
            fault_slips(sheet, labels, codes, columns[0])
    elif isinstance(actions, Mapping):
        names = Labels(list(actions), "player")
        lists = list(actions.values())
        actions = [lists[k] for k in match_players(names, players, "`actions`")]
    if not all(map(len, [records.state_labels, *records.action_labels])):
        _require_no_blank_column(source, records, actions)
    space = Space.of(records.state_labels, actions, players, legal)
    states = np.arange(len(space.states))
    return _numbered(source, records, space, list(range(len(players))), states)


def in_space_of(game: Game, source: Source, records: Records) -> Numbered:
    """The rows in the game's own space, with any states that it finds by playing."""
    players = match_players(_players(source), game.players, source.sheet.name)
    states = _positions(records.state_labels, game.states)
    space = game.space
    if game.discovers_states:
        builder = StateBuilder(game.states)
        found: dict[Any, int] = {}
        for k in np.flatnonzero(states == BLANK).tolist():
            state = _rebuilt(records.state_labels, k, builder)
            states[k] = found.setdefault(state, len(game.states) + len(found))
        if found:
            space = space.extended(list(found), getattr(game, "legal", None))
        space = replace(space, states=RecordedLabels(list(space.states), "state"))
    return _numbered(source, records, space, players, states)


def _players(source: Source) -> RecordedLabels:
    names = source.roles.players
    players = Labels.of(list(map(parsed, names)), "player", limits.MAX_PLAYERS)
    return RecordedLabels(players.items, "player")


def _require_no_blank_column(source: Source, records: Records, actions: Any) -> None:
    """No space can be made of a column that has no label."""
    if actions is records.action_labels:
        for codes, columns in zip(records.actions, source.roles.actions, strict=True):
            fault_blanks(source.sheet, codes, columns[0], AN_ACTION)
    source.sheet.check()


def _rebuilt(labels: Labels, position: int, builder: StateBuilder) -> Any:
    """A state as the game's functions expect it: a named tuple, say, and not its text."""
    state = labels[position]
    if type(state) is not str and type(state) in map(type, builder.examples):
        return state
    rebuilt = builder.from_text(labels.text(position))
    return state if rebuilt is None else rebuilt


def _positions(seen: Labels, labels: Labels) -> np.ndarray:
    """Where each of the log's labels is among the given ones, or BLANK."""
    found = [labels.match(label) for label in seen]
    positions = np.array([BLANK if k is None else k for k in found], np.int64)
    if len(missed := np.flatnonzero(positions == BLANK)):
        texts = seen.texts()
        positions[missed] = positions_in([texts[k] for k in missed], labels)
    return positions


def _numbered(
    source: Source, records: Records, space: Space, players: list[int], positions: np.ndarray
) -> Numbered:
    """`players` gives the log's position of each of the space's, and `positions` the states."""
    sheet = source.sheet
    roles = source.roles
    remedy = "Round its states or actions to fewer values, or say which actions are `legal`."
    with with_remedy(f"{sheet.name} has {space}. {remedy}"):
        require_room(space, 1)
    seen = list(records.state_labels)
    states = _known(sheet, Coded(records.states, seen), positions, space.states, roles.state[0])
    successors = None
    if records.successors is not None:
        following = Coded(records.successors, seen)
        successors = _known(sheet, following, positions, space.states, roles.next_state[0])
    ranks = np.empty((len(sheet), len(players)), np.int32)
    for player, own in enumerate(players):
        column = roles.actions[own][0]
        played = Coded(records.actions[own], list(records.action_labels[own]))
        labels = space.actions[player]
        actions = _known(
            sheet, played, _positions(records.action_labels[own], labels), labels, column
        )
        if idle := [k for k, label in enumerate(labels) if label is None or label == ""]:
            actions[played.codes == BLANK] = idle[0]
        else:
            fault_blanks(sheet, played.codes, column, AN_ACTION)
        ranks[:, player] = _ranks(sheet, space, player, states, actions, column)
    is_in_order = players == sorted(players)
    rewards = records.rewards if is_in_order else records.rewards.take(players, axis=1)
    return Numbered(space, states, successors, space.cells_of(states, ranks), rewards)


@contextmanager
def with_remedy(remedy: str) -> Iterator[None]:
    """Add a sentence to a refusal for size."""
    try:
        yield
    except TooLargeError as error:
        raise TooLargeError(f"{error} {remedy}") from None


def _known(
    sheet: Sheet, seen: Coded, positions: np.ndarray, labels: Labels, column: int
) -> np.ndarray:
    """Each row's position among the labels. One that is not among them is a fault."""
    found = seen.looked_up(positions)
    sheet.fault(
        (found == BLANK) & (seen.codes != BLANK),
        column,
        lambda row: f"unknown {labels.kind} {seen.value(row)!r}. The {labels.kind}s are {labels}.",
    )
    return found


def _ranks(
    sheet: Sheet, space: Space, player: int, states: np.ndarray, actions: np.ndarray, column: int
) -> np.ndarray:
    """Each action's rank among those that are legal in its state. An illegal one is a fault."""
    if space.all_legal:
        return actions
    shape = len(space.states), space.shape[player]
    limits.require_memory(4.0 * shape[0] * shape[1], f"The legal actions of {space}")
    table = np.full(shape, BLANK, np.int32)
    slots, owners = space.slots_of(player)
    table[owners, space.layout.slot_action[slots]] = slots - space.first_slots[owners, player]
    ranks = table[states, actions]
    sheet.fault(
        (ranks == BLANK) & (states != BLANK) & (actions != BLANK),
        column,
        lambda row: (
            f"{space.actions[player][int(actions[row])]!r} is not legal in state "
            f"{space.states[int(states[row])]!r}."
        ),
    )
    return ranks
