"""The proof's split of the gap into three terms, (44) to (47), on a recorded run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from markovgames.errors import GameError
from markovgames.theory.recording import Recording
from markovgames.verbs.evaluate import evaluate


@dataclass(frozen=True, eq=False)
class GapSplit:
    """Each player's gain, split into the terms of the paper's proof. `split_gap` makes one.

    Every array has the shape `(H, S, m)`, by step, state and player. Inequality (44) says that
    `gains <= reply_error + regret + policy_error`.

    Attributes:
        gains: What each player truly gains by its best response to the output policy (41).
        reply_error: The true value of that response, minus its value on the run's samples (45a).
        regret: The best value on the samples (45b), minus the policy's value on them (45c).
        policy_error: The policy's value on the samples, minus its true value.
        optimism: The run's own estimate of the value (20a), minus (45b). Lemma 3 says that this is
            not negative.
    """

    gains: np.ndarray
    reply_error: np.ndarray
    regret: np.ndarray
    policy_error: np.ndarray
    optimism: np.ndarray

    @property
    def bound(self) -> np.ndarray:
        """`(H, S, m)`: the right-hand side of (44), which is at least `gains`."""
        return self.reply_error + self.regret + self.policy_error

    @property
    def optimistic_bound(self) -> np.ndarray:
        """`(H, S, m)`: the right-hand side of (47), which has the run's estimate for (45b)."""
        return self.bound + self.optimism


def split_gap(run: Recording) -> GapSplit:
    """Compare a recorded run with the true model, and split each player's gain as the proof does.

    Args:
        run: What `record` returned, for a game that `evaluate` can score.

    Returns:
        The terms of (44) to (47), by step, state and player.

    Raises:
        GameError: If `run` is not a `Recording`, or if its game is only a simulator.

    Example:
        >>> run = mg.theory.record(mg.games.intrusion(horizon=3), rounds=10)
        >>> split = mg.theory.split_gap(run)
        >>> bool((split.gains <= split.bound + 1e-12).all())
        True
    """
    if not isinstance(run, Recording):
        raise GameError(f"Expected what `record` returns, not {type(run).__name__}.")
    report = evaluate(run.game, run.mixture)
    states = np.arange(len(run.game.states))
    replies = report.responses
    columns = [run.columns(player) for player in run.game.players]

    def on_samples(value: Callable[[int, int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Backward induction, in which `value(t, i, q)` maps player i's (K, S, A_i) to (S,)."""
        values = np.zeros((len(run.rewards) + 1, len(states), len(columns)))
        for t in reversed(range(len(run.rewards))):
            q = run.backed_up(t, values[t + 1])
            values[t] = np.transpose([value(t, i, q[..., own]) for i, own in enumerate(columns)])
        return values[:-1]

    reply = on_samples(lambda t, i, q: run.weights @ q[:, states, replies[i].ranks[t]])  # (45a)
    best = on_samples(lambda t, i, q: np.tensordot(run.weights, q, 1).max(axis=1))  # (45b)
    mixed = on_samples(
        lambda t, i, q: run.weights @ (run.policies[t, ..., columns[i]] * q).sum(axis=2)
    )  # (45c)
    return GapSplit(
        report.step_gains,
        report.step_best_values - reply,
        best - mixed,
        mixed - report.step_values,
        run.solution.step_values - best,
    )
