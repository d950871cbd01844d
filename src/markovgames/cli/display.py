"""Print a result for people or as JSON."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import typer

from markovgames.errors import GameError
from markovgames.execution.progress import duration

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np

    import markovgames as mg


MOST_STARTS_SHOWN = 4
"""With more start states than this, their mean value is shown. Chosen by judgement."""

LONGEST_LABEL = 30
"""A start state with a longer label is shown by its number. Chosen by judgement."""

EXIT_INTERRUPTED = 130
"""The exit status by which shells report Ctrl-C."""


def show(title: str, rows: Sequence[tuple[str, str]]) -> None:
    """A title, then aligned names and values. Users' text is printed as text."""
    from markovgames.model.labels import printable

    width = max((len(name) for name, _ in rows), default=0)
    typer.secho(printable(title), bold=True)
    for name, value in rows:
        typer.echo(f"  {printable(name):<{width}}  {printable(value)}")


def show_json(result: dict[str, Any]) -> None:
    typer.echo(
        json.dumps(
            result, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
        )
    )


@contextlib.contextmanager
def working(checkpoint: Path | None = None) -> Iterator[None]:
    """Keep a simulator's prints out of the result, and say when kernels are being compiled."""
    from markovgames._numba import internals

    class Notice(internals.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if internals.is_cached_kernel(started) and not self.said:
                self.said = True
                typer.echo("Compiling kernels, which happens only on first use...", err=True)

        def on_end(self, ended: Any) -> None:
            """Nothing to say."""

    notice = internals.install_listener(internals.COMPILING, Notice())
    with contextlib.redirect_stdout(sys.stderr), notice:
        try:
            yield
        except KeyboardInterrupt:
            saved = f" Run the same command to carry on from {checkpoint}." if checkpoint else ""
            typer.echo(f"Stopped, with no result.{saved}", err=True)
            raise typer.Exit(EXIT_INTERRUPTED) from None
        except SystemExit as error:
            raise GameError(
                f"Your code called sys.exit({error.code!r}), so there is no result."
            ) from error


def number(value: float) -> str:
    """Six digits, and no sign on a zero."""
    return f"{value + 0.0:.6g}"


def short_label(game: mg.Game, state: int) -> str:
    """A state's text on one line."""
    return "/".join(game.states.text(state).strip().splitlines())


def value_rows(game: mg.Game, values: np.ndarray, name: str) -> list[tuple[str, str]]:
    """Each player's value from each of a few starts, or the mean over many."""

    def per_player(own: np.ndarray) -> str:
        names = [f"player {p}" if game.players.numbered else p for p in game.players.texts()]
        return ",  ".join(f"{who}: {number(x)}" for who, x in zip(names, own, strict=True))

    if len(game.starts) > MOST_STARTS_SHOWN:
        means = per_player(values @ game.start_weights)
        return [(name, f"{means}  (mean over {len(game.starts):,} starts)")]
    rows = []
    for k, start in enumerate(game.starts):
        label = short_label(game, start)
        if len(label) > LONGEST_LABEL:
            label = f"start {k + 1}"
        text = per_player(values[:, k])
        if len(game.starts) > 1:
            text += f"  (from {label})"
        rows.append((name if k == 0 else "", text))
    return rows


def cost_rows(samples: int, seconds: float, resumed: int = 0) -> list[tuple[str, str]]:
    if not samples:
        return [("time", duration(seconds))]
    return [("calls", f"{samples:,} in {duration(seconds)}"), *resumed_rows(resumed)]


def resumed_rows(resumed: int) -> list[tuple[str, str]]:
    return [("resumed", f"{resumed:,} of the calls come from the checkpoint")] if resumed else []
