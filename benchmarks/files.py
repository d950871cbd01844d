"""Time each loader and exporter beside a bare pandas read or write of the same table.

Usage: python benchmarks/files.py [small] [usual] [large]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_seconds

import markovgames as mg
from markovgames.io.loading import to_frame

ROWS = {"small": 1_000, "usual": 100_000, "large": 1_000_000}
XLSX_SHARE = 50
"""Workbooks get this many times fewer rows: openpyxl handles one cell at a time."""


def random_game(states, actions, successors):
    rng, shape = np.random.default_rng(0), (states, actions, actions)
    moves = rng.integers(states, size=(*shape, successors))
    chances = rng.dirichlet(np.ones(successors), shape)
    return mg.TabularGame(rng.random((*shape, 2)).round(4), (moves, chances), horizon=1)


def report(name, rows, ours, bare):
    if rows < ROWS["large"]:
        seconds = best_seconds(ours, bare, repeats=1)
    else:  # The smaller sizes have warmed everything up.
        seconds = [once(run) for run in (ours, bare)]
    print(f"{name:32}{rows:>10,}{seconds[0]:10.3f}{seconds[1]:10.3f}{seconds[0] / seconds[1]:8.1f}")


def once(run):
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def table(name, frame, path, save, load):
    kind = "excel" if path.suffix == ".xlsx" else "csv"
    write, read = getattr(frame, f"to_{kind}"), getattr(pd, f"read_{kind}")
    bare = path.with_stem("bare")
    report(f"write {name}", len(frame), lambda: save(path), lambda: write(bare, index=False))
    report(f"read {name}", len(frame), lambda: load(path), lambda: read(path))


def games(rows, folder):
    for name, path, size, successors in (
        ("csv, certain moves", "game.csv", rows, 1),
        ("csv, 3 successors", "game.csv", rows, 3),
        ("xlsx", "game.xlsx", rows // XLSX_SHARE, 3),
    ):
        game = random_game(max(size // 25, 1), 5, successors)
        table(
            f"game {name}", to_frame(game), folder / path, lambda p, g=game: mg.save(g, p), mg.load
        )


def policies(rows, folder):
    rng = np.random.default_rng(0)
    for suffix, size in (("csv", rows), ("xlsx", rows // XLSX_SHARE)):
        states = max(size // 10, 1)
        game = random_game(states, 5, 1)
        policy = mg.Policy.from_marginals(rng.dirichlet(np.ones(5), (2, states)), game)
        path, frame = folder / f"policy.{suffix}", policy.to_frame()
        table(f"policy {suffix}", frame, path, policy.save, lambda p, g=game: mg.Policy.load(p, g))


def gambit(rows, folder):
    game, path = random_game(1, round(rows**0.5), 1), folder / "game.nfg"
    frame, bare = pd.DataFrame(game.table(0).rewards), folder / "bare.csv"
    report("write nfg", rows, lambda: mg.save(game, path), lambda: frame.to_csv(bare, index=False))
    report("read nfg", rows, lambda: mg.load(path), lambda: pd.read_csv(bare))


def native(rows, folder):
    """Beside NumPy's own archive of the same arrays."""
    game, path, bare = random_game(rows // 25, 5, 3), folder / "game.npz", folder / "bare.npz"
    report("write npz", rows, lambda: mg.save(game, path), lambda: np.savez(bare, *game.table(0)))
    report("read npz", rows, lambda: mg.load(path), lambda: dict(np.load(bare)))


if __name__ == "__main__":
    print(f"{'':32}{'rows':>10}{'ours, s':>10}{'bare, s':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for size in sys.argv[1:] or ROWS:
            for part in (games, policies, gambit, native):
                part(ROWS[size], Path(scratch))
