"""Where a Markov chain spends its time in the long run."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from markovgames.evaluation.chain_values import chain_values
from markovgames.model.rounding import endings
from markovgames.model.rows import Rows, matrix_of

_WARM_UP = 300
"""Steps that show roughly which states are likely. Only the conditioning depends on it."""


def long_run_shares(chain: Rows, start: np.ndarray) -> np.ndarray:
    """(S,): the limit of the mean share of steps spent in each state, from these probabilities.

    Play is caught, sooner or later, in a *closed class*: states that lead to each other and nowhere
    else. There the shares go as the mean visits between two returns to any one of its states.
    """
    moves = matrix_of(chain, len(start)).copy()
    moves.eliminate_zeros()
    _, classes = connected_components(moves, connection="strong")
    origins, targets = moves.nonzero()
    leaks = endings(chain[0], chain[2]) > 0
    leaks[origins[classes[origins] != classes[targets]]] = True
    is_closed = np.bincount(classes, leaks)[classes] == 0
    entering = start + _visits(moves, start, ~is_closed) @ moves
    caught = np.bincount(classes, entering * is_closed)

    # Returns to an unlikely state would be too rare to compute.
    likely = is_closed.astype(float)
    for _ in range(_WARM_UP):
        likely = (likely + likely @ moves) / 2
    order = np.argsort(-likely)
    is_home = np.zeros(len(start), bool)
    is_home[order[np.unique(classes[order], return_index=True)[1]]] = True
    is_home &= is_closed
    visits = is_home + _visits(moves, is_home @ moves, is_closed & ~is_home)
    totals = np.bincount(classes, visits)
    return visits * (caught / np.where(totals > 0, totals, 1))[classes]


def _visits(moves: sparse.csr_array, start: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(S,): the mean visits to each state before play first leaves those `inside`."""
    backwards = sparse.csr_array(moves[inside][:, inside].T)
    rows = backwards.indptr.astype(np.int64), backwards.indices.astype(np.int32), backwards.data
    visits = np.zeros(len(start))
    visits[inside] = np.maximum(chain_values(*rows, start[inside], 1.0), 0)
    return visits
