"""`solve` on seeded games, judged by best responses worked out in dense NumPy."""

import numpy as np
import pytest
from pytest import approx

import markovgames as mg
from markovgames.evaluation import chain_values as chain
from markovgames.solvers import newton
from markovgames.solvers.correlated_induction import induct_correlated
from markovgames.solvers.protocol import Request


def arrays(shape, states=6, steps=(), seed=0, total=None, successors=2):
    """Rewards and dense transitions. With `total`, two players' rewards add up to it."""
    rng = np.random.default_rng(seed)
    cells = (*steps, states, *shape)
    rewards, moves = rng.random((*cells, len(shape))), np.zeros((*cells, states))
    if total is not None:
        rewards[..., 1] = total - rewards[..., 0]
    np.put_along_axis(moves, rng.integers(states, size=(*cells, successors)), 1.0, axis=-1)
    return rewards, moves / moves.sum(axis=-1, keepdims=True)


def judge(game, rewards, moves, policy, informed=False, steps=None):
    """The values (S, m) at step 0, and the largest gain from any state."""
    states, players = len(game.states), len(game.players)
    values, best = np.zeros((states, players)), np.zeros((states, players))
    for t in reversed(range(steps or game.horizon)):
        paid, onward = (a[t] if a.ndim > players + 2 else a for a in (rewards, moves))
        following, deviating = (paid + game.discounts * (onward @ v) for v in (values, best))
        for s in range(states):
            joint = policy.joint(t, s)
            assert joint.min() >= 0
            values[s] = np.tensordot(joint, following[s], players)
            for i, count in enumerate(joint.shape):
                told, played = (
                    np.moveaxis(a, i, 0).reshape(count, -1) for a in (joint, deviating[s, ..., i])
                )
                worth = (told @ played.T)[:, game.space.legal(s, i)]
                best[s, i] = worth.max(axis=1).sum() if informed else worth.sum(axis=0).max()
    return values, (best - values).max()


def assert_exact(game, rewards, moves, solution, allowed=1e-9, steps=None):
    informed = solution.concept == "ce"
    values, gap = judge(game, rewards, moves, solution.policy, informed, steps)
    assert gap <= allowed
    assert approx(values, abs=allowed, rel=1e-14) == solution.values.T


@pytest.mark.parametrize("steps", [(), (5,)])
@pytest.mark.parametrize(
    ("shape", "total"), [((4,), None), ((2, 2), 0), ((1, 4), 0), ((5, 3), 1), ((11, 12), -3)]
)
def test_nash(shape, total, steps):
    rewards, moves = arrays(shape, steps=steps, total=total)
    game = mg.TabularGame(rewards, moves, horizon=5, discount=0.9)
    solution = mg.solve(game)
    assert (solution.concept, solution.exact, solution.policy.correlated) == ("nash", True, False)
    assert_exact(game, rewards, moves, solution)


@pytest.mark.parametrize("select", [None, "welfare", "worst"])
@pytest.mark.parametrize("concept", ["cce", "ce"])
@pytest.mark.parametrize(("shape", "steps"), [((3, 4), ()), ((2, 3, 3), (4,)), ((2, 1, 3, 2), ())])
def test_correlated_with_own_discounts_and_early_ends(shape, steps, concept, select):
    rewards, moves = arrays(shape, steps=steps)
    moves *= np.random.default_rng(1).uniform(0.5, 1, (*moves.shape[:-1], 1))
    game = mg.TabularGame(
        rewards, moves, horizon=4, discount=np.linspace(0.5, 1, len(shape)), may_end=True
    )
    solution = mg.solve(game, concept, select)
    assert solution.concept == concept
    assert_exact(game, rewards, moves, solution)


@pytest.mark.parametrize(("total", "concept"), [(0, "nash"), (None, "cce"), (None, "ce")])
def test_legal_actions_that_differ_by_state(total, concept):
    rewards, moves = arrays((6, 9), states=12, total=total)
    rng = np.random.default_rng(2)
    legal = [(rng.random((12, n)) < rng.random((12, 1))) | (np.arange(n) == 3) for n in (6, 9)]
    game = mg.TabularGame(rewards, moves, horizon=4, legal=legal, start=None)
    assert_exact(game, rewards, moves, mg.solve(game, concept))


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
@pytest.mark.parametrize("duration", [{"horizon": 6}, {"discount": 0.5}])
@pytest.mark.parametrize(("total", "concept"), [(0, "nash"), (None, "cce"), (None, "nash")])
def test_scale_and_shift_cost_no_accuracy(total, concept, duration, scale, shift):
    rewards, moves = arrays((4, 4), total=total)
    solution = mg.solve(mg.TabularGame(rewards * scale + shift, moves, **duration), concept)
    assert solution.concept == concept
    game = mg.TabularGame(rewards, moves, **duration)
    assert judge(game, rewards, moves, solution.policy, steps=game.horizon or 40)[1] <= 1e-8


@pytest.mark.parametrize("concept", ["nash", "ce"])
def test_tiny_differences_among_ties(concept):
    rewards, moves = arrays((6, 6), states=150, total=0)
    noise = arrays((6, 6), 150, seed=4, total=0)[0] * np.logspace(-11, -7, 150)[:, None, None, None]
    rewards = np.round(rewards) + noise
    game = mg.TabularGame(rewards, moves, horizon=8, discount=1e-9)
    rules, values = induct_correlated(game.as_model(), Request(concept, "welfare"), 8)
    truth, gap = judge(game, rewards, moves, mg.Policy(game.space, rules), concept == "ce")
    assert gap <= 1e-9
    assert values[0] == approx(truth, abs=1e-9)


