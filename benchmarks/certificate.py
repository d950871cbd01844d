"""How far `upper` lies above the true gap, at H = 10 with 10,000 calls a step, state and action."""

import numpy as np

import markovgames as mg

GAMES = {
    "random 5×5": mg.games.random(seed=41),
    "jamming": mg.games.jamming(10),
    "Big Match": mg.games.big_match(10),
    "3 players, correlated": mg.games.random(6, (3, 3, 3), seed=42),
}

if __name__ == "__main__":
    for name, game in GAMES.items():
        calls = 10_000 * game.horizon * game.space.slots
        policy = mg.learn(game, calls // 10, method="qftrl", seed=0).policy
        gap = mg.evaluate(game, policy).gap
        span = np.ptp(game.reward_range, axis=1).max() * game.horizon
        proofs = [mg.certify(game, policy, calls, seed=seed) for seed in range(3)]
        excess = [f"{(proof.upper - gap) / span:.2%}" for proof in proofs]
        print(f"{name}: gap {gap:.3f}; above it by {', '.join(excess)} of the return's range")
