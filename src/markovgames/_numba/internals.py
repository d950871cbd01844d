"""Jobs for which Numba has no public way. tests/test_numba.py fails if a new version moves one."""

from typing import Any

from numba import _helperlib
from numba.core.errors import NumbaError
from numba.core.event import Listener, install_listener, register
from numba.np.unsafe.ndarray import to_fixed_tuple

__all__ = ["Listener", "NumbaError", "install_listener", "register", "to_fixed_tuple"]

COMPILING = "numba:compile"
"""The event of compiling one function."""

HOLDING_COMPILER = "numba:compiler_lock"
"""The event of any work in the compiler, which includes loading a cached kernel."""


def is_cached_kernel(event: Any) -> bool:
    """Whether a `COMPILING` event is for one of our kernels, which will be kept on disk."""
    function = event.data["dispatcher"]
    is_ours = function.py_func.__module__.startswith("markovgames.")
    return is_ours and function.stats.cache_path is not None


def compile_for(function: Any, argument_types: tuple[Any, ...]) -> None:
    """Compile a jitted function for these types, unless its author has fixed its signatures."""
    function.get_call_template(argument_types, {})


def generator_addresses() -> dict[str, int]:
    """Where this thread's `random` and `np.random` live, as compiled code sees them."""
    return {
        "random": _helperlib.rnd_get_py_state_ptr(),
        "np.random": _helperlib.rnd_get_np_state_ptr(),
    }


def generator_position(address: int) -> Any:
    """A value that changes with every draw from that generator."""
    return _helperlib.rnd_get_state(address)


def seed_generator(address: int, seed: bytes) -> None:
    _helperlib.rnd_seed(address, seed)
