"""Read the state that `--start` or `--state` names. The text is parsed, and never run."""

from __future__ import annotations

import ast
import contextlib
from typing import TYPE_CHECKING

from markovgames.errors import GameError

if TYPE_CHECKING:
    from markovgames.model.labels import Labels
    from markovgames.model.types import Label


def listed_state(text: str, states: Labels) -> Label:
    """The state that prints as `text`, however it is spelled, or that has this position."""
    from markovgames.io.tables.cells import label_of
    from markovgames.io.tables.positions import positions_in

    [position] = positions_in([label_of(text)], states)
    if position >= 0:
        return states[position]
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if (found := states.find(ast.literal_eval(text))) is not None:
            return states[found]
    return states[states.index(text)]


def new_state(text: str, starts: Labels) -> Label:
    """A state of a game that finds its states by playing, built of the classes in its starts."""
    from markovgames.model.labels import TypedLabels
    from markovgames.model.rebuilding import StateBuilder
    from markovgames.model.spelling import readable_text

    typed = TypedLabels([text], "state")
    for state in starts:
        if typed.match(state) is not None:
            return state
    state = StateBuilder(starts).from_text(text)
    if state is None:
        raise GameError(
            f"Cannot read --start {text!r}. Type it as the start {readable_text(starts[0])} is, "
            "with plain values."
        )
    return state
