"""One run of a comparison: learn, time and score."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from markovgames.comparison.task_pool import working_clock
from markovgames.errors import BudgetError, TooLargeError, UnsuitedError
from markovgames.execution.checkpoint import Part
from markovgames.learners.method import Method
from markovgames.model.game import Game
from markovgames.model.types import Workers
from markovgames.results.solution import PolicyLike
from markovgames.verbs.certify import certify
from markovgames.verbs.evaluate import evaluate
from markovgames.verbs.learn import learn

BOUNDS = ("gap_lower", "gap_estimate", "gap_upper")


class Trial(NamedTuple):
    """One method, by its label, at one budget with one seed. `number` is its row in the frame."""

    method: str
    budget: int
    seed: int
    number: int


@dataclass(frozen=True)
class Bench:
    """What all trials share. Policies are scored on `model`, or with none by certificates."""

    game: Game
    methods: dict[str, Method]
    model: Game | None
    certify_samples: int
    workers: Workers
    checkpoint: Path | None

    def folder(self, name: Any) -> Path:
        """Where one run's checkpoints are: under `running`, unless they outlast the comparison."""
        assert self.checkpoint is not None
        kept = self.checkpoint / "kept" / str(name)
        return kept if kept.exists() else self.checkpoint / "running" / str(name)

    def run(self, trial: Trial, tick: Callable[[], None]) -> dict[str, Any]:
        """The measured columns of one row."""
        options = self.options(trial.seed, trial.number, "learn", tick)
        started = working_clock()
        try:
            solution = learn(self.game, trial.budget, method=self.methods[trial.method], **options)
        except (BudgetError, TooLargeError, UnsuitedError) as error:
            return {"samples": 0, "gap": math.nan, "seconds": math.nan, "note": str(error)}
        seconds = working_clock() - started
        scores = self.score(solution, trial.seed, trial.number, tick)
        row = {"samples": int(solution.samples), "seconds": seconds, "note": "", **scores}
        return row | {"resumed": int(solution.resumed)}

    def score(
        self, policy: PolicyLike, seed: int, name: Any, tick: Callable[[], None]
    ) -> dict[str, float]:
        """The gap columns of one row: the exact gap, or a certificate's bounds."""
        if self.model is not None:
            return {"gap": evaluate(self.model, policy, workers=1).gap}
        options = self.options(seed, name, "certify", tick)
        certificate = certify(self.game, policy, self.certify_samples, **options)
        bounds = map(float, (certificate.lower, certificate.estimate, certificate.upper))
        return {"gap": math.nan, **dict(zip(BOUNDS, bounds, strict=True))}

    def options(self, seed: int, name: Any, verb: str, tick: Callable[[], None]) -> dict[str, Any]:
        """The keyword arguments for the run of `learn` or `certify` in one trial."""
        return {
            "seed": seed,
            "workers": self.workers,
            "checkpoint": self.checkpoint and Part(self.folder(name) / verb),
            "progress": lambda _: tick(),
        }
