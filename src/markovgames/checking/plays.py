"""Play whole episodes, to test a simulator's `return_range`."""

from collections.abc import Callable

import numpy as np

from markovgames.checking.probes import Outcome, Probe, Prober, Problem, steps_to_probe
from markovgames.errors import SimulatorError
from markovgames.model.game import END
from markovgames.sampling.returns import Moves, require_promised_returns

# These numbers are judgements.

MOST_EPISODES = 64
"""The most episodes that are played side by side."""
CHANGE_PROBABILITIES = 0.0, 0.1, 1.0
"""In each episode, a player changes its action at a step with one of these probabilities. Random
moves alone tend to earn a middling return, and a habit an extreme one."""


def broken_return_range(
    prober: Prober, call: Callable[[Probe], Outcome | None], calls: int
) -> Problem | None:
    """Look for a play that leaves the range, in up to so many calls through `call`."""
    stop = min(prober.calls + calls, int(prober.cap))
    steps = steps_to_probe(prober.game)
    while (left := stop - prober.calls) > 0:
        episodes = min(max(left // steps, 1), MOST_EPISODES)
        played = _play(prober, call, episodes, min(steps, left))
        if not played:
            return None
        try:
            require_promised_returns(prober.game, prober.space, played)
        except SimulatorError as error:
            return Problem.of("return_range", str(error))
    return None


def _play(
    prober: Prober, call: Callable[[Probe], Outcome | None], count: int, steps: int
) -> list[Moves]:
    """The moves of so many episodes, which are cut short if a call fails."""
    game = prober.game
    rng = prober.rng
    states = rng.choice(game.starts, count)
    if not game.discovers_states:  # The promise is for all states, and not only for the starts.
        states = np.where(rng.random(count) < 0.5, states, rng.choice(len(game.states), count))
    episodes = np.arange(count)
    change_probabilities = rng.choice(CHANGE_PROBABILITIES, count)
    # Where each player's action lies among those that are legal, from 0 to 1.
    habits = rng.random((count, len(game.players)))
    played = []
    for t in range(steps):
        changes = rng.random(habits.shape) < change_probabilities[:, None]
        habits[changes] = rng.random(changes.sum())
        ranks = (habits[episodes] * prober.space.counts[states]).astype(np.int64)
        outcome = call(prober.probe(t, states, ranks))
        if outcome is None:
            break
        played.append(Moves(t, episodes, states, ranks, outcome.rewards, outcome.successors))
        goes_on = outcome.successors != END
        episodes = episodes[goes_on]
        states = outcome.successors[goes_on]
        if not len(states):
            break
    return played
