"""Two hospitals share a city's ambulances, and each wants to keep its own queue short.

Each hour, any of 36 districts may send a patient. A hospital can pay for overtime, or, if its queue
is long, ask ambulances to divert to the other. Patients who find the waiting room full are moved
out of town at the hospital's expense. Rarely, a patient in a crowded waiting room comes to harm and
the hospital pays damages. The state is the two queue lengths.
"""

from collections import defaultdict
from functools import cache

import markovgames as mg

from .distributions import binomial

DISTRICTS = 36
CALL_CHANCE = 0.17
USUAL_NORTH_SHARE = 0.55
DIVERTED_SHARE = 0.3
TREATED = {"as usual": 3, "overtime": 5, "divert": 3}
PLAN_COST = {"as usual": 0.0, "overtime": 9.0, "divert": 2.0}
WAITING_COST = 1.0
TRANSFER_COST = 6.0
SEATS = 12
QUEUE_TO_DIVERT = 4
CROWDED = 6
HARM_CHANCE = 0.005
DAMAGES = 1000.0


def legal(queues):
    return [
        [plan for plan in TREATED if plan != "divert" or queue >= QUEUE_TO_DIVERT]
        for queue in queues
    ]


def step(hour, queues, plans, rng):
    north_share = USUAL_NORTH_SHARE
    if plans[0] == "divert":
        north_share -= DIVERTED_SHARE
    if plans[1] == "divert":
        north_share += DIVERTED_SHARE
    arrivals = [0, 0]
    for _ in range(DISTRICTS):
        if rng.random() < CALL_CHANCE:
            arrivals[0 if rng.random() < north_share else 1] += 1
    next_queues = []
    rewards = []
    for queue, plan, arrived in zip(queues, plans, arrivals, strict=True):
        waiting = max(queue - TREATED[plan], 0)
        cost = PLAN_COST[plan] + WAITING_COST * waiting
        if waiting >= CROWDED and rng.random() < HARM_CHANCE:
            cost += DAMAGES
        transfers = max(waiting + arrived - SEATS, 0)
        next_queues.append(waiting + arrived - transfers)
        rewards.append(-cost - TRANSFER_COST * transfers)
    return tuple(next_queues), rewards


@cache
def admissions(north_share, north_seats, south_seats):
    """Each pair of numbers seated, with its chance and the mean transfers that come with it."""
    chances = defaultdict(float)
    north_transfers = defaultdict(float)
    south_transfers = defaultdict(float)
    for calls, calls_chance in enumerate(binomial(DISTRICTS, CALL_CHANCE)):
        for north, split_chance in enumerate(binomial(calls, north_share)):
            chance = calls_chance * split_chance
            south = calls - north
            seated = min(north, north_seats), min(south, south_seats)
            chances[seated] += chance
            north_transfers[seated] += chance * (north - seated[0])
            south_transfers[seated] += chance * (south - seated[1])
    return [
        (seated, chance, (north_transfers[seated] / chance, south_transfers[seated] / chance))
        for seated, chance in chances.items()
    ]


def costs_before_transfers(plan, waiting):
    """One hospital's possible costs, as (chance, cost)."""
    usual = PLAN_COST[plan] + waiting * WAITING_COST
    if waiting < CROWDED:
        return [(1.0, usual)]
    return [(1 - HARM_CHANCE, usual), (HARM_CHANCE, usual + DAMAGES)]


def outcomes(hour, queues, plans):
    waiting = [queue - min(queue, TREATED[plan]) for queue, plan in zip(queues, plans, strict=True)]
    pushed_north = (plans[1] == "divert") - (plans[0] == "divert")
    north_share = USUAL_NORTH_SHARE + pushed_north * DIVERTED_SHARE
    arrivals = admissions(north_share, SEATS - waiting[0], SEATS - waiting[1])
    for north_chance, north_cost in costs_before_transfers(plans[0], waiting[0]):
        for south_chance, south_cost in costs_before_transfers(plans[1], waiting[1]):
            for seated, chance, transfers in arrivals:
                next_queues = waiting[0] + seated[0], waiting[1] + seated[1]
                north_reward = -north_cost - transfers[0] * TRANSFER_COST
                south_reward = -south_cost - transfers[1] * TRANSFER_COST
                rewards = north_reward, south_reward
                yield chance * north_chance * south_chance, next_queues, rewards


SETTINGS = {
    "players": ["north", "south"],
    "actions": [list(TREATED), list(TREATED)],
    "states": [(north, south) for north in range(SEATS + 1) for south in range(SEATS + 1)],
    "legal": legal,
    "start": (7, 5),
    "horizon": 24,
    "stationary": True,
}


def simulator():
    most_cost = DAMAGES + max(PLAN_COST.values()) + WAITING_COST * SEATS + TRANSFER_COST * DISTRICTS
    return mg.Simulator(step, reward_range=(-most_cost, 0), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
