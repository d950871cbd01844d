"""`learn` and `certify` refuse a broken promise, or stay valid, and never refuse a sound step."""

import collections
import dataclasses
import itertools
import math
import random
import sys

import numba
import numpy as np
import pandas as pd
import pytest

import markovgames as mg

LISTED = {"states": 6, "actions": (2, 2), "horizon": 8, "reward_range": (0, 1)}
FOUND = {"start": 0, "actions": (2, 2), "horizon": 8, "reward_range": (0, 1)}
ENDLESS = LISTED | {"horizon": None, "discount": 0.9}


def learn(game, samples, **options):
    return mg.learn(game, samples, **{"seed": 0, "workers": 1} | options)


def certify(game, samples, **options):
    return mg.certify(game, mg.Policy.uniform(game), samples, **{"seed": 0, "workers": 1} | options)


def prove(game, samples, **options):
    return learn(game, None, epsilon=2.0, progress=False, **options)


def refusal(verb, game, samples):
    with pytest.raises(mg.SimulatorError) as caught:
        verb(game, samples)
    return caught.value.kind


def found_by_check(game, samples=3000):
    return [problem.kind for problem in mg.check(game, samples).problems]


def vectorised(noise, widths=None, **options):
    """A step whose rewards are `noise(states, rng)`. It logs how many rows each call has."""

    def step(t, states, actions, rng):
        if widths is not None:
            widths.append(len(states))
        rewards = np.broadcast_to(noise(states, rng), len(states)) * actions.T
        return (states + 1) % options["states"], rewards.T

    options = LISTED | options
    return mg.Simulator.vectorized(step, **options)


@numba.njit
def compiled_draws(count, rng):
    return rng.random(count)


def by_state(states, rng):
    noise = np.zeros(len(states))
    for state in np.unique(states):
        noise[states == state] = rng.random()
    return noise


SHARED = {
    "all": lambda s, rng: rng.random(),
    "one of several": lambda s, rng: rng.random(len(s)) * rng.choice([0.9, 1]),
    "rare": lambda s, rng: 1.0 * (rng.random() < 1e-4),
    "in one state": lambda s, rng: (s == 4) * rng.random() if (s == 4).any() else 0.0,
    "an array": lambda s, rng: rng.random(6)[s],
    "by state": by_state,
    "through one line": lambda s, rng: math.prod(rng.random(size) for size in (None, len(s))),
    "in compiled code": lambda s, rng: compiled_draws(1, rng),
}


@pytest.mark.parametrize("samples", [500, 4_000, 12_000])
@pytest.mark.parametrize("name", SHARED)
def test_no_result_rests_on_a_shared_draw(name, samples):
    widths = []
    try:
        certificate = certify(vectorised(SHARED[name], widths), samples)
    except mg.SimulatorError as error:
        assert error.kind == "shared draw"
    else:
        assert certificate.samples == sum(widths) <= samples
        assert sum(width for width in widths if width > 1) <= samples / 100


@pytest.mark.parametrize("name", SHARED)
def test_check_finds_a_shared_draw(name):
    assert found_by_check(vectorised(SHARED[name])) == ["shared draw"]


def test_a_shared_draw_is_refused_where_the_budget_can_prove_it():
    def from_its_own_generator(states, rng):
        return np.random.default_rng(rng.integers(2**63)).random()

    def in_a_state_that_the_first_checks_miss(states, rng):
        return rng.random() if (states == 777).any() else 0.0

    for verb in (learn, certify):
        assert refusal(verb, vectorised(SHARED["all"]), 100_000) == "shared draw"
        assert refusal(verb, vectorised(from_its_own_generator), 100_000) == "shared draw"
    late = vectorised(in_a_state_that_the_first_checks_miss, states=1000)
    assert refusal(certify, late, 1e6) == "shared draw"
    assert found_by_check(vectorised(from_its_own_generator)) == ["shared draw"]


def masked(states, rng):
    hit = rng.random(len(states)) < 0.1
    noise = np.zeros(len(states))
    noise[hit] = rng.random(hit.sum())
    return noise


def split(states, rng):
    return rng.permutation(np.arange(len(states)) < rng.binomial(len(states), 0.3))


SEPARATE = {
    "plain": lambda s, rng: rng.random(len(s)),
    "seeded": lambda s, rng: np.random.default_rng(rng.integers(2**32)).random(len(s)),
    "seeded by a float": lambda s, rng: np.random.default_rng(int(rng.random() * 1e9)).random(
        len(s)
    ),
    "spawned": lambda s, rng: rng.spawn(1)[0].random(len(s)),
    "in a loop": lambda s, rng: [rng.random() if state == 4 else 0 for state in s],
    "in compiled code": lambda s, rng: compiled_draws(len(s), rng),
    "masked": masked,
    "split": split,
}


@pytest.mark.parametrize("name", SEPARATE)
def test_separate_draws_pass_and_keep_their_wide_calls(name):
    for seed in range(3):
        widths = []
        certificate = certify(vectorised(SEPARATE[name], widths), 50_000, seed=seed)
        assert certificate.samples == sum(widths) <= 50_000
        assert len(widths) < 1000
    assert found_by_check(vectorised(SEPARATE[name])) == []


