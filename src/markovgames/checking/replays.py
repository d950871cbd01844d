"""A call's outcome follows from its arguments and from chance, and never from earlier calls."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from markovgames.checking.evidence import FALSE_ALARM, pattern_probability, rounded
from markovgames.checking.probes import Outcome, Probe, Prober, Problem, Stop, steps_to_probe
from markovgames.errors import GameError, SimulatorError
from markovgames.model.game import END
from markovgames.sampling.reach import digests
from markovgames.sampling.watch import global_generators

# These numbers are judgements. They set what the tests cost and catch, while `FALSE_ALARM` bounds
# how often the tests of outcomes accuse a sound step.

MOST_MOVES = 32
MOST_STEPS = 4
"""The most moves that are kept for repeating, and the most steps of play that they come from."""

CALLS_PER_KEPT_MOVE = 6
"""One move is kept for every so many calls allowed, which leaves most calls for the repeats."""

SETTLING_CALLS = 16
"""Repeats that show a move to have settled on a new outcome."""

CALLS_PER_ROUND = 5
"""A round of the search for a pattern repeats a move three times, with two others between. Few
hidden counters keep time with a round of this length."""

FIRST_LOOK = 24
"""The repeats after which to look for a pattern first, and then at each doubling."""

PROMISING = 1.0
LONGEST_PROOF = 120
"""Once the bound on a pattern's probability is below `PROMISING`, the search may pass its
allowance, up to `LONGEST_PROOF` repeats. A sound step rarely gets that far, and a faulty one is
about to be refused."""

FEWEST_CACHED = 2
"""How many moves must stop drawing. One alone may have seeded a generator, or filled a buffer."""


class _Change(NamedTuple):
    """A move that came out otherwise when it was repeated."""

    move: Probe
    outcome: Outcome  # The new one.
    was_steady: bool  # Whether its first two outcomes had been the same.


@dataclass
class _Anchor:
    """Moves that are made again and again. `steady` marks those that came out the same twice."""

    probe: Probe
    outcome: Outcome
    steady: np.ndarray | None = None


class Replays:
    """Repeats a few moves of random play, over the length of a run.

    Attributes:
        differed: Whether a repeated call has given another outcome.
    """

    def __init__(self, prober: Prober) -> None:
        self.prober = prober
        self.differed = False
        self._draws_globally = False
        self._anchors: list[_Anchor] = []

    @property
    def may_be_copied(self) -> bool:
        """Whether copies of the step, with their generators seeded afresh, act as one step would.

        Randomness from an unknown source, such as a list of noise, might repeat in each copy.
        """
        return self._draws_globally or not self.differed

    def hidden_state(self, calls: int) -> Problem | None:
        """Repeat the moves, and spend up to so many calls to explain a difference."""
        stop = self.prober.calls + calls
        if calls < 2:
            return None
        if not self._anchors:
            self._play(min(MOST_MOVES, calls // CALLS_PER_KEPT_MOVE) or 1)
        readers = global_generators().values()
        positions = [read() for read in readers]
        changes = self._replay(stop)
        if not changes:
            return None if self.differed else cached_outcome(self.prober)
        self.differed = True
        self._draws_globally |= positions != [read() for read in readers]
        changed = self.prober.changed_state
        if changed and changed.was_returned:
            return changed.problem
        for test in (self._find_new_outcome, self._find_pattern):
            if finding := test(changes, stop):
                cause = hidden_variables(self.prober, changes[0].move)
                return Problem.of("hidden state", f"{finding}. {cause or 'It keeps hidden state.'}")
        return None

    def _play(self, moves: int) -> None:
        """Play at random from the start, and keep about so many moves to repeat."""
        prober = self.prober
        steps = min(MOST_STEPS, steps_to_probe(prober.game), moves // 2 + 1)
        states = prober.rng.choice(prober.game.starts, moves // steps)
        for t in range(steps):
            prober.adopt_states()
            probe = prober.probe(t, states)
            if not len(states) or (outcome := self._play_out(probe)) is None:
                return
            self._anchors.append(_Anchor(probe, outcome))
            states = outcome.successors[outcome.successors != END]

    def _play_out(self, probe: Probe) -> Outcome | None:
        """An adapter may test its environment within a call, and its verdict must not be lost."""
        try:
            return self.prober.draw(probe)
        except SimulatorError as error:
            if isinstance(error.__cause__, GameError):
                raise
            return None

    def _replay(self, stop: int) -> list[_Change]:
        """Repeat the kept moves, and list those that came out otherwise."""
        changes = []
        for anchor in reversed(self._anchors):
            lanes = len(anchor.probe.states)
            if self.prober.calls + lanes > stop:
                break
            if (again := self.prober.replay(anchor.probe, self._play_out)) is None:
                continue
            alike = self.prober.agreement(anchor.outcome, again).all(axis=1)
            for lane in np.flatnonzero(~alike):
                was_steady = anchor.steady is not None and bool(anchor.steady[lane])
                changes.append(_Change(anchor.probe.lanes([lane]), again.lanes([lane]), was_steady))
            if anchor.steady is None:
                anchor.steady = np.asarray(alike)
        return changes

    def _find_new_outcome(self, changes: list[_Change], stop: int) -> str | None:
        """A finding, if many moves gave one outcome twice early on, and now always give another."""
        moves = sum(len(anchor.probe.states) for anchor in self._anchors)
        settled = 0
        for move, outcome, was_steady in changes:
            if not was_steady or self.prober.calls + SETTLING_CALLS > stop:
                continue
            repeats = (self.prober.attempt(move) for _ in range(SETTLING_CALLS))
            if all(o and self.prober.first_difference(outcome, o) is None for o in repeats):
                settled += 1
                # Of all places among these calls, the two odd outcomes took the first two.
                orders = math.comb(SETTLING_CALLS + 3, 2)
                probability = math.comb(moves, settled) / orders**settled
                if probability < FALSE_ALARM:
                    return (
                        f"At {self.prober.place(move, 0)}, the same call with the same `rng` now "
                        f"always gives {self.prober.words(outcome, 0)}, unlike earlier in the run"
                    )
        return None

    def _find_pattern(self, changes: list[_Change], stop: int) -> str | None:
        """A finding, if the outcomes of one call, made over and over, are predictable."""
        move = changes[0].move
        # Other moves come between, in case the step remembers the last.
        others = [anchor.probe.lanes([k]) for anchor in self._anchors for k in (0, -1)]
        others += [change.move for change in changes]
        unlike = [other for other in others if not np.array_equal(other.ranks, move.ranks)]
        between = (unlike or others)[0], others[-1]
        rows: list[list[float]] = []
        look = FIRST_LOOK
        is_promising = False
        while self.prober.calls + CALLS_PER_ROUND <= stop or is_promising:
            for probe in (move, between[0], move, between[1], move):
                if (outcome := self.prober.attempt(probe)) is None:
                    return None
                if probe is move:
                    rows.append([outcome.successors[0], *rounded(outcome.rewards[0])])
            if len(rows) < look and self.prober.calls + CALLS_PER_ROUND <= stop:
                continue
            look *= 2
            probability = min(map(pattern_probability, np.array(rows).T))
            if probability < FALSE_ALARM:
                return (
                    f"At {self.prober.place(move, 0)}, the same call with the same `rng` gives "
                    "outcomes that follow from the calls before it"
                )
            is_promising = probability < PROMISING and len(rows) < LONGEST_PROOF
        return None


def cached_outcome(prober: Prober) -> Problem | None:
    """A problem, if the step's repeated calls agree only because it keeps what it drew."""
    if len(prober.stopped_drawing) < FEWEST_CACHED:
        return None
    t, state, actions = next(iter(prober.stopped_drawing))
    finding = (
        f"At step {t}, state {state!r}, actions {actions!r}, the step drew from `rng` at first but "
        "not when the move came again, so it seems to cache a random outcome."
    )
    return Problem.of("hidden state", finding, "Draw afresh in every call, and cache no draw.")


def hidden_variables(prober: Prober, probe: Probe) -> str:
    """A sentence that names the step's variables that change in a call, or nothing if none do."""
    root = "step", prober.game.function
    before = digests(root)
    with suppress(Stop):
        prober.attempt(probe)
    changed = [f"`{name}`" for name, now in digests(root).items() if now != before.get(name)]
    if not changed:
        return ""
    return f"It keeps hidden state: {', '.join(changed[:3])} changed between calls."
