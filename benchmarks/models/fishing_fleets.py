"""Eight fleets share one fish stock and one quayside market for six seasons.

Each fleet stays in port, sets lines or trawls. Catches grow with the stock and depend on luck, and
the price falls as total effort rises. Older fleets cost more to run. Heavy fishing tends to deplete
the stock, which otherwise recovers. The state is the stock's level.
"""

from collections import defaultdict

import markovgames as mg

from .distributions import binomial

COST_PER_EFFORT = {
    "Arran": 2.0,
    "Barra": 2.5,
    "Coll": 3.0,
    "Eigg": 4.0,
    "Islay": 5.0,
    "Jura": 6.0,
    "Mull": 7.5,
    "Skye": 9.0,
}
EFFORT = {"port": 0, "lines": 1, "trawl": 2}
MOST_EFFORT = max(EFFORT.values()) * len(COST_PER_EFFORT)
TRAWL_SURCHARGE = 2.0
MOORING_FEE = 1.0
RICHEST_STOCK = 10
CATCH_PER_EFFORT_AND_STOCK = 0.2
TOP_PRICE = 10.0
PRICE_DROP_PER_EFFORT = 0.45
LUCK = 0.6  # A catch is between 40% and 160% of the usual one.
DEPLETION_ROUNDS = 2  # In each, the stock drops a level with the share of the most effort used.
RECOVERY_CHANCE = 0.7


def step(season, stock, plans, rng):
    total_effort = sum(EFFORT[plan] for plan in plans)
    price = TOP_PRICE - PRICE_DROP_PER_EFFORT * total_effort
    profits = []
    for plan, cost in zip(plans, COST_PER_EFFORT.values(), strict=True):
        profit = -MOORING_FEE
        if plan != "port":
            catch = CATCH_PER_EFFORT_AND_STOCK * EFFORT[plan] * stock
            profit += price * catch * rng.uniform(1 - LUCK, 1 + LUCK) - cost * EFFORT[plan]
        if plan == "trawl":
            profit -= TRAWL_SURCHARGE
        profits.append(profit)
    for _ in range(DEPLETION_ROUNDS):
        if rng.random() < total_effort / MOST_EFFORT:
            stock -= 1
    if rng.random() < RECOVERY_CHANCE:
        stock += 1
    return min(max(stock, 1), RICHEST_STOCK), profits


def outcomes(season, stock, plans):
    efforts = [EFFORT[plan] for plan in plans]
    price = TOP_PRICE - sum(efforts) * PRICE_DROP_PER_EFFORT
    revenue_per_effort = stock * CATCH_PER_EFFORT_AND_STOCK * price
    mean_profits = [
        effort * (revenue_per_effort - cost) - TRAWL_SURCHARGE * (plan == "trawl") - MOORING_FEE
        for plan, effort, cost in zip(plans, efforts, COST_PER_EFFORT.values(), strict=True)
    ]
    fall_chances = defaultdict(float)
    for depletions, chance in enumerate(binomial(DEPLETION_ROUNDS, sum(efforts) / MOST_EFFORT)):
        fall_chances[depletions - 1] += chance * RECOVERY_CHANCE
        fall_chances[depletions] += chance * (1 - RECOVERY_CHANCE)
    for fall, chance in fall_chances.items():
        yield chance, max(1, min(RICHEST_STOCK, stock - fall)), mean_profits


SETTINGS = {
    "players": list(COST_PER_EFFORT),
    "actions": [list(EFFORT)] * len(COST_PER_EFFORT),
    "states": list(range(1, RICHEST_STOCK + 1)),
    "start": 7,
    "horizon": 6,
    "stationary": True,
}


def simulator():
    # The dearest trawl costs 21, and a lucky trawler alone on the richest stock sells 58 worth.
    return mg.Simulator(step, reward_range=(-21, 58), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
