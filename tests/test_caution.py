"""A log is solved cautiously: nobody relies on a move that has few samples, or none."""

import numpy as np
import pandas as pd
import pytest
from caution import behaviour
from models import garden_centre

import markovgames as mg


def bandit_log(rewards_by_action):
    rows = [(action, x) for action, rewards in rewards_by_action.items() for x in rewards]
    log = pd.DataFrame(rows, columns=["a_me", "u_me"])
    return log.assign(episode=range(len(log)), step=0, state="s", next_state=None)


def test_one_lucky_sample_does_not_beat_many_good_ones():
    good = np.random.default_rng(0).normal(1, 1, 400)
    log = bandit_log({"good": good, "lucky": [1.4], "bad": good[:50] - 1})
    model = mg.from_log(log, horizon=1)
    assert mg.solve(model, cautious=False).policy.sample(0, "s", 0) == ("lucky",)
    solution = mg.solve(model)
    assert solution.policy.sample(0, "s", 0) == ("good",)
    assert "cautious" in solution.method
    assert solution.values[0, 0] == pytest.approx(good.mean())


@pytest.mark.parametrize("cautious", [True, False])
def test_an_unseen_move_is_not_free(cautious):
    log = bandit_log({"work": [-5.0] * 20, "rest": [-7.0] * 20})
    model = mg.from_log(log, horizon=1, actions=[["gamble", "work", "rest"]])
    assert mg.solve(model, cautious=cautious).policy.sample(0, "s", 0) == ("work",)
    assert mg.evaluate(model, lambda state: ["gamble"]).values[0, 0] == -6
    assert model.coverage == pytest.approx(2 / 3)


def test_an_unseen_state_is_not_the_end_of_play():
    log = pd.DataFrame(
        {"state": "home", "a_me": ["stay"] * 20 + ["go"] * 20, "u_me": [-1.0] * 20 + [-1.5] * 20}
    )
    log = log.assign(episode=range(40), step=0, next_state=["home"] * 20 + ["away"] * 20)
    solution = mg.solve(mg.from_log(log, discount=0.9))
    assert solution.policy.sample(0, "home", 0) == ("stay",)
    assert not solution.policy.knows(0, "away")


@pytest.mark.parametrize("name", ["one player", "zero-sum"])
def test_caution_beats_plain_averages_on_skewed_logs(name):
    game = exact = mg.games.random(10, (5, 5), 5, seed=2)
    if name == "one player":
        game, exact = garden_centre.simulator(), garden_centre.exact()
    gaps = []
    for seed in range(4):
        log = mg.simulate(game, behaviour(exact, "expert", seed), 300, seed=seed)
        model = mg.from_log(log, horizon=game.horizon)
        gaps.append([mg.evaluate(exact, mg.solve(model, cautious=c)).gap for c in (False, True)])
    plain, cautious = np.mean(gaps, axis=0)
    assert cautious < 0.9 * plain


@pytest.mark.parametrize("samples", [0, 60, 3000])
def test_a_log_is_a_head_start(samples):
    table = mg.games.random(10, (5, 5), 5, seed=2)
    log = mg.simulate(table, behaviour(table, "expert", 0), 200, seed=0)
    model = mg.from_log(log, horizon=5)
    solution = mg.learn(table, samples, model=model, seed=0)
    alone = mg.evaluate(table, mg.solve(model)).gap
    assert solution.samples <= samples
    assert mg.evaluate(table, solution).gap < alone * (0.3 if samples == 3000 else 1.2)


def test_caution_is_for_estimates():
    with pytest.raises(mg.GameError, match="cautious"):
        mg.solve(mg.games.jamming(), cautious=True)
