"""Two cafés set their prices each week and compete for forty customers.

Each customer picks a café or stays at home, by a logit rule with a pull towards the café that they
last visited. A low price wins regulars, who can be charged more later. Both cafés pay rent, so a
bad week makes a loss. The state is the number of the corner café's regulars.
"""

import math

import numpy as np

import markovgames as mg

from .distributions import binomial

CUSTOMERS = 40
PRICES = [2.0, 2.5, 3.0, 3.5, 4.0]
UNIT_COSTS = (1.5, 1.7)
RENT = 25.0
WORTH_OF_A_VISIT = 3.4
HABIT = 0.8
PRICE_SENSITIVITY = 2.0


def step(t, regulars, prices, rng):
    appeal = [math.exp(PRICE_SENSITIVITY * (WORTH_OF_A_VISIT - price)) for price in prices]
    pull = math.exp(PRICE_SENSITIVITY * HABIT)
    corner_sales = station_sales = next_regulars = 0
    for customer in range(CUSTOMERS):
        is_corner_regular = customer < regulars
        corner = appeal[0] * pull if is_corner_regular else appeal[0]
        station = appeal[1] if is_corner_regular else appeal[1] * pull
        choice = rng.random() * (corner + station + 1)
        if choice < corner:
            corner_sales += 1
            next_regulars += 1
        elif choice < corner + station:
            station_sales += 1
        elif is_corner_regular:
            next_regulars += 1
    corner_profit = corner_sales * (prices[0] - UNIT_COSTS[0]) - RENT
    station_profit = station_sales * (prices[1] - UNIT_COSTS[1]) - RENT
    return next_regulars, (corner_profit, station_profit)


def visit_chances(prices, favourite):
    """The chance that a regular of the café `favourite` visits each café."""
    utilities = WORTH_OF_A_VISIT - np.array(prices)
    utilities[favourite] += HABIT
    weights = np.exp(PRICE_SENSITIVITY * utilities)
    return weights / (1 + weights.sum())


def outcomes(t, regulars, prices):
    others = CUSTOMERS - regulars
    from_corner = visit_chances(prices, favourite=0)
    from_station = visit_chances(prices, favourite=1)
    mean_sales = regulars * from_corner + others * from_station
    mean_profits = mean_sales * (np.array(prices) - UNIT_COSTS) - RENT
    kept = binomial(regulars, 1 - from_corner[1])
    won = binomial(others, from_station[0])
    for next_regulars, chance in enumerate(np.convolve(kept, won)):
        yield chance, next_regulars, mean_profits


SETTINGS = {
    "players": ["corner café", "station café"],
    "actions": [PRICES, PRICES],
    "states": list(range(CUSTOMERS + 1)),
    "start": 12,
    "horizon": 12,
    "stationary": True,
}


def simulator():
    reward_range = [(-RENT, CUSTOMERS * (max(PRICES) - cost) - RENT) for cost in UNIT_COSTS]
    return mg.Simulator(step, reward_range=reward_range, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
