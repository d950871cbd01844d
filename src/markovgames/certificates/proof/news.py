"""Tell a run's listener what a proof is likely to cost."""

import math
import time

from markovgames.certificates.proof.forecasts import guessed_calls, to_one_digit
from markovgames.certificates.proof.spending import Pursuit
from markovgames.errors import TooLargeError
from markovgames.execution.progress import duration
from markovgames.execution.run import Run
from markovgames.model import limits

# These numbers are judgements.

EARLY_SHARE = 0.04
"""An attempt's first forecasts say little. They count once it has made this share of the calls that
were expected of it, and are printed once the run has made this share of all."""
ANEW_FACTOR = 1.5
"""More learning and a new attempt cost about this many times a proof for a gap of 0."""
NEWS_FACTOR = 3
"""A forecast is printed each time that it has moved by this factor, or the calls by its square."""


def too_many_calls(epsilon: float, calls: float) -> TooLargeError:
    finding = f"Proving a gap of {epsilon:g} would take about {calls:.0e} calls."
    if calls == math.inf:
        finding = f"The method does not reach a gap of {epsilon:g}."
    return TooLargeError(f"{finding} Ask for a larger one.")


class News:
    """Announces the likely total of calls. No total is above the `stop` of the run's budget."""

    def __init__(self, run: Run, epsilon: float, stop: int, is_capped: bool) -> None:
        """Announce a first guess, and refuse a run with no cap that could never end."""
        self._run = run
        self._epsilon = epsilon
        self._stop = stop
        self._latest = time.perf_counter(), run.calls
        self._expected = 0.0
        self._printed_at = 0
        self._printed_total = guess = max(guessed_calls(run, epsilon), 1)
        if guess > limits.MAX_SAMPLES and not is_capped:
            raise too_many_calls(epsilon, guess)
        note = f"By the game's size alone, a gap of {epsilon:g} may take some {rough(guess)} calls."
        run.announce(note, int(min(guess, stop)), lasting=True)

    def expect(self, note: str, learning: int, proving: float) -> None:
        """So many calls will go to learning, and then about so many to a new attempt."""
        self._expected = proving
        self._run.announce(note, int(min(self._run.calls + learning + proving, self._stop)))

    def forecast(self, pursuit: Pursuit) -> None:
        """Pass on an attempt's latest forecast."""
        run = self._run
        bounds = pursuit.bounds
        # Only the latest round is timed, since the first ones include compiling.
        then, calls_then = self._latest
        self._latest = time.perf_counter(), run.calls
        seconds_per_call = (self._latest[0] - then) / (run.calls - calls_then)
        is_early = bounds.calls < EARLY_SHARE * self._expected
        to_go = (self._expected if is_early else pursuit.forecast) - bounds.calls
        if not is_early:  # If this policy's gap makes the proof dear, a better one will be learnt.
            to_go = min(to_go, ANEW_FACTOR * pursuit.with_no_gap)
        total = min(run.calls + to_go, self._stop)
        has_moved = not 1 / NEWS_FACTOR < total / self._printed_total < NEWS_FACTOR
        is_due = has_moved or run.calls > NEWS_FACTOR**2 * self._printed_at
        if not (is_due and _says_something(pursuit) and run.calls > EARLY_SHARE * total):
            run.announce("Proving", int(total))
            return
        self._printed_total = total
        self._printed_at = run.calls
        seconds = (total - run.calls) * seconds_per_call
        note = (
            f"After {run.calls:,} calls the bound is {bounds.upper:.3g}. Likely to come: "
            f"{rough(total - run.calls)} more, {duration(seconds)}."
        )
        run.announce(note, int(total), lasting=True)

    def give_up(self, pursuit: Pursuit) -> None:
        """The proof would take more calls than the budget has."""
        cost = "more calls than the budget has"
        if _says_something(pursuit) and pursuit.forecast < math.inf:
            cost = f"about {rough(pursuit.forecast)} calls"
        note = f"Proving a gap of {self._epsilon:g} would take {cost}. The rest goes to learning."
        self._run.announce(note, self._stop, lasting=True)


def rough(calls: float) -> str:
    """A count with one significant digit."""
    return f"{to_one_digit(calls):,.0f}" if calls < 1e12 else f"{calls:.0e}"


def _says_something(pursuit: Pursuit) -> bool:
    """Until then a forecast is only a lower bound."""
    return pursuit.bounds.upper < pursuit.bounds.subject.promises.widest_gap / 2
