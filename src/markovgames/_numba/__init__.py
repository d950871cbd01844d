"""All that touches Numba's options or private parts. This module has the decorators.

Elsewhere, import only `numba` itself and `numba.extending`, which are public.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])

NO_ALLOCATION = {"_nrt": False}
"""A private option. Without Numba's memory manager, arrays cost no reference counting."""

_NO_POINTER_ENTRY = {"no_cfunc_wrapper": True}
"""A private option. No kernel is called through a pointer, and that entry costs compile time."""

_NOT_INHERITED = {"_nrt": True, "fastmath": False, "forceinline": False}
"""Left unset, each would come from whichever caller is compiled first, and stay in the cache. The
last digits of a seeded result would then depend on what the machine had run before."""


def _cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    try:
        return compiler(cache=True, error_model="numpy", **options)(function)
    except RuntimeError:  # No writable folder: compile anew in each process.
        return compiler(error_model="numpy", **options)(function)


def _decorator(**own_options: Any) -> Callable[[F], F]:
    options = _NOT_INHERITED | own_options

    def decorate(function: F) -> F:
        return _cached(numba.njit, function, nogil=True, **_NO_POINTER_ENTRY, **options)

    return decorate


kernel = _decorator()
"""Compile a function that may allocate. It releases the GIL, so it runs on a thread pool."""

kernel_noalloc = _decorator(**NO_ALLOCATION)
"""Compile a function that allocates nothing, which makes its views and calls cheaper."""

kernel_fastmath = _decorator(**NO_ALLOCATION, fastmath=True)
"""Like `kernel_noalloc`, and free to reorder sums. It must never meet NaN or infinity."""

inline = _decorator(**NO_ALLOCATION, forceinline=True, fastmath={"contract"})
"""A small helper that is always folded into its caller."""

subroutine = _decorator(**NO_ALLOCATION, no_cpython_wrapper=True)
"""Like `kernel_noalloc`, for a function that only kernels call. It compiles sooner. Never call it
from Python, which has no entry to it."""

spliced = _decorator(**NO_ALLOCATION, inline="always")
"""A function with one caller, of which it becomes a part. Each compiled function has a copy of all
that it calls, so this saves compiling a large callee once more."""


def callback(function: Callable[..., Any], signature: str) -> Any:
    """Compile a function for C code to call."""
    return _cached(lambda **options: numba.cfunc(signature, **options), function)


def only_for_compiled_callers(function: Callable[..., Any]) -> Any:
    """Compile a closure, which cannot be cached, with no entry for Python to call it by."""
    return numba.njit(no_cpython_wrapper=True, error_model="numpy", **_NO_POINTER_ENTRY)(function)


def in_python(compiled: F) -> F:
    """The plain function behind a kernel."""
    return compiled.py_func  # type: ignore[attr-defined]