USES_OF_T = {
    "from step 1": lambda t, s, a, rng: (s, (min(t, 1), 0)),
    "late": lambda t, s, a, rng: (s, (t > 5, 0)),
    "at one step": lambda t, s, a, rng: (s, (t == 3, 0)),
    "in one state": lambda t, s, a, rng: ((s + 1) % 6, (s == 2 and t > 0, 0)),
    "next state": lambda t, s, a, rng: ((s + (t > 4)) % 6, (s == 0, 0)),
    "out of range": lambda t, s, a, rng: (s, (t, 0)),
    "with its own generator": lambda t, s, a, rng: (random.randrange(6), (t > 0, 0)),
}


@pytest.mark.parametrize("outline", [LISTED, FOUND, ENDLESS])
@pytest.mark.parametrize("name", USES_OF_T)
def test_a_false_stationary_is_refused(name, outline):
    random.seed(0)
    game = mg.Simulator(USES_OF_T[name], stationary=True, **outline)
    assert refusal(learn, game, 6_000) == "stationary"


def test_a_false_stationary_in_every_verb_and_kind_of_step():
    def step(t, state, actions, rng):
        return state, (1.0 * (t == 7) + 0 * state, 0.0 * state)

    def at_once(*move):
        successors, rewards = step(*move)
        return successors, np.stack(rewards, axis=1)

    options = LISTED | {"stationary": True}
    games = [mg.Simulator(own, **options) for own in (step, numba.njit(step))]
    for game in [*games, mg.Simulator.vectorized(at_once, **options)]:
        for verb in (learn, certify, prove):
            assert refusal(verb, game, 1_000) == "stationary"
        assert found_by_check(game) == ["stationary"]
    with pytest.raises(mg.SimulatorError, match="stationary=True"):
        mg.compare(games[0], "plugin", 1_000, 1, workers=1)


def test_a_huge_range_hides_no_use_of_t():
    options = LISTED | {"reward_range": (-1e12, 1e12), "stationary": True}
    game = mg.Simulator(lambda t, s, a, rng: (s, (t / 100, 0)), **options)
    assert refusal(learn, game, 1_000) == "stationary"
    assert found_by_check(game) == ["stationary"]


def sound_steps():
    own = np.random.default_rng(42)
    noise = iter(own.random(10**5).tolist())
    cache = {}

    def only_where_play_goes(t, state, actions, rng):
        if state == 0 and t > 0:
            raise IndexError("play never comes back")
        return 1, (0.5, 0.5)

    return {
        "own": lambda t, s, a, rng: (own.integers(6), (own.random() < 0.5, 0)),
        "rarely": lambda t, s, a, rng: (s, (own.random() < 0.03, 0)),
        "global": lambda t, s, a, rng: (random.randrange(6), (random.random(), 0)),
        "a list of noise": lambda t, s, a, rng: (s, (next(noise), 0)),
        "cache": lambda t, s, a, rng: (cache.setdefault((s, a), (s + a[0]) % 6), (0, 0)),
        "float noise": lambda t, s, a, rng: (s, ((0.1 + t) - t, abs((0.3 + t) - t - 0.3))),
        "ends play": lambda t, s, a, rng: (None if t == 7 else s, (0.5, 0)),
        "only where play goes": only_where_play_goes,
    }


@pytest.mark.parametrize("outline", [LISTED | {"start": 0}, FOUND])
@pytest.mark.parametrize("name", sound_steps())
def test_a_sound_step_is_accepted_and_its_calls_are_counted(name, outline):
    random.seed(0)
    step, calls = sound_steps()[name], []
    game = mg.Simulator(lambda *move: calls.append(1) or step(*move), stationary=True, **outline)
    for seed, samples in enumerate([300, 1_000, 3_000, 20_000]):
        calls.clear()
        assert learn(game, samples, seed=seed).samples == len(calls) <= samples


def test_the_checks_take_one_call_in_a_hundred_at_most():
    calls = []
    step = sound_steps()["ends play"]
    game = mg.Simulator(lambda *move: calls.append(1) or step(*move), stationary=True, **LISTED)
    # This method spends a multiple of the 24 joint actions.
    solution = learn(game, 24_243, method="plugin")
    assert 24_000 < solution.samples == len(calls) <= 24_242
    calls.clear()
    assert prove(game, None).samples == len(calls)


def test_the_least_budget_pays_for_the_checks_too():
    calls = []
    options = LISTED | {"states": 300, "stationary": True}
    game = mg.Simulator(lambda *move: calls.append(1) or (0, (0, 0)), **options)
    with pytest.raises(mg.BudgetError, match="^500 calls") as caught:
        learn(game, 500)
    least = caught.value.least
    assert not calls
    assert f"{least:,}" in str(caught.value)
    for samples in (least, least + 1, least + 100):
        assert learn(game, samples).samples <= samples


