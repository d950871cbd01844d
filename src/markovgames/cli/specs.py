"""Turn the GAME and POLICY arguments into objects."""

from __future__ import annotations

import ast
import contextlib
import dis
import importlib.util
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import markovgames as mg
from markovgames.cli.samples import (
    NO_LOG_OPTIONS,
    LogOptions,
    holds_solution,
    model_of_solution,
    no_simulator_error,
)
from markovgames.cli.states import listed_state, new_state
from markovgames.errors import GameError, cause_of
from markovgames.io import TABLE_SUFFIXES

if TYPE_CHECKING:
    from markovgames.results.solution import PolicyLike


PASSING_KEYWORDS = ("DICT_MERGE", "CALL_FUNCTION_EX")
"""The instructions that run `f(**more)`: one gathers the keywords, and the other makes the call."""


def game_from(
    spec: str,
    horizon: int | None = None,
    discount: float | None = None,
    start: str | None = None,
    may_end: bool = False,
    log: LogOptions = NO_LOG_OPTIONS,
) -> mg.Game:
    given: dict[str, Any] = {
        name: value
        for name, value in (("horizon", horizon), ("discount", discount))
        if value is not None
    }
    is_log = _is_data_file(spec) and log.is_log(spec)
    if not is_log:
        log.require_unused(spec)
    if is_log:
        game: mg.Game = log.read(spec, **given)
    elif spec.startswith("openspiel:"):
        game = mg.from_openspiel(spec.removeprefix("openspiel:"), **given)
    elif is_python(spec):
        game = _users_game(spec, given, may_end)
    elif _is_built_in(spec):
        game = _built_in(spec, given)
    elif holds_solution(spec):
        game = model_of_solution(spec).replace(**given)
    elif _is_data_file(spec):
        game = mg.load(spec, **given, may_end=may_end)
    else:
        raise GameError(
            f"Unknown game {spec!r}. Give one of {', '.join(mg.games.REGISTRY)}; "
            "or a file, FILE.py:NAME or openspiel:SPEC."
        )
    if start is None:
        return game
    state = (new_state if game.discovers_states else listed_state)(start, game.states)
    return game.replace(start=state)


def real_game_from(
    command: str,
    spec: str,
    horizon: int | None,
    discount: float | None,
    start: str | None,
    may_end: bool,
    log: LogOptions = NO_LOG_OPTIONS,
) -> mg.Game:
    """A game that this command can call, which an estimate is not. A log is refused unread."""
    if _is_data_file(spec) and log.is_log(spec):
        raise no_simulator_error(spec, command)
    game = game_from(spec, horizon, discount, start, may_end, log)
    if isinstance(game, mg.EstimatedGame):
        raise no_simulator_error(spec, command)
    return game


def _is_built_in(spec: str) -> bool:
    return spec.partition("(")[0].replace("-", "_").lower() in mg.games.REGISTRY


def _is_data_file(spec: str) -> bool:
    if spec.startswith("openspiel:") or is_python(spec) or _is_built_in(spec):
        return False
    suffix = Path(spec).suffix
    return bool(suffix) and "(" not in suffix and not spec.endswith(")")


def file_of(spec: str) -> str:
    """The file that a GAME or a POLICY names, if it names one."""
    return spec.rpartition(":")[0] if is_python(spec) and not spec.endswith(".py") else spec


def policy_from(spec: str | None, game: mg.Game) -> PolicyLike:
    if spec is None or spec == "uniform":
        return mg.Policy.uniform(game)
    if is_python(spec):
        return users_object(spec)
    if Path(spec).suffix.lower() in TABLE_SUFFIXES:
        return mg.Policy.load(spec, game)
    return solution_from(spec)


def symmetry_from(symmetric: bool, swap: str | None) -> Any:
    """What --symmetric and --swap mean to `solve`."""
    if swap is None:
        return symmetric
    if not is_python(swap):
        raise GameError(f"--swap takes a function, as in model.py:swap, not {swap!r}.")
    return users_object(swap)


def solution_from(path: str | Path) -> mg.Solution:
    """A saved solution without its model, which may be large."""
    from markovgames.io.npz.solutions import load_solution

    return load_solution(path, with_model=False)


