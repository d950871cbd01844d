"""The checkpoint of a comparison."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from markovgames.collection.budgets import calls_per_round
from markovgames.comparison.trials import Bench, Trial
from markovgames.errors import BudgetError
from markovgames.execution.identity import (
    Provenance,
    code_of,
    digest_of,
    digest_of_ranges,
    identity_of,
)
from markovgames.execution.run import Run
from markovgames.execution.store import Store
from markovgames.learners.custom import Custom
from markovgames.model.simulator import Simulator
from markovgames.policies.policy import Policy
from markovgames.verbs.certify import certify

Row = dict[str, Any]

REPLAY_CHECK_ROUNDS = 16
"""Enough rounds of a certificate to try most joint actions of a small game."""

_REPLAY_CHECK_FOLDER = "witness"
"""Where that certificate's calls are kept. Saved checkpoints use this name, so it cannot change."""


class Ledger(Store):
    """Finished rows. Each run also has a checkpoint of its own, whose calls vouch for its row."""

    def __init__(self, bench: Bench, budgets: list[int], seeds: list[int]) -> None:
        assert bench.checkpoint is not None
        model = bench.model and digest_of([str(identity_of(bench.model)).encode()])
        identity = {
            **identity_of(bench.game),
            "verb": "compare",
            "seed": seeds,
            "list of methods": [f"{label} = {m!r}" for label, m in bench.methods.items()],
            "list of budgets": budgets,
            "way to score": model or bench.certify_samples,
        }
        super().__init__(bench.checkpoint, identity)
        self.bench = bench
        self.folder: Path = bench.checkpoint
        # Rows depend on the range. With a new one, each run starts over from its own kept calls.
        self._range = digest_of_ranges(bench.game)

    def finished_rows(self, trials: list[Trial]) -> dict[Trial, Row]:
        """The saved rows that hold for the game as it is now."""
        bench = self.bench
        roots = code_of(bench.game) + (code_of(bench.model) if bench.model else [])
        roots += [(label, m.learner) for label, m in bench.methods.items() if isinstance(m, Custom)]
        provenance = self._provenance = Provenance(self, roots)
        rows = {trial: row for trial in trials if (row := self.get_row(trial.number)) is not None}
        if isinstance(bench.game, Simulator):
            self._replay_check(rows, bool(provenance.changes))
        provenance.require_unchanged_if_finished()
        provenance.note_moving()
        if provenance.changes:
            # These rows are made again. A user's learner keeps no calls to vouch for its own.
            self.put_row("uniform", None)
            for trial in [trial for trial in rows if not self._is_built_in(trial)]:
                self.put_row(trial.number, None)
                del rows[trial]
        provenance.save(finished=provenance.was_finished and len(rows) == len(trials))
        return {trial: row | {"resumed": row["samples"]} for trial, row in rows.items()}

    def _is_built_in(self, trial: Trial) -> bool:
        return not isinstance(self.bench.methods[trial.method], Custom)

    def _replayable_trials(self, rows: dict[Trial, Row]) -> list[Trial]:
        """The runs that have checkpoints, with those that made most calls first."""
        built_in = [trial for trial in rows if self._is_built_in(trial) and rows[trial]["samples"]]
        kept = [trial for trial in built_in if self.bench.folder(trial.number).exists()]
        return sorted(kept, key=lambda trial: (-rows[trial]["samples"], trial.number))

    def _replay_check(self, rows: dict[Trial, Row], has_changed: bool) -> None:
        """Resume finished runs, which repeats their calls: all of them if the code has changed."""
        bench = self.bench
        trials = self._replayable_trials(rows)
        for trial in trials if has_changed else trials[:1]:
            bench.run(trial, lambda: None)
        if any(isinstance(method, Custom) for method in bench.methods.values()):
            with Run(bench.game, seed=0) as run:
                calls = REPLAY_CHECK_ROUNDS * calls_per_round(run)
            options = bench.options(0, _REPLAY_CHECK_FOLDER, "certify", lambda: None)
            with suppress(BudgetError):
                certify(bench.game, Policy.uniform(bench.game), calls, **options)

    def get_row(self, name: Any) -> Row | None:
        return self.get_json(f"row/{self._range}/{name}")

    def put_row(self, name: Any, row: Row | None) -> None:
        self.put_json(f"row/{self._range}/{name}", row)
        self.commit()
        if not isinstance(self.bench.game, Simulator):
            shutil.rmtree(self.folder / "running" / str(name), ignore_errors=True)

    def finish(self, rows: dict[Trial, Row]) -> None:
        """Keep only the calls that a later run needs to tell its simulator from this one."""
        self._provenance.save(finished=True)
        self.commit()
        names = [str(trial.number) for trial in self._replayable_trials(rows)[:1]]
        names.append(_REPLAY_CHECK_FOLDER)
        for folder in list((self.folder / "running").glob("*")):
            if folder.name in names:
                (self.folder / "kept").mkdir(exist_ok=True)
                folder.rename(self.folder / "kept" / folder.name)
            else:
                shutil.rmtree(folder)
