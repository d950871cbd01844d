"""The one place that holds Numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
            function
        )
        try:
            compiled.enable_caching()
        except RuntimeError:  # No writable folder: compile anew in each process.
            return compiled
        return compiled

    return decorate


kernel = _compiler()
"""Compile a function that may allocate. Releases the GIL, so it runs on a thread pool."""

tight = _compiler(_nrt=False)
"""Compile a function that allocates nothing, so views and calls cost no reference counting."""

fast = _compiler(_nrt=False, fastmath=True)
"""Like `tight`, and free to reorder sums. It must never meet NaN or infinity."""

inline = _compiler(_nrt=False, forceinline=True, fastmath={"contract"})
"""A small helper that is always folded into its caller."""


def callback(function: Callable[..., Any], signature: str) -> Any:
    """Compile a function for C code to call."""
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except RuntimeError:
        return numba.cfunc(signature, error_model="numpy")(function)
