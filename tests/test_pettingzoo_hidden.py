"""What an environment keeps outside its state: clocks, generators and rare starts."""

import random
import sys
from collections import Counter, defaultdict
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import markovgames as mg

pytest.importorskip("pettingzoo")
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper


class Shop(ParallelEnv):
    """Red earns 0.9 a move, or 0.92 with action 1. The weather is a coin that does not matter."""

    possible_agents = ("red", "blue")

    def __init__(self, pay=None, starts=1):
        self.pay = pay or (lambda env, red: {"red": red, "blue": 0.0})
        self.starts = starts
        self.counts = Counter()

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.counts["resets"] += 1
        self.world = SimpleNamespace(clock=0, dice=[np.random.default_rng(seed)])
        self.weather = int(self.world.dice[0].integers(self.starts))
        self.agents = list(self.possible_agents)
        return self.blank(), self.blank()

    def blank(self):
        return {agent: {} for agent in self.possible_agents}

    def step(self, actions):
        self.counts["steps"] += 1
        self.world.clock += 1
        self.weather = int(self.world.dice[0].random() < 0.5)
        rewards = self.pay(self, 0.9 + 0.02 * actions["red"])
        never = dict.fromkeys(actions, False)
        return self.blank(), rewards, never, never, self.blank()


class TimeLimit(BaseParallelWrapper):
    """Pays 0 on its last move. With `idle`, only unbroken runs of the actions (0, 0) count."""

    def __init__(self, limit, terminates=False, idle=False, env=None):
        super().__init__(env or Shop())
        self.limit = limit
        self.terminates = terminates
        self.idle = idle

    def reset(self, seed=None, options=None):
        self.ticks = []
        return self.env.reset(seed=seed)

    def step(self, actions):
        seen, rewards, ended, cut, infos = self.env.step(actions)
        self.ticks = [] if self.idle and any(actions.values()) else [*self.ticks, 1]
        if len(self.ticks) < self.limit:
            return seen, rewards, ended, cut, infos
        self.env.agents = []
        over = dict.fromkeys(actions, True)
        flags = (over, cut) if self.terminates else (ended, over)
        return seen, dict.fromkeys(actions, 0.0), *flags, infos


def wrapped(env, **options):
    return mg.from_pettingzoo(
        env,
        lambda env: env.unwrapped.weather,
        lambda env, state: setattr(env.unwrapped, "weather", state),
        reward_range=(0, 1),
        **options or {"horizon": 3},
    )


def calls(game, count, t=0):
    return [game.step(t, 0, (0, 0), np.random.default_rng(seed)) for seed in range(count)]


def test_a_certificate_holds_when_the_truncating_move_pays_nothing():
    game = wrapped(TimeLimit(400))
    certificate = mg.certify(game, lambda t, state: (0, 0), 20_000, seed=0, workers=1)
    assert certificate.lower <= 0.06 <= certificate.upper
    assert mg.learn(game, 5000, seed=0, workers=1).values[0, 0] == pytest.approx(2.76, abs=1e-9)


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: TimeLimit(2), {"horizon": 3}),
        (lambda: TimeLimit(7), {"discount": 0.9}),
        (lambda: TimeLimit(4), {"horizon": 3}),
        (lambda: TimeLimit(550), {"horizon": 3}),
        (lambda: TimeLimit(4, terminates=True), {"horizon": 3}),
        (lambda: TimeLimit(550, terminates=True), {"discount": 0.5}),
        (lambda: TimeLimit(30, idle=True), {"horizon": 3}),
        (lambda: Shop(lambda env, red: {"red": red * (env.world.clock < 9)}), {"horizon": 3}),
        (lambda: Shop(lambda env, red: {"red": ([red] * 9)[env.world.clock]}), {"horizon": 3}),
    ],
)
def test_no_call_depends_on_the_calls_before_it(make, length):
    game = wrapped(make, **length)
    coins = [int(np.random.default_rng(seed).random() < 0.5) for seed in range(600)]
    expected = [(coin, [0.9, 0.0]) for coin in coins]
    assert calls(game, 600) == expected
    assert calls(cloudpickle.loads(cloudpickle.dumps(game)), 600) == expected


def test_a_call_costs_one_move_and_seldom_a_reset():
    shop = Shop()
    game = wrapped(TimeLimit(100, env=shop))
    shop.counts.clear()
    calls(game, 1000)
    assert shop.counts["steps"] <= 1010
    assert shop.counts["resets"] <= 20


