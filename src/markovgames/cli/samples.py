"""Files that hold samples: logs, saved models, and saved solutions that have a model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import markovgames as mg
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES


@dataclass(frozen=True)
class LogOptions:
    """How to read a log: `--column` and `--stationary/--by-step`, as they were typed."""

    columns: list[str] | None = None
    stationary: bool | None = None

    def is_log(self, path: str | Path) -> bool:
        """Whether it is one by its header, or is a table whose columns the user has named."""
        from markovgames.io.logs import is_log

        is_table = Path(path).suffix.lower() in TABLE_SUFFIXES
        return (is_table and bool(self.columns)) or is_log(path)

    def read(self, path: str | Path, **given: Any) -> mg.EstimatedGame:
        """`given` holds the horizon or the discount, or the game that was played."""
        if not given:
            raise GameError(
                f"{path} is a log, which does not say how long play lasts. "
                "Give --horizon or --discount."
            )
        return mg.from_log(path, columns=self._headings(), stationary=self.stationary, **given)

    def require_unused(self, name: str | Path) -> None:
        """Refuse options that would have no effect on the input of this name."""
        if self.columns or self.stationary is not None:
            raise GameError(
                f"--column, --stationary and --by-step are for a log, and {name} is not one."
            )

    def _headings(self) -> dict[str, str | list[str]] | None:
        """A name that has several headings stands for a tuple of their cells."""
        headings: dict[str, list[str]] = {}
        for text in self.columns or []:
            name, _, heading = (part.strip() for part in text.partition("="))
            if not name or not heading:
                raise GameError(
                    f"Cannot read --column {text!r}. Write NAME=HEADING, as in next_state=After."
                )
            headings.setdefault(name, []).append(heading)
        return {name: own if own[1:] else own[0] for name, own in headings.items()} or None


NO_LOG_OPTIONS = LogOptions()


def holds_solution(path: str | Path) -> bool:
    from markovgames.io.npz.solutions import is_solution

    return Path(path).suffix.lower() == ".npz" and is_solution(path)


def model_of_solution(path: str | Path) -> mg.EstimatedGame:
    solution = mg.Solution.load(path)
    if solution.model is None:
        raise GameError(
            f"{path} holds a solution, by {solution.method}, with no samples and so no game. "
            "It can serve as a POLICY."
        )
    return solution.model


def model_from(path: Path, game: mg.Game, log: LogOptions) -> mg.EstimatedGame:
    """The samples that `learn --model` names."""
    if log.is_log(path):
        return log.read(path, game=game)
    log.require_unused(path)
    if holds_solution(path):
        return model_of_solution(path)
    model = mg.load(path)
    if not isinstance(model, mg.EstimatedGame):
        raise GameError(
            f"{path} holds a known game, with no samples. --model takes a saved solution, a saved "
            "model or a log."
        )
    return model


def no_simulator_error(spec: str, command: str) -> GameError:
    return GameError(
        f"`{command}` needs a game that it can call, and {spec} holds only samples of one.\n"
        f"  To find a policy from them:  markovgames solve {spec}\n"
        f"  To estimate a policy's gap:  markovgames evaluate {spec} POLICY\n"
        f"  To add a simulator's calls:  markovgames learn GAME --model {spec} --samples N"
    )
