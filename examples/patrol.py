"""A guard patrols a corridor of galleries, and an intruder picks where and when to strike.

We have only a simulator. We check it, learn a patrol, bound how far it can be exploited, and export
it for the night shift.
"""

from typing import NamedTuple

import markovgames as mg

WORTH = {"lobby": 2, "coins": 5, "paintings": 10, "library": 4}
ROOMS = list(WORTH)
PENALTY = 8


class Night(NamedTuple):
    guard: str
    camera_on: bool  # It watches the paintings, but now and then it fails.


def legal(night):
    at = ROOMS.index(night.guard)
    return ROOMS[max(at - 1, 0) : at + 2], ["wait", *ROOMS]


def step(t, night, actions, rng):
    room, target = actions
    if target == "wait":
        return Night(room, rng.random() < (0.8 if night.camera_on else 0.5)), (0, 0)
    filmed = night.camera_on and target == "paintings"
    chance_of_arrest = 0.9 if room == target else 0.5 if filmed else 0.1
    gain = PENALTY if rng.random() < chance_of_arrest else -WORTH[target]
    return None, (gain, -gain)


game = mg.Simulator(
    step,
    start=Night("coins", camera_on=True),
    players=["guard", "intruder"],
    actions=[ROOMS, ["wait", *ROOMS]],
    legal=legal,
    horizon=6,
    reward_range=(-10, 10),
    zero_sum=True,
    stationary=True,
)

if __name__ == "__main__":
    print(checkup := mg.check(game, samples=5000))
    if not checkup.ok:
        raise SystemExit(1)

    solution = mg.learn(game, samples=200_000, seed=0)
    print(solution)
    print("Learnt: ", mg.certify(game, solution, samples=400_000, seed=1))
    print("Uniform:", mg.certify(game, mg.Policy.uniform(game), samples=200_000, seed=1))

    solution.policy.save("patrol.csv")
    mg.plots.strategy(solution, t=3).savefig("patrol.png")
    print("Saved patrol.csv and patrol.png")
