"""Find a game's players, actions and states among those of a policy."""

from collections import defaultdict

import numpy as np

from markovgames.errors import GameError
from markovgames.model.labels import Labels, Positions, RecordedLabels, TypedLabels
from markovgames.model.space import Space
from markovgames.model.spelling import is_plain

Found = list[int | None]


def match_states(old: Space, new: Space, partial: bool) -> np.ndarray:
    """For each state of a game, its position in a policy's space, or -1 if that is `partial`."""
    if len(old.players) < len(new.players):
        raise GameError(
            f"The policy says nothing for player {new.players[len(old.players)]!r}: "
            f"it covers {len(old.players)} of the game's {len(new.players)} players."
        )
    if old.shape != new.shape:
        raise GameError(f"The policy is for {old}, but the game has {new}.")
    for mine, theirs in zip((old.players, *old.actions), (new.players, *new.actions), strict=True):
        if not _is_in_same_order(mine, theirs):
            raise GameError(f"The policy has the {mine.kind}s {mine}, but the game has {theirs}.")
    alike = len(old.states) == len(new.states)
    if isinstance(old.states, Positions) or (old.states.numbered and new.states.numbered):
        if not alike:
            raise GameError(f"The policy is for {old}, but the game has {new}.")
        return np.arange(len(new.states))
    found = find_all(old.states, new.states)
    one_is_unnamed = old.states.numbered or new.states.numbered
    if alike and one_is_unnamed and not partial and None in found:
        return np.arange(len(new.states))  # The same game, with and without names.
    return origins(old, new, found, partial)


def origins(old: Space, new: Space, found: Found, partial: bool) -> np.ndarray:
    """The states that were `found`, with -1 for those that a `partial` policy lacks."""
    if None in found and (not partial or set(found) == {None}):
        raise GameError(
            f"The policy says nothing for state {new.states[found.index(None)]!r}. "
            f"Its states are {old.states}."
        )
    return np.array([-1 if k is None else k for k in found])


def goes_by_label(old: Space, new: Space) -> bool:
    """Whether one space comes from a log, so that neither order nor number need agree."""
    is_recorded = any(isinstance(space.states, RecordedLabels) for space in (old, new))
    return is_recorded and not isinstance(old.states, Positions)


def match_players(mine: Labels, theirs: Labels, owner: str) -> list[int]:
    """Where each of their players is among mine. Players with other names go by position."""
    if len(mine) == len(theirs):
        found = find_in_any_case(mine, theirs)
        if None not in found:
            return [k for k in found if k is not None]
        if mine.numbered or theirs.numbered or _agrees_with_positions(found):
            return list(range(len(mine)))
    raise GameError(f"{owner} has the players {mine}, but the game has {theirs}.")


def find_recorded(mine: Labels, theirs: Labels) -> Found:
    """`find_all`, where either may come from a log. Only a real label knows all its spellings."""
    found = find_all(mine, theirs)
    if None in found and isinstance(theirs, RecordedLabels):
        taken = set(found)
        for k, j in enumerate(find_all(theirs, mine)):
            if j is not None and found[j] is None and k not in taken:
                found[j] = k
    return found


def find_in_any_case(mine: Labels, theirs: Labels) -> Found:
    """The same, with the labels that are left over compared without their letter case."""
    found = find_recorded(mine, theirs)
    spare = {mine.text(k).casefold(): k for k in set(range(len(mine))).difference(found)}
    return [
        spare.pop(theirs.text(j).casefold(), None) if k is None else k for j, k in enumerate(found)
    ]


def _is_in_same_order(mine: Labels, theirs: Labels) -> bool:
    """Names may be given to numbers, and players may be renamed, but no label may have moved."""
    if isinstance(mine, Positions):
        return True
    found = find_all(mine, theirs)
    # A count that does not match the labels stands for their positions, as 3 does for 1, 2, 3.
    if (mine.numbered or theirs.numbered) and None in found:
        return True
    return _agrees_with_positions(found) and (mine.kind == "player" or None not in found)


def _agrees_with_positions(found: Found) -> bool:
    return all(k is None or k == position for position, k in enumerate(found))


def find_all(mine: Labels, theirs: Labels) -> Found:
    """Where each of their labels is among mine. A label that has been through a table is text."""
    found = [mine.match(label) for label in theirs]
    for j in [j for j, k in enumerate(found) if k is None]:
        found[j] = _by_text(mine, theirs, j)
    hits = [k for k in found if k is not None]
    return found if len(set(hits)) == len(hits) else _kept_apart(mine, theirs, found)


def _by_text(mine: Labels, theirs: Labels, j: int) -> int | None:
    label = theirs[j]
    compared_in_full = not (mine.has_texts or theirs.has_texts) and is_plain(label)
    if compared_in_full:
        return None
    found = mine.typed.match(label)
    if found is None and theirs.has_texts:  # A saved dataclass is a tuple, and only its text tells.
        return mine.typed.match_text(theirs.text(j), loosely=not isinstance(label, str))
    return found


def _kept_apart(mine: Labels, theirs: Labels, found: Found) -> Found:
    """Of labels that print alike, only the one that is really meant keeps its match."""
    rivals = defaultdict(list)
    for j, k in enumerate(found):
        if k is not None:
            rivals[k].append(j)
    for k, group in rivals.items():
        if len(group) == 1:
            continue
        # A table's text does not say which of them it was written for.
        meant = [j for j in group if theirs[j] == mine[k] and not isinstance(mine, TypedLabels)]
        if len(meant) != 1:
            raise GameError(
                f"The policy's {mine.kind} {mine.text(k)} may be either of the game's "
                f"{theirs[group[0]]!r} and {theirs[group[1]]!r}, which print alike. Give them "
                "texts that differ, through `__repr__` if need be, and save the policy again."
            )
        for j in set(group) - set(meant):
            found[j] = None
    return found
