"""The `ParallelEnv` that `to_pettingzoo` returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from markovgames.errors import GameError, SimulatorError
from markovgames.model import limits
from markovgames.model.game import Game, as_floats
from markovgames.model.outcomes import too_many_states
from markovgames.model.rewards import rewards_by_player
from markovgames.model.space import Space
from markovgames.sampling.guard import raised

ByAgent = dict[Any, Any]


class GameEnv(ParallelEnv):
    """Every agent sees `{"observation": [step, state's number], "action_mask": ...}`.

    An action is a position among the player's actions. `info` has `t` and `state` by label. In a
    stationary game with no horizon the step is seen as 0. Found states are numbered in the
    order met.
    """

    render_mode = None

    def __init__(self, game: Game, max_cycles: int | None, strict: bool) -> None:
        self.game, self.strict = game, strict
        self.metadata = {"name": "markovgames", "render_modes": [], "is_parallelizable": True}
        cycles = game.duration.truncation_horizon(1e-3) if max_cycles is None else max_cycles
        self.max_cycles = limits.whole_number(cycles, "`max_cycles`", limits.MAX_SAMPLES)
        self._last_seen = game.duration.horizon_or(0 if game.stationary else self.max_cycles)
        self.possible_agents = [f"player_{p}" if game.players.numbered else p for p in game.players]
        self.agents: list[Any] = []
        self.np_random = np.random.default_rng()
        self._found: list[Space] = []
        self._numbers: dict[Any, int] = {}
        self._t, self._state = 0, int(game.starts[0])
        self._room = getattr(game, "max_states", 0) if game.discovers_states else len(game.states)
        sizes = dict(zip(self.possible_agents, game.space.shape, strict=True))
        self.action_spaces = {agent: spaces.Discrete(n) for agent, n in sizes.items()}
        self.state_space = spaces.MultiDiscrete([self._last_seen + 1, self._room])
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.MultiDiscrete(self.state_space.nvec),
                action_mask=spaces.MultiBinary(n),
            )
            for agent, n in sizes.items()
        }

    def observation_space(self, agent: Any) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self._t, self.agents = 0, list(self.possible_agents)
        self._state = int(self.np_random.choice(self.game.starts, p=self.game.start_weights))
        return self._observations(0, self._state), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise GameError("No episode is in play: call `reset` first.")
        agents = self.possible_agents
        played = [self._playable(i, actions) for i in range(len(agents))]
        following, rewards = self._move(self.game.space.action_labels(played))
        self._t += 1
        self._state = self._state if following is None else following
        # The step is in the observation, so the horizon is a true end and not a truncation.
        ended = following is None or self.game.duration.is_last(self._t - 1)
        cut = not ended and self.game.duration.is_endless and self._t >= self.max_cycles
        self.agents = [] if ended or cut else self.agents
        infos = self._infos()
        for agent, position in zip(agents, played, strict=True):
            infos[agent]["illegal_action"] = bool(position != actions[agent])
        return (
            self._observations(self._t, self._state),
            dict(zip(agents, rewards, strict=True)),
            dict.fromkeys(agents, ended),
            dict.fromkeys(agents, cut),
            infos,
        )

    def state(self) -> np.ndarray:
        return np.array([self._seen(self._t), self._state], np.int64)

    def render(self) -> str:
        return f"step {self._t}, state {self._label(self._state)!r}"

    def observe(self, t: int, state: Any) -> ByAgent:
        """What each agent sees at this step and state."""
        return self._observations(t, self._number(state))

    def decode(self, observation: Any) -> tuple[int, Any]:
        """The step and the state, by label, that one agent's observation stands for."""
        t, number = observation["observation"] if isinstance(observation, Mapping) else observation
        return int(t), self._label(int(number))

    def policy(self, act: Callable[[Any, Any], Any]) -> Callable[[int, Any], list[np.ndarray]]:
        """Trained agents as a policy for `evaluate`, `certify` and `simulate`.

        `act(agent, observation)` returns an action, or one chance for each action.
        """

        def play(t: int, state: Any) -> list[np.ndarray]:
            seen = self.observe(t, state)
            return [self._chances(act(a, seen[a]), seen[a]["action_mask"]) for a in seen]

        return play

    def _chances(self, answer: Any, mask: np.ndarray) -> np.ndarray:
        chances = np.array(as_floats(answer, "An agent's answer"))
        if not chances.ndim and chances in range(len(mask)):
            chances = (np.arange(len(mask)) == chances).astype(float)
        if chances.shape != mask.shape:
            raise GameError(f"{answer!r} is not one of {len(mask)} actions, nor a chance for each.")
        if self.strict:
            return chances
        chances[mask.argmax()] += chances[mask == 0].sum()
        return chances * mask

    def _playable(self, player: int, actions: ByAgent) -> int:
        agent, legal = self.possible_agents[player], self._legal(self._state, player)
        if not self.action_spaces[agent].contains(action := actions.get(agent)):
            last = self.game.space.shape[player] - 1
            raise GameError(f"Agent {agent!r} needs an action from 0 to {last}, not {action!r}.")
        if action in legal:
            return int(actions[agent])
        if self.strict:
            raise GameError(f"Agent {agent!r} may not play {action} at {self.render()}.")
        return int(legal[0])

    def _move(self, joint: tuple[Any, ...]) -> tuple[int | None, list[float]]:
        t, state = self._t, self._label(self._state)
        try:
            following, paid = self.game.step(t, state, joint, self.np_random)
            rewards = rewards_by_player(paid, self.game.players)
            return None if following is None else self._number(following), rewards
        except (Exception, SystemExit) as error:
            where = f"{self.render()}, actions {joint!r}"
            raise SimulatorError(f"At {where}, the simulator {raised(error)}") from error

    def _number(self, state: Any) -> int:
        game = self.game
        if not game.discovers_states or state in game.states:
            return game.states.index(state)
        if state not in self._numbers:
            if (number := len(game.states) + len(self._found)) >= self._room:
                raise too_many_states(self._room, state)
            # A space for each state, since extending one space takes time in its size.
            legal = getattr(game, "legal", None)
            self._found.append(Space.of([state], game.actions, game.players, legal))
            self._numbers[state] = number
        return self._numbers[state]

    def _home(self, number: int) -> tuple[Space, int]:
        listed = len(self.game.states)
        return (self.game.space, number) if number < listed else (self._found[number - listed], 0)

    def _label(self, number: int) -> Any:
        space, position = self._home(number)
        return space.states[position]

    def _legal(self, number: int, player: int) -> np.ndarray:
        space, position = self._home(number)
        return space.legal(position, player)

    def _seen(self, t: int) -> int:
        return min(t, self._last_seen)

    def _observations(self, t: int, number: int) -> ByAgent:
        observations = {}
        for player, agent in enumerate(self.possible_agents):
            mask = np.zeros(self.game.space.shape[player], np.int8)
            mask[self._legal(number, player)] = 1
            seen = np.array([self._seen(t), number], np.int64)
            observations[agent] = {"observation": seen, "action_mask": mask}
        return observations

    def _infos(self) -> ByAgent:
        state = self._label(self._state)
        return {agent: {"t": self._t, "state": state} for agent in self.possible_agents}
