"""A `numba.njit` step as a source of samples."""

from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll, types
from numba.extending import overload, typeof_impl

from markovgames._numba import kernel_noalloc, only_for_compiled_callers
from markovgames._numba.internals import NumbaError, compile_for, to_fixed_tuple
from markovgames.errors import SimulatorError
from markovgames.model.game import END
from markovgames.model.simulator import Simulator
from markovgames.sampling import streams
from markovgames.sampling.batch import COMPILED_DRAWS, STRATIFIED, Batch
from markovgames.sampling.guard import FINE, Guard, error_at, find_fault, raised, require_no_fault

_STEPS_KEPT = 32
"""How many steps keep their compiled loop. It is a judgement: more than most programs use."""


class CompiledSource(NamedTuple):
    """Kernels see the user's step only as a function pointer, so they stay in the cache."""

    call_all: Any
    rng: np.random.Generator
    words: np.ndarray
    slot_start: np.ndarray
    slot_action: np.ndarray
    guard: Guard
    scratch: np.ndarray  # int64 (m + 1,): a joint action, then the row at which the step failed


class _NumbaTypes:
    """Numba's types for a source and for its function, each worked out from the first example.

    They are the same for every game, and working one out takes as long as 10,000 calls.
    """

    call_all: Any = None
    source: Any = None


def compiled_source(game: Simulator, guard: Guard, rng: Any, batch: Batch) -> CompiledSource:
    """The source for a compiled step. The loop around the step is compiled on first use."""
    layout = game.space.layout
    players = len(game.players)
    scratch = np.full(players + 1, -1)
    arguments = rng, rng.bit_generator.words, layout.slot_start, layout.slot_action
    if _NumbaTypes.call_all is None:
        _NumbaTypes.call_all = types.boolean(*map(numba.typeof, (*arguments, scratch, batch)))
    call_all = _compile(game.function, players, game.space.all_legal)
    return CompiledSource(call_all, *arguments, guard, scratch)


@typeof_impl.register(CompiledSource)
def _type_of_source(source: CompiledSource, context: Any) -> Any:
    if _NumbaTypes.source is None:
        fields = [numba.typeof(part) for part in source]
        _NumbaTypes.source = types.NamedTuple(fields, CompiledSource)
    return _NumbaTypes.source


@kernel_noalloc
def _draw(source: CompiledSource, batch: Batch) -> bool:
    called = source.call_all(
        source.rng, source.words, source.slot_start, source.slot_action, source.scratch, batch
    )
    return called and find_fault(source.guard, batch, 0, len(batch.states))[0] == FINE


COMPILED_DRAWS[CompiledSource] = _draw


def explain_fault(game: Simulator, source: CompiledSource, batch: Batch) -> None:
    """Raise the error for a draw that failed."""
    if source.scratch[-1] < 0:
        return require_no_fault(game, game.space, source.guard, batch)
    group, lane = divmod(int(source.scratch[-1]), len(batch.states))
    # A function pointer cannot carry an exception, so make the same call again from Python.
    source.words[streams.CURSOR] = 0
    actions = source.scratch[:-1]
    try:
        result = _call_once(game.function, batch.t, int(batch.states[lane]), actions, source.rng)
    except (Exception, SystemExit) as error:
        raise error_at(game.space, batch, group, lane, raised(error)) from error
    what = f"returned {result!r}, not a next state and {len(actions)} rewards."
    raise error_at(game.space, batch, group, lane, what)


def _takes_tuple(step: Any, players: int) -> bool:
    """Whether the step compiles for a tuple of actions. One written for an array gets an array."""
    rng = numba.typeof(np.random.default_rng(0))
    failure = None
    for actions in (types.UniTuple(types.int64, players), types.int64[::1]):
        try:
            compile_for(step, (types.int64, types.int64, actions, rng))
            if any(type(known[2]) is type(actions) for known in step.signatures):
                return isinstance(actions, types.UniTuple)
        except NumbaError as error:
            failure = failure or error
    raise SimulatorError(f"Numba cannot compile step(t, state, actions, rng): {failure}")


