"""What the plots share: figures, and users' labels as plain text."""

from collections.abc import Hashable, Sequence
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.labels import Labels, printable
from markovgames.policies.policy import Policy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 6
"""How many players a plot shows, unless it is told which. Chosen by judgement, to fit a page."""

MOST_STATES = 24
"""How many states a plot shows, unless it is told which. Chosen by judgement, to stay legible."""


def plain(text: str, width: int = 60) -> str:
    """One line that Matplotlib will not read as mathematics, cut in the middle if too long."""
    line = printable("/".join(text.strip().splitlines()))
    if len(line) > width:
        line = f"{line[: width // 2]}…{line[1 - width // 2 :]}"
    return line.replace("$", r"\$")


@cache
def figure_class() -> "type[Figure]":
    """The class of our figures. It is made on first use, since Matplotlib is slow to import."""
    from matplotlib.figure import Figure

    class Plot(Figure):
        def _repr_png_(self) -> bytes:
            """Lets a notebook show the figure although `pyplot` has never heard of it."""
            self.savefig(image := BytesIO(), format="png")
            return image.getvalue()

    return Plot


def chosen(labels: Labels, given: Sequence[Hashable]) -> list[int]:
    """The positions of a list of labels."""
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray) or not len(given):
        raise GameError(f"Give a list of one or more {labels.kind}s, not {given!r}.")
    return [labels.index(label) for label in given]


def panels(
    title: str, players: Labels, wanted: Sequence[Hashable] | None, height: float
) -> "tuple[Figure, dict[int, Axes]]":
    """A figure, and titled axes for each player's position."""
    shown = range(len(players))[:MOST_PANELS] if wanted is None else chosen(players, wanted)
    if wanted is None and len(shown) < len(players):
        title += f"\n(the first {len(shown)} of {len(players)} players)"
    figure = figure_class()(figsize=(9, 0.7 + height * len(shown)), layout="constrained")
    figure.suptitle(title)
    axes = dict(zip(shown, figure.subplots(len(shown), squeeze=False)[:, 0], strict=True))
    for i, ax in axes.items():
        name = f"player {i}" if players.numbered else plain(players.text(i))
        ax.set_title(name, loc="left", fontsize="medium", fontweight="bold")
    return figure, axes


def rows_height(rows: int) -> float:
    """The height in inches of a panel that has one row per state."""
    return max(2.4, 1 + 0.17 * rows)


def label_rows(ax: "Axes", states: Labels, rows: Sequence[int]) -> None:
    ax.set_yticks(range(len(rows)), [plain(states.text(s)) for s in rows], fontsize="small")
    ax.set(ylim=(len(rows) - 0.5, -0.5), ylabel="state")


def label_steps(ax: Any) -> None:
    ax.set_xlabel("step")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    # Matplotlib may drop a label that starts with an underscore, so the texts are set afterwards.
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small", "frameon": False}
    box = ax.legend(handles, ["x"] * len(names), title=title, alignment="left", **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(plain(name, 44))


def known_pairs(policy: Policy, steps: int) -> np.ndarray:
    """(steps, S): whether the policy was made for each step and state."""
    if policy.known is None:
        return np.broadcast_to(True, (steps, len(policy.space.states)))
    return policy.known[np.minimum(np.arange(steps), len(policy.known) - 1)]
