"""Numba's private parts: each test names the helper to mend if a new version has moved one."""

import ast
from pathlib import Path

import numba
import numpy as np
import pytest

import markovgames
from markovgames import _numba
from markovgames._numba import internals
from markovgames._numba.prefetch import prefetch

PACKAGE = Path(markovgames.__file__).parent


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{a.name}" for a in node.names if a.name.startswith("_"))


def test_only_one_package_uses_private_parts():
    for path in set(PACKAGE.rglob("*.py")) - set((PACKAGE / "_numba").glob("*.py")):
        ours = {name for name in imported_modules(path) if name.startswith(("numba", "llvmlite"))}
        assert ours <= {"numba", "numba.extending"}, path
        text = path.read_text(encoding="utf-8")
        assert not any(word in text for word in ('"_nrt"', "_nrt=", "no_cfunc", "no_cpython")), path


def test_no_allocation_turns_the_memory_manager_off():
    with pytest.raises(internals.NumbaError, match="NRT"):
        numba.njit(**_numba.NO_ALLOCATION)(lambda: np.zeros(3).sum())()


def test_only_for_compiled_callers_and_to_fixed_tuple():
    to_fixed_tuple = internals.to_fixed_tuple
    pair = _numba.only_for_compiled_callers(lambda array: to_fixed_tuple(array, 2))
    assert numba.njit(lambda array: pair(array))(np.array([3, 4])) == (3, 4)


def test_the_generators_of_compiled_code_can_be_read_and_seeded():
    draw = numba.njit(lambda: np.random.random())
    address = internals.generator_addresses()["np.random"]
    draws = []
    for _ in range(2):
        internals.seed_generator(address, bytes(range(16)))
        before = internals.generator_position(address)
        draws.append(draw())
        assert internals.generator_position(address) != before
    assert draws[0] == draws[1]


@pytest.mark.parametrize("kind", [internals.COMPILING, internals.HOLDING_COMPILER])
def test_compile_for_compiles_and_its_events_are_seen(kind):
    events = []

    class Recorder(internals.Listener):
        on_start = on_end = events.append

    function = numba.njit(lambda x: x + 1)
    with internals.install_listener(kind, Recorder()):
        internals.compile_for(function, (numba.int64,))
    assert function.signatures == [(numba.int64,)]
    assert events
    if kind == internals.COMPILING:
        assert not internals.is_cached_kernel(events[0])


def test_prefetch_compiles_and_never_faults():
    @numba.njit
    def first(array):
        prefetch(array, 10**9)
        return array[0]

    assert first(np.ones(2)) == 1


def test_a_kernel_rounds_alike_whichever_caller_compiles_it_first():
    @_numba.kernel_noalloc
    def lost_digits(large, small):
        return (large + small) - large

    assert numba.njit(fastmath=True)(lambda: lost_digits(1e20, 1.0))() == 0
    assert lost_digits(1e20, 1.0) == 0
