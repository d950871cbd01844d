"""Learn, solve and check equilibria of Markov (stochastic) games.

If you have only a simulator of the game, use `learn`. If you know its model, use `solve`. To score
a policy, use `evaluate`, which is exact, or `certify`, which works from samples.
"""

import lazy_loader as _lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, so that a program pays only
# for the parts that it calls.
_import_public_name, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _import_public_name(name)
