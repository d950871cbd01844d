import copy

import numba
import numpy as np
import pytest
from scipy import stats
from truth import as_simulator, dense_game

import markovgames as mg
from markovgames.sampling.batch import INDEPENDENT, STRATIFIED, new_batch
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import keys_for


def call(game, lanes, groups, coupling, key=1):
    keys = keys_for(key, np.arange(lanes))
    batch = new_batch(game.space, 0, np.zeros(lanes, int), keys, groups, coupling)
    Sampler(game).draw(batch, {})
    return batch


def draws(function, lanes, groups, coupling, width=1):
    """(groups, width, lanes) of what `function(rng)` gives inside a step."""
    options = {"states": 1, "actions": [1] * width, "horizon": 1, "reward_range": (-1e9, 1e9)}
    game = mg.Simulator(lambda t, s, a, rng: (0, function(rng)), **options)
    return call(game, lanes, groups, coupling).rewards


DISTRIBUTIONS = {
    "uniform": (lambda rng: rng.random(3), stats.uniform),
    "normal": (lambda rng: rng.normal(size=3), stats.norm),
    "exponential": (lambda rng: rng.exponential(size=3), stats.expon),
    "integers": (lambda rng: rng.integers(2**20, size=3) / 2**20, stats.uniform),
    "wide integers": (lambda rng: rng.integers(2**50, size=3) / 2**50, stats.uniform),
    "spawned": (lambda rng: rng.spawn(1)[0].random(3), stats.uniform),
}


@pytest.mark.parametrize("coupling", [INDEPENDENT, STRATIFIED])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_draws_of_one_call_are_independent_and_right(name, coupling):
    function, law = DISTRIBUTIONS[name]
    for own in draws(function, 4000, 2, coupling, width=3):
        assert min(stats.kstest(row, law.cdf).pvalue for row in own) > 1e-4
        cells = np.floor(law.cdf(own) * 4).T @ [16, 4, 1]
        assert stats.chisquare(np.bincount(cells.astype(int), minlength=64)).pvalue > 1e-4


def test_stratified_calls_fill_every_stratum_and_mix_their_draws():
    points = draws(lambda rng: rng.random(2), 50, 256, STRATIFIED, width=2)
    assert (np.sort(np.floor(points * 256), axis=0) == np.arange(256)[:, None, None]).all()
    # A function that stratifying cannot help must be no worse off than with independent draws.
    errors = ((points[:, 0] < 0.3) ^ (points[:, 1] < 0.6)).mean(axis=0) - (0.3 * 0.4 + 0.7 * 0.6)
    assert errors.std() < 1.3 * np.sqrt(0.25 / 256)


def test_normal_draws_of_a_vectorised_step_are_right_and_stay_stratified():
    def step(t, states, actions, rng):
        return states, np.stack([rng.normal(states + 3, 2), rng.standard_normal(len(states))], 1)

    game = mg.Simulator.vectorized(
        step, states=1, actions=[1, 1], horizon=1, reward_range=(-99, 99)
    )
    points = stats.norm.cdf(call(game, 2000, 64, STRATIFIED).rewards, [[3], [0]], [[2], [1]])
    assert (np.sort(np.floor(points * 64), axis=0) == np.arange(64)[:, None, None]).all()
    for coupling in (INDEPENDENT, STRATIFIED):
        first, second = call(game, 4000, 1, coupling).rewards[0]
        assert stats.kstest(first + second, stats.norm(3, 5**0.5).cdf).pvalue > 1e-4


