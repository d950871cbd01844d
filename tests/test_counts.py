"""Counts and their model, from plain arrays and with no simulator."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import markovgames as mg
from markovgames.estimation.counts import Counts, Samples, Totals
from markovgames.estimation.estimate import Estimate
from markovgames.model.aim import Aim
from markovgames.model.space import Space
from markovgames.planning.exits import ExitValues
from markovgames.planning.plan import final_plan, request_for


def one_call(cell, reward, successor):
    one, zero = np.ones(1, np.int64), np.zeros(1, np.int64)
    totals = Totals(np.array([[reward]], float), np.zeros((1, 1)), zero, successor * one, one)
    return Samples(zero, cell * one, one, totals)


@given(st.integers(0, 999), st.integers(1, 29))
def test_counts_agree_with_numpy_however_the_calls_are_split(seed, split):
    rng = np.random.default_rng(seed)
    cells, rewards, successors = rng.integers(6, size=30), rng.random(30), rng.integers(-1, 3, 30)
    calls = list(map(one_call, cells, rewards, successors))
    first = Counts.empty(Space.of(3, [2]), 1, np.ones(1)).with_samples(calls[:split])
    counts = first.with_samples(calls[split:])
    assert first.calls.sum() == split  # A value never changes.
    seen = np.bincount(cells, minlength=6)
    assert counts.calls[0].tolist() == seen.tolist()
    assert counts.covered[0].tolist() == seen.reshape(3, 2).all(axis=1).tolist()
    [table] = counts.tables()
    for cell in np.unique(cells):
        own = cells == cell
        assert table.rewards[cell, 0] == approx(rewards[own].mean())
        assert counts.squares[0, cell, 0] == approx(rewards[own].var() * own.sum())
        row = slice(*table.row_start[cell : cell + 2])
        estimated = np.bincount(table.successors[row], table.probabilities[row], 3)
        assert estimated == approx([(successors[own] == s).mean() for s in range(3)])


def test_counts_alone_give_a_plan():
    """In state 0, staying pays 1. Leaving pays 0, for a state that pays 3 at every step."""
    game = mg.Simulator(
        lambda *_: 1 / 0, states=2, actions=[2], discount=0.5, reward_range=(0, 3), start=0
    ).outline()
    counts = Counts.empty(game.space, 1, np.ones(1))
    counts = counts.with_samples([one_call(0, 1, 0), one_call(1, 0, 1)])
    assert Estimate(game, counts, 20, shared=True).frontier.tolist() == [[False, True]]
    counts = counts.with_samples([one_call(2, 3, 1), one_call(3, 3, 1)])
    estimate = Estimate(game, counts, 20, shared=True)
    request = request_for(Aim(game.concept), workers=1)
    plan = final_plan(estimate, ExitValues(game.duration, game.reward_range), request, None)
    assert plan.values[0, :, 0] == approx([3, 6])
