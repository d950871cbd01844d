"""The second line: HiGHS takes the games whose compiled answer failed its check."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.stage.correlated import SLACK, WORST
from markovgames.stage.deviations import Stage, deviation_count, measure, stage_gap, write_gains
from markovgames.stage.zero_sum import ACCEPTED_GAP, LEAST_RANGE

PROMISED_GAP = 1e-9
"""No answer with a larger gap, as a share of the payoffs' range, ever leaves this package."""

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
    "presolve": "off",
}

# Pairs of a factor on the constraints, which tightens HiGHS's absolute tolerances, and options.
_ATTEMPTS: list[tuple[float, dict[str, Any]]] = [
    (factor, options)
    for factor in (1.0, 1e3)
    for options in (
        {"simplex_scale_strategy": 0},
        {"simplex_scale_strategy": 0, "simplex_strategy": 4},
        {"presolve": "on"},
        {"solver": "ipm", "ipm_optimality_tolerance": 1e-12, "ipm_iteration_limit": 200},
    )
]


def rescue_zero_sum(payoffs: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Like `solve_zero_sum`, but it never returns `UNSOLVED`."""
    low, span = payoffs.min(), max(np.ptp(payoffs), LEAST_RANGE)
    matrix = (payoffs.reshape(len(x), len(y)) - low) / span
    lower, upper = -np.inf, np.inf
    for rows, columns in zip(_solutions(-matrix.T), _solutions(matrix), strict=False):
        if (secured := (rows @ matrix).min()) > lower:
            lower, x[:] = secured, rows
        if (conceded := (matrix @ columns).max()) < upper:
            upper, y[:] = conceded, columns
        if upper - lower <= ACCEPTED_GAP:
            break
    _require_solved(upper - lower, matrix.shape)
    return low + span * (lower + upper) / 2, span * abs(upper - lower) / 2


def rescue_correlated(stage: Stage, select: int, p: np.ndarray) -> None:
    """Like `solve_correlated`, but it never returns without an answer."""
    gains = np.empty((deviation_count(stage.actions, stage.coarse), stage.cells))
    scales, welfare = np.empty(len(gains)), np.empty(stage.cells)
    measure(stage, scales, welfare)
    for deviation, line in enumerate(gains):
        write_gains(stage, deviation, scales[deviation], line)
    costs = welfare if select == WORST else -welfare
    gap = np.inf
    for candidate in _equilibria(stage, gains, None if select == SLACK else costs):
        if (gain := stage_gap(stage, gains @ candidate)) < gap:
            gap, p[:] = gain, candidate
        if gap <= PROMISED_GAP / 2:
            break
    _require_solved(gap, tuple(stage.actions))


def _equilibria(stage: Stage, gains: np.ndarray, costs: np.ndarray | None) -> Iterator[np.ndarray]:
    yield from _solutions(gains, costs)
    # Near-ties can leave a set of equilibria so thin that HiGHS calls it empty.
    swaps = 1 if stage.coarse else stage.actions.max()
    yield from _solutions(gains - PROMISED_GAP / 4 / swaps, costs)


def _require_solved(gap: float, shape: tuple[int, ...]) -> None:
    if not gap <= PROMISED_GAP:
        raise GameError(
            f"A {'×'.join(map(str, shape))} stage game is too ill-conditioned: the best answer "
            f"leaves a gap of {gap:.1e} of its range. Round the rewards so that near-ties tie."
        )


def _solutions(matrix: np.ndarray, costs: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """HiGHS's answers under one setting after another.

    Each is a distribution `p` that should minimise `costs @ p` subject to `matrix @ p <= 0`, or,
    with no costs, minimise the largest entry of `matrix @ p`.
    """
    import highspy

    for factor, options in _ATTEMPTS:
        solver = highspy.Highs()
        limit = {"simplex_iteration_limit": 1000 + 100 * sum(matrix.shape)}
        for name, value in (_OPTIONS | limit | options).items():
            solver.setOptionValue(name, value)
        _pose(solver, factor * matrix, costs)
        solver.run()
        p = np.maximum(solver.getSolution().col_value[:-1], 0.0)
        # A minimax answer proves itself by its gap, but a selection needs HiGHS's word.
        trusted = costs is None or solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        if trusted and 0.0 < p.sum() < np.inf:
            yield p / p.sum()


def _pose(solver: Any, matrix: np.ndarray, costs: np.ndarray | None) -> None:
    """The last variable is a ceiling on `matrix @ p`, held at zero if there are costs."""
    from scipy.sparse import bmat, csr_array

    rows, columns = matrix.shape
    reach = np.inf if costs is None else 0.0
    solver.addVars(
        columns + 1, np.append(np.zeros(columns), -reach), np.append(np.ones(columns), reach)
    )
    objective = np.append(np.zeros(columns) if costs is None else costs, 1.0)
    solver.changeColsCost(columns + 1, np.arange(columns + 1, dtype=np.int32), objective)
    blocks = [[csr_array(matrix), -np.ones((rows, 1))], [np.ones((1, columns)), None]]
    table = bmat(blocks, format="csr")
    lower, upper = np.append(np.full(rows, -np.inf), 1.0), np.append(np.zeros(rows), 1.0)
    solver.addRows(rows + 1, lower, upper, table.nnz, table.indptr[:-1], table.indices, table.data)
