"""General-sum games from the literature on dynamic oligopoly, and random ones.

The tests check the small ones against published equilibria.
"""

import itertools

import numpy as np

import markovgames as mg


def profiles(players, choices):
    """(choices ** players, players): every way for each player to pick one choice, in C order."""
    return np.array(list(itertools.product(range(choices), repeat=players)))


def stationary_game(rewards, successors, probabilities, **settings):
    """A game from arrays that broadcast to (S, joint actions, ...). All have as many actions."""
    states, cells, players = rewards.shape
    actions = (round(cells ** (1 / players)),) * players
    shape = np.broadcast_shapes((states, cells, 1), np.shape(successors), np.shape(probabilities))
    rows = [
        np.broadcast_to(own, shape).reshape(states, *actions, -1)
        for own in (np.asarray(successors, np.int32), probabilities)
    ]
    return mg.TabularGame(rewards.reshape(states, *actions, players), tuple(rows), **settings)


def labels(states):
    return [tuple(state) for state in states.tolist()]


def random_arrays(states, players, actions, seed):
    """The law of sgamesolver's timings: uniform rewards, and rows uniform on the simplex."""
    rng = np.random.default_rng(seed)
    shape = states, *[actions] * players
    return rng.random((*shape, players)), rng.dirichlet(np.ones(states), shape)


def dense_random(states, players, actions, seed, discount=0.95):
    return mg.TabularGame(*random_arrays(states, players, actions, seed), discount=discount)


def sparse_random(states, successors, seed, discount=0.95):
    """Two players with four actions each. Each move leads to a few states, drawn uniformly."""
    rng = np.random.default_rng(seed)
    rewards = rng.random((states, 16, 2))
    targets = rng.integers(states, size=(states, 16, successors))
    probabilities = rng.dirichlet(np.ones(successors), (states, 16))
    return stationary_game(rewards, targets, probabilities, discount=discount)


def bertrand_profits(appeal, market=5.0, cost=5.0):
    """Each firm's profit under logit demand, at the prices of the static equilibrium."""
    markups = np.ones(appeal.shape)
    for _ in range(200):  # The first-order condition is markup * (1 - share) = 1.
        weights = np.exp(appeal - cost - markups)
        others = 1 + weights.sum(axis=1, keepdims=True) - weights
        markups += 0.6 * (others + weights - markups * others) / (others + weights)
    return market * markups * weights / (weights + others)


def quality_ladder(firms, levels, investments, efficiency=3.0, decay=0.7, discount=0.925):
    """Pakes and McGuire (1994), with no entry or exit, and with investments on a grid.

    An investment x raises a firm's quality by one level with probability e x / (1 + e x), where e
    is the `efficiency`. With probability `decay`, the outside good gains a level on every firm.
    """
    qualities = profiles(firms, levels)
    linear = 3.0 * qualities - 1
    saturated = 12 + np.log(2 - np.exp(12 - np.maximum(linear, 12)))
    profits = bertrand_profits(np.minimum(linear, saturated))
    spent = 2.5 * (profiles(firms, investments) / (investments - 1)) ** 2
    success = efficiency * spent / (1 + efficiency * spent)
    odds = np.column_stack([success, np.full(len(spent), decay)])[:, None]
    events = profiles(firms + 1, 2)
    probabilities = (events * odds + (1 - events) * (1 - odds)).prod(axis=2)
    moves = events[:, :firms] - events[:, firms:]
    reached = np.clip(qualities[:, None] + moves, 0, levels - 1)
    successors = np.ravel_multi_index(reached.transpose(2, 0, 1), (levels,) * firms)
    return stationary_game(
        profits[:, None] - spent,
        successors[:, None],
        probabilities,
        discount=discount,
        states=labels(qualities),
    )


def learning_by_doing(forgetting, progress=0.85, levels=30, prices=17, discount=1 / 1.05):
    """Besanko, Doraszelski, Kryukov and Satterthwaite (2010), with prices on a grid.

    One buyer a period picks a firm by a logit rule. The seller gains a unit of know-how, which
    lowers its cost. A firm with know-how e loses a unit with probability 1 - (1 - forgetting)^e.
    """
    know_how = 1 + profiles(2, levels)
    costs = 10 * np.minimum(know_how, 15) ** np.log2(progress)
    asked = np.linspace(-4, 12, prices)[profiles(2, prices)]
    sales = np.exp(-asked) / np.exp(-asked).sum(axis=1, keepdims=True)
    keeps = (1 - forgetting) ** know_how
    successors, probabilities = [], []
    for seller, *losses in profiles(3, 2):
        reached = np.clip(know_how + (np.arange(2) == seller) - losses, 1, levels)
        successors.append(np.ravel_multi_index(reached.T - 1, (levels, levels)))
        memory = np.where(losses, 1 - keeps, keeps).prod(axis=1)
        probabilities.append(np.outer(memory, sales[:, seller]))
    return stationary_game(
        sales * (asked - costs[:, None]),
        np.stack(successors, axis=1)[:, None],
        np.stack(probabilities, axis=2),
        discount=discount,
        states=labels(know_how),
    )


def maskin_tirole(prices, discount=0.95):
    """Maskin and Tirole (1988): two firms take turns to set a price, and the cheaper one sells.

    The state is the firm that moves, and its rival's standing price. Price k stands for
    k / (prices - 1), and demand is 1 less the price.
    """

    def profit(own, rival):
        price = own / (prices - 1)
        return price * (1 - price) * (1 if own < rival else 0.5 if own == rival else 0)

    def outcomes(t, state, actions):
        mover, rival = state
        own = actions[mover]
        profits = {mover: profit(own, rival), 1 - mover: profit(rival, own)}
        return [(1, (1 - mover, own), profits)]

    return mg.TabularGame.from_outcomes(
        outcomes,
        states=list(itertools.product(range(2), range(prices))),
        actions=(prices, prices),
        legal=lambda state: [range(prices if firm == state[0] else 1) for firm in range(2)],
        discount=discount,
        stationary=True,
    )


def entry_duopoly(rivalry=2.4, discount=0.9):
    """Pesendorfer and Schmidt-Dengler (2008), before the probit shocks. The state is who is in."""

    def outcomes(t, were_in, are_in):
        def profit(firm):
            if not are_in[firm]:
                return 0.1 * were_in[firm]
            return 1.2 - rivalry * are_in[1 - firm] - 0.2 * (1 - were_in[firm])

        return [(1, tuple(are_in), [profit(0), profit(1)])]

    states = labels(profiles(2, 2))
    return mg.TabularGame.from_outcomes(
        outcomes, states=states, actions=(2, 2), discount=discount, stationary=True
    )


def entry_and_exit(rivalry=1.0, entry_cost=1.0):
    """Aguirregabiria and Mira (2007), before the logit shocks: five firms and five market sizes."""
    fixed_costs = 1.9 - 0.1 * np.arange(5)

    def outcomes(t, state, are_in):
        size, were_in = state
        margins = size - fixed_costs - rivalry * np.log(max(sum(are_in), 1))
        profits = np.array(are_in) * (margins - entry_cost * (1 - np.array(were_in)))
        for change, probability in (-1, 0.2), (0, 0.6), (1, 0.2):
            yield probability, (min(max(size + change, 1), 5), tuple(are_in)), profits

    states = list(itertools.product(range(1, 6), labels(profiles(5, 2))))
    return mg.TabularGame.from_outcomes(
        outcomes, states=states, actions=[2] * 5, discount=0.95, stationary=True
    )