def _call_once(step: Any, t: int, state: int, actions: np.ndarray, rng: Any) -> Any:
    joint_action = tuple(actions.tolist()) if _takes_tuple(step, len(actions)) else actions
    return step(t, state, joint_action, rng)


def _position(successor: Any) -> int:
    """In compiled code: END for None, and a negative state one lower, to keep it apart from END."""
    raise NotImplementedError


@overload(_position)
def _position_for(successor: Any) -> Any:
    def ended(successor: Any) -> Any:
        return END

    if isinstance(successor, types.NoneType):
        return ended
    if not isinstance(getattr(successor, "type", successor), types.Integer):
        return None

    def position(successor: Any) -> Any:
        if successor is None:
            return END
        state = np.int64(successor + 0)
        return state if state >= 0 else state - 1

    return position


def _store(rewards: Any, out: np.ndarray, group: int, lane: int) -> bool:
    """In compiled code: write one call's rewards. False if there is not one per player."""
    raise NotImplementedError


@overload(_store, jit_options={"forceinline": True})
def _store_for(rewards: Any, out: Any, group: Any, lane: Any) -> Any:
    def store_one(rewards: Any, out: Any, group: Any, lane: Any) -> bool:
        out[group, 0, lane] = rewards
        return out.shape[1] == 1

    def store_all(rewards: Any, out: Any, group: Any, lane: Any) -> bool:
        for i in range(min(len(rewards), out.shape[1])):
            out[group, i, lane] = rewards[i]
        return len(rewards) == out.shape[1]

    def store_mixed(rewards: Any, out: Any, group: Any, lane: Any) -> bool:
        i = 0
        for reward in literal_unroll(rewards):
            out[group, min(i, out.shape[1] - 1), lane] = reward
            i += 1
        return i == out.shape[1]

    if isinstance(rewards, types.Number):
        return store_one
    return store_mixed if isinstance(rewards, types.Tuple) else store_all


@lru_cache(maxsize=_STEPS_KEPT)
def _compile(step: Any, players: int, all_legal: bool) -> Any:
    """A function pointer that makes all of a batch's calls, and returns whether none failed."""
    if _takes_tuple(step, players):
        pack = numba.njit(inline="always")(lambda actions: to_fixed_tuple(actions, players))
    else:
        pack = numba.njit(inline="always")(lambda actions: actions)

    def call_all(
        rng: Any, words: Any, slot_start: Any, slot_action: Any, scratch: Any, batch: Any
    ) -> None:
        ranks = batch.ranks
        states = batch.states
        keys = batch.keys
        lane_index = batch.lane_index
        successors = batch.successors
        rewards = batch.rewards
        lanes = len(batch.states)
        words[streams.WIDTH] = 1
        words[streams.STRATIFIED] = batch.coupling == STRATIFIED
        for group in range(len(ranks)):
            index = batch.group_index[group]
            for lane in range(lanes):
                state = states[lane]
                for i in range(players):
                    rank = ranks[group, i, lane]
                    scratch[i] = (
                        rank if all_legal else slot_action[slot_start[state * players + i] + rank]
                    )
                scratch[players] = group * lanes + lane
                words[streams.CURSOR] = 0
                words[streams.ROWS] = keys[lane]
                words[streams.ROWS + 1] = lane_index[lane] + index
                successor, paid = step(batch.t, state, pack(scratch[:players]), rng)
                successors[group, lane] = _position(successor)
                if not _store(paid, rewards, group, lane):
                    return
        scratch[players] = -1

    inner = only_for_compiled_callers(call_all)

    def guarded(
        rng: Any, words: Any, slot_start: Any, slot_action: Any, scratch: Any, batch: Any
    ) -> bool:
        try:
            inner(rng, words, slot_start, slot_action, scratch, batch)
        except Exception:
            return False
        return scratch[players] < 0

    try:
        return numba.cfunc(_NumbaTypes.call_all)(guarded)
    except NumbaError as error:
        returned = step.nopython_signatures[-1].return_type
        raise SimulatorError(
            f"The compiled step must return (next_state, rewards): an int or None, and "
            f"{players} numbers. It returns {returned}."
        ) from error
