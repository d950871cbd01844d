"""Plots show the right numbers, and results print as safe HTML."""

import numpy as np
import pandas as pd
import pytest
from test_found_states import simulator

import markovgames as mg

AWKWARD = ["_hidden", r"$\nope{$", "<b>&"]


def awkward(**duration):
    rewards = np.random.default_rng(0).random((3, 3, 3, 2))
    labels = {"players": AWKWARD[1:], "states": AWKWARD, "actions": [AWKWARD, AWKWARD]}
    return mg.TabularGame(rewards, np.full((3, 3, 3, 3), 1 / 3), **labels, **duration)


def texts(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]


def test_the_strategy_over_time_is_the_known_one():
    solution = mg.solve(mg.games.big_match(horizon=5))
    top = mg.plots.strategy(solution).axes[0].patches[0].get_data().values
    assert top == pytest.approx(1 / np.arange(6, 1, -1))


def test_many_actions_are_gathered_and_still_add_up():
    game = mg.TabularGame(np.zeros((30, 40, 1)), np.zeros((30, 40, 30)), horizon=2, may_end=True)
    figure = mg.plots.strategy(mg.Policy.uniform(game))
    assert sum(bar.get_width() for bar in figure.axes[0].patches) == pytest.approx(24)
    assert {"31 more", "Strategy at every step, in 24 of 30 states"} <= set(texts(figure))


def test_values_are_drawn_and_estimates_say_so():
    solution = mg.solve(mg.games.intrusion(horizon=4))
    figure = mg.plots.values(solution)
    assert figure.axes[1].lines[0].get_ydata() == pytest.approx(solution.step_values[:, 0, 1])
    assert "Values" in texts(figure)
    learnt = mg.learn(simulator(rare=0), 2000, seed=0, workers=1)
    figure = mg.plots.values(learnt)
    assert "estimated value" in texts(figure)
    assert np.isnan(figure.axes[0].lines[0].get_ydata()[1:]).all()  # The start never comes again.


def test_the_most_exploitable_state_comes_first():
    game = mg.games.soccer(horizon=4)
    report = mg.evaluate(game, mg.Policy.uniform(game))
    ax = mg.plots.exploitability(report).axes[0]
    worst = report.step_gains[..., 0].max(axis=0).argmax()
    assert np.asarray(ax.images[0].get_array()[0]) == pytest.approx(report.step_gains[:, worst, 0])
    assert ax.get_yticklabels()[0].get_text() == game.states.text(worst)


@pytest.mark.parametrize("duration", [{"horizon": 3}, {"discount": 0.5}])
def test_labels_stay_text(duration):
    game = awkward(**duration)
    policy = mg.Policy.from_function(lambda t, state: [[0.5, 0.25, 0.25]] * 2, game)
    report = mg.evaluate(game, policy)
    for figure in (
        mg.plots.strategy(policy),
        mg.plots.values(report),
        mg.plots.exploitability(report),
    ):
        assert {"_hidden", r"\$\nope{\$"} <= set(texts(figure))


def test_the_wrong_thing_is_refused():
    solution = mg.solve(game := mg.games.big_match(horizon=3))
    for plot, cause in [
        (lambda: mg.plots.strategy(game), "Solution or a Policy"),
        (lambda: mg.plots.strategy(solution, "nowhere"), "Unknown state"),
        (lambda: mg.plots.strategy(solution, t=3), "no step 3"),
        (lambda: mg.plots.values(solution.policy), "Solution or a Report"),
        (lambda: mg.plots.values(solution, states=[]), "list of one or more states"),
        (lambda: mg.plots.exploitability(solution), "evaluate"),
    ]:
        with pytest.raises(mg.GameError, match=cause):
            plot()


def test_html_is_escaped():
    game = awkward(horizon=2).replace(start="<b>&")
    solution = mg.solve(game)
    proof = mg.certify(game, solution, 2000, seed=0, workers=1)
    for shown in game, solution, solution.policy, mg.evaluate(game, solution), proof:
        assert "<b>" not in shown._repr_html_()
        assert "&lt;b&gt;&amp;" in shown._repr_html_()


def test_the_command_writes_an_image(command, tmp_path):
    command("plot", "intrusion", "--kind", "exploitability", "--out", "gains.svg")
    assert "exploitable" in (tmp_path / "gains.svg").read_text()
    assert ".png" in command("plot", "intrusion", "--out", "gains.doc", ok=False).stderr


def test_a_huge_penalty_hides_no_gain_and_no_gap():
    rewards = np.array([[[1.0], [1.5]], [[-1e15], [-1e15]]])
    game = mg.TabularGame(rewards, np.broadcast_to(np.eye(2)[:, None], (2, 2, 2)), horizon=1)
    figure = mg.plots.exploitability(game, lambda state: 0)
    assert [bar.get_width() for bar in figure.axes[0].patches] == [0.5, 0]
    frame = pd.DataFrame({"method": "mine", "budget": [10, 100], "gap": [0.5, 0.25]})
    [curve, _] = mg.plots.gap_curves(frame, uniform=1e15).axes[0].lines
    assert curve.get_ydata().tolist() == [0.5, 0.25]
