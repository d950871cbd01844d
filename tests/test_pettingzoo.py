"""PettingZoo environments in, and our games out."""

import copy
import pickle
import random
from typing import NamedTuple

import cloudpickle
import numba
import numpy as np
import pytest
from test_check import LISTED, fair, fair_at_once
from test_found_states import OUTLINE, outcomes, simulator

import markovgames as mg

pytest.importorskip("pettingzoo")
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils.conversions import parallel_to_aec
from pettingzoo.utils.wrappers import BaseParallelWrapper

GAMES = {
    **mg.games.REGISTRY,
    "endless": lambda: mg.games.big_match(discount=0.5),
    "timed": lambda: mg.Simulator(fair, **LISTED | {"horizon": None, "discount": 0.5}),
    "found": lambda: simulator(rare=0.3),
    "masked": lambda: mg.TabularGame.from_outcomes(outcomes, **OUTLINE),
    "compiled": lambda step=numba.njit(fair): mg.Simulator(step, **LISTED),  # noqa: B008
    "vectorised": lambda: mg.Simulator.vectorized(fair_at_once, **LISTED),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", GAMES)
def test_every_game_passes_pettingzoos_own_tests(name):
    game = GAMES[name]()
    parallel_api_test(mg.to_pettingzoo(game), num_cycles=50)
    parallel_seed_test(lambda: mg.to_pettingzoo(game))
    env = mg.to_pettingzoo(game, max_cycles=5)
    env.reset(seed=0)
    while env.agents:
        seen, _, ended, cut, infos = env.step({a: env.action_space(a).sample() for a in env.agents})
        for agent, observation in seen.items():
            assert env.observation_space(agent).contains(observation)
            t = infos[agent]["t"] if game.horizon or not game.stationary else 0
            assert env.decode(observation) == (t, infos[agent]["state"])
    assert all(ended.values()) != all(cut.values())
    assert game.horizon is None or all(ended.values())


def test_evaluate_scores_agents_as_the_environment_pays_them():
    game = mg.TabularGame.from_outcomes(lambda *move: outcomes(*move, rare=0.3), **OUTLINE)
    env, returns = mg.to_pettingzoo(game), np.zeros(1500)

    def act(agent, observation):  # The first player digs, also where it may not.
        return 2 if agent == "player_0" else observation["observation"][0] % 2

    for episode in range(len(returns)):
        seen, _ = env.reset(seed=episode)
        while env.agents:
            seen, paid, *_ = env.step({agent: act(agent, seen[agent]) for agent in env.agents})
            returns[episode] += paid["player_0"]
    assert mg.evaluate(game, env.policy(act)).values[0, 0] == pytest.approx(returns.mean(), abs=0.1)


def test_bad_actions_are_marked_or_refused():
    lenient, strict = (mg.to_pettingzoo(simulator(), strict=strict) for strict in (False, True))
    with pytest.raises(mg.GameError, match="reset"):
        strict.step({})
    lenient.reset(), strict.reset()
    assert lenient.step({"player_0": 2, "player_1": 0})[4]["player_0"]["illegal_action"]
    with pytest.raises(mg.GameError, match="may not play 2"):
        strict.step({"player_0": 2, "player_1": 0})
    with pytest.raises(mg.GameError, match="'player_1' needs an action"):
        lenient.step({"player_0": 0})


class Fuel(NamedTuple):
    red: int
    blue: int


class Race(ParallelEnv, EzPickle):
    """Action 1 burns a unit and may pay 1; 2 burns two and pays 1.5. Empty cars leave."""

    def __init__(self, luck="np_random", masks="observation", max_cycles=100):
        EzPickle.__init__(self, luck, masks, max_cycles)
        self.luck, self.masks, self.max_cycles = luck, masks, max_cycles
        self.possible_agents, self.metadata, self.render_mode = ["red", "blue"], {}, None
        self.prize, self.legacy, self.python = 1.5, np.random.RandomState(), random.Random()

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.np_random = np.random.default_rng(seed)
        self.agents, self.clock = ["red", "blue"], 0
        self.fuel = {"red": 3, "blue": 1 + int(self.np_random.random() < 0.25)}
        return self.seen()

    def seen(self):
        masks = {a: {"action_mask": np.arange(3) <= self.fuel[a]} for a in self.agents}
        blank = {a: {} for a in self.agents}
        return (masks, blank) if self.masks == "observation" else (blank, masks)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        sources = {"random": random, "numpy": np.random, "fresh": np.random.default_rng()}
        luck, paid = (sources | vars(self))[self.luck], {}
        for agent, action in actions.items():
            assert action <= self.fuel[agent]
            self.fuel[agent] -= action
            paid[agent] = [0, luck.random() < 0.5, self.prize][action]
        self.clock += 1
        observations, infos = self.seen()
        ended = {agent: not self.fuel[agent] for agent in self.agents}
        cut = dict.fromkeys(self.agents, self.clock >= self.max_cycles)
        self.agents = [agent for agent in self.agents if not (ended[agent] or cut[agent])]
        return observations, paid, ended, cut, infos


def get_state(env):
    return Fuel(**env.unwrapped.fuel)


def set_state(env, state):
    env.unwrapped.fuel = state._asdict()


def wrapped(env, get=get_state, put=set_state):
    return mg.from_pettingzoo(env, get, put, horizon=4, reward_range=(0, 2))


@pytest.mark.parametrize(
    "make",
    [
        Race,
        lambda: Race(masks="info", luck="legacy"),
        lambda: Race(max_cycles=1, luck="python"),
        lambda: Race(max_cycles=3, luck="random"),
        lambda: BaseParallelWrapper(Race(luck="numpy", max_cycles=2)),
    ],
)
def test_an_environment_is_learnt_with_its_masks_and_leavers(make):
    game = wrapped(make())
    assert mg.check(game, 600).ok
    starts = dict(zip(game.states, game.start_weights, strict=True))
    assert starts == pytest.approx({Fuel(3, 1): 0.75, Fuel(3, 2): 0.25}, abs=0.05)
    solution = mg.learn(game, 5000, seed=0, workers=1)
    assert solution.value(0, Fuel(3, 1)) == pytest.approx([2, 0.5], abs=0.2)
    assert solution.value(0, Fuel(3, 2)) == pytest.approx([2, 1.5], abs=0.2)


def test_a_state_found_in_another_process_brings_its_masks():
    here = wrapped(Race)
    there = cloudpickle.loads(cloudpickle.dumps(here))
    state, _ = there.step(0, Fuel(3, 1), (2, 1), np.random.default_rng(0))
    here.function.__self__.record.states.clear()  # As in a game too large for the trial to cover.
    assert state == Fuel(1, 0)
    assert here.legal(pickle.loads(pickle.dumps(state))) == [(0, 1), (0,)]


def test_a_copy_that_loses_a_setting_is_never_sent_to_workers():
    env = Race()
    env.prize = 2
    game = wrapped(env)
    assert game.step(0, Fuel(3, 1), (2, 0), np.random.default_rng(0))[1] == [2, 0]
    with pytest.raises(mg.GameError, match="function that makes"):
        cloudpickle.dumps(game)


def continuous():
    env = Race()
    env.action_space = lambda agent: Box(0, 1)
    return env


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((Race, None, None), "no standard way"),
        ((Race, get_state, lambda env, state: None), "does not restore"),
        ((Race, lambda env: env.fuel["red"], set_state), "masks and `env.agents`"),
        ((Race, lambda env: env.fuel, set_state), "not hashable"),
        ((Race, copy.deepcopy, set_state), "returned a Race"),
        ((Race, get_state, lambda env, state: 1 / 0), "ZeroDivisionError"),
        ((Race("fresh"), get_state, set_state), "draws from a generator"),
        ((parallel_to_aec(Race()), get_state, set_state), "parallel_env"),
        ((continuous, get_state, set_state), "only Discrete"),
        ((3, get_state, set_state), "not int"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(mg.GameError, match=cause):
        wrapped(*arguments)
