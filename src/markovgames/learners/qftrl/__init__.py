"""Q-FTRL (Li, Chi, Wei and Chen 2022). Equation numbers are the paper's."""

from markovgames.learners.qftrl.method import QFTRL

__all__ = ["QFTRL"]
