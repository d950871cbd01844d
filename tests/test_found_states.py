"""Simulators that give only a start."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np
import pytest

import markovgames as mg

METHODS = [None, mg.PlugIn(), mg.QFTRL(), mg.QFTRL(coupled=True)]


class Spot(NamedTuple):
    lane: str
    distance: int


def legal(spot):
    return ["left", "right"] + ["dig"] * (spot.lane == "vault"), ["left", "right"]


def outcomes(t, spot, actions, rare=0.002):
    if spot.lane == "vault":
        r = 1.0 if actions[0] == "dig" else -1.0
        return [(1, spot, (r, -r))]
    r = (0.3 if actions[0] == "left" else 0.1 * spot.distance) * (actions[0] != actions[1])
    onward = Spot(actions[0], spot.distance + 1)
    return [(rare, Spot("vault", 0), (r, -r)), (1 - rare, onward, (r, -r))]


OUTLINE = {
    "start": Spot("gate", 0),
    "actions": [["left", "right", "dig"], ["left", "right"]],
    "legal": legal,
    "horizon": 4,
}


def simulator(log=None, rare=0.002, **options):
    def step(t, spot, actions, rng):
        if log is not None:
            log.append((t, spot, actions))
        listed = outcomes(t, spot, actions, rare)
        return listed[0 if rng.random() < listed[0][0] else -1][1:]

    return mg.Simulator(step, reward_range=(-1, 1), zero_sum=True, **OUTLINE | options)


@pytest.mark.parametrize("method", METHODS)
def test_only_reachable_pairs_and_legal_actions_are_called(method):
    log = []
    solution = mg.learn(simulator(log), 150_000, method=method, seed=0, workers=1)
    assert solution.samples == len(log) <= 150_000
    assert all(spot.distance == t or (spot.lane == "vault" and t > 0) for t, spot, _ in log)
    assert all(actions[0] in legal(spot)[0] for _, spot, actions in log)
    assert mg.evaluate(mg.TabularGame.from_outcomes(outcomes, **OUTLINE), solution).gap < 0.02
    assert solution.policy.sample(3, Spot("vault", 0), np.random.default_rng(0))[0] == "dig"


@pytest.mark.parametrize("method", METHODS)
def test_a_state_first_met_late_is_learnt(method):
    late = 0
    for seed in range(12):
        log = []
        solution = mg.learn(simulator(log, rare=3e-4), 12_000, method=method, seed=seed, workers=1)
        visits = [k for k, (_, spot, _) in enumerate(log) if spot.lane == "vault"]
        late += bool(visits) and visits[0] > 3000
        assert solution.unlearnt == 0
        for t in {log[k][0] for k in visits}:
            assert solution.policy.marginal(0, t, Spot("vault", 0))[2] > 0.9
    assert late


def test_a_certificate_stays_valid_in_states_that_the_policy_lacks():
    policy = mg.learn(simulator(rare=0), 20_000, seed=0).policy
    assert not policy.knows(1, Spot("vault", 0))
    table = mg.TabularGame.from_outcomes(lambda *move: outcomes(*move, rare=0.05), **OUTLINE)
    gap = mg.evaluate(table, policy).gap
    assert gap > 0.3
    for samples in (400, 2000, 100_000):
        proofs = [mg.certify(simulator(rare=0.05), policy, samples, seed=seed) for seed in range(3)]
        assert all(proof.lower <= gap <= proof.upper for proof in proofs)
    assert proofs[0].lower > 0.1
    assert proofs[0].unknown == 3


@pytest.mark.parametrize("method", METHODS)
def test_states_that_keep_growing_are_stopped(method):
    game = mg.Simulator(
        lambda t, s, a, rng: (s + rng.random(), 0),
        start=0.0,
        actions=[2],
        horizon=9,
        reward_range=(0, 1),
        max_states=200,
    )
    with pytest.raises(mg.TooLargeError, match="over 200 .* float"):
        mg.learn(game, 1e6, method=method)


def test_an_unhashable_state_is_named():
    game = mg.Simulator(
        lambda t, s, a, rng: ([1], 0), start=(0,), actions=[2], horizon=2, reward_range=(0, 1)
    )
    with pytest.raises(mg.SimulatorError, match=r"state \(0,\).*not hashable"):
        mg.learn(game, 100)


@pytest.mark.parametrize("method", METHODS)
def test_endless_play(method):
    def step(t, ring, actions, rng):
        return (ring + actions[0]) % 12, float(ring == 11)

    game = mg.Simulator(
        step, start=0, actions=[2], discount=0.8, reward_range=(0, 1), stationary=True
    )
    assert mg.learn(game, 60_000, method=method, seed=0).values[0, 0] == pytest.approx(
        0.8**11 / 0.2, rel=0.1
    )


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Rich:
    colour: Colour
    tags: frozenset
    spot: Spot


def test_any_hashable_state_survives_a_file(tmp_path):
    def step(t, state, actions, rng):
        onward = dataclasses.replace(state, spot=Spot("é\n", np.int64(t + 1)))
        return onward, float(actions[0] == "ab"[t % 2])

    start = Rich(Colour.RED, frozenset({1, "x", None}), Spot("é\n", 0))
    game = mg.Simulator(step, start=start, actions=[["a", "b"]], horizon=3, reward_range=(0, 1))
    mg.learn(game, 500).save(tmp_path / "rich.npz")
    policy = mg.Solution.load(tmp_path / "rich.npz").policy
    assert policy.sample(1, dataclasses.replace(start, spot=Spot("é\n", 1)), 0) == ("b",)
    assert mg.certify(game, policy, 20_000, seed=0).upper < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_plays_that_end_early(method):
    def step(t, count, actions, rng):
        return (None, 1.0) if actions[0] else (count + 1, 0.75)

    game = mg.Simulator(step, start=0, actions=[2], horizon=3, reward_range=(0, 1))
    assert mg.learn(game, 10_000, method=method, seed=0).values[0, 0] == pytest.approx(
        2.5, abs=0.01
    )


@pytest.mark.parametrize("samples", [300, 2000, 20_000])
def test_a_discount_bounds_how_far_states_are_followed(samples):
    def step(t, count, actions, rng):
        return (count + 1) * actions[0], float(actions[0])

    game = mg.Simulator(
        step, start=0, actions=[2], discount=0.5, reward_range=(0, 1), stationary=True
    )
    assert mg.learn(game, samples, seed=0).values[0, 0] == pytest.approx(2, abs=0.01)


def test_a_policy_finds_its_states_in_a_game_that_has_been_through_a_table():
    model = mg.TabularGame.from_outcomes(outcomes, **OUTLINE)
    typed, solution = mg.load(mg.to_frame(model)), mg.learn(simulator(), 50_000, seed=0)
    assert mg.evaluate(typed, solution).gap == pytest.approx(mg.evaluate(model, solution).gap)
    assert mg.certify(simulator(), mg.solve(typed), 50_000, seed=0).lower == 0
    with pytest.raises(mg.GameError, match="says nothing"):
        mg.certify(simulator(start=Spot("roof", 0)), solution, 5000)


def test_the_command_takes_a_start_as_it_prints(command, tmp_path):
    (tmp_path / "own.py").write_text(
        "import collections, markovgames as mg\n"
        "Spot = collections.namedtuple('Spot', 'x y')\n"
        "step = lambda t, spot, actions, rng: (spot, spot.y)\n"
        "game = mg.Simulator(step, start=Spot(0, 0), actions=[1], horizon=1, reward_range=(0, 9))\n"
    )
    line = "learn", "own.py:game", "--samples", 9, "--json", "--start"
    for start in ("Spot(x=1, y=7)", "(1, 7)"):
        assert '"values": [[7.0]]' in command(*line, start).stdout
    assert "Spot(x=0, y=0)" in command(*line, "roof", ok=False).stderr
