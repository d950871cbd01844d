"""`solution.model` is a game, and `learn(model=…)` carries on from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import markovgames as mg
from markovgames.collection.collector import Collector
from markovgames.estimation.grouping import grouped, parts_of_moves, pooled
from markovgames.execution.run import Run


def market(demand=0.6, price=2.0, **changes):
    def step(t, stock, actions, rng):
        stock = min(stock + actions[0], 6)
        sold = min(stock, sum(rng.random() < demand for _ in range(3)))
        return stock - sold, price * sold - actions[0] - 0.2 * stock

    options = {"start": 0, "actions": [4], "horizon": 6, "stationary": True} | changes
    return mg.Simulator(step, reward_range=(-5, 9), **options)


@pytest.fixture(scope="module")
def first():
    return mg.learn(market(), 20_000, seed=0, workers=1)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=5))
def test_the_late_half_is_the_latest_calls(batches):
    calls = []

    def step(t, state, actions, rng):
        calls.append((int(rng.integers(2)), rng.random()))
        return calls[-1]

    game = mg.Simulator(step, states=2, actions=[1], horizon=2, reward_range=(0, 1))
    with Run(game, seed=0, workers=1) as run:
        collector = Collector(run, 2, shared=True, stratified=True)
        for size in batches:
            collector.sample(np.array([[size, 0]]))
    counts = collector.counts
    late = counts.late.calls[0, 0]
    assert counts.calls[0, 0] == len(calls)
    if len(calls) > 1:
        assert 0.2 <= late / len(calls) <= 0.8
        successors, rewards = np.array(calls[-late:]).T
        assert counts.late.means[0, 0, 0] == approx(rewards.mean())
        assert counts.late.times @ counts.transitions.successors == successors.sum()


def test_pooled_layers_match_plain_averages():
    rng = np.random.default_rng(0)
    space = mg.games.random(2, (2,), 3).space
    rows, successors = rng.integers(12, size=60), rng.integers(-1, 2, 60)
    rewards = rng.normal(size=(60, 1))
    counts = pooled(grouped(space, 3, np.ones(1), parts_of_moves(rows, rewards, successors)))
    for cell in range(4):
        own = rows % 4 == cell
        assert counts.means[0, cell, 0] == approx(rewards[own].mean())
        assert counts.squares[0, cell, 0] == approx(own.sum() * rewards[own].var())
        entries = slice(*counts.transitions.row_start[cell : cell + 2])
        assert counts.transitions.times[entries].sum() == (successors[own] >= 0).sum()
        assert 0.25 < counts.late.calls[0, cell] / own.sum() < 0.75


def test_the_model_is_the_game_that_was_solved(first):
    model = first.model
    assert isinstance(model, mg.TabularGame)
    assert sum(model.sample_counts(0, state).sum() for state in model.states) == model.samples
    assert 0.8 * first.samples < model.samples <= first.samples
    solution = mg.solve(model)
    assert solution.values == approx(first.values)
    assert not solution.exact and "Approximate" in repr(solution)
    report = mg.evaluate(model, first)
    assert not report.exact and "xact" not in repr(report) + report._repr_html_()
    assert report.estimated_gap == first.estimated_gap


def test_another_duration_start_or_concept():
    table = mg.games.random(5, (2, 3, 2), 4, seed=1)
    model = mg.learn(table, 200_000, seed=0).model
    for change in {"horizon": 9}, {"horizon": 2, "discount": 0.5}, {"start": 3}:
        solution = mg.solve(model.replace(**change), "ce", "welfare")
        report = mg.evaluate(table.replace(**change), solution)
        assert report.ce_gap <= max(solution.estimated_gap.high, 1e-3) < 0.1
        assert solution.values == approx(report.values, abs=0.02)


def test_samples_by_step_say_nothing_of_later_steps():
    model = mg.learn(market(stationary=False), 5000, seed=0).model
    assert len(mg.solve(model.replace(horizon=3)).policy.rules) == 3
    with pytest.raises(mg.GameError, match="later"):
        model.replace(horizon=7)


def test_an_estimate_is_no_simulator(first):
    for verb in (
        mg.check,
        lambda game: mg.learn(game, 1000),
        lambda game: mg.certify(game, first, 1e5),
    ):
        with pytest.raises(mg.GameError, match="estimated game"):
            verb(first.model)


def test_memory_follows_the_outcomes():
    few, many = (mg.learn(mg.games.jamming(), n, seed=0).model.counts for n in (1e5, 1e7))
    assert len(many.transitions.times) < 1.2 * len(few.transitions.times)


def test_two_runs_are_as_good_as_one():
    table = mg.games.random(8, (4, 4), 5, seed=3)
    gaps = []
    for seed in range(8):
        half = mg.learn(table, 4000, seed=seed)
        both = mg.learn(table, 4000, model=half.model, seed=seed)
        assert both.samples <= 4000 < 7500 < both.model.samples
        gaps.append(
            [mg.evaluate(table, run).gap for run in (half, both, mg.learn(table, 8000, seed=seed))]
        )
    half, both, whole = np.mean(gaps, axis=0)
    assert both < 0.7 * half
    assert both < 1.3 * whole


def test_the_same_seed_makes_new_calls():
    calls = []

    def step(t, state, actions, rng):
        calls.append(rng.random())
        return 0, calls[-1]

    game = mg.Simulator(step, states=1, actions=[2], horizon=1, reward_range=(0, 1))
    model = mg.learn(game, 500, method="plugin", seed=0).model
    earlier = set(calls)
    calls.clear()
    mg.learn(game, 500, method="plugin", model=model, seed=0)
    assert len(earlier & set(calls)) <= 5  # The spot checks may repeat theirs.


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"demand": 0.5}, "more than chance"),
        ({"price": 2.4}, "more than chance"),
        ({"actions": [3]}, "no such action"),
        ({"actions": [4, 1]}, "players"),
        ({"players": ["shop"]}, "player"),
        ({"states": 4}, "state"),
    ],
)
def test_a_model_of_another_game_is_refused(first, other, cause):
    with pytest.raises(mg.GameError, match=f"not a model of this game.*{cause}"):
        mg.learn(market(**other), 50_000, model=first.model, seed=1, workers=1)


@pytest.mark.parametrize("same", [{}, {"horizon": 9}, {"start": 3}, {"states": 7}])
def test_the_same_game_is_accepted(first, same):
    for seed in range(3):
        solution = mg.learn(market(**same), 3000, model=first, seed=seed, workers=1)
        assert solution.model.samples > first.model.samples + 2000


def test_a_model_that_already_suffices_costs_little_but_is_tested(first):
    options = {"epsilon": 1.0, "prove": False, "progress": False}
    assert mg.learn(market(), 1e9, model=first, seed=0, **options).samples < 3000
    small = mg.learn(market(), 1500, seed=0)
    with pytest.raises(mg.GameError, match="more than chance"):
        mg.learn(market(demand=0.8), model=small, seed=0, **options)


def test_shared_samples_need_a_stationary_game(first):
    with pytest.raises(mg.GameError, match="shared by all steps"):
        mg.learn(market(stationary=False), 1000, model=first)


@pytest.mark.parametrize("method", ["default", "plugin"])
@pytest.mark.parametrize("samples", [0, 1, 9])
def test_any_budget_can_carry_on(first, method, samples):
    assert mg.learn(market(), samples, method=method, model=first, seed=0).samples <= samples


def test_methods_without_a_model_refuse_one(first):
    with pytest.raises(mg.UnsuitedError, match="cannot start from"):
        mg.learn(market(), 1000, method="qftrl", model=first)
    with pytest.raises(mg.GameError, match="must hold samples"):
        mg.learn(market(), 1000, model=mg.games.jamming())


def test_workers_and_a_checkpoint_change_nothing(first, tmp_path):
    runs = [
        mg.learn(market(), 5000, model=first, seed=1, **options)
        for options in ({"workers": 1}, {"checkpoint": tmp_path}, {"checkpoint": tmp_path})
    ]
    assert runs[2].resumed > 0
    assert all(np.array_equal(run.step_values, runs[0].step_values) for run in runs)
    with pytest.raises(mg.GameError, match="model"):
        mg.learn(market(), 5000, model=runs[0], seed=1, checkpoint=tmp_path)
