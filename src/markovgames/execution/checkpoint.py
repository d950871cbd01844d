"""Save jobs as they go, so that a killed run carries on to the same result.

A run is deterministic, so it resumes by starting over and taking each job's progress from the file
instead of from the simulator. A *stage* is one set of jobs that go through `Run.map` together.

Beside the progress, the file keeps single calls. A resumed run repeats some, to tell its simulator
from another. Progress is in units of the reward range, so each range has records of its own, and a
run with a new range does its jobs again on the calls that were kept.
"""

import copy
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from markovgames.execution.identity import Provenance, code_of, digest_of, identity_of
from markovgames.execution.job import Job, run_slice
from markovgames.execution.replay import Replayer
from markovgames.execution.store import Store
from markovgames.sampling.calls import MISSING, PaidCalls, row_type
from markovgames.sampling.sampler import Sampler

FIRST_ROOM = 1 << 20
SECONDS_PER_KEPT_CALL = 1e-5
"""So many calls are kept, and then one for each such span of work. Saving a call takes about a
microsecond and 20 bytes, which calls that are faster than this would not repay."""
LONG_JOB = 16
"""A job of more units than this keeps a batch of calls even when there is no room."""
_SITE = "site: "


@dataclass(frozen=True)
class Part(PathLike[str]):
    """The folder of one run among several. It counts as unfinished, as the others may crash."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


class Checkpoint(Store):
    """The progress of every job of one run."""

    def __init__(
        self,
        folder: str | PathLike[str],
        sampler: Sampler,
        seed: int | None,
        identity: dict[str, Any],
    ) -> None:
        game = sampler.game
        super().__init__(folder, {**identity_of(game), "seed": seed, **identity})
        self.seed: int = self.identity["seed"]
        self.sampler = sampler
        self._range = digest_of([game.reward_range])
        self._keeps_calls = sampler.kind != "table"
        self._room = float(FIRST_ROOM)
        self._is_part = isinstance(folder, Part)
        self._is_accepted = False
        self._has_resumed = False
        try:
            self._provenance = Provenance(self, code_of(game))
            self._replayer = Replayer(sampler, thorough=bool(self._provenance.changes))
            self._load_other_ranges()
        except BaseException:
            self.close()
            raise

    def _load_other_ranges(self) -> None:
        names = [name for name in self.names("calls") if name.split("/")[1] != self._range]
        self._unchecked = [self._load_calls(name) for name in names]
        self._last_paid_stage = max((int(name.split("/")[2]) for name in names), default=0)
        if names:
            self.sampler.paid = PaidCalls(np.concatenate(self._unchecked))

    def _load_calls(self, name: str) -> np.ndarray:
        saved = self.get(name)
        assert saved is not None
        players = len(self.sampler.game.players)
        return np.frombuffer(zlib.decompress(saved["calls"].tobytes()), row_type(players))

    def restore(self, stage: int, jobs: Sequence[Job]) -> None:
        """Give the jobs their saved progress, if the simulator still answers as it did."""
        self._check_other_ranges()
        sizes = np.array([(job.units, job.calls_per_unit) for job in jobs], np.int64)
        self.remember("plan of calls", stage, [sizes])
        for number, job in enumerate(jobs):
            job.notes.reuses = stage <= self._last_paid_stage
            kept = self.names(f"calls/{self._range}/{stage}/{number}")
            for name in kept:
                self._require_same_answers(self._load_calls(name))
            if (saved := self.get(f"job/{self._range}/{stage}/{number}")) is None:
                continue
            if self._keeps_calls and not kept and (self._replayer.thorough or number == 0):
                self._require_same_progress(job, saved)
            self._resume(job, saved)

    def _check_other_ranges(self) -> None:
        """Repeat some of the calls that other ranges paid for, as their states come to be known."""
        sampler = self.sampler
        waiting = []
        for calls in self._unchecked:
            is_known = sampler.names.positions(calls["state"], sampler.space) != MISSING
            if is_known.any():
                self._require_same_answers(calls[is_known])
            if not is_known.all():
                waiting.append(calls[~is_known])
        self._unchecked = waiting

    def _require_same_answers(self, calls: np.ndarray) -> None:
        if (place := self._replayer.difference(calls)) is not None:
            raise self._another_simulator(f" {place}")

    def _require_same_progress(self, job: Job, saved: dict[str, np.ndarray]) -> None:
        """Do a job again. It kept no calls if they were few and fast, or paid for before."""
        again = _progress(run_slice(self.sampler, copy.deepcopy(job), int(saved["counts"][0])))
        for name, array in saved.items():
            if name.startswith(_SITE):
                continue
            other = again.get(name, np.zeros(0))
            if other.shape != array.shape or not np.allclose(other, array, 1e-9, 0, equal_nan=True):
                raise self._another_simulator()

    def _resume(self, job: Job, saved: dict[str, np.ndarray]) -> None:
        self._has_resumed = True
        job.done, job.calls = saved.pop("counts").tolist()
        meetings = saved.pop("found")
        for name in [name for name in saved if name.startswith(_SITE)]:
            job.notes.scalar_draws[name.removeprefix(_SITE)] = saved.pop(name)
        job.arrays = saved
        job.found = self.sampler.meet_again(meetings)
        if len(job.found) != len(meetings):
            raise self._another_simulator()

    def _another_simulator(self, place: str = "") -> Exception:
        return self.refusal(
            f"another game: the simulator now answers the same calls differently{place}. Either it "
            "has changed, or it takes random numbers from somewhere other than `rng`"
        )

    def prepare(self, job: Job) -> None:
        """Get a job ready for a slice of new work."""
        self._provenance.require_unchanged_if_finished()
        # Calls that are still to be repeated keep a changed step under suspicion.
        if not (self._is_accepted or (self._unchecked and self._replayer.thorough)):
            self._provenance.save(finished=False)
            self._is_accepted = True
        if self._keeps_calls:
            job.notes.room = max(int(self._room), int(job.done == 0 and job.units > LONG_JOB))

    def record(self, stage: int, number: int, job: Job) -> None:
        self._room += job.seconds / SECONDS_PER_KEPT_CALL
        self._record_calls(stage, number, job, f"{job.done:020}")
        self.put(f"job/{self._range}/{stage}/{number}", _progress(job))

    def salvage(self, stage: int, jobs: Sequence[Job]) -> None:
        """Keep the calls of a slice that failed, for a run with another range."""
        for number, job in enumerate(jobs):
            self._record_calls(stage, number, job, "failed")

    def _record_calls(self, stage: int, number: int, job: Job, part: str) -> None:
        notes = job.notes
        if not notes.kept:
            return
        calls = np.concatenate(notes.kept)
        notes.kept = []
        self._room = max(0.0, self._room - len(calls))
        for column in ("state", "successor"):
            calls[column] = self.sampler.names.of(calls[column], self.sampler.space, job.found)
        packed = np.frombuffer(zlib.compress(calls.tobytes(), 1), np.uint8)
        self.put(f"calls/{self._range}/{stage}/{number}/{part}", {"calls": packed})

    def note_states(self, stage: int, known: int) -> None:
        """Tie the checkpoint to the states that a stage has found, and to their legal actions."""
        space = self.sampler.space
        names = self.sampler.names.of(np.arange(known, len(space.states)), space)
        self.remember("list of states", stage, [names])
        first_slot = space.layout.slot_start[known * len(space.players)]
        legal = space.counts[known:], space.layout.slot_action[first_slot:]
        self.remember("rule for legal actions", stage, legal)

    def remember(self, name: str, stage: int, arrays: Iterable[np.ndarray]) -> None:
        """Refuse to carry on if this input differs from what the saved run had at this point."""
        record = f"{name}/{self._range}/{stage}"
        digest = digest_of(arrays)
        saved = self.get_json(record)
        if saved is None:
            self.put_json(record, digest)
        elif saved != digest:
            raise self.refusal(f"another {name}")

    def finish(self) -> None:
        if self._has_resumed:
            self._provenance.require_unchanged_if_finished()
        self._provenance.save(finished=not self._is_part)


def _progress(job: Job) -> dict[str, np.ndarray]:
    return {
        **job.arrays,
        **{_SITE + site: moves for site, moves in job.notes.scalar_draws.items()},
        "counts": np.array([job.done, job.calls]),
        "found": np.array(list(job.found.values()), np.uint64),
    }
