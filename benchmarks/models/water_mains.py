"""A saboteur with six charges attacks the mains that carry water from a reservoir to five towns.

Each night the utility sends its one crew to a main, to guard it if it is whole or to mend it if it
is broken. A town goes dry when no chain of whole mains joins it to the reservoir, so the first cut
often costs nothing. The campaign ends with an arrest, or when the charges are spent and every main
is mended. The state is the broken mains and the charges left. The saboteur gains what is lost.
"""

from functools import cache

import markovgames as mg

RESERVOIR = "R"
COST_OF_A_DRY_NIGHT = {"A": 2.0, "B": 1.0, "C": 5.0, "D": 3.0, "E": 1.5}
MAINS = ["RA", "RB", "AB", "AC", "BD", "CD", "CE", "DE"]  # Each is named for its two ends.
BREACH_CHANCE = dict(zip(MAINS, (0.5, 0.6, 0.9, 0.8, 0.8, 0.9, 0.95, 0.95), strict=True))
CHARGES = 6
ARREST_IF_GUARDED = 0.6
ARREST_OTHERWISE = 0.03
ARREST_VALUE = 8.0
MENDING_CHANCE = 0.4


def legal(state):
    broken, charges = state
    targets = [main for main in MAINS if charges > 0 and main not in broken]
    return ["hide", *targets], MAINS if charges > 0 else list(broken)


@cache
def cost_of_dry_towns(broken):
    supplied = {RESERVOIR}
    for _ in COST_OF_A_DRY_NIGHT:  # No chain needs more mains than there are towns.
        for main in MAINS:
            if main not in broken and supplied.intersection(main):
                supplied.update(main)
    return sum(cost for town, cost in COST_OF_A_DRY_NIGHT.items() if town not in supplied)


def step(night, state, actions, rng):
    broken, charges = set(state[0]), state[1]
    target, post = actions
    if post in broken and rng.random() < MENDING_CHANCE:
        broken.remove(post)
    if target != "hide":
        if rng.random() < (ARREST_IF_GUARDED if target == post else ARREST_OTHERWISE):
            return None, (-ARREST_VALUE, ARREST_VALUE)
        charges -= 1
        if target != post and rng.random() < BREACH_CHANCE[target]:
            broken.add(target)
    if charges == 0 and not broken:
        return None, (0.0, 0.0)
    broken = tuple(sorted(broken))
    damage = cost_of_dry_towns(broken)
    return (broken, charges), (damage, -damage)


def outcomes(night, state, actions):
    broken, charges = state
    target, post = actions
    if target == "hide":
        arrest, attacks = 0.0, [(1.0, ())]
    elif target == post:
        arrest, attacks = ARREST_IF_GUARDED, [(1.0, ())]
    else:
        breach = BREACH_CHANCE[target]
        arrest, attacks = ARREST_OTHERWISE, [(breach, (target,)), (1 - breach, ())]
    if arrest:
        yield arrest, None, (-ARREST_VALUE, ARREST_VALUE)
    repairs = [(1.0, broken)]
    if post in broken:
        others = tuple(main for main in broken if main != post)
        repairs = [(MENDING_CHANCE, others), (1 - MENDING_CHANCE, broken)]
    left = charges - (target != "hide")
    for attack_chance, newly_broken in attacks:
        for repair_chance, still_broken in repairs:
            after = tuple(sorted(newly_broken + still_broken))
            damage = cost_of_dry_towns(after)
            chance = (1 - arrest) * attack_chance * repair_chance
            yield chance, (after, left) if after or left else None, (damage, -damage)


SETTINGS = {
    "players": ["saboteur", "utility"],
    "actions": [["hide", *MAINS], MAINS],
    "legal": legal,
    "start": ((), CHARGES),
    "horizon": 14,
    "stationary": True,
}


def simulator():
    most_damage = sum(COST_OF_A_DRY_NIGHT.values())
    reward_range = [(-ARREST_VALUE, most_damage), (-most_damage, ARREST_VALUE)]
    return mg.Simulator(step, reward_range=reward_range, zero_sum=True, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
