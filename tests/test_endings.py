"""Probability that a row leaves out, and probabilities that were rounded, from every source."""

import numba
import numpy as np
import pandas as pd
import pytest

import markovgames as mg


def dense(row, dtype=np.float64, **options):
    """A game that pays 1 a step, in which every state has the same row."""
    transitions = np.tile(np.array(row, dtype), (len(row), 1, 1))
    return mg.TabularGame(np.ones((len(row), 1, 1)), transitions, **options)


def single(row, **options):
    return dense(row, np.float32, **options)


def pair(row, **options):
    moves = np.zeros((1, 1, len(row)), int), np.reshape(row, (1, 1, -1))
    return mg.TabularGame(np.ones((1, 1, 1)), moves, **options)


def outcomes(row, may_end=False, **options):
    reward = 1 / min(sum(row), 1) if may_end else 1  # What is left out pays nothing.
    return mg.TabularGame.from_outcomes(
        lambda t, s, a: [(p, 0, reward) for p in row],
        **{"states": 1, "actions": [1], "stationary": True, "may_end": may_end} | options,
    )


def to_state(row, **options):
    moves = ", ".join(f"s: {p}" for p in row)
    return mg.load(
        pd.DataFrame({"state": ["s"], "a_p": "a", "u_p": 1, "to_state": moves}), **options
    )


def phi(row, **options):
    columns = {f"phi_{k}": p for k, p in enumerate(row)}
    frame = pd.DataFrame({"state": range(len(row)), "a_p": "a", "u_p": 1, **columns})
    return mg.load(frame, **options)


def value(game):
    return mg.evaluate(game, mg.Policy.uniform(game)).values[0, 0]


every_source = pytest.mark.parametrize("source", [dense, single, pair, outcomes, to_state, phi])
SLIPS = [[0.6, 0.3], [0.99], [0.999], [0.5, 0.49], [0.5, 0.499], [0.33] * 3, [0.05] * 19]
ROUNDED = [[0.333] * 3, [0.1667] * 6, [0.333333] * 3, [0.333, 0.0667, 0.6], [0.33333334] * 3]


@every_source
def test_a_short_row_is_refused_unless_play_may_end(source):
    for row in SLIPS:
        with pytest.raises(mg.GameError, match="add up to 0.9.*may_end.*--may-end"):
            source(row, horizon=100)
        game = source(row, horizon=100, may_end=True)
        assert value(game) == pytest.approx(sum(sum(row) ** t for t in range(100)), rel=1e-5)
        assert "play can end early" in str(game)


@every_source
def test_a_rounded_row_is_scaled(source):
    for row in ROUNDED:
        game = source(row, discount=0.99)
        assert value(game) == pytest.approx(100, rel=1e-11)
        assert "play cannot end" in game._repr_html_()
    assert value(source([0.1667] * 6, discount=0.99, may_end=True)) == pytest.approx(100)
    literal = source([0.333] * 3, discount=0.99, may_end=True)
    assert value(literal) == pytest.approx(1 / (1 - 0.99 * 0.999), rel=1e-5)
    with pytest.raises(mg.GameError, match="over 1"):
        source([0.6, 0.5], horizon=1, may_end=True)


def test_the_start_is_rounded_by_the_same_rule():
    frame = mg.to_frame(dense([1, 0, 0], horizon=2))
    for build in (
        lambda start: dense([1, 0, 0], horizon=2, start=start),
        lambda start: mg.load(frame.assign(start_probability=start)),
    ):
        assert build([0.333] * 3).start_weights == pytest.approx([1 / 3] * 3, abs=1e-15)
        with pytest.raises(mg.GameError, match="0.99"):
            build([0.33] * 3)


@pytest.mark.parametrize("decimals", [3, 4, 6])
def test_a_whole_table_may_be_rounded(decimals):
    transitions = np.random.default_rng(0).dirichlet(np.ones(4), (4, 500)).round(decimals)
    assert not mg.TabularGame(np.ones((4, 500, 1)), transitions, horizon=2).can_end


