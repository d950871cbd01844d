"""`check` finds each usual mistake, and leaves correct games alone."""

import dataclasses
import functools
import json
import random

import numba
import numpy as np
import pytest

import markovgames as mg

LISTED = {"states": 5, "actions": (2, 2), "horizon": 6, "reward_range": (-1, 1)}
FOUND = {"start": 0, "actions": (2, 2), "horizon": 6, "reward_range": (-1, 1)}
STRAY = np.random.default_rng(0)


def fair(t, state, actions, rng):
    r = 1.0 if actions[0] == actions[1] else -1.0
    return (state + rng.integers(0, 3)) % 5, (r, -r)


def fair_at_once(t, states, actions, rng):
    r, moving = np.where(actions[:, 0] == actions[:, 1], 1.0, -1.0), actions[:, 0] == 0
    states[moving] += rng.integers(3, size=moving.sum())
    return states % 5, np.stack([r, -r], axis=1)


def kinds(game, samples=3000):
    report = mg.check(game, samples)
    assert report.ok == bool(report) == (not report.problems)
    assert report.calls <= samples
    return [problem.kind for problem in report.problems]


def only_problem(game, samples=3000):
    (problem,) = mg.check(game, samples).problems
    return problem


def seeds_the_globals(t, state, actions, rng):
    np.random.seed(rng.integers(2**32))
    random.seed(int(rng.integers(2**32)))
    return np.random.randint(5), (r := random.random(), -r)


def remembers(t, state, actions, rng, memo={}):  # noqa: B006
    return memo.setdefault((state, actions), (state + actions[0]) % 5), (0, 0)


@pytest.mark.parametrize("outline", [LISTED, FOUND, FOUND | {"horizon": None, "discount": 0.9}])
@pytest.mark.parametrize("step", [fair, seeds_the_globals, remembers])
def test_correct_plain_steps_pass(step, outline):
    assert kinds(mg.Simulator(step, zero_sum=True, stationary=True, **outline)) == []


def test_other_correct_games_pass():
    promises = LISTED | {"zero_sum": True, "stationary": True}
    assert kinds(mg.Simulator.vectorized(fair_at_once, **promises)) == []
    assert kinds(mg.Simulator(numba.njit(fair), **promises)) == []
    assert kinds(mg.games.soccer()) == []


@pytest.mark.parametrize("samples", [50, 999])
def test_calls_are_counted_and_capped(samples):
    log = []
    game = mg.Simulator(lambda *move: log.append(1) or fair(*move), stationary=True, **LISTED)
    assert samples / 2 < mg.check(game, samples).calls == len(log) <= samples


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda: random.random(), "`random`"),
        (lambda: np.random.rand(), "`np.random`"),
        (lambda: STRAY.random(), "`STRAY`"),
    ],
)
def test_a_rare_stray_draw_is_found_although_it_changes_nothing(draw, name):
    def step(t, state, actions, rng):
        if (t, state, actions) == (4, 3, (1, 0)) and draw() < 1e-9:
            return None, (0, 0)
        return fair(t, state, actions, rng)

    problem = only_problem(mg.Simulator(step, **LISTED))
    assert problem.kind == "randomness"
    assert "step 4, state 3, actions (1, 0)" in problem.finding
    assert name in problem.finding


def test_stray_draws_in_other_kinds_of_step():
    @numba.njit
    def compiled(t, state, actions, rng):
        return 0 if state == 2 and np.random.random() < 1e-9 else state, (0.0, 0.0)

    def vectorised(t, states, actions, rng):
        return np.random.randint(5, size=len(states)), np.zeros((len(states), 2))

    def fresh(t, state, actions, rng):
        return fair(t, state, actions, np.random.default_rng())

    finding = only_problem(mg.Simulator(compiled, **LISTED)).finding
    assert "state 2" in finding
    assert "compiled" in finding
    assert kinds(mg.Simulator.vectorized(vectorised, **LISTED)) == ["randomness"]
    assert kinds(mg.Simulator(fresh, **FOUND)) == ["randomness"]


