"""A log's labels find the real game's, whatever their order, number or spelling."""

from typing import NamedTuple

import numpy as np
import pytest

import markovgames as mg

HORIZON = 3
ACTIONS = [["wait", "push", "dig", "quit"], [30, 10, 20]]
SETTINGS = {"actions": ACTIONS, "players": ["thief", "guard"], "horizon": HORIZON}


class Place(NamedTuple):
    room: int
    alarm: bool


STYLES = {
    "numbers": lambda k: 2 * k,
    "digits": str,
    "tuples": lambda k: (k // 2, "on" if k % 2 else "off"),
    "named": lambda k: Place(k // 2, bool(k % 2)),
}


class Heist:
    """Legal actions differ by state. Only `quit` leads to the last state."""

    def __init__(self, style, zero_sum=True):
        self.states = [STYLES[style](k) for k in range(5)]
        self.rewards = np.random.default_rng(0).random((5, 4, 3, 2))
        self.rewards[:, 3, :, 0] = -9
        if zero_sum:
            self.rewards[..., 1] = -self.rewards[..., 0]
        self.settings = SETTINGS | {"start": self.states[1], "legal": self.legal}

    def legal(self, state):
        k = self.states.index(state)
        return [ACTIONS[0][k % 2 :], ACTIONS[1][: 2 + (k < 2)]]

    def step(self, t, state, actions, rng=None):
        k = self.states.index(state)
        a, b = (own.index(action) for own, action in zip(ACTIONS, actions, strict=True))
        return self.states[4 if a == 3 else (k + a + 2 * b) % 4], self.rewards[k, a, b]

    def table(self):
        def outcomes(*move):
            return [(1.0, *self.step(*move))]

        return mg.TabularGame.from_outcomes(outcomes, stationary=True, **self.settings)

    def simulator(self):
        return mg.Simulator(self.step, reward_range=(-9, 9), stationary=True, **self.settings)

    def log(self):
        """Nobody quits, and the guard's columns come first."""

        def behaviour(state):
            lists = [[x for x in own if x != "quit"] for own in self.legal(state)]
            return [dict.fromkeys(own, 1 / len(own)) for own in lists]

        moves = mg.simulate(self.table(), behaviour, 600, seed=0, workers=1)
        return moves[sorted(moves.columns)]


def seen_moves_only(model):
    """A correlated policy that plays each move as often as the log does."""
    counts = np.array([model.sample_counts(0, state) for state in model.states], float)
    counts /= counts.sum(axis=(1, 2), keepdims=True)
    return mg.Policy.from_joint(np.tile(counts, (HORIZON, 1, 1, 1)), model)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("route", ["frame", "csv", "table"])
def test_a_logs_policy_plays_the_same_moves_in_the_real_game(style, route, tmp_path):
    heist = Heist(style, zero_sum=False)
    game = heist.table()
    moves = heist.log()
    moves.to_csv(tmp_path / "log.csv")
    model = mg.from_log(moves if route == "frame" else tmp_path / "log.csv", horizon=HORIZON)
    assert model.players == ["guard", "thief"]
    policy = seen_moves_only(model)
    expected = mg.evaluate(model, policy).values[::-1]
    if route == "table":
        frame = policy.to_frame().assign(otherwise="uniform")
        policy = mg.Policy.from_frame(frame, game)
    np.testing.assert_allclose(mg.evaluate(game, policy).values, expected)
    played = mg.simulate(heist.simulator(), policy, 50, seed=0, workers=1)
    assert played.known.all()
    assert "quit" not in set(played.a_thief)


@pytest.mark.parametrize("style", STYLES)
def test_a_saved_solution_is_an_equilibrium_of_the_real_game(style, tmp_path):
    heist = Heist(style)
    game = heist.table()
    heist.log().to_csv(tmp_path / "log.csv")
    solution = mg.solve(mg.from_log(tmp_path / "log.csv", horizon=HORIZON))
    solution.save(tmp_path / "solution.npz")
    solution.policy.save(tmp_path / "policy.csv")
    report = mg.evaluate(game, solution)
    assert report.gap < 0.1 * mg.evaluate(game, mg.Policy.uniform(game)).gap
    saved = mg.Solution.load(tmp_path / "solution.npz")
    for policy in (saved, mg.Policy.load(tmp_path / "policy.csv", game)):
        np.testing.assert_allclose(mg.evaluate(game, policy).values, report.values)
    certificate = mg.certify(heist.simulator(), saved, 5000, seed=0, workers=1)
    assert certificate.lower <= report.gap <= certificate.upper


def test_a_policy_is_uniform_over_the_legal_actions_of_a_state_that_the_log_lacks():
    heist = Heist("tuples")
    policy = seen_moves_only(mg.from_log(heist.log(), horizon=HORIZON))
    moved = policy.on(heist.table().space)
    np.testing.assert_allclose(moved.marginal("thief", 1, heist.states[4]), [0.25] * 4)
    np.testing.assert_allclose(moved.marginal("guard", 1, heist.states[4]), [0.5, 0.5, 0])


@pytest.mark.parametrize("style", STYLES)
def test_the_real_games_policy_in_the_logs_model(style, tmp_path):
    heist = Heist(style)
    game = heist.table()
    heist.log().to_csv(tmp_path / "log.csv")
    model = mg.from_log(tmp_path / "log.csv", horizon=HORIZON)
    solution = mg.solve(game)
    np.testing.assert_allclose(mg.evaluate(model, solution).values[::-1], solution.values)
    with pytest.raises(mg.GameError, match="'quit' at .* the log never shows"):
        mg.evaluate(model, mg.Policy.uniform(game))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("kind", ["table", "simulator"])
def test_a_game_lends_its_labels(style, kind, tmp_path):
    heist = Heist(style)
    game = getattr(heist, kind)()
    heist.log().to_csv(tmp_path / "log.csv")
    model = mg.from_log(tmp_path / "log.csv", game=game)
    assert (model.players, model.actions, model.horizon) == (game.players, game.actions, HORIZON)
    for k, state in enumerate(model.states):
        assert type(state) is type(heist.states[0])
        assert model.space.legal_labels(k) == heist.legal(state)
    solution = mg.solve(heist.table())
    np.testing.assert_allclose(mg.evaluate(model, solution).values, solution.values)


@pytest.mark.parametrize("style", ["numbers", "digits", "tuples", "named"])
def test_a_log_is_a_head_start(style, tmp_path):
    heist = Heist(style)
    heist.log().to_csv(tmp_path / "log.csv")
    model = mg.from_log(tmp_path / "log.csv", horizon=HORIZON)
    solution = mg.learn(heist.simulator(), 2000, model=model, seed=0, workers=1)
    assert solution.model.samples > model.samples
    assert mg.evaluate(heist.table(), solution).gap < 1e-6
