"""Seven commuters choose the motorway, an old bridge or the train on each day of a week.

Roads slow down with traffic and with rain. Every car may damage the bridge, which gets slower until
it is so worn that the council repairs it. The train takes a fixed time, but some commuters live far
from the station. Rewards are minutes of travel, negated, and vary from trip to trip.
"""

import markovgames as mg

from .distributions import binomial

WALK_TO_STATION = {"Ana": 0, "Ben": 3, "Cho": 6, "Dev": 12, "Eva": 20, "Fay": 28, "Gus": 36}
ROUTES = ["motorway", "bridge", "train"]
TRAIN_MINUTES = 32.0
EMPTY_ROAD_MINUTES = {"motorway": 20.0, "bridge": 10.0}
MINUTES_PER_CAR = {"motorway": 4.0, "bridge": 6.0}
MINUTES_PER_WEAR = 8.0
ROAD_SLOWDOWN = {"dry": 1.0, "wet": 1.4}
CHANCE_OF_RAIN_AFTER = {"dry": 0.25, "wet": 0.6}
WORST_WEAR = 3
DAMAGE_CHANCE_PER_CAR = 0.2
REPAIR_CHANCE = 0.6
SPREAD = 0.3  # A trip takes between 70% and 130% of its usual time.


def step(day, state, routes, rng):
    weather, wear = state
    rewards = []
    for route, walk in zip(routes, WALK_TO_STATION.values(), strict=True):
        if route == "train":
            minutes = TRAIN_MINUTES + walk
        else:
            minutes = EMPTY_ROAD_MINUTES[route] + MINUTES_PER_CAR[route] * routes.count(route)
            if route == "bridge":
                minutes += MINUTES_PER_WEAR * wear
            minutes *= ROAD_SLOWDOWN[weather]
        rewards.append(-minutes * rng.uniform(1 - SPREAD, 1 + SPREAD))
    if wear == WORST_WEAR:
        if rng.random() < REPAIR_CHANCE:
            wear = 0
    elif any(rng.random() < DAMAGE_CHANCE_PER_CAR for route in routes if route == "bridge"):
        wear += 1
    weather = "wet" if rng.random() < CHANCE_OF_RAIN_AFTER[weather] else "dry"
    return (weather, wear), rewards


def outcomes(day, state, routes):
    weather, wear = state
    cars = {road: routes.count(road) for road in EMPTY_ROAD_MINUTES}
    dry_minutes = {
        road: EMPTY_ROAD_MINUTES[road] + cars[road] * MINUTES_PER_CAR[road] for road in cars
    }
    dry_minutes["bridge"] += wear * MINUTES_PER_WEAR
    mean_rewards = [
        -dry_minutes[route] * ROAD_SLOWDOWN[weather] if route in cars else -TRAIN_MINUTES - walk
        for route, walk in zip(routes, WALK_TO_STATION.values(), strict=True)
    ]
    if wear < WORST_WEAR:
        undamaged = binomial(cars["bridge"], DAMAGE_CHANCE_PER_CAR)[0]
        wear_chances = {wear: undamaged, wear + 1: 1 - undamaged}
    else:
        wear_chances = {wear: 1 - REPAIR_CHANCE, 0: REPAIR_CHANCE}
    rain = CHANCE_OF_RAIN_AFTER[weather]
    for next_wear, chance in wear_chances.items():
        yield chance * rain, ("wet", next_wear), mean_rewards
        yield chance * (1 - rain), ("dry", next_wear), mean_rewards


SETTINGS = {
    "players": list(WALK_TO_STATION),
    "actions": [ROUTES] * len(WALK_TO_STATION),
    "states": [(weather, wear) for weather in ROAD_SLOWDOWN for wear in range(WORST_WEAR + 1)],
    "start": ("dry", 0),
    "horizon": 5,
    "stationary": True,
}


def simulator():
    # The slowest trip, with everyone on a worn bridge in the rain, takes 138 minutes.
    return mg.Simulator(step, reward_range=(-140, 0), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
