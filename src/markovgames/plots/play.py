"""What a policy plays."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from markovgames.errors import GameError
from markovgames.plots import canvas
from markovgames.policies.policy import Policy
from markovgames.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = [f"C{k}" for k in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
"""Matplotlib's usual colours, but for grey, which stands for all the less likely actions."""

MOST_ACTIONS = len(COLOURS)

MOST_STEPS = 500
"""Of a longer horizon, this many evenly spaced steps are drawn. Chosen by judgement."""

NEVER_PLAYED = 1e-9
"""An action whose probabilities add up to no more than this is left out. Chosen by judgement."""


def strategy(
    result: Solution | Policy,
    state: Hashable | None = None,
    *,
    t: int | None = None,
    players: Sequence[Hashable] | None = None,
) -> "Figure":
    """Plot each player's action probabilities, over time or state by state.

    If neither `state` nor `t` is given, a stationary policy is shown state by state. Any other
    policy is shown over time, in the state that it covers at the most steps. For a correlated
    policy, the plot shows each player's marginal.

    Args:
        result: A `Policy`, or a `Solution` that has one.
        state: The label of the state to show over time. With `t`, only that step is shown.
        t: The step to show, in up to 24 states. The start states of a `Solution` come first.
        players: The labels of the players to show. By default, the first 6.

    Returns:
        A figure with one panel per player, in which the probabilities are stacked. The 9 likeliest
        actions have a colour each, and the others share a grey band.

    Raises:
        GameError: If `result` is of another type, if the step, the state or a player is unknown, or
            if learning never reached the given state at step `t`.

    Example:
        >>> policy = mg.Policy.uniform(mg.games.intrusion(horizon=5))
        >>> mg.plots.strategy(policy, "healthy").savefig("strategy.png")
    """
    policy = getattr(result, "policy", result)
    if not isinstance(policy, Policy):
        raise GameError(f"Expected a Solution or a Policy, not {type(result).__name__}.")
    states = policy.space.states
    given = None if state is None else states.index(state)
    starts = getattr(result, "starts", np.zeros(0, int))
    if t is not None or len(policy.rules) == 1:
        return _across_states(policy, t or 0, given, starts, players)
    if given is None:
        steps_known = canvas.known_pairs(policy, len(policy.rules)).sum(axis=0, dtype=float)
        steps_known[starts] += 0.5  # A start state wins a tie.
        given = int(steps_known.argmax())
    return _over_time(policy, given, players)


def _over_time(policy: Policy, s: int, players: Sequence[Hashable] | None) -> "Figure":
    space = policy.space
    count = len(policy.rules)
    steps = np.unique(np.linspace(0, count - 1, MOST_STEPS).round().astype(int))
    known = canvas.known_pairs(policy, count)[steps, s]
    title = f"Strategy in state {canvas.plain(space.states.text(s))}" + _caveat(policy)
    if not known.all():
        title += "\nBlank: play was not seen to reach the state at that step"
    figure, axes = canvas.panels(title, space.players, players, 2.5)
    for i, ax in axes.items():
        probabilities = _marginals(policy, i, [(t, s) for t in steps.tolist()]) * known[:, None]
        names, colours, tops = _bands(space.actions[i].texts(), probabilities)
        edges = np.append(steps, count) - 0.5
        bands = [
            ax.stairs(top, edges, baseline=bottom, fill=True, color=colour)
            for bottom, top, colour in zip(tops, tops[1:], colours, strict=False)
        ]
        ax.set(xlim=edges[[0, -1]], ylim=(0, 1), ylabel="chance")
        canvas.label_steps(ax)
        canvas.legend(ax, bands[::-1], names[::-1], "action")
    return figure


def _across_states(
    policy: Policy, t: int, s: int | None, starts: np.ndarray, players: Sequence[Hashable] | None
) -> "Figure":
    space = policy.space
    policy.rule(t)  # Raises if there is no such step.
    known = np.flatnonzero(canvas.known_pairs(policy, t + 1)[t])
    first = known[np.argsort(~np.isin(known, starts), kind="stable")]
    rows = first[: canvas.MOST_STATES].tolist() if s is None else [s]
    if not rows or rows[0] not in known:
        place = space.place(t, rows[0]) if rows else f"step {t}"
        raise GameError(f"Play was not seen to reach {place}.")
    title = "Strategy at every step" if len(policy.rules) == 1 else f"Strategy at step {t}"
    if s is None and len(rows) < len(known):
        title += f", in {len(rows)} of {len(known):,} states"
    height = canvas.rows_height(len(rows))
    figure, axes = canvas.panels(title + _caveat(policy), space.players, players, height)
    for i, ax in axes.items():
        probabilities = _marginals(policy, i, [(t, row) for row in rows])
        names, colours, tops = _bands(space.actions[i].texts(), probabilities)
        bands = [
            ax.barh(range(len(rows)), top - bottom, left=bottom, color=colour)
            for bottom, top, colour in zip(tops, tops[1:], colours, strict=False)
        ]
        ax.set(xlim=(0, 1), xlabel="chance")
        canvas.label_rows(ax, space.states, rows)
        canvas.legend(ax, bands, names, "action")
    return figure


def _caveat(policy: Policy) -> str:
    return "\nEach player's own chances; the policy also correlates them" * policy.correlated


def _marginals(policy: Policy, player: int, pairs: list[tuple[int, int]]) -> np.ndarray:
    space = policy.space
    return np.array([policy.marginal(space.players[player], t, space.states[s]) for t, s in pairs])


def _bands(names: list[str], probabilities: np.ndarray) -> tuple[list[str], list[str], np.ndarray]:
    """The names, the colours and the stacked edges of the likeliest actions, and of the rest."""
    weight = probabilities.sum(axis=0)
    played = np.flatnonzero(weight > NEVER_PLAYED)
    kept = np.sort(played[np.argsort(-weight[played], kind="stable")[:MOST_ACTIONS]])
    shown = [names[k] for k in kept]
    edges = [np.zeros(len(probabilities)), *probabilities.T[kept].cumsum(0)]
    if len(played) > len(kept):
        shown.append(f"{len(played) - len(kept):,} more")
        edges.append(probabilities.sum(axis=1))
    # With few actions each keeps its colour from one plot to the next.
    order = kept if len(names) <= MOST_ACTIONS else range(len(kept))
    return shown, [*(COLOURS[k] for k in order), "0.8"], np.array(edges)
