"""A smuggling ring sends thirty parcels a week by sea, air or road, and customs tries to stop them.

Customs can put its one mobile team on a route. Each parcel is seized with a chance that grows with
what customs knows of its route. A large haul teaches customs more, and its knowledge of unused
routes fades. The state is that knowledge, for each route. What the ring earns, customs loses.
"""

import itertools
import math

import markovgames as mg

from .distributions import binomial

ROUTES = ["sea", "air", "road"]
PARCELS = 30
PARCEL_PROFIT = {"sea": 1.0, "air": 1.5, "road": 0.8}
ROUTINE_SEIZURE_CHANCE = {"sea": 0.05, "air": 0.14, "road": 0.08}
SEIZURE_CHANCE_PER_LEAD = 0.05
SEIZURE_CHANCE_FROM_TEAM = 0.35
PARCEL_LOSS = 2.0
TEAM_COST = 3.0
LARGE_HAUL = 5
MOST_LEADS = 6
FADING_CHANCE = 0.25


def step(week, leads, actions, rng):
    shipment, team = actions
    profit = 0.0 if team == "stand down" else TEAM_COST
    next_leads = []
    for route, known in zip(ROUTES, leads, strict=True):
        if route == shipment:
            risk = ROUTINE_SEIZURE_CHANCE[route] + SEIZURE_CHANCE_PER_LEAD * known
            if team == route:
                risk += SEIZURE_CHANCE_FROM_TEAM
            seized = sum(rng.random() < risk for _ in range(PARCELS))
            profit += PARCEL_PROFIT[route] * (PARCELS - seized) - PARCEL_LOSS * seized
            if seized >= LARGE_HAUL and known < MOST_LEADS:
                known += 1
        elif known > 0 and rng.random() < FADING_CHANCE:
            known -= 1
        next_leads.append(known)
    return tuple(next_leads), (profit, -profit)


def outcomes(week, leads, actions):
    shipment, team = actions
    mean_profit = TEAM_COST * (team in ROUTES)
    changes = [[(FADING_CHANCE, max(known - 1, 0)), (1 - FADING_CHANCE, known)] for known in leads]
    if shipment in ROUTES:
        used = ROUTES.index(shipment)
        risk = (
            ROUTINE_SEIZURE_CHANCE[shipment]
            + leads[used] * SEIZURE_CHANCE_PER_LEAD
            + (team == shipment) * SEIZURE_CHANCE_FROM_TEAM
        )
        mean_profit += PARCELS * ((1 - risk) * PARCEL_PROFIT[shipment] - risk * PARCEL_LOSS)
        small_haul = sum(binomial(PARCELS, risk)[:LARGE_HAUL])
        changes[used] = [
            (small_haul, leads[used]),
            (1 - small_haul, min(leads[used] + 1, MOST_LEADS)),
        ]
    for combination in itertools.product(*changes):
        chances, next_leads = zip(*combination, strict=True)
        yield math.prod(chances), next_leads, (mean_profit, -mean_profit)


SETTINGS = {
    "players": ["ring", "customs"],
    "actions": [[*ROUTES, "pause"], [*ROUTES, "stand down"]],
    "start": (1, 0, 2),
    "discount": 0.9,
    "stationary": True,
}


def simulator():
    worst = -PARCELS * PARCEL_LOSS
    best = PARCELS * max(PARCEL_PROFIT.values()) + TEAM_COST
    reward_range = [(worst, best), (-best, -worst)]
    return mg.Simulator(step, reward_range=reward_range, zero_sum=True, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
