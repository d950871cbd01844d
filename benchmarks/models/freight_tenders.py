"""Seven hauliers each post one rate a quarter, and shippers put up to thirty loads out to tender.

A load is on one of eight lanes, each served by a few of the hauliers. The lowest rate on the lane
wins, with ties drawn by lot, unless the shipper finds rail cheaper. The cost of a trip varies.
Trade shrinks after a quarter in which rail took many loads, and may grow otherwise. The state is
the level of trade.
"""

from functools import cache

import markovgames as mg

from .distributions import binomial

COST_PER_LOAD = {"A": 3.0, "B": 3.5, "C": 4.0, "D": 4.0, "E": 4.5, "F": 5.0, "G": 6.5}
HAULIERS = list(COST_PER_LOAD)
LANES = [(0, 1, 2), (0, 3), (1, 4, 5), (2, 3, 6), (0, 4, 5, 6), (1, 3), (2, 5), (6,)]
RATES = [5, 7, 9, 11]
SHIPPERS = 30
LOAD_CHANCE_BY_TRADE = (0.35, 0.55, 0.75, 0.95)
BEST_TRADE = len(LOAD_CHANCE_BY_TRADE) - 1
CHEAPEST_RAIL, DEAREST_RAIL = 5.0, 15.0
COST_NOISE = 2.0
DEPOT_RENT = 4.0
LOSSES_THAT_SHRINK_TRADE = 5
GROWTH_CHANCE = 0.5


def step(quarter, trade, rates, rng):
    profits = [-DEPOT_RENT] * len(HAULIERS)
    lost_to_rail = 0
    for _ in range(SHIPPERS):
        if rng.random() >= LOAD_CHANCE_BY_TRADE[trade]:
            continue
        lane = LANES[int(rng.random() * len(LANES))]
        winner = min(lane, key=lambda haulier: (rates[haulier], rng.random()))
        if CHEAPEST_RAIL + (DEAREST_RAIL - CHEAPEST_RAIL) * rng.random() < rates[winner]:
            lost_to_rail += 1
        else:
            cost = COST_PER_LOAD[HAULIERS[winner]] + COST_NOISE * (2 * rng.random() - 1)
            profits[winner] += rates[winner] - cost
    if lost_to_rail >= LOSSES_THAT_SHRINK_TRADE:
        trade = max(trade - 1, 0)
    elif rng.random() < GROWTH_CHANCE:
        trade = min(trade + 1, BEST_TRADE)
    return trade, profits


@cache
def fate_of_a_load(rates):
    """Each haulier's mean profit from one load, and the chance that the load goes by rail."""
    margins = [0.0] * len(HAULIERS)
    rail_chance = 0.0
    for lane in LANES:
        lowest = min(rates[haulier] for haulier in lane)
        tied = [haulier for haulier in lane if rates[haulier] == lowest]
        road_chance = (DEAREST_RAIL - lowest) / (DEAREST_RAIL - CHEAPEST_RAIL)
        rail_chance += (1 - road_chance) / len(LANES)
        for haulier in tied:
            margin = lowest - COST_PER_LOAD[HAULIERS[haulier]]
            margins[haulier] += margin * road_chance / (len(tied) * len(LANES))
    return margins, rail_chance


def outcomes(quarter, trade, rates):
    margins, rail_chance = fate_of_a_load(tuple(rates))
    load_chance = LOAD_CHANCE_BY_TRADE[trade]
    mean_profits = [SHIPPERS * load_chance * margin - DEPOT_RENT for margin in margins]
    shrinks = sum(binomial(SHIPPERS, load_chance * rail_chance)[LOSSES_THAT_SHRINK_TRADE:])
    yield shrinks, max(0, trade - 1), mean_profits
    yield (1 - shrinks) * GROWTH_CHANCE, min(BEST_TRADE, trade + 1), mean_profits
    yield (1 - shrinks) * (1 - GROWTH_CHANCE), trade, mean_profits


SETTINGS = {
    "players": HAULIERS,
    "actions": [RATES] * len(HAULIERS),
    "states": list(range(BEST_TRADE + 1)),
    "start": 2,
    "horizon": 8,
    "stationary": True,
}


def simulator():
    # At either extreme, one haulier carries a load for every shipper.
    worst_margin = min(RATES) - max(COST_PER_LOAD.values()) - COST_NOISE
    best_margin = max(RATES) - min(COST_PER_LOAD.values()) + COST_NOISE
    reward_range = (SHIPPERS * worst_margin - DEPOT_RENT, SHIPPERS * best_margin - DEPOT_RENT)
    return mg.Simulator(step, reward_range=reward_range, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
