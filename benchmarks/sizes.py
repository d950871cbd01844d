"""Every verb on every kind of game, at three sizes and in odd shapes; then the command and limits.

    python benchmarks/sizes.py [verbs] [plots] [command] [limits]

The rows show whether time grows faster than the job: the ns a call should not rise with size.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import suite
from common import best_seconds

import markovgames as mg
from markovgames.games import congestion, random

SHAPES = {
    "small: 10 states, 3×3": (partial(random, 10, (3, 3), 5), 1e5),
    "usual: 300 states, 6×6": (partial(random, 300, (6, 6), 10), 2e6),
    "10×: 3,000 states, 6×6": (partial(random, 3000, (6, 6), 10), 2e7),
    "2 calls a cell, varying": (partial(random, 2000, (5, 5), 10, stationary=False), 1e6),
    "one state": (partial(random, 1, (4, 4), 10), 1e6),
    "one step": (partial(random, 2000, (4, 4), 1), 1e6),
    "H = 1,000": (partial(random, 10, (4, 4), 1000), 1e6),
    "H = 1,000, varying": (partial(random, 10, (4, 4), 1000, stationary=False), 1e6),
    "γ = 0.999": (partial(random, 10, (3, 3), discount=0.999), 2e6),
    "3 players, γ = 0.99": (partial(random, 10, (3, 3, 3), discount=0.99), 2e6),
    "500×2": (partial(random, 10, (500, 2), 5), 1e6),
    "200×200": (partial(random, 3, (200, 200), 4), 1e6),
    "1×2×40×3": (partial(random, 10, (1, 2, 40, 3), 5), 1e6),
    "12 players": (lambda: congestion(12, 2, 10, 5).tabular(), 1e6),
    "8 players, 3 actions": (lambda: congestion(8, 3, 10, 10).tabular(), 1e6),
    "oshi_zumo": (partial(mg.from_openspiel, "oshi_zumo(coins=15,min_bid=1)"), 2e6),
}


def seconds(run):
    started = time.perf_counter()
    result = run()
    return time.perf_counter() - started, result


def per_call(game, calls):
    """ns a call for learn (default, Q-FTRL, plug-in) and certify, the step's own time included."""
    runs = [partial(mg.learn, game, calls, method=method) for method in (None, "qftrl", "plugin")]
    cells = []
    for run in (*runs, partial(mg.certify, game, mg.Policy.uniform(game), calls)):
        try:
            taken, result = seconds(partial(run, seed=0, workers=1))
            cells.append(f"{1e9 * taken / result.samples:5.0f}")
        except mg.BudgetError:
            cells.append("    -")
    return " ".join(cells)


def verbs():
    for table in (
        random(3, (2, 2), discount=0.5),
        random(3, (2, 2, 2), discount=0.5),
        random(3, (2, 2)),
    ):
        for game in (table, *(suite.black_box(table, 0, kind) for kind in ("vectorized", "plain"))):
            per_call(game, 1e4), mg.evaluate(table, mg.solve(table)), mg.check(game)
    print(
        "ms: solve evaluate simulate check | "
        "ns a call: default qftrl plugin certify, for table | vectorised | compiled | plain"
    )
    for name, (build, calls) in SHAPES.items():
        table = build()
        solving, solution = seconds(partial(mg.solve, table))
        others = (
            partial(mg.evaluate, table, solution),
            partial(mg.simulate, table, solution.policy, episodes=100),
            partial(mg.check, table),
        )
        row = [
            " ".join(
                f"{1e3 * taken:6.1f}" for taken in (solving, *(seconds(run)[0] for run in others))
            ),
            per_call(table, calls),
        ]
        if name.startswith(("small", "usual", "10×", "one state", "12")) or "all" in sys.argv:
            for kind in ("vectorized", "compiled", "plain"):
                game = suite.black_box(table, 0, kind)
                mg.learn(
                    game.replace(horizon=1) if table.stationary else game,
                    calls / 20 if table.stationary else calls,
                    workers=1,
                )
                row.append(per_call(game, min(calls, 5e5) if kind == "plain" else calls))
        print(f"{name:26}", " | ".join(row), flush=True)


