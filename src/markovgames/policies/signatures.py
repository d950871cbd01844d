"""Tell from its parameters whether a policy function takes the step, the state or both."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, NamedTuple

from markovgames.errors import GameError

_STEP_NAMES = {"t", "step", "time", "timestep", "time_step"}
_CALENDAR_NAMES = {"period", "turn", "hour", "day", "night", "week", "month", "quarter", "year"}
_LOOSE_STEP_NAMES = _STEP_NAMES | _CALENDAR_NAMES | {"h", "stage", "round"}
"""In first place these suggest the step. Elsewhere they may as well be a part of the state."""
_STATE_NAMES = {"s", "state", "obs", "observation"}
_GENERATOR_NAMES = {"rng", "random_state", "generator"}
_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD

ASK_FOR_PROBABILITIES = (
    "A policy function must not draw its action. Return the probabilities instead, as in "
    "{'left': 0.9, 'right': 0.1} for each player."
)


class Caller(NamedTuple):
    """A policy function, in the one form `call(t, state)`."""

    call: Callable[[int, Any], Any]
    takes_step: bool


def caller_of(function: Callable[..., Any]) -> Caller:
    """Refuses a function whose parameters could be read in two ways."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in with no signature.
        return Caller(function, True)
    parameters = list(signature.parameters.values())
    required = [p.name for p in parameters if _is_required(p)]
    if _GENERATOR_NAMES.intersection(required):
        raise GameError(f"The policy takes {signature}. {ASK_FOR_PROBABILITIES}")
    by_name = _keyword_roles(function, parameters)
    in_order = _positional_roles(parameters, set(by_name.values()))
    if in_order is None or not set(required[len(in_order) :]) <= set(by_name):
        raise GameError(
            f"Cannot tell how to call a policy that takes {signature}. Name its parameters "
            "(t, state), or (state) if it ignores the step. Any others must come after those, "
            "with defaults and other names."
        )
    if not by_name and in_order == ["t", "state"]:
        return Caller(function, True)
    if not by_name and in_order == ["state"]:
        return Caller(lambda t, state: function(state), False)

    def call(t: int, state: Any) -> Any:
        given = {"t": t, "state": state}
        named = {name: given[role] for name, role in by_name.items()}
        return function(*(given[role] for role in in_order), **named)

    return Caller(call, "t" in (*in_order, *by_name.values()))


def _is_required(parameter: Parameter) -> bool:
    is_variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not is_variadic


def _is_named(parameter: Parameter, names: set[str]) -> bool:
    return parameter.name.strip("_").lower() in names


def _is_step(parameter: Parameter) -> bool:
    """A default such as `step=0.1` or `t=5` marks a setting, not the step."""
    default = parameter.default
    is_unset = default is Parameter.empty or default is None
    return _is_named(parameter, _STEP_NAMES) and (is_unset or (type(default), default) == (int, 0))


def _keyword_roles(function: Callable[..., Any], parameters: list[Parameter]) -> dict[str, str]:
    """The parameters after the first two that take the step or the state, by name."""
    fixed = getattr(function, "keywords", ())  # What a `functools.partial` has set.
    roles = {}
    for k, parameter in enumerate(parameters):
        is_late = k >= 2 and parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
        is_keyword = parameter.kind is Parameter.KEYWORD_ONLY
        if parameter.name in fixed or not (is_keyword or is_late):
            continue
        if _is_step(parameter) and not _is_named(parameters[0], _STEP_NAMES - {parameter.name}):
            roles[parameter.name] = "t"
        elif is_keyword and parameter.name == "state":
            roles[parameter.name] = "state"
    return roles


def _positional_roles(parameters: list[Parameter], by_name: set[str]) -> list[str] | None:
    """What to pass by position, or None if that is not clear."""
    positional = [p for p in parameters if p.kind in _POSITIONAL]
    takes_more = any(p.kind is Parameter.VAR_POSITIONAL for p in parameters)
    if "state" in by_name:
        wants_step = bool(positional) and (_is_step(positional[0]) or _is_required(positional[0]))
        return ["t"] if wants_step else []
    if not positional:
        return ["t", "state"] if takes_more else None
    first = positional[0]
    if "t" in by_name:
        return ["state"]
    if len(positional) > 1:
        return _roles_of_two(first, positional[1])
    if not takes_more:
        return None if _is_named(first, _STEP_NAMES) else ["state"]
    if _is_named(first, _STATE_NAMES):
        return ["state"]
    return ["t", "state"] if _is_named(first, _LOOSE_STEP_NAMES | {""}) else None


def _roles_of_two(first: Parameter, second: Parameter) -> list[str] | None:
    starts_with_state = _is_named(first, _STATE_NAMES)
    starts_with_step = _is_named(first, _LOOSE_STEP_NAMES | {""})
    if second.name == "state" or (_is_named(second, _STATE_NAMES) and not starts_with_state):
        return ["t", "state"]
    if _is_named(second, _STEP_NAMES) and not _is_named(first, _STEP_NAMES):
        return ["state", "t"] if starts_with_state and _is_step(second) else None
    if _is_required(second):
        may_be_reversed = _is_named(second, _CALENDAR_NAMES) and not starts_with_step
        return None if starts_with_state or may_be_reversed else ["t", "state"]
    if starts_with_step:
        return ["t", "state"] if second.default is None else None
    return ["state"]