MEMORIES = {
    "parity": lambda calls, last: calls % 2,
    "a clock": lambda calls, last: calls % 8 == 0,
    "drift": lambda calls, last: calls / 1e6,
    "runs out": lambda calls, last: calls > 2_000,
    "the last action": lambda calls, last: last,
}


@pytest.mark.parametrize("name", MEMORIES)
def test_hidden_state_is_refused(name):
    class World:
        calls = last = 0

        def step(self, t, state, actions, rng):
            reward = MEMORIES[name](self.calls, self.last)
            self.calls += 1
            self.last = actions[0]
            return state, (reward, 0)

    with pytest.raises(mg.SimulatorError, match=r"hidden state: .*self\.calls"):
        learn(mg.Simulator(World().step, **LISTED), 80_000)


def test_hidden_state_is_not_blamed_on_t():
    turns = itertools.cycle([0, 1])
    game = mg.Simulator(lambda t, s, a, rng: (s, (next(turns), 0)), stationary=True, **LISTED)
    assert refusal(learn, game, 1_000) == "hidden state"


@dataclasses.dataclass(unsafe_hash=True)
class Token:
    at: int = 0


class Bare:
    at = 0


@pytest.mark.parametrize("kind", [Token, Bare])
def test_a_state_changed_in_place_is_refused(kind):
    def step(t, token, actions, rng):
        token.at += 1
        return token, (token.at / 1e6, 0)

    game = mg.Simulator(step, **FOUND | {"start": kind()})
    assert refusal(learn, game, 2_000) == "changed in place"


def test_a_state_that_is_changed_in_a_call_that_no_check_makes():
    calls = itertools.count()

    def step(t, token, actions, rng):
        token.at += next(calls) == 500
        return Token(1), (0, 0)

    game = mg.Simulator(step, **FOUND | {"start": Token()})
    assert refusal(learn, game, 2_000) == "changed in place"


@pytest.mark.parametrize("build", [mg.Simulator, mg.Simulator.vectorized])
def test_exiting_is_an_error(build):
    game = build(lambda t, s, a, rng: sys.exit(0), **LISTED)
    with pytest.raises(mg.SimulatorError, match=r"step \d+, state .* sys.exit\(0\)"):
        learn(game, 2_000)
    assert found_by_check(game) == ["error"]


ONE_MOVE = {"states": 1, "actions": (1, 1), "horizon": 1, "reward_range": (0, 1)}


@pytest.mark.parametrize(
    "rewards",
    [
        collections.defaultdict(float, {"b": 0.25, "a": 0.5}),
        collections.OrderedDict(b=0.25, a=0.5),
        pd.Series({"b": 0.25, "a": 0.5}),
    ],
)
def test_rewards_are_read_by_player(rewards):
    def at_once(t, states, actions, rng):
        return states, {player: np.full(len(states), paid) for player, paid in rewards.items()}

    options = ONE_MOVE | {"players": ["a", "b"]}
    plain = mg.Simulator(lambda t, s, a, rng: (s, rewards), **options)
    for game in (plain, mg.Simulator.vectorized(at_once, **options)):
        assert learn(game, 20).values.ravel().tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    "rewards", [{0, 1}, "01", b"\0\1", ("0", "1"), None, (None, 0), (np.nan, 0)]
)
def test_rewards_that_are_not_numbers_by_player_are_refused(rewards):
    plain = mg.Simulator(lambda t, s, a, rng: (s, rewards), **ONE_MOVE)
    at_once = mg.Simulator.vectorized(lambda t, s, a, rng: (s, [rewards] * len(s)), **ONE_MOVE)
    for game in (plain, at_once):
        with pytest.raises(mg.SimulatorError, match="At step 0"):
            learn(game, 20)


WIDE = LISTED | {"reward_range": (-1e12, 1e12), "zero_sum": True}


@pytest.mark.parametrize(
    "step",
    [
        lambda t, s, a, rng: (s, (a[0] / 100, a[1] / 100)),
        lambda t, s, a, rng: (s, (1e11, -1e11) if s == 0 else a),
        lambda t, s, a, rng: (None if a[0] else s, (0.5, 0.5)),
    ],
)
def test_a_huge_range_hides_no_false_zero_sum(step):
    game = mg.Simulator(step, **WIDE)
    assert refusal(learn, game, 2_000) == "zero_sum"
    assert found_by_check(game) == ["zero_sum"]


def test_a_huge_range_hides_no_reward_below_it():
    game = mg.Simulator(lambda t, s, a, rng: (s, (-5, 0)), **LISTED | {"reward_range": (0, 1e12)})
    assert refusal(learn, game, 2_000) == "reward_range"


@pytest.mark.parametrize("number", [np.float32, np.float64])
@pytest.mark.parametrize("total", [0, 1])
def test_rounding_does_not_break_zero_sum(number, total):
    def step(t, state, actions, rng):
        x, y, z = (50 * rng.random(3)).astype(number)
        return state, np.array([(x + y) - z, total + (z - x) - y], number)

    assert learn(mg.Simulator(step, **WIDE), 5_000).samples > 4_000
