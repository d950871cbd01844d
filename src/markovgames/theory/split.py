"""The proof's split of the gap into three terms, (44) to (47), on a recorded run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from markovgames.errors import GameError
from markovgames.theory.recording import Recording
from markovgames.verbs.evaluate import evaluate


@dataclass(frozen=True, eq=False)
class GapSplit:
    """Arrays are (H, S, m). `gains <= reply_error + regret + policy_error`, which is (44).

    Attributes:
        gains: What each player truly gains by its best response to the mixture (41).
        reply_error: That response's true value, less its value on the run's samples (45a).
        regret: The best value on the samples (45b), less the mixture's value on them (45c).
        policy_error: The mixture's value on the samples, less its true value.
        optimism: The run's estimate (20a), less (45b). Lemma 3 says that it is not negative.
    """

    gains: np.ndarray
    reply_error: np.ndarray
    regret: np.ndarray
    policy_error: np.ndarray
    optimism: np.ndarray

    @property
    def bound(self) -> np.ndarray:
        """The right side of (44)."""
        return self.reply_error + self.regret + self.policy_error

    @property
    def optimistic_bound(self) -> np.ndarray:
        """The right side of (47), in which the run's estimate stands in for (45b)."""
        return self.bound + self.optimism


def split_gap(run: Recording) -> GapSplit:
    """Split the gap of a recorded run. The true values need a game that `evaluate` takes."""
    if not isinstance(run, Recording):
        raise GameError(f"Expected what `record` returns, not {type(run).__name__}.")
    report, states = evaluate(run.game, run.mixture), np.arange(len(run.game.states))
    replies, columns = report.responses, [run.columns(player) for player in run.game.players]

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
