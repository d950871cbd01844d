"""Save jobs as they go, so that a killed run carries on to the same result.

A run is deterministic, so it resumes by starting over and taking each job's progress from the file
instead of from the simulator. A *phase* is one set of jobs that go through `Run.map` together.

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
from typing import Any, NamedTuple

import numpy as np

from markovgames.execution.identity import (
    Provenance,
    code_of,
    digest_of,
    digest_of_ranges,
    identity_of,
)
from markovgames.execution.job import Job, run_slice
from markovgames.execution.replay import Replayer
from markovgames.execution.store import Store
from markovgames.sampling.calls import MISSING, PaidCalls, row_type
from markovgames.sampling.draws import Site
from markovgames.sampling.sampler import Sampler

FIRST_ROOM = 1 << 20
"""How many calls are kept from the start. It is a judgement, and takes about 20 MB."""

SECONDS_PER_KEPT_CALL = 1e-5
"""After those, one call is kept for each such span of work. Saving a call takes about a
microsecond and 20 bytes, which calls that are faster than this would not repay."""

LONG_JOB = 16
"""A job of more units than this keeps a batch of calls even when there is no room. Otherwise a
resumed run would do the job again to test the simulator. The number is a judgement."""

_SAME_PROGRESS = 1e-9
"""The relative difference that rounding may cause in a job that is done again. A judgement."""

_SITE = "site: "
"""The prefix of the saved arrays that hold `Notes.scalar_draws`."""


class _CallsRecord(NamedTuple):
    """A record of kept calls, whose name is "calls/RANGE/PHASE/JOB/PART"."""

    name: str
    reward_range: str
    phase: int

    @classmethod
    def named(cls, name: str) -> "_CallsRecord":
        _, reward_range, phase, *_ = name.split("/")
        return cls(name, reward_range, int(phase))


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
        self._range = digest_of_ranges(game)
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
        """Offer the sampler the calls that runs with other reward ranges paid for."""
        records = map(_CallsRecord.named, self.names("calls"))
        others = [record for record in records if record.reward_range != self._range]
        self._unchecked = [self._load_calls(record.name) for record in others]
        self._last_paid_phase = max((record.phase for record in others), default=0)
        if others:
            self.sampler.paid = PaidCalls(np.concatenate(self._unchecked))

    def _load_calls(self, name: str) -> np.ndarray:
        saved = self.get(name)
        assert saved is not None
        players = len(self.sampler.game.players)
        return np.frombuffer(zlib.decompress(saved["calls"].tobytes()), row_type(players))

    def restore(self, phase: int, jobs: Sequence[Job]) -> None:
        """Give the jobs their saved progress, if the simulator still answers as it did."""
        self._check_other_ranges()
        sizes = np.array([(job.units, job.calls_per_unit) for job in jobs], np.int64)
        self.remember("plan of calls", phase, [sizes])
        # A vectorised step must not get a paid call's random numbers again, in any later phase.
        reuses = phase <= self._last_paid_phase or self.sampler.kind == "vectorized"
        for number, job in enumerate(jobs):
            job.notes.reuses = reuses
            kept = self.names(f"calls/{self._range}/{phase}/{number}")
            for name in kept:
                self._require_same_answers(self._load_calls(name))
            if (saved := self.get(f"job/{self._range}/{phase}/{number}")) is None:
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
            raise self._another_simulator(place)

    def _require_same_progress(self, job: Job, saved: dict[str, np.ndarray]) -> None:
        """Do a job again. It kept no calls if they were few and fast, or paid for before."""
        units = int(saved["counts"][0])
        again = _progress(run_slice(self.sampler, copy.deepcopy(job), units))
        for name, array in saved.items():
            if name.startswith(_SITE):
                continue
            other = again.get(name, np.zeros(0))
            is_same = other.shape == array.shape and np.allclose(
                other, array, rtol=_SAME_PROGRESS, atol=0, equal_nan=True
            )
            if not is_same:
                raise self._another_simulator()

    def _resume(self, job: Job, saved: dict[str, np.ndarray]) -> None:
        self._has_resumed = True
        job.done, job.calls = saved.pop("counts").tolist()
        meetings = saved.pop("found")
        for name in [name for name in saved if name.startswith(_SITE)]:
            site = Site.from_text(name.removeprefix(_SITE))
            job.notes.scalar_draws[site] = saved.pop(name)
        job.arrays = saved
        job.found = self.sampler.meet_again(meetings)
        if len(job.found) != len(meetings):
            raise self._another_simulator()

    def _another_simulator(self, place: str | None = None) -> Exception:
        where = "" if place is None else f" {place}"
        return self.refusal(
            f"another game: the simulator now answers the same calls differently{where}. Either it "
            "has changed, or it takes random numbers from somewhere other than `rng`"
        )

    def prepare(self, job: Job) -> None:
        """Get a job ready for a slice of new work."""
        self._provenance.require_unchanged_if_finished()
        # Calls that are still to be repeated keep a changed step under suspicion.
        is_suspect = bool(self._unchecked) and self._replayer.thorough
        if not self._is_accepted and not is_suspect:
            self._provenance.save(finished=False)
            self._is_accepted = True
        if self._keeps_calls:
            starts_long_job = job.done == 0 and job.units > LONG_JOB
            job.notes.room = max(int(self._room), int(starts_long_job))

    def record(self, phase: int, number: int, job: Job) -> None:
        """Save a job's progress after a slice, with the calls that it kept."""
        self._room += job.seconds / SECONDS_PER_KEPT_CALL
        self._record_calls(phase, number, job, f"{job.done:020}")
        self.put(f"job/{self._range}/{phase}/{number}", _progress(job))

    def salvage(self, phase: int, jobs: Sequence[Job]) -> None:
        """Keep the calls of a slice that failed, for a run with another range."""
        for number, job in enumerate(jobs):
            self._record_calls(phase, number, job, "failed")

    def _record_calls(self, phase: int, number: int, job: Job, part: str) -> None:
        notes = job.notes
        if not notes.kept:
            return
        calls = np.concatenate(notes.kept)
        notes.kept = []
        self._room = max(0.0, self._room - len(calls))
        for column in ("state", "successor"):
            calls[column] = self.sampler.names.of(calls[column], self.sampler.space, job.found)
        packed = np.frombuffer(zlib.compress(calls.tobytes(), 1), np.uint8)
        self.put(f"calls/{self._range}/{phase}/{number}/{part}", {"calls": packed})

    def note_states(self, phase: int, known: int) -> None:
        """Tie the checkpoint to the states that a phase has found, and to their legal actions."""
        space = self.sampler.space
        names = self.sampler.names.of(np.arange(known, len(space.states)), space)
        self.remember("list of states", phase, [names])
        first_slot = space.layout.slot_start[known * len(space.players)]
        legal = space.counts[known:], space.layout.slot_action[first_slot:]
        self.remember("rule for legal actions", phase, legal)

    def remember(self, name: str, phase: int, arrays: Iterable[np.ndarray]) -> None:
        """Refuse to carry on if this input differs from what the saved run had at this point."""
        record = f"{name}/{self._range}/{phase}"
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
    """All that is saved of a job, by name."""
    return {
        **job.arrays,
        **{_SITE + site.as_text(): moves for site, moves in job.notes.scalar_draws.items()},
        "counts": np.array([job.done, job.calls]),
        "found": np.array(list(job.found.values()), np.uint64),
    }
