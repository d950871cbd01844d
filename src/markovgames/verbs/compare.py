"""`compare`: methods side by side, over budgets and seeds."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificates.gap import least_budget
from markovgames.errors import GameError
from markovgames.execution.checkpoint import Store, fingerprint
from markovgames.execution.progress import Listener, Progress, listening
from markovgames.execution.run import Run
from markovgames.execution.team import Team
from markovgames.execution.threads import worker_count
from markovgames.learners.custom import Custom, Learner
from markovgames.learners.episodes import play
from markovgames.learners.method import Method
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.policy import Policy
from markovgames.model.simulator import Simulator
from markovgames.model.structured import StructuredGame
from markovgames.sampling.sampler import Sampler
from markovgames.verbs.options import budget_of, method_of
from markovgames.verbs.spot_checks import require_fit_to_copy
from markovgames.verbs.trials import BOUNDS, Bench, Trial

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Learner", "compare"]

MOST_SEEDS = 100_000


def compare(
    game: Game,
    methods: Any,
    samples: Any,
    seeds: int | Iterable[int] = 3,
    *,
    model: Game | None = None,
    certify_samples: float | None = None,
    workers: int | str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> "pd.DataFrame":
    """Run each method at each budget with each seed, and score the policies.

    Args:
        methods: Methods, their names or your own `Learner`s; or a dict of labels and methods.
        samples: The budgets of simulator calls.
        seeds: A list, or a count n for the seeds 0 to n - 1.
        model: For a simulator, a known model of it to score against.
        certify_samples: For a simulator with no `model`, the calls for each certificate. By
            default the largest budget, and no fewer than 64 times what a certificate needs.
        workers, checkpoint, progress: As for `learn`. Each run takes one core.

    Returns:
        One row a run, with `method`, `budget`, `seed`, `samples`, `gap`, `seconds` and `note`.
        `gap` is exact or NaN. Certificates fill `gap_lower`, `gap_estimate` and `gap_upper`
        instead. `note` says why a method could not run. `attrs` has the uniform policy's scores,
        as in `attrs["uniform_gap"]`, and in `attrs["resumed"]` how many of the `samples` were
        taken from a checkpoint.
    """
    named, model = _labelled(methods), _scoring_model(require_game(game), model)
    budgets, seeds = _distinct(map(budget_of, _listed(samples)), "samples"), _seeds_of(seeds)
    grid = itertools.product(named, budgets, seeds)
    trials = [Trial(*cell, number) for number, cell in enumerate(grid)]
    on_ray, folder = workers == "ray", None if checkpoint is None else Path(checkpoint)
    cores = 1 if on_ray else worker_count(workers)  # type: ignore[arg-type]
    calls = 0 if model else _certificate_calls(game, budgets, certify_samples)
    bench = Bench(game, named, model, calls, "ray" if on_ray else 1, folder)
    with listening(progress) as listener, closing(_Ledger(bench, budgets, seeds)) as ledger:
        if (uniform := ledger.get("uniform")) is None:
            uniform = bench.score(Policy.uniform(game), 0, "uniform", lambda: None)
            ledger.put("uniform", uniform)
        rows = _run_all(bench, trials, ledger, cores, listener)
    return _frame(bench, trials, rows, uniform)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _distinct(numbers: Iterable[int], name: str) -> list[int]:
    listed = list(numbers)
    if not listed or len(set(listed)) < len(listed):
        raise GameError(f"`{name}` needs one or more numbers with no repeats, not {listed}.")
    return listed


def _seeds_of(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(limits.whole_number(seeds, "`seeds`", MOST_SEEDS)))
    checked = (limits.whole_number(seed, "A seed", 2**63 - 1, least=0) for seed in _listed(seeds))
    return _distinct(checked, "seeds")


def _labelled(methods: Any) -> dict[str, Method]:
    """Methods that share a name are numbered, so that their rows never merge."""
    if isinstance(methods, Mapping):
        named = {str(label): method_of(method) for label, method in methods.items()}
    else:
        named = {}
        for method in map(method_of, _listed(methods)):
            labels = (method.name + f" ({k})" * (k > 1) for k in itertools.count(1))
            named[next(label for label in labels if label not in named)] = method
    if not named:
        raise GameError("`methods` is empty. Give one or more, as in [mg.QFTRL(), mg.PlugIn()].")
    return named


def _is_known(game: Game) -> bool:
    return isinstance(game, StructuredGame) or not isinstance(game, Simulator)


def _scoring_model(game: Game, model: Any) -> Game | None:
    if model is None:
        return game if _is_known(game) else None
    if not _is_known(require_game(model)):
        raise GameError("`model` must be a known model, such as mg.TabularGame, not a simulator.")
    if model.horizon != game.horizon or not np.array_equal(model.discounts, game.discounts):
        raise GameError(f"`model` needs the game's horizon and discount: {model} is not {game}.")
    return model


def _certificate_calls(game: Game, budgets: list[int], given: float | None) -> int:
    if given is not None:
        return limits.whole_number(given, "`certify_samples`", limits.MAX_SAMPLES)
    with Run(game, seed=0) as run:
        return max(*budgets, 64 * least_budget(run))


class _Ledger:
    """Finished rows, kept in the checkpoint if there is one."""

    def __init__(self, bench: Bench, budgets: list[int], seeds: list[int]) -> None:
        self.bench, self.store = bench, None
        if bench.checkpoint is not None:
            from importlib.metadata import version

            identity = {
                "version of markovgames": version("markovgames"),
                "verb": "compare",
                "game": fingerprint(bench.game),
                "seed": seeds,
                "list of methods": [f"{label} = {m!r}" for label, m in bench.methods.items()],
                "list of budgets": budgets,
                "way to score": fingerprint(bench.model) if bench.model else bench.certify_samples,
                "simulator": isinstance(bench.game, Simulator) and _witness(bench.game),
            }
            self.store = Store(bench.checkpoint, identity)

    def get(self, name: Any) -> dict[str, Any] | None:
        saved = self.store.get(f"row/{name}") if self.store else None
        return None if saved is None else json.loads(str(saved["json"]))

    def put(self, name: Any, row: dict[str, Any]) -> None:
        if self.store:
            self.store.put(f"row/{name}", {"json": np.array(json.dumps(row))})
            self.store.commit()
            shutil.rmtree(str(self.bench.folder(name)), ignore_errors=True)

    def close(self) -> None:
        if self.store:
            self.store.close()


def _witness(game: Game) -> str:
    """A digest of at most 64 calls, which tells one simulator from another of the same size."""
    digest, rng, steps = hashlib.sha256(), np.random.default_rng(0), min(game.steps_for(0.1), 8)
    with Run(game, seed=0, workers=1) as run:
        starts = rng.choice(game.starts, 64 // steps)
        for moves in play(run, starts, steps, lambda _, at: rng.integers(run.space.counts[at]), 0):
            digest.update(moves.rewards.tobytes() + moves.successors.tobytes())
    return digest.hexdigest()[:12]


def _run_all(
    bench: Bench, trials: list[Trial], ledger: _Ledger, cores: int, listener: Listener | None
) -> dict[Trial, dict[str, Any]]:
    rows = {trial: row for trial in trials if (row := ledger.get(trial.number)) is not None}
    for row in rows.values():
        row["resumed"] = row["samples"]
    total, spent = sum(trial.budget for trial in trials), sum(trial.budget for trial in rows)

    def report(trial: Trial, row: dict[str, Any]) -> None:
        nonlocal spent
        ledger.put(trial.number, row)
        rows[trial], spent = row, spent + trial.budget
        if listener:
            listener(Progress(spent, total, f"{len(rows)} of {len(trials)} runs"))

    # The longest go first, so that no worker is left alone with one at the end.
    waiting = sorted((t for t in trials if t not in rows), key=lambda trial: -trial.budget)
    built_in = not any(isinstance(method, Custom) for method in bench.methods.values())
    threads = built_in and Sampler(bench.game).releases_gil
    Team(bench.run, waiting, report).run(cores, threads, partial(require_fit_to_copy, bench.game))
    return rows


def _frame(
    bench: Bench, trials: list[Trial], rows: dict[Trial, dict[str, Any]], uniform: dict[str, Any]
) -> "pd.DataFrame":
    import pandas as pd

    columns = ["method", "budget", "seed", "samples", "gap", "seconds"]
    columns += ["note"] if bench.model else [*BOUNDS, "note"]
    frame = pd.DataFrame([trial._asdict() | rows[trial] for trial in trials], columns=columns)
    frame.attrs = {f"uniform_{name}": score for name, score in uniform.items()}
    frame.attrs["exact"] = bench.model is not None
    frame.attrs["resumed"] = sum(row.get("resumed", 0) for row in rows.values())
    return frame
