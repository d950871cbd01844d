"""Save jobs as they go, so that a killed run carries on to the same result.

A run is deterministic, so it resumes by starting over and taking each job's progress from the file
instead of from the simulator. The file is an SQLite database, whose commits are atomic.
"""

import copy
import hashlib
import io
import json
import secrets
import sqlite3
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.execution.job import Job, run_slice
from markovgames.model.game import Game
from markovgames.model.labels import portable
from markovgames.sampling.sampler import Sampler

FORMAT_VERSION = 1
COMMIT_SECONDS = 5.0
WITNESS_SECONDS = 10.0
"""The most time that a resumed run spends on telling its simulator from another."""


class Store:
    """Named arrays in a folder, bound to the identity of one run."""

    def __init__(self, folder: str | PathLike[str], identity: dict[str, Any]) -> None:
        self.path = Path(folder) / "checkpoint.sqlite"
        self._pending: dict[str, bytes] = {}
        self._committed = time.monotonic()
        wanted = {"format": FORMAT_VERSION, **identity}
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path, timeout=2)
            if self._database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("its pages do not fit together")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, data BLOB)"
            )
        saved = self.get("identity")
        if saved is None:
            if wanted["seed"] is None:
                wanted["seed"] = secrets.randbits(63)
            self.put("identity", {"json": np.array(json.dumps(wanted))})
            self.commit()
        self.identity = wanted if saved is None else json.loads(str(saved["json"]))
        for name, value in json.loads(json.dumps(wanted)).items():
            if value != json.loads(json.dumps(self.identity)).get(name) and (name, value) != (
                "seed",
                None,
            ):
                raise self.refusal(f"another {name}: {self.identity.get(name)}, not {value}")

    def refusal(self, reason: str) -> GameError:
        self._pending.clear()
        return GameError(
            f"The checkpoint in {self.path.parent} is from {reason}. "
            "It is unchanged: use another folder."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            self._pending.clear()
            raise GameError(
                f"Cannot use the checkpoint {self.path}: {error}. What it held is unchanged; "
                "free some space or fix the folder, and run again."
            ) from error
        except (
            sqlite3.DatabaseError,
            zipfile.BadZipFile,
            ValueError,
            EOFError,
            TypeError,
            NotImplementedError,
        ) as error:
            self._pending.clear()
            raise GameError(
                f"The checkpoint {self.path} is damaged ({error}). It is unchanged: "
                "restore a copy, or use another folder."
            ) from error

    def get(self, name: str) -> dict[str, np.ndarray] | None:
        with self._explained():
            row = self._database.execute(
                "SELECT data FROM records WHERE name = ?", (name,)
            ).fetchone()
            if row is None:
                return None
            if hashlib.sha256(row[0][32:]).digest() != row[0][:32]:
                raise ValueError(f"the record {name} fails its checksum")
            return dict(np.load(io.BytesIO(row[0][32:]), allow_pickle=False))

    def put(self, name: str, arrays: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        self._pending[name] = hashlib.sha256(buffer.getvalue()).digest() + buffer.getvalue()
        if time.monotonic() - self._committed > COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        if self._pending:
            with self._explained(), self._database:
                self._database.executemany(
                    "REPLACE INTO records VALUES (?, ?)", self._pending.items()
                )
            self._pending.clear()
        self._committed = time.monotonic()

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._database.close()


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]


def fingerprint(game: Game) -> str:
    """What can be told of a game without calling it."""
    tables = [part for table in getattr(game, "tables", ()) for part in table]
    sizes = game.discounts, game.starts, game.start_weights, game.reward_range
    names = [portable(list(own)) for own in (game.players, *game.actions)]
    words = repr((names, game.stationary, getattr(game, "kind", "table"))).encode()
    digest = _digest([*game.space.layout[1:], *sizes, *tables, np.frombuffer(words, np.uint8)])
    return f"{game} ({digest})"


class Checkpoint(Store):
    """The progress of every job of one run."""

    def __init__(
        self, folder: str | PathLike[str], game: Game, seed: int | None, identity: dict[str, Any]
    ) -> None:
        from importlib.metadata import version

        mine = {
            "version of markovgames": version("markovgames"),
            "game": fingerprint(game),
            "seed": seed,
        }
        super().__init__(folder, {**mine, **identity})
        self.seed: int = self.identity["seed"]
        self._is_table, self._witness_seconds = hasattr(game, "tables"), 0.0

    def is_witness(self, number: int) -> bool:
        """Whether a job is also saved after its first unit, which a resumed run can repeat."""
        return number == 0 and not self._is_table

    def record(self, batch: int, number: int, job: Job) -> None:
        if job.done == 1 and self.is_witness(number):
            self.put(f"witness/{batch}", _progress(job))
        self.put(f"job/{batch}/{number}", _progress(job))

    def restore(self, batch: int, jobs: Sequence[Job], sampler: Sampler) -> None:
        witness = self.get(f"witness/{batch}")
        # Batches 1, 2, 4, 8, … and the last are spread over the run, yet few.
        if (
            witness
            and self._witness_seconds < WITNESS_SECONDS
            and (batch.bit_count() == 1 or not self.get(f"witness/{batch + 1}"))
        ):
            repeated = run_slice(sampler, copy.deepcopy(jobs[0]), 1)
            self._witness_seconds, again = (
                self._witness_seconds + repeated.seconds,
                _progress(repeated),
            )
            if not all(
                np.array_equal(again.get(name, ()), saved) for name, saved in witness.items()
            ):
                raise self.refusal(_ANOTHER_SIMULATOR)
        for number, job in enumerate(jobs):
            if (saved := self.get(f"job/{batch}/{number}")) is not None:
                job.done, job.calls = saved.pop("counts").tolist()
                calls = saved.pop("found")
                job.arrays, job.found = saved, sampler.meet_again(calls)
                if len(job.found) != len(calls):
                    raise self.refusal(_ANOTHER_SIMULATOR)

    def remember(self, name: str, batch: int, arrays: Iterable[np.ndarray]) -> None:
        """Refuse to carry on if this input differs from what the saved run had at this point."""
        digest, saved = _digest(arrays), self.get(f"{name}/{batch}")
        if saved is None:
            self.put(f"{name}/{batch}", {"digest": np.array(digest)})
        elif str(saved["digest"]) != digest:
            raise self.refusal(f"another {name}")


_ANOTHER_SIMULATOR = (
    "another game: the simulator now answers the same calls differently. Either it has changed, "
    "or it takes random numbers from somewhere other than `rng`"
)


def _progress(job: Job) -> dict[str, np.ndarray]:
    found = np.array(list(job.found.values()), np.uint64)
    return {**job.arrays, "counts": np.array([job.done, job.calls]), "found": found}
