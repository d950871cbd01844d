"""Three firms set prices each quarter, and last quarter's cheapest firm has the loyal customers.

The model is known, so we solve it, and measure what a rule of thumb leaves on the table.
"""

import numpy as np

import markovgames as mg

FIRMS = ["Acme", "Birch", "Corda"]
COSTS = np.array([3.0, 3.5, 4.0])
PRICES = [4.5, 5.0, 5.5, 6.0, 6.5, 7.0]


def outcomes(t, leader, prices):
    """Customers choose by a logit rule. The lead goes to one of the cheapest firms."""
    loyalty = np.array([firm == leader for firm in FIRMS])
    appeal = np.exp(5 - 0.7 * np.array(prices) + 0.8 * loyalty)
    profits = 100 * appeal / (1 + appeal.sum()) * (prices - COSTS)
    cheapest = [firm for firm, price in zip(FIRMS, prices, strict=True) if price == min(prices)]
    return [(1 / len(cheapest), firm, profits) for firm in cheapest]


game = mg.TabularGame.from_outcomes(
    outcomes,
    start="Acme",
    players=FIRMS,
    actions=[PRICES] * len(FIRMS),
    horizon=8,
    discount=0.97,
    stationary=True,
)


def cost_plus_three(t, leader):
    return [min(PRICES, key=lambda price: abs(price - cost - 3)) for cost in COSTS]


if __name__ == "__main__":
    print("Cost plus three:", mg.evaluate(game, cost_plus_three))

    solution = mg.solve(game, concept="ce", select="welfare")
    print(solution)
    print("Equilibrium:", mg.evaluate(game, solution))

    moves = mg.simulate(game, solution, episodes=2000, seed=0)
    print("Mean prices by quarter:")
    print(moves.groupby("step")[[f"a_{firm}" for firm in FIRMS]].mean().round(2))

    solution.policy.save("pricing.csv")
    mg.plots.strategy(solution, "Acme").savefig("pricing.png")
    print("Saved pricing.csv and pricing.png")
