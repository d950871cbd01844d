"""A slip in a log is never read as another game."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import markovgames as mg


class Plant(NamedTuple):
    wear: int
    spare: bool


def step(t, plant, actions, rng):
    loss = plant.wear + (actions[0] == "guard")
    following = Plant(int(rng.integers(3)), bool(rng.random() < 0.5))
    return (None if rng.random() < 0.2 else following), (-loss, loss)


GAME = mg.Simulator(
    step,
    start=Plant(0, True),
    actions=[["guard", "rest"], ["wait", "strike"]],
    horizon=5,
    reward_range=(-3, 3),
    zero_sum=True,
)


@pytest.fixture(scope="module")
def log():
    return mg.simulate(GAME, episodes=300, seed=0)


def test_a_policy_function_can_index_states_from_a_file(log, tmp_path):
    def policy(state):
        return "guard" if state[0] == 2 else "rest", "wait"

    log.to_csv(tmp_path / "log.csv")
    models = [mg.from_log(source, horizon=5) for source in (log, tmp_path / "log.csv")]
    direct, from_file = (mg.evaluate(model, policy).values for model in models)
    np.testing.assert_allclose(from_file, direct)
    assert mg.simulate(GAME, mg.solve(models[1]), 20, seed=0).known.all()


def test_a_misspelt_action(log):
    log = log.copy()
    log.loc[7, "a_0"] = "gaurd"
    with pytest.raises(mg.GameError, match="row 7, column a_0: 'gaurd' .* 'guard'"):
        mg.from_log(log, horizon=5)


def test_a_letter_among_numbers():
    stocks = [*range(20)] * 5
    log = pd.DataFrame({"state": [*stocks, "1o"], "action": 0, "reward": 1.0, "next_state": 0})
    with pytest.raises(mg.GameError, match="row 100, column state: '1o'"):
        mg.from_log(log, discount=0.9)


def test_a_row_that_is_not_zero_sum(log):
    log = log.copy()
    log.loc[7, "u_0"] = -1700
    with pytest.raises(mg.GameError, match="row 7: .*zero-sum"):
        mg.from_log(log, game=GAME)


def test_episodes_that_stop_for_no_stated_cause(log):
    silent = log.drop(columns="next_state")
    with pytest.raises(mg.GameError, match="stop early.*`ended`"):
        mg.from_log(silent, horizon=5)
    assert mg.from_log(silent.assign(ended=log.next_state.isna()), horizon=5).can_end
    assert not mg.from_log(silent.assign(ended=False), horizon=5).can_end