@pytest.mark.parametrize("patience", [0, newton._PATIENCE])
@pytest.mark.parametrize(("shape", "total"), [((4,), None), ((3, 4), 0), ((5, 5), 2)])
def test_stationary_play(monkeypatch, shape, total, patience):
    monkeypatch.setattr(newton, "_PATIENCE", patience)
    rewards, moves = arrays(shape, total=total)
    game = mg.TabularGame(rewards, moves, discount=0.8)
    solution = mg.solve(game)
    assert len(solution.policy.rules) == 1
    assert_exact(game, rewards, moves, solution, 5e-9, steps=120)


@pytest.mark.parametrize("discount", [0.9, 0.999, 0.99999])
@pytest.mark.parametrize("share", [1e-2, 1e-8])
def test_the_stated_tolerance_holds(discount, share):
    games = [mg.games.random(80, (3, 3), discount=discount, successors=k, seed=k) for k in (1, 3)]
    for game in [*games, mg.games.soccer(discount=min(discount, 0.999))]:
        tolerance = share / (1 - discount)
        assert mg.evaluate(game, mg.solve(game, tolerance=tolerance).policy).gap <= tolerance


@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_discounted_general_sum_counts_the_tail(concept):
    rewards, moves = arrays((2, 3, 2))
    game = mg.TabularGame(rewards, moves, discount=[0.3, 0.7, 0.5])
    solution = mg.solve(game, concept, tolerance=1e-4)
    assert_exact(game, rewards, moves, solution, 1e-4, steps=80)


@pytest.mark.parametrize(
    "game",
    [
        {"states": 4000, "actions": (5, 5), "horizon": 3},
        {"states": 4000, "actions": (5, 5), "discount": 0.9},
        {"states": 500, "actions": (3, 3, 3), "horizon": 3},
    ],
)
def test_workers_never_change_the_result(game):
    game = mg.games.random(**game)
    one, three = (mg.solve(game, workers=workers) for workers in (1, 3))
    assert np.array_equal(one.step_values, three.step_values)
    assert mg.evaluate(game, three.policy).gap <= 1e-8


def test_a_long_horizon_spans_several_passes():
    game = mg.games.random(300, (5, 5), 600)
    solution = mg.solve(game)
    report = mg.evaluate(game, solution.policy)
    assert report.gap <= 1e-9
    np.testing.assert_allclose(solution.step_values, report.step_values, atol=1e-9)


@pytest.mark.parametrize("discount", [0.0, 0.9, 0.9999])
@pytest.mark.parametrize("kind", ["mixing", "ring", "line"])
def test_chain_values_match_a_dense_solve(kind, discount):
    rng, states = np.random.default_rng(5), np.arange(600)
    successors = {
        "mixing": rng.integers(600, size=(600, 3)),
        "ring": (states[:, None] + 1) % 600,
        "line": np.clip(states[:, None] + [-1, 1], 0, 599),
    }[kind].astype(np.int32)
    width, rewards, moves = successors.shape[1], 1e-7 * (states == 7), np.zeros((600, 600))
    np.add.at(moves, (states[:, None], successors), 1 / width)
    rows = np.arange(601) * width, successors.ravel(), np.full(successors.size, 1 / width)
    truth = np.linalg.solve(np.eye(600) - discount * moves, rewards)
    assert chain.chain_values(*rows, rewards, discount) == approx(truth, abs=1e-17)


@pytest.mark.parametrize(
    ("shape", "total", "discount"),
    [((2, 2), None, 1), ((2, 2, 2), None, 1), ((2, 2), 0, [0.5, 0.9])],
)
def test_a_general_sum_game_with_a_horizon_gets_a_cce_by_default(shape, total, discount):
    game = mg.TabularGame(*arrays(shape, total=total), horizon=2, discount=discount)
    assert mg.solve(game).concept == "cce"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concept": "Nash"}, "`concept` must be"),
        ({"select": "slack"}, "`select` must be"),
        ({"tolerance": 0}, "`tolerance` must be"),
        ({"tolerance": float("nan")}, "`tolerance` must be"),
        ({"tolerance": 1e-30}, "cannot be met"),
        ({"workers": 0}, "`workers` must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(mg.GameError, match=message):
        mg.solve(mg.games.big_match(discount=0.9), **options)


def test_a_simulator_is_pointed_to_learn():
    game = mg.Simulator(
        lambda *_: (0, (0, 0)), states=1, actions=(2, 2), horizon=1, reward_range=(0, 1)
    )
    with pytest.raises(mg.GameError, match="`learn`"):
        mg.solve(game)


def test_what_memory_cannot_hold_is_refused(monkeypatch):
    wide, long = mg.games.random(1, (300, 300, 2), 1), mg.games.random(2000, (2, 2), 10**6)
    monkeypatch.setenv("MARKOVGAMES_MEMORY_GB", "1")
    with pytest.raises(mg.TooLargeError, match=r"300×300×2 stage.*GB.*`learn`"):
        mg.solve(wide, "ce")
    with pytest.raises(mg.TooLargeError, match=r"1,000,000 steps.*GB.*`learn`"):
        mg.solve(long)
    cycling = mg.games.random(12, (3, 3), discount=1 - 1e-6, zero_sum=False, successors=1, seed=2)
    with pytest.raises(mg.TooLargeError, match="larger `tolerance`"):
        mg.solve(cycling, "ce", "welfare")
