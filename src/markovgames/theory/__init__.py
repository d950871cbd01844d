"""The results of Li, Chi, Wei and Chen (2022), the paper behind Q-FTRL, as code.

A number in brackets, such as (36), is one of the paper's equations. H is the horizon, S the number
of states and m the number of players. A is one player's number of actions, and ΣA the sum of those
over the players. K is the number of rounds at each step.
"""

from markovgames.theory.freedman import freedman
from markovgames.theory.ftrl import VarianceBound, WeightedFTRL
from markovgames.theory.recording import Recording, record
from markovgames.theory.sample_sizes import SampleSize, cce_samples, lower_bound, nash_samples
from markovgames.theory.schedule import Schedule
from markovgames.theory.split import GapSplit, split_gap

__all__ = [
    "GapSplit",
    "Recording",
    "SampleSize",
    "Schedule",
    "VarianceBound",
    "WeightedFTRL",
    "cce_samples",
    "freedman",
    "lower_bound",
    "nash_samples",
    "record",
    "split_gap",
]
