"""An intruder works through a company's network while its security team looks for it.

The intruder moves deeper, copies files and uploads them. The team can watch for only one of these
at a time. Each detection raises the alert, and one more at the top alert expels the intruder for
good. The team can also reimage its hosts, twice at most. Rarely, an upload holds regulated records,
which costs the company a large fine. Whatever the company loses, the intruder counts as a gain.
"""

from typing import NamedTuple

import markovgames as mg

DEEPEST = 4
MOST_FILES = 6
TOP_ALERT = 4
ALERT_TO_REIMAGE = 2
REIMAGES = 2

DEFENCE_COST = {
    "routine": 0.0,
    "watch logins": 0.3,
    "audit files": 0.3,
    "watch traffic": 0.4,
    "reimage": 2.0,
}
COUNTER = {"advance": "watch logins", "copy": "audit files", "upload": "watch traffic"}
DETECTION_IF_COUNTERED = 0.7
DETECTION_OTHERWISE = 0.08
EXPLOIT_CHANCE = 0.75
CALMING_CHANCE = 0.4
FILE_VALUE = 0.8
EXPULSION_VALUE = 4.0
FINE_CHANCE = 0.004
FINE = 400.0


class Breach(NamedTuple):
    depth: int
    files: int
    alert: int
    reimages: int


def legal(breach):
    attacks = ["lie low"]
    if breach.depth < DEEPEST:
        attacks.append("advance")
    if breach.depth > 0 and breach.files < MOST_FILES:
        attacks.append("copy")
    if breach.files > 0:
        attacks.append("upload")
    defences = ["routine", *COUNTER.values()]
    if breach.reimages > 0 and breach.alert >= ALERT_TO_REIMAGE:
        defences.append("reimage")
    return attacks, defences


def step(t, breach, actions, rng):
    attack, defence = actions
    depth, files, alert, reimages = breach
    damage = DEFENCE_COST[defence]
    watched = COUNTER.get(attack) == defence
    if defence == "reimage":
        depth = files = alert = 0
        reimages -= 1
    elif attack == "lie low":
        if alert > 0 and rng.random() < CALMING_CHANCE:
            alert -= 1
    elif rng.random() < (DETECTION_IF_COUNTERED if watched else DETECTION_OTHERWISE):
        alert += 1
        if alert > TOP_ALERT:
            damage -= EXPULSION_VALUE
            return None, (damage, -damage)
    elif attack == "advance":
        if rng.random() < EXPLOIT_CHANCE:
            depth += 1
    elif attack == "copy":
        files = min(files + depth, MOST_FILES)
    else:
        damage += FILE_VALUE * files
        files = 0
        if rng.random() < FINE_CHANCE:
            damage += FINE
    return Breach(depth, files, alert, reimages), (damage, -damage)


def outcomes(t, breach, actions):
    attack, defence = actions

    def outcome(chance, after, loss=0.0):
        damage = loss + DEFENCE_COST[defence]
        return chance, after, (damage, -damage)

    if defence == "reimage":
        return [outcome(1.0, Breach(0, 0, 0, breach.reimages - 1))]
    if attack == "lie low":
        calmer = breach._replace(alert=max(breach.alert - 1, 0))
        return [outcome(CALMING_CHANCE, calmer), outcome(1 - CALMING_CHANCE, breach)]

    seen = DETECTION_IF_COUNTERED if defence == COUNTER[attack] else DETECTION_OTHERWISE
    unseen = 1 - seen
    if breach.alert == TOP_ALERT:
        detection = outcome(seen, None, -EXPULSION_VALUE)
    else:
        detection = outcome(seen, breach._replace(alert=breach.alert + 1))

    if attack == "advance":
        return [
            detection,
            outcome(unseen * EXPLOIT_CHANCE, breach._replace(depth=breach.depth + 1)),
            outcome(unseen * (1 - EXPLOIT_CHANCE), breach),
        ]
    if attack == "copy":
        copied = min(breach.depth, MOST_FILES - breach.files)
        return [detection, outcome(unseen, breach._replace(files=breach.files + copied))]
    emptied = breach._replace(files=0)
    stolen = breach.files * FILE_VALUE
    return [
        detection,
        outcome(unseen * (1 - FINE_CHANCE), emptied, stolen),
        outcome(unseen * FINE_CHANCE, emptied, stolen + FINE),
    ]


SETTINGS = {
    "players": ["intruder", "security team"],
    "actions": [["lie low", *COUNTER], list(DEFENCE_COST)],
    "legal": legal,
    "start": Breach(depth=0, files=0, alert=0, reimages=REIMAGES),
    "discount": 0.95,
    "stationary": True,
}


def simulator():
    most_damage = FINE + FILE_VALUE * MOST_FILES + max(DEFENCE_COST.values())
    reward_range = [(-EXPULSION_VALUE, most_damage), (-most_damage, EXPULSION_VALUE)]
    return mg.Simulator(step, reward_range=reward_range, zero_sum=True, **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
