"""A warden's launch hunts a poacher around the shore of a lake, which is a ring of twelve bays.

The poacher nets fish where they are plentiful, and is paid for them on reaching a hidden landing.
The launch can sprint two bays, which burns fuel that it regains only by idling. If both end a step
in the same bay, the warden may spot the poacher, whose fine grows with the catch on board, and the
hunt is over. The state is (the warden's bay, its fuel, the poacher's bay, its crates of fish).
"""

import markovgames as mg

NETTING_CHANCE_BY_BAY = (0.0, 0.2, 0.4, 0.8, 0.5, 0.2, 0.1, 0.0, 0.3, 0.7, 0.7, 0.3)
BAYS = len(NETTING_CHANCE_BY_BAY)
LANDINGS = (0, 7)
WARDEN_MOVES = {"idle": 0, "left": -1, "right": 1, "sprint left": -2, "sprint right": 2}
POACHER_MOVES = {"fish": 0, "left": -1, "right": 1}
FULL_TANK = 4
SPRINT_FUEL = 2
FULL_HOLD = 3
STALLING_CHANCE = 0.1
SPOTTING_CHANCE = 0.35
CRATE_PRICE = 4.0
BASE_FINE = 2.0
FINE_PER_CRATE = 1.0


def legal(state):
    _, fuel, _, _ = state
    warden_moves = [move for move in WARDEN_MOVES if "sprint" not in move or fuel >= SPRINT_FUEL]
    return warden_moves, list(POACHER_MOVES)


def step(t, state, actions, rng):
    warden, fuel, poacher, crates = state
    warden_move, poacher_move = actions
    warden = (warden + WARDEN_MOVES[warden_move]) % BAYS
    if warden_move == "idle":
        fuel = min(fuel + 1, FULL_TANK)
    elif warden_move.startswith("sprint"):
        fuel -= SPRINT_FUEL
    if poacher_move == "fish":
        if crates < FULL_HOLD and rng.random() < NETTING_CHANCE_BY_BAY[poacher]:
            crates += 1
    elif rng.random() >= STALLING_CHANCE:
        poacher = (poacher + POACHER_MOVES[poacher_move]) % BAYS
    if warden == poacher and rng.random() < SPOTTING_CHANCE:
        fine = BASE_FINE + FINE_PER_CRATE * crates
        return None, (fine, -fine)
    earnings = 0.0
    if poacher in LANDINGS:
        earnings = CRATE_PRICE * crates
        crates = 0
    return (warden, fuel, poacher, crates), (-earnings, earnings)


def outcomes(t, state, actions):
    warden, fuel, poacher, crates = state
    distance = WARDEN_MOVES[actions[0]]
    next_warden = (warden + distance) % BAYS
    fuel_change = {0: int(fuel < FULL_TANK), 1: 0, 2: -SPRINT_FUEL}[abs(distance)]
    heading = POACHER_MOVES[actions[1]]
    if heading:
        success = 1 - STALLING_CHANCE
        goal = ((poacher + heading) % BAYS, crates)
    else:
        success = NETTING_CHANCE_BY_BAY[poacher]
        goal = (poacher, min(crates + 1, FULL_HOLD))
    for chance, (bay, aboard) in [(success, goal), (1 - success, (poacher, crates))]:
        spotted = SPOTTING_CHANCE * (bay == next_warden)
        fine = aboard * FINE_PER_CRATE + BASE_FINE
        sold = aboard * (bay in LANDINGS)
        after = (next_warden, fuel + fuel_change, bay, aboard - sold)
        if chance * spotted > 0:
            yield chance * spotted, None, (fine, -fine)
        if chance > 0:
            yield chance * (1 - spotted), after, (-sold * CRATE_PRICE, sold * CRATE_PRICE)


SETTINGS = {
    "players": ["warden", "poacher"],
    "actions": [list(WARDEN_MOVES), list(POACHER_MOVES)],
    "legal": legal,
    "start": (3, FULL_TANK, 9, 0),
    "discount": 0.95,
    "stationary": True,
}


def simulator():
    most_earned = CRATE_PRICE * FULL_HOLD
    largest_fine = BASE_FINE + FINE_PER_CRATE * FULL_HOLD
    reward_range = [(-most_earned, largest_fine), (-largest_fine, most_earned)]
    return mg.Simulator(step, reward_range=reward_range, zero_sum=True, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
