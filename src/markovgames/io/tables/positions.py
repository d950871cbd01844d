"""Find the labels that a policy table or an option names by their texts."""

from collections.abc import Sequence

import numpy as np

from markovgames.io.tables.cells import positions_of
from markovgames.model.labels import Labels, TypedLabels
from markovgames.policies.matching import find_all


def positions_in(texts: Sequence[str], labels: Labels) -> np.ndarray:
    """Where each text is among the labels, or -1. It may have been written for an equal label."""
    positions = positions_of(texts, labels)
    missed = [k for k in np.flatnonzero(positions < 0).tolist() if texts[k]]
    if not missed or isinstance(labels, TypedLabels):
        return positions
    typed = TypedLabels([texts[k] for k in missed], labels.kind)
    for position, found in enumerate(find_all(typed, labels)):
        if found is not None:
            positions[missed[found]] = position
    numbers = Labels(range(len(labels)), labels.kind)
    for k in missed:  # A table may tell 1 from "1" by position, as `1 #0`.
        name, _, number = texts[k].rpartition(" #")
        numbered = numbers.find(number)
        if numbered is not None and labels.text(numbered) == name:
            positions[k] = numbered
    return positions
