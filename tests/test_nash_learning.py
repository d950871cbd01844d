"""Nash equilibria, CEs and `select` from a simulator, from a log, and in the command."""

import json
from pathlib import Path

import nash_games
import numpy as np
import pytest
from nash_truth import one_shot
from truth import as_simulator

import markovgames as mg
from markovgames.solvers.nash import solver

MARKET = f"{Path(__file__).resolve().parents[1] / 'examples' / 'oligopoly.py'}:market"
ENTRY = f"{nash_games.__file__}:entry_duopoly"


def uniform_gap(game):
    return mg.evaluate(game, mg.Policy.uniform(game)).gap


@pytest.mark.parametrize("method", ["default", "plugin"])
@pytest.mark.parametrize("duration", [{"horizon": 4}, {"discount": 0.9}])
def test_learning_a_nash_equilibrium(method, duration):
    game = mg.games.random(6, (3, 2, 2), **duration)
    simulator = as_simulator(game, "vectorized")
    solution = mg.learn(simulator, 100_000, concept="nash", method=method, seed=0)
    assert solution.headline == "Approximate Nash equilibrium"
    assert not solution.policy.correlated
    assert len(solution.policy.rules) == duration.get("horizon", 1)
    assert mg.evaluate(game, solution).gap < 0.03 * uniform_gap(game)


@pytest.mark.parametrize("prove", [False, True])
def test_learning_a_nash_equilibrium_to_a_target_with_found_states(prove):
    game = nash_games.quality_ladder(2, 5, 3, discount=0.7).replace(start=(2, 2))
    simulator = mg.Simulator(
        game.step,
        start=(2, 2),
        actions=(3, 3),
        discount=0.7,
        reward_range=game.reward_range,
        stationary=True,
    )
    epsilon = uniform_gap(game) * (1 if prove else 0.05)
    solution = mg.learn(
        simulator, epsilon=epsilon, concept="nash", prove=prove, seed=0, progress=False
    )
    assert solution.concept == "nash" and not solution.policy.correlated
    assert solution.proved == prove
    assert mg.evaluate(game, solution).gap <= epsilon


@pytest.mark.parametrize(
    ("concept", "select", "welfare"),
    [("ce", "welfare", 6), ("cce", "welfare", 7), ("cce", "worst", 4.75), ("ce", None, 6)],
)
def test_learning_selects_among_correlated_equilibria(concept, select, welfare):
    game = one_shot([[3, 1, 4], [1, 5, 0], [1, 0, 2]], [[3, 1, 1], [4, 2, 0], [1, 0, 5]])
    solution = mg.learn(as_simulator(game, "plain"), 500, concept=concept, select=select, seed=0)
    report = mg.evaluate(game, solution)
    assert solution.concept == concept
    assert report.values.sum() == pytest.approx(welfare)
    assert (report.ce_gap if concept == "ce" else report.gap) < 1e-9


def test_a_log_gives_a_nash_equilibrium_with_and_without_shocks():
    game = nash_games.entry_duopoly()
    moves = mg.simulate(game.replace(horizon=20), mg.Policy.uniform(game), 200, seed=0)
    model = mg.from_log(moves, discount=0.9)
    for options in {}, {"shocks": mg.Probit(1)}:
        solution = mg.solve(model, **options)
        assert solution.headline.startswith("Approximate Nash equilibrium")
        assert solution.gap is None and solution.estimated_gap.high < 1e-6
        assert mg.evaluate(game, solution).gap < 1e-6


def test_where_no_model_can_be_estimated_the_error_says_why():
    game = mg.games.random(3, (3, 3), zero_sum=False, horizon=2)
    with pytest.raises(mg.UnsuitedError, match="needs an estimated model, and Q-FTRL"):
        mg.learn(game, 1000, concept="nash", method="qftrl")
    with pytest.raises(mg.UnsuitedError, match="cannot prove that a policy is a CE"):
        mg.learn(game, epsilon=0.1, concept="ce")
    with pytest.raises(mg.UnsuitedError, match="joint actions would take .* GB"):
        mg.learn(mg.games.congestion(players=20), 10**6, select="welfare")
    with pytest.raises(mg.BudgetError, match="one call to each joint action") as caught:
        mg.learn(game, 10, concept="nash")
    assert mg.learn(game, caught.value.least, concept="nash", seed=0).concept == "nash"
    assert mg.learn(mg.games.big_match(), 10_000, concept="nash", method="qftrl").concept == "nash"


def test_a_failed_search_keeps_the_samples(monkeypatch):
    game = nash_games.maskin_tirole(14)
    with monkeypatch.context() as patch:
        patch.setattr(solver, "LEAST_WORK", 1)
        patch.setattr(solver, "WORK_PER_ENTRY", 1)
        with pytest.raises(mg.NotConvergedError, match="samples are kept") as caught:
            mg.learn(game, epsilon=1e-4, prove=False, concept="nash", seed=0, progress=False)
    best = caught.value.solution
    assert best.concept == "none" and best.samples >= best.model.samples > 0
    assert mg.evaluate(game, mg.solve(best.model, "nash")).gap < 1e-8


def test_the_command_does_the_oligopoly_example(command, tmp_path):
    solved = command("solve", MARKET, "--symmetric", "--out", "a.npz", "--json")
    assert json.loads(solved.stdout)["concept"] == "nash"
    shown = json.loads(command("long-run", MARKET, "a.npz", "--out", "s.csv", "--json").stdout)
    shares = np.reshape(shown["shares"], (10, 10))
    assert shares.sum() == pytest.approx(1) and shares == pytest.approx(shares.T)
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 101
    command("solve", MARKET, "--guess", "a.npz", "--shocks", "Logit(0.1)", "--out", "b.npz")
    scored = json.loads(command("evaluate", MARKET, "b.npz", "--json").stdout)
    assert scored["shocks"] == {"kind": "logit", "scale": 0.1} and scored["gap"] < 1e-9
    learnt = command("learn", MARKET, "--samples", "3e4", "--concept", "nash")
    assert learnt.stdout.startswith("Approximate Nash equilibrium")


def test_the_command_lists_equilibria_and_keeps_a_failed_search(command, tmp_path):
    line = "equilibria", ENTRY, "--shocks", "probit:1", "--out", "e.npz"
    listed = command(*line).stdout
    assert "5 Nash equilibria" in listed and "may be incomplete" in listed
    assert len(list(tmp_path.glob("e-?.npz"))) == 5
    assert "e-1.npz exists" in command(*line, ok=False).stderr
    assert "logit:0.5" in command("solve", ENTRY, "--shocks", "gumbel", ok=False).stderr
    hard = "random(400, (4, 4), zero_sum=False, successors=2)", "--discount", 0.95
    failed = command(
        "solve", *hard, "--concept", "nash", "--effort", 0.002, "--out", "f.npz", ok=False
    )
    assert failed.stdout.startswith("Best policy found") and "did not converge" in failed.stderr
    assert mg.Solution.load(tmp_path / "f.npz").concept == "none"
