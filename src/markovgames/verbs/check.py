"""`check`: find a simulator's usual mistakes before a long run."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames.errors import SimulatorError
from markovgames.model import limits
from markovgames.model.display import card
from markovgames.model.game import END, Game, require_game
from markovgames.model.labels import printable
from markovgames.model.simulator import Simulator
from markovgames.sampling.watch import captured, contents, other_generators
from markovgames.verbs.probes import REMEDIES, Outcome, Probe, Prober, Problem, Stop

LANES = 13
"""The moves in one probe. A prime, so that a hidden counter is unlikely to keep time with it."""


@dataclass(frozen=True, repr=False)
class Checkup:
    """What `check` found: the first problem of each kind. It is true if there is none."""

    problems: tuple[Problem, ...]
    calls: int

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    @property
    def headline(self) -> str:
        if self.ok and not self.calls:
            return "No problems: a known model is checked when it is built"
        count = len(self.problems)
        return f"{count or 'No'} problem{'s' * (count != 1)} found in {self.calls:,} calls"

    def __repr__(self) -> str:
        lines = [f"  {p.kind}: {printable(p.finding)}\n    {p.remedy}" for p in self.problems]
        return "\n".join([self.headline, *lines])

    def _repr_html_(self) -> str:
        names = ("kind", "finding", "remedy") if self.problems else ()
        return card(self.headline, {n: [getattr(p, n) for p in self.problems] for n in names})


def check(game: Game, samples: float = 20_000, *, seed: int = 0) -> Checkup:
    """Test a simulator's promises, in at most `samples` calls.

    Random moves are made once, again in another order with the same random numbers, and again at
    another step if the game is stationary. A fault in a move that is never tried goes unseen.
    """
    cap = limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=50)
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    if not isinstance(require_game(game), Simulator):
        return Checkup((), 0)
    assert isinstance(game, Simulator)
    prober = Prober(game, cap)
    with suppress(Stop):
        made = list(_explore(prober, rng, int(cap * (0.32 if game.stationary else 0.48))))
        _states_recur(prober, made)
        if _repeats(prober, made, rng) and game.stationary:
            _ignores_step(prober, made, rng)
    return Checkup(tuple(prober.problems.values()), prober.calls)


def _steps(game: Simulator) -> int:
    return game.horizon or max(100, game.steps_for(1e-3))


def _explore(prober: Prober, rng: Any, budget: int) -> Iterator[tuple[Probe, Outcome]]:
    """Random moves at every step: from all listed states, or from those that play has reached."""
    game, steps, t = prober.game, _steps(prober.game), 0
    lanes = min(LANES, max(1, budget // (4 * steps)) | 1)
    stride = 1 if game.open_ended else -(-steps * lanes // budget)
    reached, generators = {0: game.starts}, other_generators(game.function)
    while prober.calls < budget:
        states = rng.choice(reached[t] if game.open_ended else len(game.states), lanes)
        ranks = rng.integers(prober.sampler.space.counts[states])
        keys = rng.integers(2**64, size=lanes, dtype=np.uint64)
        probe = Probe(t, states, ranks, keys)
        if (outcome := _call_watching(prober, probe, generators)) is not None:
            yield probe, outcome
            onward = outcome.successors[outcome.successors != END]
            if game.open_ended and len(onward):
                reached[t + 1] = np.union1d(reached.get(t + 1, onward), onward)
        goes_on = t + 1 < steps and (t + 1 in reached or not game.open_ended)
        t = min(t + stride, steps - 1) if goes_on else 0


def _call_watching(prober: Prober, probe: Probe, generators: dict[str, Any]) -> Outcome | None:
    """Make the call, and notice a draw from another generator even if it changed nothing."""
    before = {name: read() for name, read in generators.items()}
    outcome = prober.call(probe)
    for name in [name for name, read in generators.items() if read() != before[name]]:
        read = generators.pop(name)
        after = read()
        prober.call(probe)
        if read() != after:  # One that the step seeds from `rng` ends up in the same place.
            place = prober.place(probe, _lane_that_moves(prober, probe, read))
            prober.note("randomness", f"At {place}, the step bypassed `rng` and drew from {name}.")
    return outcome


def _lane_that_moves(prober: Prober, probe: Probe, read: Any) -> int:
    for lane in range(len(probe.states)):
        before = read()
        prober.call(probe.lanes(slice(lane, lane + 1)))
        if read() != before:
            return lane
    return 0


def _states_recur(prober: Prober, made: list[tuple[Probe, Outcome]]) -> None:
    """Notice a state that holds a continuous quantity, which no budget could cover."""
    states = prober.sampler.space.states
    found = len(states) - len(prober.game.states)
    moves = sum(int((outcome.successors != END).sum()) for _, outcome in made)
    if found > max(500, 0.99 * moves) and _has_fraction(states[-1]):
        prober.note(
            "state",
            f"{moves:,} moves led to {found:,} different states, such as {states[-1]!r}.",
            "A state must come again to be learnt: round its floats to a grid.",
        )


def _has_fraction(state: Any) -> bool:
    if isinstance(state, tuple):
        return any(map(_has_fraction, state))
    return isinstance(state, float | np.floating) and not state.is_integer()


def _repeats(prober: Prober, made: list[tuple[Probe, Outcome]], rng: Any) -> bool:
    """Whether the same calls give the same outcomes, whatever came before them."""
    if "randomness" in prober.problems:
        return False
    # A vectorised step may deal its random numbers to its moves in any way, so these keep order.
    order = slice(None, None, 1 if prober.game.kind == "vectorized" else -1)
    for k in rng.permutation(len(made)):
        probe, first = made[k][0].lanes(order), Outcome(*(part[order] for part in made[k][1]))
        again = prober.call(probe)
        if again is not None and (lane := prober.first_difference(first, again)) is not None:
            _explain(prober, probe, lane, first, again)
            return False
    return True


def _explain(prober: Prober, probe: Probe, lane: int, first: Outcome, again: Outcome) -> None:
    """Name the likeliest cause of two outcomes of one call."""
    finding = (
        f"At {prober.place(probe, lane)}, the same call with the same `rng` gave "
        f"{prober.words(first, lane)} and then {prober.words(again, lane)}"
    )
    one, other = prober.label(first, lane), prober.label(again, lane)
    if one != other and contents(one) == contents(other):
        return prober.note("state", f"{finding}: the states hold the same, but are not equal.")
    before = _variables(prober.game)
    prober.call(probe)
    changed = [f"`{k}`" for k, now in _variables(prober.game).items() if now != before.get(k)]
    if changed:
        cause = f"It keeps hidden state: {', '.join(changed[:3])} changed between calls."
        return prober.note("hidden state", f"{finding}. {cause}")
    cause = "It has randomness that bypasses `rng`, or hidden state between calls."
    prober.note(
        "randomness", f"{finding}. {cause}", f"{REMEDIES['randomness']} {REMEDIES['hidden state']}"
    )


def _variables(game: Simulator) -> dict[str, Any]:
    return {name: contents(value, 2) for name, value in captured(game.function).items()}


def _ignores_step(prober: Prober, made: list[tuple[Probe, Outcome]], rng: Any) -> None:
    steps = _steps(prober.game)
    in_turn = itertools.cycle(range(steps))
    for k, (probe, first) in enumerate(made):
        choices = np.roll([0, steps - 1, next(in_turn), rng.integers(steps)], k)
        if not len(others := choices[choices != probe.t]):
            continue
        try:
            again = prober.draw(probe._replace(t=int(others[0])))
        except SimulatorError as error:
            finding = f"{error} At step {probe.t} the same move was fine"
        else:
            if (lane := prober.first_difference(first, again)) is None:
                continue
            finding = (
                f"At {prober.place(probe, lane)}, the step gave {prober.words(first, lane)}, "
                f"but at step {others[0]} it gave {prober.words(again, lane)}"
            )
        return prober.note("stationary", f"{finding}: it uses `t`, despite stationary=True.")