def plots():
    import matplotlib.pyplot as plt

    print("seconds: strategy values exploitability")
    for build, _ in [*list(SHAPES.values())[:3], SHAPES["H = 1,000"], SHAPES["500×2"]]:
        game = build()
        solution = mg.solve(game)
        report = mg.evaluate(game, mg.Policy.uniform(game))
        draws = (
            partial(mg.plots.strategy, solution),
            partial(mg.plots.values, solution),
            partial(mg.plots.exploitability, report),
        )
        print(
            game,
            [
                round(seconds(lambda draw=draw: draw().savefig(os.devnull, format="png"))[0], 2)
                for draw in draws
            ],
        )
        plt.close("all")


def command():
    def run(*words, **environment):
        subprocess.run(
            [sys.executable, *words], check=True, capture_output=True, env=os.environ | environment
        )

    for words in (["-c", "import markovgames"], ["-c", "from markovgames import Simulator, learn"]):
        print(f"{words[1]:60}{best_seconds(partial(run, *words))[0]:.2f} s")
    print("command, then seconds with nothing compiled and with the kernels cached")
    for line in (
        "learn soccer --samples 200000",
        "learn jamming --method qftrl --samples 1e6",
        "learn random(actions=(3,3,3),discount=0.9) --epsilon 1",
        "solve soccer",
        "evaluate soccer",
        "certify jamming --samples 1e6",
        "simulate soccer",
        "check soccer",
        "compare jamming --samples 1e4,1e5",
    ):
        with tempfile.TemporaryDirectory() as cache:
            once = partial(run, "-m", "markovgames", *line.split(), NUMBA_CACHE_DIR=cache)
            print(f"{line:60}{seconds(once)[0]:5.1f} {seconds(once)[0]:5.2f}", flush=True)


LIMITS = {
    "players": ("g = mg.games.congestion(n, 2, 3, 3); mg.learn(g, 1e6)", 60),
    "actions": ("mg.learn(mg.games.random(1, (n, 2), 1), 1e6)", 100_000),
    "horizon": ("g = mg.games.random(2, (2, 2), n); mg.evaluate(g, mg.solve(g))", 1_000_000),
    "listed states": (
        "mg.Simulator(lambda t, s, a, r: (s, 0), states=n, actions=[2], "
        "horizon=1, reward_range=(0, 1), start=0)",
        100_000_000,
    ),
    "found states": (
        "mg.learn(mg.Simulator(lambda t, s, a, r: ((10 * s + a[0]) % n, 0), start=0, "
        "actions=[10], horizon=7, reward_range=(0, 1), stationary=True), "
        "1e8, method=mg.QFTRL(2e9), workers=1)",
        1_000_000,
    ),
}


def limits():
    """Each limit and one past it, in 8 GB of address space and two minutes."""
    for name, (line, most) in LIMITS.items():
        for n in (most, most + 1):
            script = (
                "import resource; resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))\n"
                f"import markovgames as mg; n = {n}\n"
                f"try: {line}; print('ran', end='')\n"
                "except mg.GameError as error: print(type(error).__name__, end='')\n"
                "print(f', {resource.getrusage(0).ru_maxrss / 1e6:.2f} GB')"
            )
            launch = partial(
                subprocess.run,
                [sys.executable, "-c", script],
                capture_output=True,
                text=True,
                timeout=120,
            )
            taken, result = seconds(launch)
            print(
                f"{name} = {n:,}: {result.stdout.strip() or result.stderr[-200:]}, {taken:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    parts = [part for part in (verbs, plots, command, limits) if part.__name__ in sys.argv]
    for part in parts or (verbs, plots, command, limits):
        part()