def _built_in(spec: str, given: dict[str, Any]) -> mg.Game:
    name, bracket, rest = spec.partition("(")
    build = mg.games.REGISTRY[name.replace("-", "_").lower()]
    try:
        call: Any = ast.parse("game" + (bracket + rest or "()"), mode="eval").body
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        bound = inspect.signature(build).bind(*map(ast.literal_eval, call.args), **named | given)
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise GameError(f"Cannot read {spec!r}: {error}. It takes {usage(build)}.") from None
    return build(*bound.args, **bound.kwargs)


def usage(build: Callable[..., Any]) -> str:
    """A built-in game's name and arguments, but for those that have options of their own."""
    parameters = inspect.signature(build).parameters.values()
    shown = [f"{p.name}={p.default!r}" for p in parameters if p.name not in ("horizon", "discount")]
    return f"{build.__name__}({', '.join(shown)})" if shown else build.__name__


def is_python(spec: str) -> bool:
    return spec.endswith(".py") or spec.rpartition(":")[0].endswith(".py")


def _users_game(spec: str, given: dict[str, Any], may_end: bool) -> mg.Game:
    game = users_object(spec)
    if callable(game):
        signature = inspect.signature(game)
        offered = given | ({"may_end": True} if may_end else {})
        named = {name: value for name, value in offered.items() if name in signature.parameters}
        if _accepts(signature, named):
            with blamed_on(file_of(spec)):
                game = _called(game, named, offered if _accepts(signature, offered) else named)
            given = {name: value for name, value in given.items() if name not in named}
    if not isinstance(game, mg.Game):
        raise GameError(
            f"{spec} is a {type(game).__name__}. It must be a game, such as "
            "mg.Simulator(step, ...), or a function that needs no arguments and returns one."
        )
    if not given:
        return game
    with warnings.catch_warnings(record=True, action="always") as notices:
        game = game.replace(**given)
    for notice in notices:
        print(f"Note: {notice.message}", file=sys.stderr)
    return game


def _accepts(signature: inspect.Signature, options: dict[str, Any]) -> bool:
    try:
        signature.bind(**options)
    except TypeError:
        return False
    return True


def _called(build: Callable[..., Any], named: dict[str, Any], offered: dict[str, Any]) -> Any:
    """Call `build` with all the `offered` options if it can take them, or else with the `named`.

    A function that takes `**more` may hand them on to a call that already sets them, or refuses
    them.
    """
    try:
        return build(**offered)
    except TypeError as error:
        if offered == named or not _arose_in_passing_keywords(error):
            raise
    return build(**named)


def _arose_in_passing_keywords(error: TypeError) -> bool:
    """Whether a call such as `f(**more)` failed before the body of `f` could start.

    Python has no type or field for a keyword that is refused or given twice, so this asks where the
    error arose. Any other `TypeError` is a fault in the user's code, which a retry would hide.
    """
    place = error.__traceback__
    while place is not None and place.tb_next is not None:
        place = place.tb_next
    if place is None:
        return False
    instruction = place.tb_frame.f_code.co_code[place.tb_lasti]
    return dis.opname[instruction] in PASSING_KEYWORDS


def users_object(spec: str) -> Any:
    path, name = (spec, "") if spec.endswith(".py") else spec.rsplit(":", 1)
    module = _users_module(path)
    if not hasattr(module, name):
        games = [key for key, value in vars(module).items() if isinstance(value, mg.Game)]
        hint = f"{path}:{games[0] if games else 'NAME'}"
        raise GameError(
            f"{path} has no {name!r}. Try {hint}."
            if name
            else f"Say what to take from the file, as in {hint}."
        )
    return getattr(module, name)


@cache
def _users_module(path: str) -> Any:
    import cloudpickle

    file = Path(path).resolve()
    if not file.is_file():
        raise GameError(f"There is no file {path}.")
    taken = file.stem in sys.modules or file.stem in sys.stdlib_module_names
    spec: Any = importlib.util.spec_from_file_location(
        f"users_{file.stem}" if taken else file.stem, file
    )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))
    with blamed_on(path):
        spec.loader.exec_module(module)
    # Workers get its functions, and do not run it again.
    cloudpickle.register_pickle_by_value(module)
    return module


@contextlib.contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Report an exception in a user's file by its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(Path(path).resolve())]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise GameError(f"{where}: {cause_of(error)}") from error
