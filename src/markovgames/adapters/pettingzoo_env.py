"""The `ParallelEnv` that `to_pettingzoo` returns."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

from markovgames.errors import GameError, SimulatorError
from markovgames.model import limits
from markovgames.model.game import Game, as_floats
from markovgames.model.outcomes import too_many_states
from markovgames.model.rewards import rewards_by_player
from markovgames.model.space import Space
from markovgames.model.types import Label
from markovgames.sampling.guard import raised

T = TypeVar("T")

ByAgent: TypeAlias = dict[Label, T]
"""One value for each agent, by the agent's name."""

Observation: TypeAlias = dict[str, np.ndarray]
"""What one agent sees: "observation" is `[step, state's number]`, and "action_mask" is `(Ai,)`."""

Info: TypeAlias = dict[str, Any]

NEGLIGIBLE_WEIGHT = 1e-3
"""By default, play with no horizon is cut when this much weight is left. Chosen by judgement."""


class GameEnv(ParallelEnv):
    """A game as a PettingZoo `ParallelEnv`. `to_pettingzoo` makes one.

    Each agent observes `{"observation": [step, state's number], "action_mask": ...}`. In a
    stationary game with no horizon, the observed step is always 0. States that are discovered by
    playing are numbered in the order in which this environment meets them.

    An action is a position among the player's actions. Each agent's `info` has the step `t`, the
    label of the `state` and, after a move, whether the agent sent an `illegal_action`.

    Attributes:
        game: The game that is played.
        strict: Whether an illegal action is refused, or counts as the first legal action.
        max_cycles: The number of steps after which a game with no horizon is truncated.
        possible_agents: The players' labels, or "player_0", "player_1" and so on if they have none.
        agents: All the agents during an episode, and none outside one.
        action_spaces, observation_spaces: Each agent's Gymnasium spaces.
        state_space: The Gymnasium space of what `state` returns.
        np_random: The generator from which start states and moves are drawn.
        metadata, render_mode: The settings that PettingZoo asks of every environment.
    """

    render_mode = None

    def __init__(self, game: Game, max_cycles: int | None, strict: bool) -> None:
        self.game = game
        self.strict = strict
        self.metadata = {"name": "markovgames", "render_modes": [], "is_parallelizable": True}
        cycles = (
            game.duration.truncation_horizon(NEGLIGIBLE_WEIGHT)
            if max_cycles is None
            else max_cycles
        )
        self.max_cycles = limits.whole_number(cycles, "`max_cycles`", limits.MAX_SAMPLES)
        self._last_seen = game.duration.horizon_or(0 if game.stationary else self.max_cycles)
        self.possible_agents = [f"player_{p}" if game.players.numbered else p for p in game.players]
        self.agents: list[Label] = []
        self.np_random = np.random.default_rng()
        self._found: list[Space] = []
        self._numbers: dict[Hashable, int] = {}
        self._t = 0
        self._state = int(game.starts[0])
        self._max_states = (
            getattr(game, "max_states", 0) if game.discovers_states else len(game.states)
        )
        sizes = dict(zip(self.possible_agents, game.space.shape, strict=True))
        self.action_spaces = {agent: spaces.Discrete(n) for agent, n in sizes.items()}
        self.state_space = spaces.MultiDiscrete([self._last_seen + 1, self._max_states])
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.MultiDiscrete(self.state_space.nvec),
                action_mask=spaces.MultiBinary(n),
            )
            for agent, n in sizes.items()
        }

    def observation_space(self, agent: Hashable) -> spaces.Dict:
        """Look up the space of an agent's observations.

        Args:
            agent: One of `possible_agents`.

        Returns:
            A space with the keys "observation" and "action_mask".
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> spaces.Discrete:
        """Look up the space of an agent's actions.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The positions of the player's actions, legal or not.
        """
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent[Observation], ByAgent[Info]]:
        """Begin an episode, in a state that is drawn from the game's start distribution.

        Args:
            seed: If given, it seeds `np_random` anew.
            options: PettingZoo requires this argument. It is ignored.

        Returns:
            The observations and the infos, each by agent.
        """
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self._t = 0
        self.agents = list(self.possible_agents)
        self._state = int(self.np_random.choice(self.game.starts, p=self.game.start_weights))
        return self._observations(0, self._state), self._infos()

    def step(
        self, actions: Mapping[Label, int | np.integer]
    ) -> tuple[ByAgent[Observation], ByAgent[float], ByAgent[bool], ByAgent[bool], ByAgent[Info]]:
        """Play one move.

        Args:
            actions: For each agent, a position among its actions.

        Returns:
            The observations, the undiscounted rewards, the terminations, the truncations and the
            infos, each by agent. All agents terminate when play ends or the horizon is reached.

        Raises:
            GameError: If no episode is in play, or if an action is missing or out of range. With
                `strict`, also if an action is illegal.
            SimulatorError: If the game's step function fails.
        """
        if not self.agents:
            raise GameError("No episode is in play: call `reset` first.")
        agents = self.possible_agents
        played = [self._playable(i, actions) for i in range(len(agents))]
        successor, rewards = self._move(self.game.space.action_labels(played))
        self._t += 1
        self._state = self._state if successor is None else successor
        # The step is in the observation, so the horizon is a true end and not a truncation.
        terminated = successor is None or self.game.duration.is_last(self._t - 1)
        truncated = not terminated and self.game.duration.is_endless and self._t >= self.max_cycles
        self.agents = [] if terminated or truncated else self.agents
        infos = self._infos()
        for agent, position in zip(agents, played, strict=True):
            infos[agent]["illegal_action"] = bool(position != actions[agent])
        return (
            self._observations(self._t, self._state),
            dict(zip(agents, rewards, strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            infos,
        )

    def state(self) -> np.ndarray:
        """Return the array `[step, state's number]`, which every agent observes."""
        return np.array([self._seen(self._t), self._state], np.int64)

    def render(self) -> str:
        """Return the current step and state as a line of text."""
        return f"step {self._t}, state {self._label(self._state)!r}"

    def observe(self, t: int, state: Hashable) -> ByAgent[Observation]:
        """Make the observations for any step and state. `decode` is the reverse.

        Args:
            t: The step, counted from 0.
            state: The label of a state.

        Returns:
            What each agent would observe there.

        Raises:
            GameError: If the game has no such state.
        """
        return self._observations(t, self._number(state))

    def decode(self, observation: Observation | np.ndarray) -> tuple[int, Label]:
        """Find the step and the state that an observation stands for.

        Args:
            observation: One agent's observation, or just its array `[step, state's number]`.

        Returns:
            The step, and the label of the state.
        """
        t, number = observation["observation"] if isinstance(observation, Mapping) else observation
        return int(t), self._label(int(number))

    def policy(
        self, act: Callable[[Label, Observation], ArrayLike]
    ) -> Callable[[int, Label], list[np.ndarray]]:
        """Turn trained agents into a policy for `evaluate`, `certify` and `simulate`.

        Args:
            act: `act(agent, observation)` returns the position of an action, or `(Ai,)`
                probabilities. Unless the environment is `strict`, the probability of an illegal
                action goes to the first legal one.

        Returns:
            A function of the step and the state, which returns each player's `(Ai,)` probabilities.
            It raises a `GameError` if `act` returns anything else.

        Example:
            >>> game = mg.games.intrusion(horizon=5)
            >>> policy = mg.to_pettingzoo(game).policy(lambda agent, observation: 0)
            >>> policy(0, "healthy")
            [array([1., 0.]), array([1., 0.])]
        """

        def play(t: int, state: Hashable) -> list[np.ndarray]:
            seen = self.observe(t, state)
            return [self._probabilities(act(a, seen[a]), seen[a]["action_mask"]) for a in seen]

        return play

    def _probabilities(self, answer: ArrayLike, mask: np.ndarray) -> np.ndarray:
        probabilities = np.array(as_floats(answer, "An agent's answer"))
        if not probabilities.ndim and probabilities in range(len(mask)):
            probabilities = (np.arange(len(mask)) == probabilities).astype(float)
        if probabilities.shape != mask.shape:
            raise GameError(f"{answer!r} is not one of {len(mask)} actions, nor a chance for each.")
        if self.strict:
            return probabilities
        probabilities[mask.argmax()] += probabilities[mask == 0].sum()
        return probabilities * mask

    def _playable(self, player: int, actions: Mapping[Label, int | np.integer]) -> int:
        agent = self.possible_agents[player]
        legal = self._legal(self._state, player)
        if not self.action_spaces[agent].contains(action := actions.get(agent)):
            last = self.game.space.shape[player] - 1
            raise GameError(f"Agent {agent!r} needs an action from 0 to {last}, not {action!r}.")
        if action in legal:
            return int(actions[agent])
        if self.strict:
            raise GameError(f"Agent {agent!r} may not play {action} at {self.render()}.")
        return int(legal[0])

    def _move(self, joint: tuple[Any, ...]) -> tuple[int | None, list[float]]:
        t = self._t
        state = self._label(self._state)
        try:
            successor, paid = self.game.step(t, state, joint, self.np_random)
            rewards = rewards_by_player(paid, self.game.players)
            return None if successor is None else self._number(successor), rewards
        except (Exception, SystemExit) as error:
            where = f"{self.render()}, actions {joint!r}"
            raise SimulatorError(f"At {where}, the simulator {raised(error)}") from error

    def _number(self, state: Hashable) -> int:
        game = self.game
        if not game.discovers_states or state in game.states:
            return game.states.index(state)
        if state not in self._numbers:
            if (number := len(game.states) + len(self._found)) >= self._max_states:
                raise too_many_states(self._max_states, state)
            # A space for each state, since extending one space takes time in its size.
            legal = getattr(game, "legal", None)
            self._found.append(Space.of([state], game.actions, game.players, legal))
            self._numbers[state] = number
        return self._numbers[state]

    def _space_and_position(self, number: int) -> tuple[Space, int]:
        listed = len(self.game.states)
        return (self.game.space, number) if number < listed else (self._found[number - listed], 0)

    def _label(self, number: int) -> Label:
        space, position = self._space_and_position(number)
        return space.states[position]

    def _legal(self, number: int, player: int) -> np.ndarray:
        space, position = self._space_and_position(number)
        return space.legal(position, player)

    def _seen(self, t: int) -> int:
        return min(t, self._last_seen)

    def _observations(self, t: int, number: int) -> ByAgent[Observation]:
        observations: ByAgent[Observation] = {}
        for player, agent in enumerate(self.possible_agents):
            mask = np.zeros(self.game.space.shape[player], np.int8)
            mask[self._legal(number, player)] = 1
            seen = np.array([self._seen(t), number], np.int64)
            observations[agent] = {"observation": seen, "action_mask": mask}
        return observations

    def _infos(self) -> ByAgent[Info]:
        state = self._label(self._state)
        return {agent: {"t": self._t, "state": state} for agent in self.possible_agents}
