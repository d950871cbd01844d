"""`simulate` plays what the policy says, in the game as written."""

import numpy as np
import pandas as pd
import pytest
from test_found_states import Spot, legal, simulator

import markovgames as mg


@pytest.mark.parametrize("duration", [{"horizon": 6}, {"discount": 0.7}])
def test_mean_returns_match_exact_values(duration):
    game = mg.games.intrusion(**duration)
    solution = mg.solve(game)
    frame = mg.simulate(game, solution, 10_000, seed=0)
    paid = frame.filter(like="u_").mul(game.discounts[0] ** frame.step, axis=0)
    returns = paid.groupby(frame.episode).sum()
    error = returns.mean().to_numpy() - solution.values @ game.start_weights
    assert (np.abs(error) < 4 * returns.sem().to_numpy()).all()
    assert frame.known.all()


def test_rows_follow_one_another_and_stop_where_play_ends():
    def step(t, state, actions, rng):
        return None if rng.random() < 0.3 else (state + actions[0]) % 3, actions[0]

    game = mg.Simulator(step, states=3, actions=[2], horizon=5, reward_range=(0, 1))
    frame = mg.simulate(game, episodes=200, seed=0, start=2)
    assert list(frame) == ["episode", "step", "state", "a_0", "u_0", "next_state", "known"]
    assert (frame.a_0 == frame.u_0).all()
    for _, rows in frame.groupby("episode"):
        assert rows.step.tolist() == list(range(len(rows)))
        assert rows.state.tolist() == [2, *rows.next_state[:-1]]
        assert len(rows) == 5 or pd.isna(rows.next_state.iloc[-1])
    assert frame.equals(mg.simulate(game, episodes=200, seed=0, start=2))
    assert not frame.equals(mg.simulate(game, episodes=200, seed=1, start=2))
    assert mg.simulate(game, episodes=200, steps=2).step.max() == 1


def test_correlation_is_kept():
    game = mg.TabularGame(np.zeros((1, 2, 2, 2)), np.ones((1, 2, 2, 1)), horizon=1)
    frame = mg.simulate(game, mg.Policy.from_joint([[np.eye(2) / 2]]), 100, seed=0)
    assert (frame.a_0 == frame.a_1).all()
    assert set(frame.a_0) == {0, 1}


def test_states_that_the_policy_lacks_are_uniform_and_marked():
    policy = mg.learn(simulator(rare=0), 5000, seed=0, workers=1).policy
    frame = mg.simulate(simulator(rare=0.3), policy, 500, seed=0, workers=1)
    in_vault = np.array([spot.lane == "vault" for spot in frame.state])
    assert (frame.known != in_vault).all()
    assert frame.a_0[in_vault].value_counts(normalize=True).min() > 0.28
    assert all(a in legal(spot)[0] for spot, a in zip(frame.state, frame.a_0, strict=True))


def test_a_function_is_asked_only_where_play_goes():
    asked = []

    def policy(t, spot):
        asked.append((t, spot))
        return "left", "right" if t < 3 else "jump"

    frame = mg.simulate(simulator(rare=0), policy, 5, steps=3)
    assert set(asked) == {(0, Spot("gate", 0)), (1, Spot("left", 1)), (2, Spot("left", 2))}
    assert set(frame.a_1) == {"right"}
    with pytest.raises(mg.GameError, match=r"step 3, state Spot.*jump"):
        mg.simulate(simulator(rare=0), policy)


def test_bad_requests_are_refused():
    game = mg.games.big_match(horizon=3)
    with pytest.raises(mg.GameError, match="episodes"):
        mg.simulate(game, episodes=0)
    with pytest.raises(mg.TooLargeError, match="fewer episodes"):
        mg.simulate(game, episodes=1e13)
    with pytest.raises(mg.GameError, match="horizon of 4"):
        mg.simulate(game, mg.solve(game.replace(horizon=4)))


def test_the_command_writes_the_moves(command, tmp_path):
    shown = command("simulate", "intrusion", "--horizon", 3, "--episodes", 50, "--out", "moves.csv")
    assert "mean return" in shown.stdout
    assert len(pd.read_csv(tmp_path / "moves.csv")) == 150
