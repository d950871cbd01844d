"""Q-FTRL on tables: against a jitted JAX version on one core, and two workers against one."""

import os
import sys
from functools import partial

import numpy as np
from common import best_seconds

import markovgames as mg

HORIZON, CALLS = 4, 6e7
SHAPES = [(3, 2), (8, 12), (20, 5), (128, 4), (320, 17), (700, 2), (1536, 6), (4000, 3), (2000, 20)]


def jax_qftrl(game):
    """Two players, float32, states innermost, one fused scan. Returns a function of the rounds."""
    import jax
    import jax.numpy as jnp

    states, actions, table = len(game.states), len(game.actions[0]), game.tables[0]
    rewards = jnp.asarray(table.rewards.T, jnp.float32)
    successors = jnp.asarray(table.successors.reshape(-1, 3))
    thresholds = jnp.asarray(table.probabilities.reshape(-1, 3).cumsum(1)[:, :2].T, jnp.float32)
    base, own = jnp.arange(states) * actions**2, jnp.arange(actions)[:, None]
    size = 4 * actions * states
    lanes = jnp.arange(size, dtype=jnp.uint32).reshape(2, 2, actions, states)

    def uniforms(counter):  # A counter hash, which is several times as fast as jax.random.
        x = lanes + counter.astype(jnp.uint32) * jnp.uint32(size)
        x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D)
        x = (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
        return ((x ^ (x >> 16)) >> 8).astype(jnp.float32) * 2.0**-24

    @partial(jax.jit, static_argnums=0)
    def learn(rounds):
        def step(values, t):
            payoffs = (rewards[:, :, None] + values[:, successors]).reshape(2, -1)

            def round_(carry, k):
                policy, average, marginal, value = carry
                u, alpha = uniforms(t * rounds + k), 2 / (k + 2.0)
                total, other = 0.0, 0
                for b in range(actions - 1):
                    total = total + policy[::-1, b]
                    other = other + (u[0] > total[:, None]).astype(jnp.int32)
                cells = base + jnp.stack([own * actions + other[0], other[1] * actions + own])
                take = partial(jnp.take, mode="clip")
                branch = sum((u[1] > take(row, cells)).astype(jnp.int32) for row in thresholds)
                q = jnp.stack([take(payoffs[i], cells[i] * 3 + branch[i]) for i in (0, 1)])
                average += alpha * (q - average)
                marginal += alpha * (policy - marginal)
                value += alpha * ((policy * q).sum(1) - value)
                policy = jax.nn.softmax(average * (8 / jnp.sqrt(alpha)), axis=1)
                return (policy, average, marginal, value), None

            uniform = jnp.full((2, actions, states), 1 / actions)
            start = uniform, 0 * uniform, uniform, jnp.zeros((2, states))
            (_, _, marginal, value), _ = jax.lax.scan(round_, start, jnp.arange(rounds))
            return value, marginal

        return jax.lax.scan(step, jnp.zeros((2, states)), jnp.arange(HORIZON))[1][::-1]

    return lambda rounds: np.asarray(learn(rounds))


def against_jax():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("states actions | M calls/s: JAX  QFTRL()  paper() | ratios | gaps: JAX  QFTRL()")
    ratios = []
    for states, actions in SHAPES:
        game = mg.games.random(states, (actions, actions), HORIZON, seed=states)
        per_round = HORIZON * game.space.slots
        rounds = int(min(CALLS // per_round, 1e5))
        theirs = partial(jax_qftrl(game), rounds)
        ours = [
            partial(mg.learn, game, rounds * per_round, method=m, seed=0, workers=1)
            for m in ("qftrl", "qftrl-paper")
        ]
        calls = [rounds * per_round] + [run().samples for run in ours]
        rates = np.array(calls) / best_seconds(theirs, *ours, repeats=2) / 1e6
        marginals = list(theirs().astype(float).transpose(1, 0, 3, 2))
        policies = (
            mg.Policy.from_marginals([m / m.sum(-1, keepdims=True) for m in marginals]),
            ours[0](),
        )
        ratios.append(rates[1:] / rates[0])
        gaps = [round(mg.evaluate(game, policy).gap, 4) for policy in policies]
        print(
            f"{states:6} {actions:7} |",
            rates.round(),
            "|",
            ratios[-1].round(1),
            "|",
            gaps,
            flush=True,
        )
    print(
        "geometric mean",
        np.exp(np.log(ratios).mean(axis=0)).round(2),
        "least",
        np.min(ratios, axis=0).round(2),
    )


def two_workers():
    for states, actions in [(20, 5), (128, 4), (320, 17), (1536, 6)]:
        game = mg.games.random(states, (actions, actions), HORIZON)
        one, two = (partial(mg.learn, game, 4e8, method="qftrl", seed=0, workers=n) for n in (1, 2))
        same = np.array_equal(one().step_values, two().step_values)
        print(
            f"{states} states, {actions} actions: "
            f"two workers {np.divide(*best_seconds(one, two, repeats=2)):.2f}×, same result: {same}"
        )


if __name__ == "__main__":
    if "jax" not in sys.argv:
        two_workers()
    if "workers" not in sys.argv:
        against_jax()
