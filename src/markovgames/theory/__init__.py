"""The results of Li, Chi, Wei and Chen (2022), as code. Numbers in brackets are their equations."""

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
