"""Values and gains, by step and state."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from markovgames.errors import GameError
from markovgames.model.game import Game
from markovgames.model.labels import Labels
from markovgames.plots import canvas
from markovgames.results.report import Report
from markovgames.results.solution import PolicyLike, Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LINES = 8
"""With more states than this, a heat map takes the place of lines. Chosen by judgement."""

MOST_MARKERS = 40
"""With more steps than this, markers would hide the lines. Chosen by judgement."""

ROUNDING = 1e-12
"""A gain below this fraction of the value that it adds to is a rounding error, and counts as 0."""


def values(
    result: Solution | Report,
    *,
    states: Sequence[Hashable] | None = None,
    players: Sequence[Hashable] | None = None,
) -> "Figure":
    """Plot each player's value from every step and state.

    Args:
        result: A `Solution` from `learn` or `solve`, or a `Report` from `evaluate`.
        states: The labels of the states to show. By default, up to 24 are shown, spread evenly from
            the first player's best state to its worst.
        players: The labels of the players to show. By default, the first 6.

    Returns:
        A figure with one panel per player. A panel has bars if there is only one step, lines for up
        to 8 states, and otherwise a heat map. It is blank where learning never reached a state.

    Raises:
        GameError: If `result` is of another type, or if a state or a player is unknown.

    Example:
        >>> game = mg.games.intrusion(horizon=5)
        >>> report = mg.evaluate(game, mg.Policy.uniform(game))
        >>> mg.plots.values(report, players=["defender"]).savefig("values.png")
    """
    if not isinstance(result, Solution | Report):
        raise GameError(f"Expected a Solution or a Report, not {type(result).__name__}.")
    policy = result.policy if isinstance(result, Solution) else result.responses[0].against
    space = policy.space
    name = "value" if getattr(result, "exact", True) else "estimated value"
    known = canvas.known_pairs(policy, len(result.step_values))
    rows = np.flatnonzero(known.any(axis=0))
    title = f"{name.capitalize()}s"
    if states is not None:
        rows = np.array(canvas.chosen(space.states, states))
    elif len(rows) > MOST_LINES:
        earliest = result.step_values[known.argmax(axis=0)[rows], rows, 0]
        spread = np.unique(np.linspace(0, len(rows) - 1, canvas.MOST_STATES).round().astype(int))
        if len(spread) < len(rows):
            title += f" in {len(spread)} of {len(rows):,} states"
        rows = rows[np.argsort(-earliest, kind="stable")[spread]]
    grid = np.where(known[:, rows, None], result.step_values[:, rows], np.nan)
    if not known[:, rows].all():
        title += "\nBlank: play was not seen to get there"
    figure, axes = canvas.panels(title, space.players, players, canvas.rows_height(len(rows)))
    draw = _bars if len(grid) == 1 else _lines if len(rows) <= MOST_LINES else _heat
    for i, ax in axes.items():
        draw(ax, grid[..., i], space.states, rows.tolist(), name)
    return figure


def exploitability(
    report: Report | Game,
    policy: PolicyLike | None = None,
    *,
    states: Sequence[Hashable] | None = None,
    players: Sequence[Hashable] | None = None,
) -> "Figure":
    """Plot what each player gains by its best response, from every step and state on.

    Args:
        report: A `Report` from `evaluate`, or a known model in which to evaluate `policy`.
        policy: The policy to evaluate. It is used only if `report` is a game.
        states: The labels of the states to show. By default, the 24 in which each player gains
            most.
        players: The labels of the players to show. By default, the first 6.

    Returns:
        A figure with one panel per player, and the gap in its title. A panel has bars if there is
        only one step, and otherwise a heat map.

    Raises:
        GameError: If `report` is of another type, if `evaluate` refuses the game or the policy, or
            if a state or a player is unknown.

    Example:
        >>> game = mg.games.intrusion(horizon=5)
        >>> mg.plots.exploitability(game, mg.Policy.uniform(game)).savefig("gains.png")
    """
    if isinstance(report, Game):
        from markovgames.verbs.evaluate import evaluate

        report = evaluate(report, cast(PolicyLike, policy))  # It refuses None.
    if not isinstance(report, Report):
        raise GameError(
            f"Expected `mg.evaluate(game, policy)`, not {type(report).__name__}: gains by state "
            "need the known model."
        )
    space = report.responses[0].against.space
    # Rounding errors must not be stretched over the whole scale of colours.
    # Each entry is judged by its own values: another state may hold a huge penalty.
    noise = ROUNDING * np.maximum(np.abs(report.step_values), np.abs(report.step_best_values))
    gains = np.where(np.abs(report.step_gains) > noise, report.step_gains, 0)
    top = gains.max() if gains.max() > 0 else 1.0
    kind = "exact gap" if report.exact else "gap in the estimated model"
    title = f"Where the policy is exploitable ({kind} {gains[0, report.starts].max():.4g})"
    count = min(len(space.states), canvas.MOST_STATES) if states is None else len(states)
    if states is None and count < len(space.states):
        title += f"\nEach player's {count} states with the largest gains, of {len(space.states):,}"
    figure, axes = canvas.panels(title, space.players, players, canvas.rows_height(count))
    for i, ax in axes.items():
        worst = np.argsort(-gains[..., i].max(axis=0), kind="stable")[:count].tolist()
        rows = worst if states is None else canvas.chosen(space.states, states)
        drawn = ax, gains[:, rows, i], space.states, rows, "gain by deviating"
        if len(gains) == 1:
            _bars(*drawn)
            ax.set_xlim(min(gains.min(), 0), 1.05 * top)
        else:
            _heat(*drawn, cmap="Reds", vmin=0, vmax=top)
    return figure


def _bars(ax: "Axes", grid: np.ndarray, states: Labels, rows: list[int], name: str) -> None:
    ax.barh(range(len(rows)), grid[0])
    ax.set_xlabel(name)
    canvas.label_rows(ax, states, rows)


def _lines(ax: "Axes", grid: np.ndarray, states: Labels, rows: list[int], name: str) -> None:
    # A point between two blanks has no line, so only a marker shows it.
    has_markers = len(grid) <= MOST_MARKERS or np.isnan(grid).any()
    lines = ax.plot(grid, marker="o" if has_markers else "", ms=3)
    ax.set_ylabel(name)
    ax.grid(alpha=0.3)
    canvas.label_steps(ax)
    canvas.legend(ax, lines, [states.text(s) for s in rows], "state")


def _heat(
    ax: "Axes", grid: np.ndarray, states: Labels, rows: list[int], name: str, **colours: Any
) -> None:
    image = ax.imshow(grid.T, aspect="auto", interpolation="nearest", **colours)
    ax.figure.colorbar(image, ax=ax, label=name, pad=0.02)
    canvas.label_steps(ax)
    canvas.label_rows(ax, states, rows)
