"""A guard chases a thief through a dark museum.

Both move at once, and either may stumble and stay put. The thief takes something in each step that
it ends at a display case. It is caught, which ends the chase, if the two meet or try to pass each
other. The state is the guard's square and the thief's square.
"""

import markovgames as mg

# A digit is a display case, with the worth of what one step there takes. `#` is a wall.
FLOOR_PLAN = (
    "2.....3",
    ".#...#.",
    ".......",
    "...1...",
    ".......",
    ".#...#.",
    "1.....2",
)
MOVES = {"stay": (0, 0), "north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
GUARD_STUMBLES = 0.1
THIEF_STUMBLES = 0.2
ARREST_VALUE = 10.0

LOOT = {
    (row, column): float(mark) if mark.isdigit() else 0.0
    for row, line in enumerate(FLOOR_PLAN)
    for column, mark in enumerate(line)
    if mark != "#"
}


def moved(square, move):
    down, right = MOVES[move]
    return square[0] + down, square[1] + right


def legal(squares):
    return [[move for move in MOVES if moved(square, move) in LOOT] for square in squares]


def step(t, squares, moves, rng):
    guard, thief = squares
    if rng.random() >= GUARD_STUMBLES:
        guard = moved(guard, moves[0])
    if rng.random() >= THIEF_STUMBLES:
        thief = moved(thief, moves[1])
    if guard == thief or (thief, guard) == squares:
        return None, (ARREST_VALUE, -ARREST_VALUE)
    return (guard, thief), (-LOOT[thief], LOOT[thief])


def outcomes(t, squares, moves):
    guard_from, thief_from = squares
    guard_ends = [(GUARD_STUMBLES, guard_from), (1 - GUARD_STUMBLES, moved(guard_from, moves[0]))]
    thief_ends = [(THIEF_STUMBLES, thief_from), (1 - THIEF_STUMBLES, moved(thief_from, moves[1]))]
    for guard_chance, guard_to in guard_ends:
        for thief_chance, thief_to in thief_ends:
            chance = guard_chance * thief_chance
            crossed = guard_to == thief_from and thief_to == guard_from
            if guard_to != thief_to and not crossed:
                yield chance, (guard_to, thief_to), (-LOOT[thief_to], LOOT[thief_to])
            else:
                yield chance, None, (ARREST_VALUE, -ARREST_VALUE)


SETTINGS = {
    "players": ["guard", "thief"],
    "actions": [list(MOVES), list(MOVES)],
    "legal": legal,
    "start": ((6, 3), (2, 3)),
    "horizon": 16,
    "stationary": True,
}


def simulator():
    most_loot = max(LOOT.values())
    reward_range = [(-most_loot, ARREST_VALUE), (-ARREST_VALUE, most_loot)]
    return mg.Simulator(step, reward_range=reward_range, zero_sum=True, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
