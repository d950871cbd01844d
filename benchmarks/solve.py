"""Time `mg.solve`, with its default settings, beside other ways to solve the same games.

    python benchmarks/solve.py [finite] [discounted] [correlated] [openspiel] [scale]

Each row checks that both sides reach the same answer. Compilation is left out on both sides.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import highspy
import numba
import numpy as np
from quantecon.optimize import minmax

import markovgames as mg


def timed(function, seconds=0.2):
    """The least time of the runs that fit in about `seconds`, and the result."""
    times = []
    while sum(times) < seconds:
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return min(times), result


def heading(title):
    columns = ["other (ms)", "solve (ms)", "ratio", "1 thread", "evaluate/solve"]
    print(f"\n{title:<50}" + "".join(f"{name:>15}" for name in columns))


def report(name, game, other_seconds, **options):
    """Print one row, and return the solution."""
    # A copy forgets that the game is zero-sum, so finding that out is timed too.
    seconds, solution = timed(lambda: mg.solve(game.replace(), **options))
    alone, _ = timed(lambda: mg.solve(game.replace(), workers=1, **options))
    mg.evaluate(game, solution.policy)
    checking, _ = timed(lambda: mg.evaluate(game, solution.policy))
    print(
        f"{name:<50}{1e3 * other_seconds:>15.1f}{1e3 * seconds:>15.2f}"
        f"{other_seconds / seconds:>14.1f}×{other_seconds / alone:>14.1f}×"
        f"{checking / seconds:>15.2f}",
        flush=True,
    )
    return solution


@numba.njit
def quantecon_step(table, slot_start, discount, onward, values, shares):
    room = np.empty(np.diff(table.cell_start).max())
    for s in range(len(values)):
        first, middle, last = slot_start[2 * s], slot_start[2 * s + 1], slot_start[2 * s + 2]
        payoffs = room[: (middle - first) * (last - middle)]
        for k in range(len(payoffs)):
            cell, mean = np.uint64(table.cell_start[s] + k), 0.0
            for e in range(table.row_start[cell], table.row_start[cell + np.uint64(1)]):
                at = np.uint64(e)
                mean += table.probabilities[at] * onward[np.uint32(table.successors[at])]
            payoffs[k] = table.rewards[cell, 0] + discount * mean
        values[s], x, y = minmax(payoffs.reshape(middle - first, last - middle))
        for a in range(len(x)):
            shares[first + a] = x[a]
        for a in range(len(y)):
            shares[middle + a] = y[a]


@numba.njit
def quantecon_induction(tables, slot_start, horizon):
    values = np.zeros((horizon + 1, len(slot_start) // 2))
    shares = np.empty((horizon, slot_start[-1]))
    for t in range(horizon - 1, -1, -1):
        table = tables[min(t, len(tables) - 1)]
        quantecon_step(table, slot_start, 1.0, values[t + 1], values[t], shares[t])
    return values[0]


@numba.njit
def quantecon_iteration(table, slot_start, discount, tolerance):
    """Value iteration, stopped by a bound on the gap that is no tighter than `mg.solve`'s."""
    values, onward = np.zeros(len(slot_start) // 2), np.zeros(len(slot_start) // 2)
    shares = np.empty(slot_start[-1])
    while True:
        quantecon_step(table, slot_start, discount, onward, values, shares)
        if 2 * np.abs(values - onward).max() / (1 - discount) <= tolerance:
            return values
        values, onward = onward, values


def finite():
    heading("Backward induction around QuantEcon's minmax")
    sizes = {2: 20_000, 3: 10_000, 5: 5000, 10: 1000, 20: 300, 50: 50}
    games = {
        f"{n}×{n}, {states:,} states, H = 10, {'stationary' if same else 'varying'}": partial(
            mg.games.random, states, (n, n), 10, stationary=same
        )
        for same in (True, False)
        for n, states in sizes.items()
    }
    games["5×5, 100 states, H = 20"] = partial(mg.games.random, 100, (5, 5), 20)
    games["5×5, 10 states, H = 1,000"] = partial(mg.games.random, 10, (5, 5), 1000)
    games["soccer, H = 40"] = partial(mg.games.soccer, 40)
    games["markov_soccer, H = 40"] = lambda: mg.from_openspiel("markov_soccer", horizon=40)
    for name, build in games.items():
        game = build().tabular()
        arguments = numba.typed.List(game.tables), game.space.layout.slot_start, game.horizon
        quantecon_induction(*arguments[:2], 1)
        mg.solve(game)
        seconds, values = timed(partial(quantecon_induction, *arguments))
        solution = report(name, game, seconds)
        np.testing.assert_allclose(solution.step_values[0, :, 0], values, atol=1e-6)


def discounted():
    heading("Value iteration around QuantEcon's minmax")
    sizes = {2: 1000, 5: 200, 10: 100, 50: 6}
    games = {
        f"{n}×{n}, {states:,} states": partial(mg.games.random, states, (n, n))
        for n, states in sizes.items()
    }
    games["soccer"] = mg.games.soccer
    games["markov_soccer"] = partial(mg.from_openspiel, "markov_soccer")
    for name, build in games.items():
        model = build(discount=0.95).tabular()
        for discount in (0.95, 0.99, 0.999):
            game = model.replace(discount=discount)
            tolerance = 1e-9 * np.ptp(game.reward_range[0]) / (1 - discount)
            arguments = game.tables[0], game.space.layout.slot_start, discount
            quantecon_iteration(*arguments, np.inf)
            mg.solve(game)
            seconds, values = timed(partial(quantecon_iteration, *arguments, tolerance))
            solution = report(f"{name}, γ = {discount}", game, seconds)
            np.testing.assert_allclose(solution.step_values[0, :, 0], values, atol=2 * tolerance)


def stage_pattern(shape, concept):
    """Where the constraints' entries lie, and the two flat payoffs whose difference each is."""
    cells = np.arange(np.prod(shape)).reshape(shape)
    rows = []
    for player, count in enumerate(shape):
        lines = np.moveaxis(cells, player, 0).reshape(count, -1)
        for played in range(count):
            swaps = [(lines[told], lines[played]) for told in range(count) if told != played]
            groups = [np.hstack(swaps)] if concept == "cce" else swaps
            rows += [(own, other, np.full(len(own), player * cells.size)) for own, other in groups]
    columns, others, base = np.hstack(rows)
    start = np.cumsum([0] + [len(row[0]) for row in rows]).astype(np.int32)
    return start, np.append(columns, cells).astype(np.int32), base + others, base + columns


def highs_induction(game, concept, welfare):
    """One instance serves every stage. Backups and constraints are built for all states at once."""
    table, states, players = game.tables[0], len(game.states), len(game.players)
    start, columns, deviating, following = stage_pattern(game.space.shape, concept)
    cells, rows = len(table.rewards) // states, len(start)
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    sizes = cells, rows, len(columns), 2, -1, 0.0  # By rows, maximise, no offset.
    bounds = np.zeros(cells), np.full(cells, np.inf)
    limits = np.append(np.full(rows - 1, -np.inf), 1), np.append(np.zeros(rows - 1), 1)
    continuous, values = np.zeros(cells, np.int32), np.zeros((states, players))
    for _ in range(game.horizon):
        onward = table.probabilities[:, None] * values[table.successors]
        payoffs = table.rewards + np.add.reduceat(onward, table.row_start[:-1])
        payoffs = payoffs.reshape(states, cells, players)
        flat = payoffs.transpose(0, 2, 1).reshape(states, -1)
        entries = np.hstack([flat[:, deviating] - flat[:, following], np.ones((states, cells))])
        costs = welfare * payoffs.sum(axis=2)
        for s in range(states):
            matrix = start, columns, entries[s]
            solver.passModel(*sizes, costs[s], *bounds, *limits, *matrix, continuous)
            solver.run()
            values[s] = solver.getSolution().col_value @ payoffs[s]
    return values


def correlated():
    heading("A reused highspy instance")
    sizes = {(2,) * 3: 200, (3,) * 3: 200, (5,) * 3: 50, (10,) * 3: 4, (3,) * 4: 50, (5,) * 4: 8}
    for shape, states in sizes.items():
        game = mg.games.random(states, shape, 5)
        for concept in ("cce", "ce"):
            mg.solve(game, concept)
            for select in (None, "welfare"):
                seconds, values = timed(partial(highs_induction, game, concept, select is not None))
                name = f"{'×'.join(map(str, shape))}, {states} states, {concept}, select={select}"
                solution = report(name, game, seconds, concept=concept, select=select)
                if select:
                    np.testing.assert_allclose(solution.step_values[0], values, atol=1e-3)


def openspiel():
    import pyspiel
    from open_spiel.python.algorithms.value_iteration import value_iteration

    heading("OpenSpiel's value_iteration, with our import")
    horizons = {"oshi_zumo(coins=10,size=2,min_bid=1)": 10, "oshi_zumo(coins=20,min_bid=1)": 20}
    mg.solve(mg.from_openspiel("oshi_zumo(coins=3,min_bid=1)", horizon=3))
    for spec, horizon in horizons.items():
        game = pyspiel.load_game(spec)
        other, values = timed(partial(value_iteration, game, -1, 1e-6, cyclic_game=True))
        seconds, solution = timed(
            lambda s=spec, h=horizon: mg.solve(mg.from_openspiel(s, horizon=h))
        )
        assert abs(solution.values[0, 0] - values[str(game.new_initial_state())]) < 1e-4
        print(f"{spec:<50}{1e3 * other:>15.1f}{1e3 * seconds:>15.2f}{other / seconds:>14.1f}×")


def million_states():
    building, game = timed(lambda: mg.games.random(1_000_000, (5, 5), 20), 1e-9)
    solving, solution = timed(lambda: mg.solve(game), 1e-9)
    checking, result = timed(lambda: mg.evaluate(game, solution.policy), 1e-9)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return (
        f"\nA million states, 5×5, H = 20: built in {building:.1f} s, solved in {solving:.1f} s, "
        f"evaluated in {checking:.1f} s; gap {result.gap:.1e}; peak memory {peak:.2f} GB"
    )


def scale():
    """Runs in a fresh process, so that the peak is this game's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(pool.submit(million_states).result())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (finite, discounted, correlated, openspiel, scale)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
