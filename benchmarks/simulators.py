"""What the library adds to each call of a user's step, and what processes gain on a slow one."""

import sys
import time
from functools import partial

import numba
import numpy as np
from common import best_seconds

import markovgames as mg


def steps_for(states, actions):
    payoff = np.random.default_rng(0).random((states, actions, actions))
    nested = payoff.tolist()

    def plain(t, state, joint, rng):
        r = nested[state][joint[0]][joint[1]]
        return int(rng.random() * states), (r, -r)

    def vectorized(t, state, joint, rng):
        r = payoff[state, joint[:, 0], joint[:, 1]]
        return (rng.random(len(state)) * states).astype(np.int64), np.stack([r, -r], axis=1)

    @numba.njit
    def compiled(t, state, joint, rng):
        r = payoff[state, joint[0], joint[1]]
        return int(rng.random() * states), (r, -r)

    return {"plain": plain, "vectorized": vectorized, "compiled": compiled}


def bare_loop(kind, step, calls):
    """The same calls with no library around them."""
    rng = np.random.default_rng(0)
    if kind == "vectorized":
        states, joint = np.zeros(8192, np.int64), np.zeros((8192, 2), np.int64)
        return lambda: [step(0, states, joint, rng) and None for _ in range(calls // 8192)]

    def loop(rng):
        total = 0
        for k in range(calls):
            total += step(0, 0, (k & 1, 0), rng)[0]
        return total

    return partial(numba.njit(loop) if kind == "compiled" else loop, rng)


def overhead():
    print(
        "ns added to a call: states, actions | "
        + " | ".join(f"{k}: QFTRL, default, certify" for k in steps_for(1, 1))
    )
    for states, actions in [(2, 2), (30, 5), (400, 12), (3000, 3)]:
        row = []
        for kind, step in steps_for(states, actions).items():
            calls = 10**6 if kind == "plain" else 2 * 10**7
            build = mg.Simulator.vectorized if kind == "vectorized" else mg.Simulator
            game = build(
                step,
                states=states,
                actions=(actions,) * 2,
                horizon=4,
                reward_range=(-1, 1),
                zero_sum=True,
            )
            runs = [
                partial(mg.learn, game, calls, method=m, seed=0, workers=1) for m in ("qftrl", None)
            ]
            runs.append(
                partial(mg.certify, game, mg.Policy.uniform(game), calls, seed=0, workers=1)
            )
            made = np.array([run().samples for run in runs])
            bare, *seconds = best_seconds(bare_loop(kind, step, calls), *runs, repeats=1)
            row.append(((seconds / made - bare / calls) * 1e9).round().astype(int))
        print(states, actions, "|", *row, flush=True)


def slow_step(t, state, joint, rng):
    until = time.thread_time() + 50e-6
    while time.thread_time() < until:
        pass
    r = rng.random() * (joint[0] == joint[1])
    return (state + joint[0]) % 16, (r, -r)


def processes():
    game = mg.Simulator(
        slow_step, states=16, actions=(3, 3), horizon=4, reward_range=(-1, 1), zero_sum=True
    )
    for method in ("qftrl", None):
        mg.learn(game, 2000, method=method)
        one, two = (mg.learn(game, 4e5, method=method, seed=0, workers=n) for n in (1, 2))
        same = np.array_equal(one.step_values, two.step_values)
        print(
            f"{method or 'default'}: {one.seconds:.1f} s on one process, "
            f"{one.seconds / two.seconds:.2f}× on two, same result: {same}"
        )


if __name__ == "__main__":
    if "processes" not in sys.argv:
        overhead()
    if "overhead" not in sys.argv:
        processes()
