"""Two hydroelectric producers decide each month how much water to turn into power.

The spot price is highest in winter, falls with their total output, and is noisy. The reservoirs
fill mostly in the spring thaw, and water that does not fit is spilt. Upkeep is due whether or not
the turbines run. The state is the two reservoir levels.
"""

import markovgames as mg

from .distributions import binomial

BASE_PRICE_BY_MONTH = (62, 58, 48, 38, 30, 28, 30, 34, 40, 48, 56, 64)
STORM_CHANCE_BY_MONTH = (0.1, 0.1, 0.3, 0.7, 0.8, 0.6, 0.3, 0.2, 0.3, 0.4, 0.2, 0.1)
STORMS_PER_MONTH = 3  # Each storm that comes adds one unit to both reservoirs.
CAPACITIES = (9, 6)
RELEASES = [0, 1, 2, 3]
PRICE_DROP_PER_UNIT = 6.0
PRICE_NOISE = 15.0
UPKEEP = (25.0, 18.0)


def legal(levels):
    return [[release for release in RELEASES if release <= level] for level in levels]


def step(month, levels, releases, rng):
    price = BASE_PRICE_BY_MONTH[month] - PRICE_DROP_PER_UNIT * sum(releases)
    price += rng.triangular(-PRICE_NOISE, 0, PRICE_NOISE)
    inflow = int(rng.binomial(STORMS_PER_MONTH, STORM_CHANCE_BY_MONTH[month]))
    next_levels = []
    profits = []
    for producer, release in enumerate(releases):
        next_levels.append(min(levels[producer] - release + inflow, CAPACITIES[producer]))
        profits.append(price * release - UPKEEP[producer])
    return tuple(next_levels), profits


def outcomes(month, levels, releases):
    upper, lower = releases
    mean_price = BASE_PRICE_BY_MONTH[month] - (upper + lower) * PRICE_DROP_PER_UNIT
    mean_profits = (upper * mean_price - UPKEEP[0], lower * mean_price - UPKEEP[1])
    for storms, chance in enumerate(binomial(STORMS_PER_MONTH, STORM_CHANCE_BY_MONTH[month])):
        upper_level = min(CAPACITIES[0], levels[0] + storms - upper)
        lower_level = min(CAPACITIES[1], levels[1] + storms - lower)
        yield chance, (upper_level, lower_level), mean_profits


SETTINGS = {
    "players": ["upper valley", "lower valley"],
    "actions": [RELEASES, RELEASES],
    "states": [
        (upper, lower) for upper in range(CAPACITIES[0] + 1) for lower in range(CAPACITIES[1] + 1)
    ],
    "legal": legal,
    "start": (6, 4),
    "horizon": len(BASE_PRICE_BY_MONTH),
}


def simulator():
    # The price stays between -23 and 79, and a producer sells three units at most.
    return mg.Simulator(step, reward_range=(-100, 240), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
