"""What a run tells a job about how to call the step, and what the job notices on the way."""

from dataclasses import dataclass, field

import numpy as np

from markovgames.sampling.batch import INDEPENDENT, Batch
from markovgames.sampling.calls import calls_of
from markovgames.sampling.draws import Site


@dataclass
class Notes:
    """Notes travel with their job, to whichever worker does it.

    Attributes:
        row_by_row: Give a vectorised step one row per call, so that no draw can serve two rows.
        known_sites: Places in a vectorised step's code whose draws have been looked into.
        scalar_draws: For each other site that drew a lone number, the moves of a batch in which
            it did: one row of step, state and ranks for each.
        room: How many more calls to keep for the checkpoint.
        kept: Batches of calls that the checkpoint has yet to take.
        reuses: Whether to answer calls from `Sampler.paid` where it has them.
        reused: How many were answered so, since the run last looked.
    """

    row_by_row: bool = False
    known_sites: frozenset[Site] = frozenset()
    scalar_draws: dict[Site, np.ndarray] = field(default_factory=dict)
    room: int = 0
    kept: list[np.ndarray] = field(default_factory=list)
    reuses: bool = False
    reused: int = 0

    def keep(self, batch: Batch) -> None:
        """Keep the batch's calls for the checkpoint, if there is room."""
        if self.room > 0:
            self.room -= batch.successors.size
            self.kept.append(calls_of(batch, self.rows_per_call(batch)))

    def rows_per_call(self, batch: Batch) -> int:
        """How many of the batch's rows a vectorised step gets at once."""
        if self.row_by_row:
            return 1
        # Related streams must not meet in one call, where the step may mix their draws.
        return batch.successors.size if batch.coupling == INDEPENDENT else len(batch.states)

    def note_scalar_draws(self, sites: set[Site], batch: Batch) -> None:
        new_sites = sites - self.known_sites - self.scalar_draws.keys()
        for site in sorted(new_sites, key=Site.as_text):
            groups, players, lanes = batch.ranks.shape
            ranks = batch.ranks.transpose(0, 2, 1).reshape(-1, players)
            steps = np.full(groups * lanes, batch.t)
            moves = np.column_stack([steps, np.tile(batch.states, groups), ranks])
            self.scalar_draws[site] = np.unique(moves, axis=0)
