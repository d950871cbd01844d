"""An operator looks after the gearbox of an offshore wind turbine, week by week.

Gears wear faster in strong wind and old oil. Derating spares them, but loses half of the output.
A new gearbox needs a crane ship, which is booked weeks ahead and charges while it waits for the
wind to drop. In about one week in a hundred a half-worn gearbox seizes, and is replaced at great
cost. The state is (the wear, the oil's age, the wind, the weeks until the ship comes).
"""

import markovgames as mg

PLANS = ["run", "derate", "change oil", "book ship", "replace"]
LOAD = {"run": 1.0, "derate": 0.5, "change oil": 0.0, "book ship": 1.0, "replace": 0.0}
FEE = {"run": 0.0, "derate": 0.0, "change oil": 3.0, "book ship": 8.0, "replace": 25.0}
OUTPUT_BY_WIND = (1.0, 4.0, 8.0, 10.0)
WEAR_CHANCE_BY_WIND = (0.05, 0.15, 0.3, 0.5)
STRONGEST_WIND = len(OUTPUT_BY_WIND) - 1
MOST_WIND_FOR_BOAT = 2
MOST_WIND_FOR_CRANE = 1
WIND_SHIFT_CHANCE = 0.3  # Of a rise, and also of a fall.
MOST_WEAR = 12
OLDEST_OIL = 9
WEAR_CHANCE_PER_OIL_WEEK = 0.05
SHIP_LEAD_TIME = 4
NOT_BOOKED = -1
SHIP_WAITING_COST = 4.0
SEIZURE_CHANCE_PER_WEAR = 0.0017  # At full load. It falls with the square of the load.
SEIZURE_COST = 600.0


def legal(state):
    _, _, wind, ship = state
    allowed = {
        "change oil": wind <= MOST_WIND_FOR_BOAT,
        "book ship": ship == NOT_BOOKED,
        "replace": ship == 0 and wind <= MOST_WIND_FOR_CRANE,
    }
    return [[plan for plan in PLANS if allowed.get(plan, True)]]


def step(week, state, actions, rng):
    wear, oil, wind, ship = state
    (plan,) = actions
    load = LOAD[plan]
    cost = FEE[plan] + (1 - load) * OUTPUT_BY_WIND[wind]
    if ship == 0 and plan != "replace":
        cost += SHIP_WAITING_COST
    seized = rng.random() < SEIZURE_CHANCE_PER_WEAR * wear * load**2
    if seized or plan == "replace":
        cost += SEIZURE_COST if seized else 0.0
        wear, oil, ship = 0, 0, NOT_BOOKED
    else:
        if rng.random() < load * (WEAR_CHANCE_BY_WIND[wind] + WEAR_CHANCE_PER_OIL_WEEK * oil):
            wear = min(wear + 1, MOST_WEAR)
        oil = 0 if plan == "change oil" else min(oil + 1, OLDEST_OIL)
        if plan == "book ship":
            ship = SHIP_LEAD_TIME
        elif ship > 0:
            ship -= 1
    weather = rng.random()
    if weather < WIND_SHIFT_CHANCE:
        wind = max(wind - 1, 0)
    elif weather < 2 * WIND_SHIFT_CHANCE:
        wind = min(wind + 1, STRONGEST_WIND)
    return (wear, oil, wind, ship), (-cost,)


def outcomes(week, state, actions):
    wear, oil, wind, ship = state
    (plan,) = actions
    waiting_cost = SHIP_WAITING_COST * (ship == 0 and plan != "replace")
    cost = OUTPUT_BY_WIND[wind] * (1 - LOAD[plan]) + FEE[plan] + waiting_cost
    seizure = LOAD[plan] ** 2 * wear * SEIZURE_CHANCE_PER_WEAR
    wearing = LOAD[plan] * (oil * WEAR_CHANCE_PER_OIL_WEEK + WEAR_CHANCE_BY_WIND[wind])
    next_oil = min(OLDEST_OIL, oil + 1) * (plan != "change oil")
    next_ship = SHIP_LEAD_TIME if plan == "book ship" else ship - (ship > 0)
    gearboxes = [
        (seizure, 0, 0, NOT_BOOKED, cost + SEIZURE_COST),
        ((1 - seizure) * wearing, min(MOST_WEAR, wear + 1), next_oil, next_ship, cost),
        ((1 - seizure) * (1 - wearing), wear, next_oil, next_ship, cost),
    ]
    if plan == "replace":
        gearboxes = [(1.0, 0, 0, NOT_BOOKED, cost)]
    shifts = {-1: WIND_SHIFT_CHANCE, 0: 1 - 2 * WIND_SHIFT_CHANCE, 1: WIND_SHIFT_CHANCE}
    for chance, worn, age, due, paid in gearboxes:
        for shift, shift_chance in shifts.items():
            next_wind = max(0, min(STRONGEST_WIND, wind + shift))
            if chance > 0:
                yield chance * shift_chance, (worn, age, next_wind, due), (-paid,)


SETTINGS = {
    "players": ["operator"],
    "actions": [PLANS],
    "legal": legal,
    "start": (5, 3, 2, NOT_BOOKED),
    "discount": 0.97,
    "stationary": True,
}


def simulator():
    most_cost = SEIZURE_COST + max(FEE.values()) + max(OUTPUT_BY_WIND) + SHIP_WAITING_COST
    return mg.Simulator(step, reward_range=(-most_cost, 0), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
