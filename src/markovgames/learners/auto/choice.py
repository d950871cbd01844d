"""Which method the default takes, as a pure function of sizes and named thresholds.

No recorded measurement sets the thresholds, so take them as judgements. To see what a change does
to the calls that are needed, without using the held-out games, run `benchmarks/calls.py tuning`.
"""

from dataclasses import dataclass
from enum import Enum, auto

MOST_BYTES = 4e9
"""The largest estimate that is picked. It is fixed, so that no result depends on the machine."""
FEWEST_ROUNDS = 4
"""If states are discovered, Q-FTRL gains only if a state's joint actions would pay for this many of
its rounds. With fewer rounds it has hardly left uniform play."""
THIN_COVERAGE = 1.25
"""Calls per reachable joint action, below which a noisy estimate is rough. Most of its cells then
have a single call, which cannot show their noise."""
FEWEST_REFINEMENTS = 2
"""With fewer rounds of planning than this, a noisy estimate is rough too, since few of its calls
can be directed."""
AMPLE_ROUNDS = 100
"""With this many rounds, Q-FTRL is taken to beat a rough estimate of a general-sum game."""
NOISE_PROBES = 32
"""The cells that are called twice to see noise. If each tossed a fair coin independently, they
would all miss it once in 2**32 tries."""


class Choice(Enum):
    """What to do next. After `LOOK` or `PROBE`, `choose` is asked again with what they showed."""

    ADAPTIVE = auto()
    """Estimate the model, in part if need be."""
    ADAPTIVE_IF_COVERED = auto()
    """Estimate the model, but keep calls for Q-FTRL in case play reaches too many states."""
    QFTRL = auto()
    LOOK = auto()
    """Play at random, to estimate `reachable_cells`."""
    PROBE = auto()
    """Call a few cells twice, to find `is_noisy`."""


@dataclass(frozen=True)
class Sizes:
    """All that the choice depends on.

    Attributes:
        budget: The calls that the method was given.
        calls_left: What a look has left of them.
        least_for_adaptive, least_for_qftrl: The smallest budget that each method takes.
        cells: The joint actions of all known states, at each step that needs its own calls.
        estimate_bytes: The memory that an estimate would take.
        refinements: The rounds of planning that `Adaptive` could afford.
        joint_actions: Those of one state.
        qftrl_calls_per_state: What one round of Q-FTRL takes in place of one call to each of them.
        has_few_starts: Whether play may reach far fewer states than there are.
        reachable_cells: Those of the `cells` that play can reach, or None before a look.
        is_noisy: Whether a cell has answered in two ways, or None before a probe.
    """

    budget: int
    calls_left: int
    least_for_adaptive: float
    least_for_qftrl: int
    cells: float
    estimate_bytes: float
    refinements: int
    joint_actions: int
    qftrl_calls_per_state: int
    discovers_states: bool
    has_few_starts: bool
    has_minimax_value: bool
    reachable_cells: float | None = None
    is_noisy: bool | None = None


def choose(sizes: Sizes) -> Choice:
    """The method to run, or what must be found out first."""
    if sizes.budget < sizes.least_for_adaptive:
        return Choice.QFTRL
    fits_memory = sizes.estimate_bytes <= MOST_BYTES
    if fits_memory and not _qftrl_may_gain(sizes):
        return Choice.ADAPTIVE
    may_not_cover = sizes.discovers_states or sizes.cells > sizes.budget
    if may_not_cover and sizes.has_few_starts and sizes.reachable_cells is None:
        return Choice.LOOK
    reachable = sizes.cells if sizes.reachable_cells is None else sizes.reachable_cells
    if reachable > sizes.calls_left or not fits_memory:
        return Choice.QFTRL
    if not _noise_decides(sizes, reachable):
        return Choice.ADAPTIVE_IF_COVERED
    if sizes.is_noisy is None:
        return Choice.PROBE
    return Choice.QFTRL if sizes.is_noisy else Choice.ADAPTIVE_IF_COVERED


def _qftrl_may_gain(sizes: Sizes) -> bool:
    """Q-FTRL saves on joint actions, and not on states, which it learns anew at every step."""
    saves_calls = sizes.joint_actions > FEWEST_ROUNDS * sizes.qftrl_calls_per_state
    return sizes.budget >= sizes.least_for_qftrl and (saves_calls or not sizes.discovers_states)


def _noise_decides(sizes: Sizes, reachable: float) -> bool:
    """Whether Q-FTRL would beat the estimate if the game is noisy, and a probe is affordable."""
    if sizes.discovers_states or sizes.has_minimax_value:
        return False
    is_rough = sizes.budget < THIN_COVERAGE * reachable or sizes.refinements < FEWEST_REFINEMENTS
    has_ample_rounds = sizes.budget >= AMPLE_ROUNDS * sizes.least_for_qftrl
    can_probe = sizes.budget >= reachable + 2 * NOISE_PROBES
    return is_rough and has_ample_rounds and can_probe
