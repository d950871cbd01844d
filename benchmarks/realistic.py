"""What the benchmarks on the realistic models share.

They use the held-out models. Pass `tuning` or `unseen` to use that set instead.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from models import HELD_OUT, TUNING, UNSEEN

import markovgames as mg

NEGLIGIBLE = 0.002
"""Gaps under this share of the uniform policy's count as equal."""


@cache
def load(name):
    """A model's simulator, its exact twin, and the uniform policy's gap."""
    module = (TUNING | HELD_OUT | UNSEEN)[name]
    exact = module.exact()
    return module.simulator(), exact, mg.evaluate(exact, mg.Policy.uniform(exact)).gap


def floored(name, gap):
    """A gap as a share of the uniform policy's, and at least `NEGLIGIBLE`."""
    return max(gap / load(name)[2], NEGLIGIBLE)


def exact_gap(name, policy):
    return floored(name, mg.evaluate(load(name)[1], policy, workers=1).gap)


def geometric_mean(numbers):
    return float(np.exp(np.log(numbers).mean()))


def summary(numbers):
    return (
        f"geometric mean {geometric_mean(numbers):.2f}, median {np.median(numbers):.2f}, "
        f"range {min(numbers):.2f}–{max(numbers):.2f}"
    )


def chosen_models():
    """The set of models that the command line names."""
    if "unseen" in sys.argv:
        return UNSEEN
    return TUNING if "tuning" in sys.argv else HELD_OUT


def print_table(headings, measure):
    """Print the rows of `measure(name)` for each model, and return what came with them.

    `measure` returns a list of pairs: a row's cells, and its figures.
    """
    print("| " + " | ".join(headings) + " |")
    print("|---|" + "--:|" * (len(headings) - 1))
    figures = []
    with ProcessPoolExecutor() as pool:
        for rows in pool.map(measure, chosen_models()):
            for cells, own in rows:
                print("| " + " | ".join(cells) + " |", flush=True)
                figures.append(own)
    return figures