@pytest.mark.parametrize("effect", [lambda n: n % 2, lambda n: n > 500, lambda n: n % 100 == 0])
def test_hidden_state_is_named(effect):
    class World:
        calls = 0

        def step(self, t, state, actions, rng):
            self.calls += 1
            return state, (effect(self.calls), 0)

    problem = only_problem(mg.Simulator(World().step, stationary=True, **LISTED))
    assert problem.kind == "hidden state"
    assert "self.calls" in problem.finding


@dataclasses.dataclass(unsafe_hash=True)
class Token:
    at: int

    @functools.cached_property
    def onward(self):
        return (self.at + 1) % 4


class Bare:
    def __init__(self):
        self._items = []


def test_states_that_are_objects():
    def moves(t, token, actions, rng):
        token.at += 1
        return token, (0, 0)

    def fills(t, state, actions, rng):
        state[1]._items.append(t)
        return state, (0, 0)

    def game(step, start):
        return mg.Simulator(step, **FOUND | {"start": start})

    assert "Token(at=0)" in only_problem(game(moves, Token(0))).finding
    assert kinds(game(fills, (0, Bare()))) == ["changed in place"]
    assert kinds(game(lambda t, s, a, rng: (Token(s.onward), (0, 0)), Token(0))) == []
    assert kinds(game(lambda t, s, a, rng: (Bare(), (0, 0)), Bare()), 500) == ["state"]


@pytest.mark.parametrize("outline", [LISTED, FOUND])
@pytest.mark.parametrize(
    "step",
    [
        lambda t, s, a, rng: (None if t == 38 else s, (0, 0)),
        lambda t, s, a, rng: (s, (t == 17, 0)),
    ],
)
def test_a_false_stationary(step, outline):
    outline = outline | {"horizon": 40}
    assert kinds(mg.Simulator(step, **outline)) == []
    assert kinds(mg.Simulator(step, stationary=True, **outline)) == ["stationary"]


def test_endless_play_is_tried_at_late_steps():
    outline = LISTED | {"horizon": None, "discount": 0.9, "stationary": True}
    assert kinds(mg.Simulator(lambda t, s, a, rng: (s, (t > 50, 0)), **outline)) == ["stationary"]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (lambda: (0, (1, 1)), "zero_sum"),
        (lambda: (0, (2, -2)), "reward_range"),
        (lambda: (0, (np.nan, 0)), "reward_range"),
        (lambda: (7, (0, 0)), "state"),
        (lambda: ([0], (0, 0)), "state"),
        (lambda: (0, (0, 0, 0)), "error"),
        (lambda: 1 / 0, "error"),
    ],
)
def test_a_faulty_answer_is_placed(answer, kind):
    def step(t, state, actions, rng):
        return answer() if (t, state, actions) == (3, 2, (0, 1)) else (state, (0, 0))

    problem = only_problem(mg.Simulator(step, zero_sum=True, **LISTED))
    assert problem.kind == kind
    assert "step 3, state 2, actions (0, 1)" in problem.finding


def test_a_continuous_state_is_told_from_a_large_space():
    assert kinds(mg.Simulator(lambda t, s, a, rng: ((rng.random(),), (0, 0)), **FOUND)) == ["state"]
    assert kinds(mg.Simulator(lambda t, s, a, rng: (rng.integers(10**6), (0, 0)), **FOUND)) == []


def test_one_mistake_does_not_hide_another():
    def step(t, state, actions, rng):
        return state, (t, 0)

    game = mg.Simulator(step, zero_sum=True, stationary=True, **LISTED)
    assert sorted(kinds(game)) == ["reward_range", "stationary", "zero_sum"]


def test_the_command_fails_on_a_problem(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import random, markovgames as mg\n"
        "game = mg.Simulator(lambda t, s, a, rng: (0, random.random()), states=1, actions=[2],"
        " horizon=2, reward_range=(0, 1))"
    )
    report = json.loads(
        command("check", "mine.py:game", "--samples", 500, "--json", ok=False).stdout
    )
    assert [problem["kind"] for problem in report["problems"]] == ["randomness"]
    assert "No problems" in command("check", "big_match").stdout
