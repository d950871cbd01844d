"""Learn, solve and check equilibria of Markov (stochastic) games."""

from markovgames.errors import BudgetError, GameError, SimulatorError, TooLargeError
from markovgames.model.game import END, Game
from markovgames.model.policy import Policy
from markovgames.model.results import Certificate, Report, Solution
from markovgames.model.simulator import Simulator
from markovgames.model.tabular import TabularGame
