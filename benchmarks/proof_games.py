"""The games on which proofs are measured. They were fixed before the proof was tuned."""

import copy
from functools import cache, partial

import models
from suite import COIN, NORMAL, black_box

import markovgames as mg
from markovgames.games import random

SHARE = 0.1
"""Epsilon, as a share of the uniform policy's gap."""


def built_in(build):
    game = build()
    return game, game


def dense(noise, *arguments, **options):
    table = random(*arguments, stationary=False, **options)
    return black_box(table, noise, "compiled"), table


def twin(module):
    """A model's exact twin as a fast simulator, with the range that the model declares."""
    table = module.exact()
    game = copy.copy(table)
    game.reward_range = module.simulator().reward_range
    return game, table


TUNING = {
    **{name: partial(twin, module) for name, module in models.TUNING.items()},
    "3×3, varying, coin": partial(dense, COIN, 8, (3, 3), 6, seed=1),
    "4×4, discounted": partial(built_in, partial(random, 10, (4, 4), discount=0.9, seed=2)),
    "3 players": partial(built_in, partial(random, 5, (3, 3, 3), 4, seed=3)),
    "6×6, short": partial(built_in, partial(random, 40, (6, 6), 2, seed=4)),
}
HELD_OUT = {
    **{name: partial(twin, module) for name, module in models.HELD_OUT.items()},
    **{name: partial(built_in, build) for name, build in mg.games.REGISTRY.items()},
    "5×5, varying, coin": partial(dense, COIN, 20, (5, 5), 10, successors=20, seed=31),
    "3 players, varying, noisy": partial(dense, NORMAL, 10, (3, 3, 3), 5, successors=10, seed=32),
}


@cache
def load(name):
    """A game to sample, its known model, and epsilon."""
    game, known = (TUNING | HELD_OUT)[name]()
    return game, known, SHARE * mg.evaluate(known, mg.Policy.uniform(known)).gap