def test_a_step_may_copy_its_generator():
    same = draws(
        lambda rng: (copy.deepcopy(rng).random(), rng.random()), 5, 2, INDEPENDENT, width=2
    )
    assert np.array_equal(same[:, 0], same[:, 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_table_draws_its_own_probabilities(seed):
    dense = dense_game(seed, 7, (1,), 1)
    successors = call(dense.game(horizon=1), 1000, 200, INDEPENDENT, seed).successors.ravel()
    chances = np.append(1 - dense.transitions[0, 0, 0].sum(), dense.transitions[0, 0, 0])
    assert (
        stats.chisquare(np.bincount(successors + 1, minlength=8), chances * 200_000).pvalue > 1e-4
    )


def test_a_rare_transition_is_drawn_at_its_rate():
    transitions = np.tile([1 - 2.0**-19, 2.0**-19], (2, 1, 1))
    game = mg.TabularGame(np.zeros((2, 1, 1)), transitions, horizon=1)
    assert call(game, 3, 2**20, STRATIFIED).successors.sum(axis=0).tolist() == [2, 2, 2]


@pytest.mark.parametrize("coupling", [INDEPENDENT, STRATIFIED])
def test_the_three_kinds_of_step_get_the_same_numbers(coupling):
    table = mg.games.random(4, (2, 2))
    plain, *others = (
        call(as_simulator(table, kind), 30, 4, coupling)
        for kind in ("plain", "vectorized", "compiled")
    )
    assert len(np.unique(plain.successors)) > 1
    assert all(np.array_equal(other.successors, plain.successors) for other in others)


def faulty(kind, fault):
    """A simulator that has one fault at step 1, state 2, actions (1, 0)."""

    def step(t, state, actions, rng):
        if t == 1 and state == 2 and actions[0] == 1 and actions[1] == 0:
            if fault == 0:
                raise ValueError("out of stock")
            state = 3 if fault == 1 else -2 if fault == 2 else state
            return state, (
                1.5 if fault == 3 else np.nan if fault == 4 else 0.5,
                0.25 if fault == 5 else 0.5,
            )
        return state, (0.25, 0.75)

    def vectorized(t, states, actions, rng):
        successors, rewards = zip(
            *(step(t, s, a, rng) for s, a in zip(states, actions, strict=True)), strict=True
        )
        return np.array(successors), np.array(rewards)

    options = {
        "states": 3,
        "actions": (2, 2),
        "horizon": 3,
        "reward_range": (0, 1),
        "zero_sum": True,
    }
    if kind == "vectorized":
        return mg.Simulator.vectorized(vectorized, **options)
    return mg.Simulator(numba.njit(step) if kind == "compiled" else step, **options)


@pytest.mark.parametrize("kind", ["plain", "vectorized", "compiled"])
@pytest.mark.parametrize(
    ("fault", "message"),
    list(
        enumerate(
            [
                "raised ValueError: out of stock",
                "unknown state 3",
                "unknown state -2",
                "outside its reward_range",
                "nan.*outside its reward_range",
                "broke zero_sum",
            ]
        )
    ),
)
def test_a_fault_is_named_with_its_place(kind, fault, message):
    game = faulty(kind, fault)
    place = r"At step 1, state 2, actions \(1, 0\), the simulator .*"
    for method in (mg.QFTRL(), None):
        with pytest.raises(mg.SimulatorError, match=place + message):
            mg.learn(game, 3000, method=method, seed=0)


@pytest.mark.parametrize("wrap", [lambda step: step, numba.njit])
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda t, s, a, rng: (0, (0.0, 0.0, 0.0)), "2 rewards"),
        (lambda t, s, a, rng: (0, 0.0), "2 rewards"),
        (lambda t, s, a, rng: (-1, (0.0, 0.0)), "unknown state -1.*None ends the play"),
        (lambda t, s, a, rng: (0.5, (0.0, 0.0)), "unknown state 0.5|an int or None"),
        (lambda t, s, a, rng: (None, (0.5, 0.5)), "ended the play early"),
    ],
)
def test_a_result_of_the_wrong_form_is_refused(wrap, step, message):
    game = mg.Simulator(
        wrap(step), states=1, actions=(2, 2), horizon=2, reward_range=(0, 1), zero_sum=True
    )
    with pytest.raises(mg.SimulatorError, match=message):
        mg.learn(game, 100)


def test_a_compiled_step_may_treat_its_actions_as_an_array():
    step = numba.njit(lambda t, s, actions, rng: (None, 1.0 * (actions == 1)))
    game = mg.Simulator(step, states=1, actions=(2, 2), horizon=2, reward_range=(0, 1))
    assert mg.learn(game, 100).policy.joint(0, 0)[1, 1] == 1
