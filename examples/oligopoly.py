"""Two firms invest in quality, as in Pakes and McGuire's quality ladder.

Does one firm come to dominate the market? The script finds the symmetric Markov-perfect
equilibrium, and the long-run distribution of the firms' qualities. It then follows that equilibrium
as investing gets dearer.

From the command line:

    markovgames solve examples/oligopoly.py:market --symmetric --out ladder.npz
    markovgames long-run examples/oligopoly.py:market ladder.npz
"""

import itertools

import numpy as np

import markovgames as mg

LEVELS = range(10)
INVESTMENTS = [0.0, 0.25, 0.5, 1.0, 2.0]
CUSTOMERS = 10
DECAY = 0.4  # The chance that tastes move on, so that both firms lose a level.


def profit(own, rival):
    """Customers pick a firm, or neither, by a logit rule. Each sale earns a margin of 1."""
    appeal, rivals_appeal = np.exp(0.7 * np.array([own, rival]) - 3)
    return CUSTOMERS * appeal / (1 + appeal + rivals_appeal)


def market(cost=1.0):
    """The game, if a unit of investment has this cost."""

    def outcomes(t, qualities, investments):
        rewards = [profit(qualities[i], qualities[1 - i]) - cost * investments[i] for i in (0, 1)]
        chances = [x / (1 + x) for x in investments] + [DECAY]
        for events in itertools.product((0, 1), repeat=3):
            probability = np.where(events, chances, 1 - np.array(chances)).prod()
            *successes, decay = events
            reached = np.clip(np.add(qualities, successes) - decay, LEVELS[0], LEVELS[-1])
            yield probability, tuple(reached.tolist()), rewards

    return mg.TabularGame.from_outcomes(
        outcomes,
        players=["A", "B"],
        states=list(itertools.product(LEVELS, repeat=2)),
        actions=[INVESTMENTS, INVESTMENTS],
        start=(3, 3),
        discount=0.9,
        stationary=True,
    )


def main():
    game = market()
    # A state has one entry per firm, so swapping the firms swaps the entries.
    solution = mg.solve(game, symmetric=True)
    print(solution)

    shares = mg.long_run(game, solution).reshape(len(LEVELS), len(LEVELS))
    print("\nLong-run share of time, in %, by the quality of A (down) and of B (across)")
    for row in shares:
        print(" ".join(f"{100 * share:4.1f}" for share in row))

    print("\ncost  mean quality  mean lead")
    qualities = np.array(list(game.states))
    for cost in 1.0, 1.25, 1.5, 1.75, 2.0:
        game = market(cost)
        solution = mg.solve(game, symmetric=True, guess=solution)
        shares = mg.long_run(game, solution)
        mean = shares @ qualities.mean(axis=1)
        lead = shares @ np.ptp(qualities, axis=1)
        print(f"{cost:4.2f}  {mean:12.2f}  {lead:9.2f}")


if __name__ == "__main__":
    main()