@pytest.mark.parametrize("terminates", [False, True])
@pytest.mark.parametrize("limit", [3, 350])
def test_a_limit_at_the_horizon_pays_as_in_the_environment(limit, terminates):
    game = wrapped(TimeLimit(limit, terminates), horizon=limit)
    assert not game.stationary
    assert [calls(game, 1, t)[0][1][0] for t in (limit - 1, limit - 2, 0)] == [0, 0.9, 0.9]


def test_the_last_step_is_learnt_and_certified():
    game = wrapped(TimeLimit(4), horizon=4)
    assert mg.learn(game, 2000, seed=0, workers=1).values[0, 0] == pytest.approx(2.76)
    certificate = mg.certify(game, lambda t, state: (0, 0), 5000, seed=0, workers=1)
    assert certificate.lower <= 0.06 <= certificate.upper


def test_a_plain_limit_at_the_horizon_keeps_the_game_stationary():
    free = Shop(lambda env, red: {"red": 0.0, "blue": 0.0})
    assert wrapped(TimeLimit(3, env=free)).stationary


def pays_for_the_move_before(env, red):
    before = getattr(env.world, "before", 0.0)
    env.world.before = red
    return {"red": before}


@pytest.mark.parametrize(
    ("env", "length", "cause"),
    [
        (TimeLimit(5, terminates=True), {"horizon": 9}, "give horizon=5"),
        (TimeLimit(400, terminates=True), {"discount": 0.99}, "give horizon=400"),
        (Shop(lambda env, red: {"red": env.world.clock % 2}), {"horizon": 9}, "a clock"),
        (Shop(lambda env, red: {"red": env.world.clock > 350}), {"horizon": 400}, "move 351"),
        (Shop(pays_for_the_move_before), {"horizon": 2}, "part of the state"),
        (Shop(lambda env, red: {"Red": red, "blue": 0}), {"horizon": 3}, "leave out 'red'"),
        (Shop(lambda env, red: sys.exit()), {"horizon": 3}, "SystemExit"),
        (Shop(starts=10**9), {"horizon": 3}, "too many starts"),
    ],
)
def test_what_cannot_be_right_is_refused(env, length, cause):
    with pytest.raises(mg.GameError, match=cause):
        wrapped(env, **length)


def rare_prize(worth):
    """A prize too rare for the trial moves to meet, which is worth `worth(clock)`."""

    def pay(env, red):
        wins = 0.5 < env.world.dice[0].random() < 0.501
        return {"red": red, "blue": worth(env.world.clock) * wins}

    return Shop(pay)


def test_a_rare_move_that_reads_the_clock_is_caught_in_the_run():
    game = wrapped(rare_prize(lambda clock: 1 / clock))
    with pytest.raises(mg.GameError, match="a clock that the rules read"):
        calls(game, 3000)


def test_a_rare_move_that_reads_only_a_late_clock_is_put_right():
    game = wrapped(rare_prize(lambda clock: 1 if clock <= 3 else 0.5))
    assert {rewards[1] for _, rewards in calls(game, 3000)} == {0, 1}


def test_a_rare_draw_from_a_global_generator_is_allowed():
    shop = Shop()
    game = wrapped(shop)
    shop.pay = lambda env, red: {"red": random.random()}  # As in a state that trials never met.
    assert len({rewards[0] for _, rewards in calls(game, 20)}) == 20


def test_rewards_may_have_a_default():
    game = wrapped(Shop(lambda env, red: defaultdict(lambda: 0.25, red=red)))
    assert calls(game, 1)[0][1] == [0.9, 0.25]


def test_resets_go_on_until_the_starts_are_found():
    assert len(wrapped(Shop(starts=600)).starts) == 600
    assert len(wrapped(Shop(starts=10**9), horizon=3, resets=20).starts) == 20


def test_our_environment_reads_rewards_by_player_and_reports_an_exit():
    def played(step):
        game = mg.Simulator(
            step, states=1, actions=(1, 1), players=["a", "b"], reward_range=(0, 1), horizon=1
        )
        env = mg.to_pettingzoo(game)
        env.reset()
        return env.step({"a": 0, "b": 0})[1]

    assert played(lambda *move: (0, {"b": 0.25, "a": 0.5})) == {"a": 0.5, "b": 0.25}
    with pytest.raises(mg.SimulatorError, match=r"(?i)exit"):
        played(lambda *move: sys.exit())
