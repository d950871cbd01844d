# The public names. Type checkers read this file, and so does `__init__.py` when it is imported.
# `name as name` is how a stub says that it exports a name.

from . import games as games
from . import plots as plots
from . import theory as theory
from .adapters.openspiel import from_openspiel as from_openspiel
from .adapters.openspiel import openspiel_bot as openspiel_bot
from .adapters.openspiel import openspiel_simulator as openspiel_simulator
from .adapters.pettingzoo_in import from_pettingzoo as from_pettingzoo
from .adapters.pettingzoo_out import to_pettingzoo as to_pettingzoo
from .comparison.compare import compare as compare
from .errors import BudgetError as BudgetError
from .errors import GameError as GameError
from .errors import NotConvergedError as NotConvergedError
from .errors import SimulatorError as SimulatorError
from .errors import TooLargeError as TooLargeError
from .errors import UnsuitedError as UnsuitedError
from .estimation.estimated_game import EstimatedGame as EstimatedGame
from .execution.progress import Progress as Progress
from .io.loading import load as load
from .io.loading import save as save
from .io.loading import to_frame as to_frame
from .io.logs.read_log import from_log as from_log
from .learners.adaptive import Adaptive as Adaptive
from .learners.auto.method import Auto as Auto
from .learners.custom import BlackBox as BlackBox
from .learners.custom import Learner as Learner
from .learners.nash_vi.method import NashVI as NashVI
from .learners.plugin import PlugIn as PlugIn
from .learners.qftrl import QFTRL as QFTRL
from .learners.v_learning import VLearning as VLearning
from .model.ending import END as END
from .model.game import Game as Game
from .model.shocks import Logit as Logit
from .model.shocks import Probit as Probit
from .model.simulator import Simulator as Simulator
from .model.tabular import TabularGame as TabularGame
from .policies.policy import Policy as Policy
from .results.certificate import Certificate as Certificate
from .results.estimated_gap import EstimatedGap as EstimatedGap
from .results.report import Report as Report
from .results.response import Response as Response
from .results.solution import Solution as Solution
from .verbs.certify import certify as certify
from .verbs.check import check as check
from .verbs.equilibria import equilibria as equilibria
from .verbs.evaluate import evaluate as evaluate
from .verbs.learn import learn as learn
from .verbs.long_run import long_run as long_run
from .verbs.simulate import simulate as simulate
from .verbs.solve import solve as solve

__version__: str
