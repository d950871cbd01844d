"""`learn(epsilon=…)` goes on until the gap is proved, and forecasts what that will cost."""

import numpy as np
import proofs
import pytest

import markovgames as mg
from markovgames.certificates.proof.bounds import Bounds


def test_epsilon_learns_until_it_is_proved():
    game, notes = mg.games.intrusion(4), []
    solution = mg.learn(game, epsilon=0.05, seed=0, progress=notes.append)
    assert solution.proved
    assert mg.evaluate(game, solution).gap <= solution.certificate.upper <= 0.05
    assert solution.certificate.confidence == pytest.approx(0.95)
    assert solution.samples > solution.certificate.samples
    assert notes[0].calls == 0
    assert 1 / 30 < notes[0].expected / solution.samples < 30


@pytest.mark.parametrize(
    "game",
    [
        mg.games.random(6, (3, 3), discount=0.9, seed=3),
        mg.games.random(6, (3, 3), horizon=5, stationary=False, seed=4),
    ],
)
def test_forecasts_are_near_after_a_tenth_of_the_run(game):
    notes = []
    solution = mg.learn(game, epsilon=0.1, seed=0, progress=notes.append)
    assert solution.proved and solution.samples < 2e6
    late = np.array([note.expected for note in notes if note.calls > solution.samples / 10])
    assert (late / solution.samples).min() > 1 / 3 and (late / solution.samples).max() < 3


@pytest.mark.parametrize("name", ["lake_patrol", "3 players, varying, noisy"])
def test_forecasts_allow_for_a_flat_start_and_for_a_short_proof(name):
    """One bound is flat and then drops. In the other run, the first learning is over a tenth."""
    _, forecasts = proofs.prove(name, seed=1)
    assert forecasts.min() > 1 / 3 and forecasts.max() < 3


def test_a_proof_out_of_reach_leaves_the_calls_to_the_policy(capsys):
    game = mg.games.random(8, (3, 3), horizon=5, seed=6)
    solution = mg.learn(game, 200_000, epsilon=0.005, seed=0)
    assert solution.model.samples > 0.75 * solution.samples > 0.7 * 200_000
    assert mg.evaluate(game, solution).gap < min(solution.estimated_gap.high, 0.005)
    assert 0.005 < solution.certificate.upper < 1
    assert "NOT proved" in repr(solution)
    assert "The rest goes" in capsys.readouterr().err


def test_a_learner_that_overrates_its_policy_is_made_to_learn_more(monkeypatch):
    flattering = mg.EstimatedGap(0.0, 0.0, 1.0)
    monkeypatch.setattr("markovgames.certificates.estimates.estimate_gap", lambda *_: flattering)
    game = mg.games.random(8, (3, 3), horizon=3, seed=7)
    assert mg.learn(game, 2e7, epsilon=0.03, seed=0, progress=False).proved


def test_the_attempts_share_the_risk(monkeypatch):
    risks = []
    begin = Bounds.__init__
    monkeypatch.setattr(Bounds, "__init__", lambda *a: risks.append(a[2]) or begin(*a))
    game = mg.games.random(8, (3, 3), horizon=5, stationary=False, seed=6)
    mg.learn(game, epsilon=0.1, confidence=0.9, seed=0, progress=False)
    assert len(risks) > 1
    assert sum(risks) <= 0.1


def test_a_few_lucky_calls_do_not_send_the_run_back_to_learning():
    def step(t, states, actions, rng):
        wins = rng.random(len(states)) < 0.4 + 0.2 * actions[:, 0]
        return rng.integers(20, size=len(states)), wins[:, None].astype(float)

    game = mg.Simulator.vectorized(step, states=20, actions=[2], horizon=6, reward_range=(0, 1))
    solution = mg.learn(game, 5e6, epsilon=0.2, seed=0, progress=False)
    assert solution.proved and solution.certificate.samples > solution.samples / 2


@pytest.mark.parametrize("cap", [1, 2, 10, 50])
def test_a_tiny_cap_after_a_model_gives_a_result(cap):
    game = mg.games.jamming()
    model = mg.learn(game, 2000, seed=0).model
    assert mg.learn(game, cap, epsilon=0.01, model=model, seed=0, progress=False).samples <= cap


def test_plugin_goes_on_past_a_look_that_it_cannot_afford():
    game = mg.games.congestion(4, 3, 4, 2)
    assert mg.learn(
        game, epsilon=0.01, prove=False, method="plugin", seed=0, progress=False
    ).likely_reached


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give `samples`"),
        ({"epsilon": 0}, "positive"),
        ({"epsilon": 1e-12}, "would take"),
        ({"samples": 1.5}, "whole number"),
        ({"samples": 2, "epsilon": 1}, "too few"),
        ({"samples": 99, "confidence": 95}, "between 0 and 1"),
        ({"samples": 99, "method": "best"}, "qftrl"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mg.GameError, match=message):
        mg.learn(mg.games.intrusion(), **options)
