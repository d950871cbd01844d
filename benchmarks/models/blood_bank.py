"""A hospital's blood bank orders platelets, which keep for four days.

Each day some of twelve patients need a unit, and the oldest units are issued first. A shortage is
met by an expensive emergency delivery, and expired units are thrown away. An order arrives the next
morning, and may be up to two units short. The state is the number of units by days of life left.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import markovgames as mg

from .distributions import binomial

PATIENTS = 12
NEED_CHANCE = 0.45
ORDER_SIZES = [0, 4, 7, 10]
SHORTFALL_CHANCES = (0.7, 0.2, 0.1)  # Of a delivery that is 0, 1 or 2 units short.
DELIVERY_FEE = 4.0
HOLDING_COST = 0.4
WASTE_COST = 5.0
SHORTAGE_COST = 12.0


class Shelf(NamedTuple):
    one_day: int
    two_days: int
    three_days: int
    four_days: int


def step(day, shelf, actions, rng):
    (order,) = actions
    needed = sum(rng.random() < NEED_CHANCE for _ in range(PATIENTS))
    left = []
    for units in shelf:
        issued = min(units, needed)
        needed -= issued
        left.append(units - issued)
    expired, *kept = left
    cost = SHORTAGE_COST * needed + WASTE_COST * expired + HOLDING_COST * sum(kept)
    delivered = order
    if order > 0:
        cost += DELIVERY_FEE
        luck = rng.random()
        if luck < SHORTFALL_CHANCES[2]:
            delivered -= 2
        elif luck < SHORTFALL_CHANCES[2] + SHORTFALL_CHANCES[1]:
            delivered -= 1
    return Shelf(*kept, delivered), (-cost,)


@lru_cache(maxsize=1)  # A state's orders are listed one after another.
def evenings(shelf):
    """The chance of each stock that is kept overnight, and the day's mean cost before ordering."""
    total = sum(shelf)
    chances = defaultdict(float)
    mean_cost = 0.0
    for demand, chance in enumerate(binomial(PATIENTS, NEED_CHANCE)):
        # The units that remain are the freshest ones.
        remaining = max(total - demand, 0)
        fresh = min(remaining, shelf.four_days)
        middle = min(remaining - fresh, shelf.three_days)
        old = min(remaining - fresh - middle, shelf.two_days)
        kept = old + middle + fresh
        chances[old, middle, fresh] += chance
        mean_cost += chance * kept * HOLDING_COST
        mean_cost += chance * (remaining - kept) * WASTE_COST
        mean_cost += chance * max(demand - total, 0) * SHORTAGE_COST
    return chances, mean_cost


def outcomes(day, shelf, actions):
    (order,) = actions
    kept_chances, mean_cost = evenings(shelf)
    mean_rewards = (-mean_cost - DELIVERY_FEE * (order > 0),)
    for shortfall, delivery_chance in enumerate(SHORTFALL_CHANCES if order else [1.0]):
        for kept, kept_chance in kept_chances.items():
            yield delivery_chance * kept_chance, Shelf(*kept, order - shortfall), mean_rewards


SETTINGS = {
    "players": ["blood bank"],
    "actions": [ORDER_SIZES],
    "start": Shelf(one_day=0, two_days=2, three_days=3, four_days=4),
    "discount": 0.9,
    "stationary": True,
}


def simulator():
    # No day costs more than one on which the shelf is empty and every patient needs a unit.
    most_cost = SHORTAGE_COST * PATIENTS + DELIVERY_FEE
    return mg.Simulator(step, reward_range=(-most_cost, 0), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
