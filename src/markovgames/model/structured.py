"""Simulators that can also say exactly what a policy earns, with no table of joint actions."""

import abc

import numpy as np

from markovgames.model.simulator import Simulator


class StructuredGame(Simulator, abc.ABC):
    """A stationary game in which all m players have the same A actions, legal everywhere."""

    @abc.abstractmethod
    def action_values(self, shares: np.ndarray, onward: np.ndarray) -> np.ndarray:
        """The mean of reward plus `onward[next state]` for each own action.

        Args:
            shares: (C, S, m, A), C ways for the players to mix independently.
            onward: (S, m), the discounted value of each next state.

        Returns:
            (C, S, m, A), with the other players following the same one of the C ways.
        """
