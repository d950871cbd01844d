"""Turn the GAME and POLICY arguments into objects."""

import ast
import contextlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import markovgames as mg
from markovgames.errors import GameError, cause_of
from markovgames.io import TABLE_SUFFIXES


def game_from(
    spec: str, horizon: int | None = None, discount: float | None = None, start: str | None = None
) -> Any:
    given = {
        name: value
        for name, value in (("horizon", horizon), ("discount", discount))
        if value is not None
    }
    if spec.startswith("openspiel:"):
        game = mg.from_openspiel(spec.removeprefix("openspiel:"), **given)
    elif is_python(spec):
        game = _users_game(spec, given)
    elif spec.partition("(")[0].replace("-", "_").lower() in mg.games.REGISTRY:
        game = _built_in(spec, given)
    elif Path(spec).suffix and "(" not in Path(spec).suffix and not spec.endswith(")"):
        game = mg.load(spec, **given)
    else:
        raise GameError(
            f"Unknown game {spec!r}. Give one of {', '.join(mg.games.REGISTRY)}; "
            "or a file, FILE.py:NAME or openspiel:SPEC."
        )
    if start is None:
        return game
    if game.open_ended and game.states.find(start) is None:
        return game.replace(start=_state_like(start, game.states[0]))
    return game.replace(start=state_from(start, game.states))


def _state_like(text: str, example: Any) -> Any:
    """A new state of the example's class, typed as it prints or as a plain tuple."""
    kind = type(example)
    try:
        if kind is str:
            return text
        node = ast.parse(text.strip(), mode="eval").body
        if isinstance(node, ast.Call) and ast.unparse(node.func) == kind.__name__:
            return kind(
                *map(ast.literal_eval, node.args),
                **{str(k.arg): ast.literal_eval(k.value) for k in node.keywords},
            )
        state = ast.literal_eval(node)
        state = kind(*state) if hasattr(kind, "_fields") else state
        if isinstance(state, kind) or isinstance(example, type(state)):
            return state
    except (SyntaxError, ValueError, TypeError):
        pass
    raise GameError(
        f"Cannot read --start {text!r}. Type it as the start {example!r} is, with plain values."
    )


def state_from(text: str, states: Any) -> Any:
    """The state that prints as `text`, or that `text` is the Python literal of."""
    if states.find(text) is not None:
        return states[states.index(text)]
    try:
        state = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return state if states.find(state) is None else states[states.index(state)]


def policy_from(spec: str | None, game: Any) -> Any:
    if spec is None or spec == "uniform":
        return mg.Policy.uniform(game)
    if is_python(spec):
        return users_object(spec)
    if Path(spec).suffix.lower() in TABLE_SUFFIXES:
        return mg.Policy.load(spec, game)
    return mg.Solution.load(spec).policy


def _built_in(spec: str, given: dict[str, Any]) -> Any:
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


def _users_game(spec: str, given: dict[str, Any]) -> Any:
    game = users_object(spec)
    if callable(game):
        parameters = inspect.signature(game).parameters
        taken = {name: given.pop(name) for name in parameters if name in given}
        if all(p.default is not p.empty or name in taken for name, p in parameters.items()):
            with blamed_on(spec.rpartition(":")[0]):
                game = game(**taken)
    if not isinstance(game, mg.Game):
        raise GameError(
            f"{spec} is a {type(game).__name__}. It must be a game, such as "
            "mg.Simulator(step, ...), or a function with no arguments that returns one."
        )
    return game.replace(**given) if given else game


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
    cloudpickle.register_pickle_by_value(
        module
    )  # Workers get its functions, and do not run it again.
    return module


@contextlib.contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Report an exception in a user's file by its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(Path(path).resolve())]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise GameError(f"{where}: {cause_of(error)}") from error
