"""One furnace serves four queues of jobs, and treats a load from one queue each hour.

Jobs arrive in lots. Waiting costs more in some queues than in others, and a job that finds its
queue full is sent to a subcontractor. The state is the four queue lengths.
"""

import itertools
import math

import markovgames as mg

QUEUES = ["gears", "shafts", "bolts", "springs"]
ARRIVAL_CHANCES = (0.6, 0.7, 0.5, 0.4)
LOT_SIZES = (1, 1, 2, 2)
WAITING_COSTS = (2.0, 1.5, 1.0, 0.5)
ROOM = 10
LOAD = 4
RUNNING_COST = 3.0
SUBCONTRACT_COST = 8.0


def step(t, lengths, actions, rng):
    (served,) = actions
    cost = RUNNING_COST
    next_lengths = []
    for queue, length in enumerate(lengths):
        if QUEUES[queue] == served:
            length = max(length - LOAD, 0)
        cost += WAITING_COSTS[queue] * length
        if rng.random() < ARRIVAL_CHANCES[queue]:
            length += LOT_SIZES[queue]
        if length > ROOM:
            cost += SUBCONTRACT_COST * (length - ROOM)
            length = ROOM
        next_lengths.append(length)
    return tuple(next_lengths), (-cost,)


# The chance of each pattern of arrivals, in the order of `itertools.product`.
PATTERN_CHANCES = [
    math.prod(pattern)
    for pattern in itertools.product(*[(1 - chance, chance) for chance in ARRIVAL_CHANCES])
]


def outcomes(t, lengths, actions):
    waiting = list(lengths)
    served = QUEUES.index(actions[0])
    waiting[served] -= min(LOAD, waiting[served])
    mean_cost = RUNNING_COST
    without_and_with_lot = []
    for queue, length in enumerate(waiting):
        admitted = min(LOT_SIZES[queue], ROOM - length)
        mean_turned_away = ARRIVAL_CHANCES[queue] * (LOT_SIZES[queue] - admitted)
        mean_cost += length * WAITING_COSTS[queue] + mean_turned_away * SUBCONTRACT_COST
        without_and_with_lot.append((length, length + admitted))
    next_states = itertools.product(*without_and_with_lot)
    for chance, next_lengths in zip(PATTERN_CHANCES, next_states, strict=True):
        yield chance, next_lengths, (-mean_cost,)


SETTINGS = {
    "players": ["foreman"],
    "actions": [QUEUES],
    "start": (3, 3, 3, 3),
    "horizon": 25,
    "stationary": True,
}


def simulator():
    most_cost = RUNNING_COST + ROOM * sum(WAITING_COSTS) + SUBCONTRACT_COST * sum(LOT_SIZES)
    return mg.Simulator(step, reward_range=(-most_cost, -RUNNING_COST), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
