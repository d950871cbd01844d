"""Learn, solve and check equilibria of Markov (stochastic) games.

With only a simulator, `learn`. With a known model, `solve`. To score a policy, `evaluate` (exact)
or `certify` (from samples).
"""

from importlib import import_module
from typing import Any

# Names load on first use, so that a program pays only for the parts that it calls.
_HOMES = {
    "errors": "BudgetError GameError SimulatorError TooLargeError UnsuitedError",
    "model.ending": "END",
    "model.game": "Game",
    "model.tabular": "TabularGame",
    "model.simulator": "Simulator",
    "policies.policy": "Policy",
    "results.certificate": "Certificate",
    "results.report": "Report",
    "results.response": "Response",
    "results.solution": "Solution",
    "execution.progress": "Progress",
    "learners.adaptive": "Adaptive",
    "learners.auto.method": "Auto",
    "learners.plugin": "PlugIn",
    "learners.qftrl": "QFTRL",
    "learners.nash_vi.method": "NashVI",
    "learners.v_learning": "VLearning",
    "verbs.check": "check",
    "comparison.compare": "compare",
    "learners.custom": "Learner",
    "verbs.simulate": "simulate",
    "io.loading": "load save to_frame",
    "adapters.pettingzoo_in": "from_pettingzoo",
    "adapters.pettingzoo_out": "to_pettingzoo",
    "verbs.certify": "certify",
    "verbs.evaluate": "evaluate",
    "verbs.learn": "learn",
    "verbs.solve": "solve",
    "adapters.openspiel": "from_openspiel openspiel_bot openspiel_simulator",
}
_MODULES = ("games", "plots", "theory")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted([*_HOME_OF, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
