"""A user's own OpenSpiel games, and the truth from walking OpenSpiel's tree."""

import itertools

import numpy as np
import pyspiel
from scipy.optimize import linprog

ROW = [[3.0, 0.0, 7.0], [5.0, 1.0, -2.0]]
COLUMN = [[2.0, 4.0, 0.5], [0.0, 1.0, 6.0]]


def own_dilemma():
    """A matrix game that takes the name of a built-in one."""
    return pyspiel.create_matrix_game("matrix_pd", "Mine", ["a", "b"], ["x", "y", "z"], ROW, COLUMN)


def repeated(stage, times):
    return pyspiel.create_repeated_game(stage, {"num_repetitions": times})


def python_game(prize=2.0, name="markov_soccer"):
    """An unregistered game, whose classes can reach another process only by value.

    Chance pays an entry fee, both players move, player 1 moves alone, and both move again. Every
    state prints alike, and `rewards()` is missing. Whole plays are zero-sum, but moves are not.
    """
    kinds = pyspiel.GameType
    kind = kinds(
        short_name=name,
        long_name="Mine",
        dynamics=kinds.Dynamics.SIMULTANEOUS,
        chance_mode=kinds.ChanceMode.EXPLICIT_STOCHASTIC,
        information=kinds.Information.PERFECT_INFORMATION,
        utility=kinds.Utility.ZERO_SUM,
        reward_model=kinds.RewardModel.TERMINAL,
        max_num_players=2,
        min_num_players=2,
        provides_information_state_string=False,
        provides_information_state_tensor=False,
        provides_observation_string=False,
        provides_observation_tensor=False,
    )
    info = pyspiel.GameInfo(2, 2, 2, -20.0, 20.0, 0.0, 3)
    ids = pyspiel.PlayerId

    class State(pyspiel.State):
        def __init__(self, game):
            super().__init__(game)
            self.turns = [ids.CHANCE, ids.SIMULTANEOUS, 1, ids.SIMULTANEOUS, ids.TERMINAL]
            self.stake = 1
            self.won = 0.0

        def current_player(self):
            return self.turns[0]

        def is_terminal(self):
            return len(self.turns) == 1

        def chance_outcomes(self):
            return [(0, 0.25), (1, 0.75)]

        def _legal_actions(self, player):
            return [0, 1]

        def _action_to_string(self, player, action):
            return "ht"[action]

        def _apply_action(self, action):
            self.won -= 0.5 * action
            self.stake += action
            self.turns.pop(0)

        def _apply_actions(self, actions):
            self.won += self.stake * self.get_game().prize * (actions[0] == actions[1])
            self.won -= actions[0]
            self.turns.pop(0)

        def returns(self):
            return [self.won, -self.won if self.is_terminal() else 0.0]

        def __str__(self):
            return "a table"

    class Game(pyspiel.Game):
        def __init__(self, prize):
            super().__init__(kind, info, {})
            self.prize = prize

        def new_initial_state(self):
            return State(self)

    return Game(prize)


def walk(state, moves, minimax=False):
    """What uniform play earns, what each best reply to it earns, and the zero-sum value.

    Returns an array (3, players). No two states are merged.
    """
    players = state.num_players()
    if state.is_terminal() or (moves == 0 and not state.is_chance_node()):
        return np.array([state.returns()] * 3)
    if state.is_chance_node():
        return sum(p * walk(state.child(a), moves, minimax) for a, p in state.chance_outcomes())
    legal = [state.legal_actions(i) or [0] for i in range(players)]
    after = [walk(child(state, joint), moves - 1, minimax) for joint in itertools.product(*legal)]
    grid = np.reshape(after, (*map(len, legal), 3, players))
    values = np.mean(after, axis=0)
    for i in range(players):
        others = tuple(k for k in range(players) if k != i)
        values[1, i] = grid[..., 1, i].mean(axis=others).max()
    if minimax:
        values[2] = matrix_value(grid[..., 2, 0])
    return values


def child(state, actions):
    state = state.clone()
    if state.is_simultaneous_node():
        state.apply_actions(actions)
    else:
        state.apply_action(actions[state.current_player()])
    return state


def matrix_value(payoffs):
    if (secured := payoffs.min(axis=1).max()) == payoffs.max(axis=0).min():
        return secured
    rows, columns = payoffs.shape
    return -linprog(
        [0] * rows + [-1],
        np.c_[-payoffs.T, np.ones(columns)],
        np.zeros(columns),
        [[1] * rows + [0]],
        [1],
        [(0, 1)] * rows + [(None, None)],
    ).fun