@every_source
@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_row_that_could_not_matter_is_refused_once_it_does(source, suffix, tmp_path):
    path = tmp_path / f"game.{suffix}"
    for duration, longer in (
        ({"horizon": 1}, {"horizon": 2}),
        ({"discount": 0}, {"discount": 0.5}),
    ):
        game = source([0.6, 0.3], **duration)
        assert value(game) == 1
        mg.save(game, path)
        for again in (game, mg.load(path)):
            with pytest.raises(mg.GameError, match="may_end"):
                again.replace(**longer)
        with pytest.raises(mg.GameError, match="may_end"):
            mg.load(path, **longer)
        assert mg.load(path, may_end=True, **longer).can_end


def test_only_the_last_step_may_be_short():
    transitions = np.array([1.0, 1, 0]).reshape(3, 1, 1, 1)
    game = mg.TabularGame(np.ones((1, 1, 1)), transitions)
    assert value(game) == value(mg.load(mg.to_frame(game))) == 3
    assert not game.can_end
    with pytest.raises(mg.GameError, match="step 0.*`legal`.*may_end"):
        mg.TabularGame(np.ones((1, 1, 1)), transitions[::-1])


def test_a_missing_outcome_matters_at_the_last_step_if_it_leaves_the_reward_open():
    def build(listed):
        return mg.TabularGame.from_outcomes(
            lambda t, s, a: listed[a[0]], start=0, actions=[2], horizon=1
        )

    with pytest.raises(mg.GameError, match="`legal`.*may_end"):
        build([[(1, 0, -5)], []])
    with pytest.raises(mg.GameError, match="add up to 0.9"):
        build([[(0.6, 0, 1), (0.3, 0, 2)]] * 2)
    assert value(build([[], []])) == 0


@pytest.mark.parametrize("ending", [1, 0.1, 0.001, 1e-7, 1e-12])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "npz"])
def test_a_stated_ending_needs_no_flag_and_is_saved(ending, suffix, tmp_path):
    moves = np.array([[[0, 0, 0, mg.END]]]), np.array([[[(1 - ending) / 3] * 3 + [ending]]])
    mg.save(mg.TabularGame(np.ones((1, 1, 1)), moves, horizon=2), tmp_path / f"game.{suffix}")
    game = mg.load(tmp_path / f"game.{suffix}")
    assert 1 - game.table(0).probabilities.sum() == pytest.approx(ending, abs=1e-15)
    assert game.can_end


def test_other_ways_to_state_an_ending():
    assert value(phi([0, 0], horizon=5)) == 1
    game = mg.TabularGame.from_outcomes(
        lambda t, s, a: [(0.5, None, 1), (0.5, s, 1)], start=0, actions=[1], horizon=2
    )
    assert value(game) == 1.5


def test_a_summary_claims_only_what_is_known():
    simulator = mg.Simulator(lambda *_: None, states=1, actions=[1], horizon=2, reward_range=(0, 1))
    assert " end" not in str(simulator)
    cut = mg.TabularGame.from_outcomes(
        lambda t, s, a: [(1, s + 1, 1)], start=0, actions=[1], horizon=3, stationary=True
    )
    assert "play cannot end early" in str(cut)


@pytest.mark.parametrize("listed", [{"states": 1}, {"start": 0}])
def test_end_ends_the_play_also_where_states_are_labels(listed):
    options = {"actions": [1], "horizon": 50, "stationary": True, **listed}
    model = mg.TabularGame.from_outcomes(lambda *_: [(0.5, 0, 1), (0.5, mg.END, 1)], **options)
    assert mg.solve(model).values[0, 0] == pytest.approx(2)
    game = mg.Simulator(lambda *_: (mg.END, 1), reward_range=(0, 1), **options)
    assert mg.learn(game, 1000, seed=0).values[0, 0] == 1


def test_a_state_may_be_minus_one():
    walk = mg.TabularGame.from_outcomes(
        lambda t, place, actions: [(1, place - 1, 1)], start=0, actions=[1], horizon=3
    )
    assert mg.solve(walk).values[0, 0] == 3


def test_a_compiled_vectorised_step_may_use_end():
    @numba.njit
    def step(t, states, actions, rng):
        return np.where(states == 0, mg.END, 0), np.ones((len(states), 1))

    game = mg.Simulator.vectorized(step, states=2, actions=[1], horizon=9, reward_range=(0, 1))
    assert mg.learn(game, 1000, seed=0).values[0] == pytest.approx([1, 2])
