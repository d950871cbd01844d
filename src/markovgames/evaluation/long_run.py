"""Where a Markov chain spends its time in the long run."""

import contextlib

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from markovgames.errors import GameError
from markovgames.evaluation.chain_values import chain_values
from markovgames.model import limits
from markovgames.model.rows import Rows, matrix_of

_WARM_UP = 300
"""Steps that show roughly which states are likely. Only the conditioning depends on it."""

_LONGEST_STAY = 1e5
"""An iterative solve loses about as many digits as the mean stay has, in steps. Longer stays, such
as shocks cause by making a move very rare, are solved by elimination."""


def long_run_shares(chain: Rows, endings: np.ndarray, start: np.ndarray) -> np.ndarray:
    """(S,): the limit of the mean share of steps spent in each state, from `start` probabilities.

    `endings` is (S,), the probability that a step ends play.

    Play is caught, sooner or later, in a *closed class*: states that lead to each other and nowhere
    else. There the shares go as the mean visits between two returns to any one of its states.
    """
    moves = matrix_of(chain, len(start)).copy()
    moves.eliminate_zeros()
    _, classes = connected_components(moves, connection="strong")
    origins, targets = moves.nonzero()
    leaks = endings > 0
    leaks[origins[classes[origins] != classes[targets]]] = True
    is_closed = np.bincount(classes, leaks)[classes] == 0
    entering = start + _visits(moves, endings, start, ~is_closed) @ moves
    caught = np.bincount(classes, entering * is_closed)

    # Returns to an unlikely state would be too rare to compute.
    likely = is_closed.astype(float)
    for _ in range(_WARM_UP):
        likely = (likely + likely @ moves) / 2
    order = np.argsort(-likely)
    is_home = np.zeros(len(start), bool)
    is_home[order[np.unique(classes[order], return_index=True)[1]]] = True
    is_home &= is_closed
    visits = is_home + _visits(moves, endings, is_home @ moves, is_closed & ~is_home)
    totals = np.bincount(classes, visits)
    return visits * (caught / np.where(totals > 0, totals, 1))[classes]


def _visits(
    moves: sparse.csr_array, endings: np.ndarray, start: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """(S,): the mean visits to each state before play first leaves those `inside`."""
    within = moves[inside][:, inside]
    visits = np.zeros(len(start))
    if _is_left_soon(within):
        visits[inside] = np.maximum(_solved(sparse.csr_array(within.T), start[inside]), 0)
    else:
        exits = (endings + moves @ ~inside)[inside]
        visits[inside] = _visits_by_elimination(within, exits, start[inside])
    return visits


def _solved(moves: sparse.csr_array, rewards: np.ndarray) -> np.ndarray:
    """The x that equals `rewards + moves @ x`."""
    rows = moves.indptr.astype(np.int64), moves.indices.astype(np.int32), moves.data
    return chain_values(*rows, rewards, 1.0)


def _is_left_soon(within: sparse.csr_array) -> bool:
    with contextlib.suppress(RuntimeError), np.errstate(all="ignore"):  # It may be singular.
        stays = _solved(within, np.ones(within.shape[0]))
        return bool(((stays > 0) & (stays < _LONGEST_STAY)).all())
    return False


def _visits_by_elimination(
    within: sparse.csr_array, exits: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Eliminate one state after another, with no subtraction (Grassmann, Taksar and Heyman 1985).

    The probability of leaving a state is added up from its ways out, so a tiny one stays exact.
    """
    states = len(start)
    limits.require_memory(8.0 * states**2, f"The long run of {states:,} states with rare moves")
    order = reverse_cuthill_mckee(within)
    entries = within[order][:, order].tocoo()
    band = int(np.abs(entries.row - entries.col).max(initial=0))
    moves = np.zeros((states, states))
    moves[entries.coords] = entries.data
    exits = exits[order]
    visits = start[order]
    leaving = np.empty(states)
    with np.errstate(all="ignore"):
        for k in range(states):
            later = slice(k + 1, k + 1 + band)
            leaving[k] = exits[k] + moves[k, later].sum()
            onward = moves[k, later] / leaving[k]
            moves[later, later] += np.outer(moves[later, k], onward)
            exits[later] += moves[later, k] * (exits[k] / leaving[k])
            visits[later] += visits[k] * onward
        for k in reversed(range(states)):
            later = slice(k + 1, k + 1 + band)
            visits[k] = (visits[k] + visits[later] @ moves[later, k]) / leaving[k]
    if not np.isfinite(visits.sum()):
        raise GameError(
            "The long run depends on moves that are rarer than 1e-300, which floats cannot hold. "
            "Use larger shocks, or none."
        )
    return visits[np.argsort(order)]
