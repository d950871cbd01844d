"""`compare`: methods side by side, over budgets and seeds."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markovgames.checking.spot_checks import require_fit_to_copy
from markovgames.collection.budgets import calls_per_round
from markovgames.comparison.ledger import Ledger, Row
from markovgames.comparison.task_pool import TaskPool
from markovgames.comparison.trials import BOUNDS, Bench, Trial
from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.execution.progress import Listener, Progress, listening
from markovgames.execution.run import Run
from markovgames.execution.threads import worker_count
from markovgames.learners.custom import Custom
from markovgames.learners.method import Method
from markovgames.learners.registry import method_of
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.simulator import Simulator
from markovgames.model.structured import StructuredGame
from markovgames.model.types import Workers
from markovgames.policies.policy import Policy
from markovgames.sampling.sampler import Sampler
from markovgames.verbs.learn import MethodLike
from markovgames.verbs.options import budget_of, require_real

if TYPE_CHECKING:
    import pandas as pd

MOST_SEEDS = 100_000
"""A larger count of seeds is taken for a mistake. Chosen by judgement."""

LEAST_CERTIFICATE_ROUNDS = 64
"""By default a certificate gets at least this many times `calls_per_round`. A judgement."""


def compare(
    game: Game,
    methods: MethodLike | Iterable[MethodLike | None] | Mapping[str, MethodLike | None],
    samples: float | Iterable[float],
    seeds: int | Iterable[int] = 3,
    *,
    model: Game | None = None,
    certify_samples: float | None = None,
    workers: Workers | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> "pd.DataFrame":
    """Run each method at each budget with each seed, and score the policies that they learn.

    A policy is scored exactly if a known model is at hand, and by a certificate otherwise.

    Args:
        game: The game to learn: a simulator or a known model.
        methods: A list of methods, their names or your own `Learner`s. To choose the labels in the
            `method` column, give a dict of labels and methods.
        samples: One budget of simulator calls, or a list of them.
        seeds: A list of seeds, or a count n for the seeds 0 to n - 1.
        model: If `game` is a simulator, a known model of it on which to score the policies.
        certify_samples: For a simulator with no `model`, the calls for each certificate. By default
            the largest budget, and enough to try each action 64 times at every step and state.
        workers: The number of cores to use, or "ray" for a Ray cluster. By default all cores. On
            one machine, each run takes one core.
        checkpoint: A folder in which to save progress. The same call with the same folder resumes.
        progress: True for a progress bar, or a function that takes a `Progress`.

    Returns:
        A frame with one row per run, and the columns `method`, `budget`, `seed`, `samples` (the
        calls made), `gap`, `seconds` and `note`. `gap` is exact. With no known model it is NaN, and
        the certificate fills `gap_lower`, `gap_estimate` and `gap_upper`. If a method cannot run,
        its `gap` is NaN and `note` says why. The frame's `attrs` hold the uniform policy's scores,
        such as `attrs["uniform_gap"]`, and in `attrs["resumed"]` the number of calls that were
        taken from a checkpoint.

    Raises:
        SimulatorError: If the step function fails, or contradicts what its game declares.
        GameError: If an argument is invalid, or `model` has another horizon or discount.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> runs = mg.compare(game, ["plugin"], samples=[1000, 4000], seeds=2)
        >>> runs[["budget", "seed"]].values.tolist()
        [[1000, 0], [1000, 1], [4000, 0], [4000, 1]]
    """
    named = _labelled(methods)
    model = _scoring_model(require_real(game, "compare methods on"), model)
    budgets = _distinct(map(budget_of, _listed(samples)), "samples")
    seeds = _seeds_of(seeds)
    grid = itertools.product(named, budgets, seeds)
    trials = [Trial(*cell, number) for number, cell in enumerate(grid)]
    folder = None if checkpoint is None else Path(checkpoint)
    # On Ray, trials run in turn and each uses the cluster. Otherwise each takes one core.
    cores = 1 if workers == "ray" else worker_count(workers)
    calls = 0 if model else _certificate_calls(game, budgets, certify_samples)
    bench = Bench(game, named, model, calls, "ray" if workers == "ray" else 1, folder)
    with listening(progress) as listener:
        if folder is None:
            uniform = _score_uniform(bench)
            rows = _run_all(bench, trials, {}, cores, listener)
        else:
            with closing(Ledger(bench, budgets, seeds)) as ledger:
                rows = ledger.finished_rows(trials)
                uniform = ledger.get_row("uniform") or _score_uniform(bench)
                ledger.put_row("uniform", uniform)
                rows = _run_all(bench, trials, rows, cores, listener, ledger)
                ledger.finish(rows)
    return _frame(bench, trials, rows, uniform)


def _score_uniform(bench: Bench) -> Row:
    return bench.score(Policy.uniform(bench.game), 0, "uniform", lambda: None)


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
            numbered = (f"{method.name} ({k})" for k in itertools.count(2))
            labels = itertools.chain([method.name], numbered)
            named[next(label for label in labels if label not in named)] = method
    if not named:
        raise GameError("`methods` is empty. Give one or more, as in [mg.QFTRL(), mg.PlugIn()].")
    return named


def _is_known(game: Game) -> bool:
    return isinstance(game, StructuredGame) or not isinstance(game, Simulator)


def _scoring_model(game: Game, model: Any) -> Game | None:
    if model is None:
        return game if _is_known(game) else None
    if isinstance(model, EstimatedGame):
        raise GameError("`model` must be a known model. Gaps in an estimate are not exact.")
    if not _is_known(require_game(model)):
        raise GameError("`model` must be a known model, such as mg.TabularGame, not a simulator.")
    if not model.duration.same_as(game.duration):
        raise GameError(f"`model` needs the game's horizon and discount: {model} is not {game}.")
    return model


def _certificate_calls(game: Game, budgets: list[int], given: float | None) -> int:
    if given is not None:
        return limits.whole_number(given, "`certify_samples`", limits.MAX_SAMPLES)
    with Run(game, seed=0) as run:
        return max(*budgets, LEAST_CERTIFICATE_ROUNDS * calls_per_round(run))


def _run_all(
    bench: Bench,
    trials: list[Trial],
    rows: dict[Trial, Row],
    cores: int,
    listener: Listener | None,
    ledger: Ledger | None = None,
) -> dict[Trial, Row]:
    """Add the trials that `rows` lacks."""
    total = sum(trial.budget for trial in trials)
    spent = sum(trial.budget for trial in rows)

    def report(trial: Trial, row: dict[str, Any]) -> None:
        nonlocal spent
        if ledger:
            ledger.put_row(trial.number, row)
        rows[trial] = row
        spent += trial.budget
        if listener:
            listener(Progress(spent, total, f"{len(rows)} of {len(trials)} runs"))

    # The longest go first, so that no worker is left alone with one at the end.
    waiting = sorted((t for t in trials if t not in rows), key=lambda trial: -trial.budget)
    built_in = not any(isinstance(method, Custom) for method in bench.methods.values())
    threads = built_in and Sampler(bench.game).releases_gil
    TaskPool(bench.run, waiting, report).run(
        cores, threads, partial(require_fit_to_copy, bench.game)
    )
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
