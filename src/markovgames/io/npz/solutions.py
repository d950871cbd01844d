"""The `.npz` file of a `Solution`."""

import contextlib
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES
from markovgames.io.files import AnyPath, read_archive, require, stored, write_archive
from markovgames.io.npz.spaces import decode_space, encode_space
from markovgames.model.shocks import SHOCKS_BY_NAME, Shocks
from markovgames.model.space import Space
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Joint, Mixture, Rule
from markovgames.results.certificate import Certificate
from markovgames.results.estimated_gap import EstimatedGap
from markovgames.results.response import Response
from markovgames.results.solution import CONCEPTS, NO_CONCEPT, Solution

if TYPE_CHECKING:
    from markovgames.estimation.estimated_game import EstimatedGame

FORMAT_VERSION = 2

SUM_TOLERANCE = 1e-6
"""Saved probabilities whose sum is further from 1 show a damaged file. Chosen by judgement."""
SCALARS = ("concept", "method", "exact", "samples", "seconds", "clipped", "epsilon", "unlearnt")
BOUNDS = ("lower", "estimate", "upper", "confidence", "samples", "unknown")
BOUNDS_BY_PLAYER = ("gain_bounds", "value_bounds")
ESTIMATES = ("value", "error", "uniform", "confidence")


def save_solution(solution: Solution, path: AnyPath) -> None:
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise GameError(
            f"A solution is saved as .npz, so {path} would not open as a table. "
            "For a table, use `solution.policy.save`."
        )
    policy = solution.policy
    policy.require_listed()
    header, arrays = encode_space(policy.space)
    numbers = {rule: k for k, rule in enumerate(dict.fromkeys(policy.rules))}
    for rule, k in numbers.items():
        arrays |= {f"rule{k}_{name}": part for name, part in _parts_of(rule).items()}
    arrays |= {name: getattr(solution, name) for name in ("step_values", "starts", "start_weights")}
    arrays["rule_of_step"] = np.array([numbers[rule] for rule in policy.rules], np.int64)
    if policy.known is not None:
        arrays["known"] = policy.known
    header |= {name: getattr(solution, name) for name in SCALARS}
    header["resumed"] = solution.resumed
    header |= {"partial": policy.partial, "horizon": policy.horizon, "certificate": None}
    if (certificate := solution.certificate) is not None:
        attack = {
            "player": certificate.response.player,
            "state": policy.space.states.index(certificate.state),
        }
        header["certificate"] = attack | {name: getattr(certificate, name) for name in BOUNDS}
        header["certificate"]["resumed"] = certificate.resumed
        header["certificate"]["needed"] = certificate.needed
        arrays["attack"] = certificate.response.ranks.astype(np.int32)
        if certificate.responses:
            arrays["replies"] = np.array([own.ranks for own in certificate.responses], np.int32)
            arrays |= {name: getattr(certificate, name) for name in BOUNDS_BY_PLAYER}
    header["prove"] = bool(solution.prove)
    header["estimated_gap"] = solution.estimated_gap and _encode_gap(solution.estimated_gap)
    header["gap"] = solution.gap
    shocks = solution.shocks
    header["shocks"] = shocks and {"kind": shocks.name, "scale": float(shocks.scale)}
    header["model"] = None
    if solution.model is not None:
        from markovgames.io.npz.models import encode_model

        header["model"], samples = encode_model(solution.model, policy.space)
        arrays |= samples
    write_archive(path, "solution", FORMAT_VERSION, header, arrays)


def load_solution(path: AnyPath, with_model: bool = True) -> Solution:
    """The saved solution. The model is most of the file, and may be left unread."""
    with read_archive(path, "solution", FORMAT_VERSION) as (header, arrays):
        space = decode_space(header, arrays)
        states = len(space.states)
        order = stored(arrays, "rule_of_step", np.int64, None).tolist()
        rules = {k: _read_rule(arrays, f"rule{k}_", space) for k in set(order)}
        known = stored(arrays, "known", bool, None, states) if "known" in arrays else None
        horizon = None if header["horizon"] is None else int(header["horizon"])
        policy = Policy(space, [rules[k] for k in order], known, bool(header["partial"]), horizon)
        starts = stored(arrays, "starts", np.int64, None)
        values = stored(arrays, "step_values", np.float64, None, *space.counts.shape)
        require([len(order), len(values), header["concept"] in (*CONCEPTS, NO_CONCEPT)], "steps")
        require((starts >= 0) & (starts < states), "starts")
        return Solution(
            policy,
            values,
            starts,
            stored(arrays, "start_weights", np.float64, len(starts)),
            certificate=header["certificate"]
            and _read_certificate(header["certificate"], arrays, policy),
            resumed=header.get("resumed", 0),
            prove=bool(header.get("prove", True)),
            estimated_gap=_decode_gap(header.get("estimated_gap")),
            gap=None if header.get("gap") is None else float(header["gap"]),
            shocks=_decode_shocks(header.get("shocks")),
            model=_read_model(header.get("model"), arrays, space) if with_model else None,
            **{name: header[name] for name in SCALARS},
        )


def is_solution(path: AnyPath) -> bool:
    """Whether the file says that it holds a solution."""
    with contextlib.suppress(GameError), read_archive(path, "solution", FORMAT_VERSION):
        return True
    return False


def _encode_gap(gap: EstimatedGap) -> dict[str, float | None]:
    """JSON has no NaN, so that is stored as null."""
    numbers = {name: float(getattr(gap, name)) for name in ESTIMATES}
    return {name: None if math.isnan(number) else number for name, number in numbers.items()}


def _decode_gap(header: dict[str, Any] | None) -> EstimatedGap | None:
    if header is None:
        return None
    numbers = {x: math.nan if header[x] is None else float(header[x]) for x in ESTIMATES}
    gap = EstimatedGap(**numbers)
    require(0 < gap.confidence < 1 and not gap.error < 0, "estimates of the gap")
    return gap


def _decode_shocks(header: dict[str, Any] | None) -> Shocks | None:
    return None if header is None else SHOCKS_BY_NAME[header["kind"]](header["scale"])


def _read_model(header: dict[str, Any] | None, arrays: Any, space: Space) -> "EstimatedGame | None":
    if header is None:
        return None
    from markovgames.io.npz.models import decode_model

    return decode_model(header, arrays, space)


def _read_rule(arrays: Any, prefix: str, space: Space) -> Rule:
    states = len(space.states)
    if f"{prefix}weights" in arrays:
        weights = stored(arrays, f"{prefix}weights", np.float64, None, states)
        probabilities = stored(arrays, f"{prefix}shares", np.float64, len(weights), space.slots)
        _require_distributions(weights, weights.sum(axis=0))
        _require_distributions(
            probabilities, np.add.reduceat(probabilities, space.layout.slot_start[:-1], axis=1)
        )
        return Mixture(weights, probabilities)
    start = stored(arrays, f"{prefix}start", np.int64, states + 1)
    cells = stored(arrays, f"{prefix}cells", np.int64, int(start[-1]))
    rule = Joint(start, cells, stored(arrays, f"{prefix}probabilities", np.float64, len(cells)))
    require([start[0] == 0, (np.diff(start) > 0).all()], "joint actions")
    require((cells >= 0) & (cells < space.cell_counts[rule.states]), "joint actions")
    _require_distributions(rule.probabilities, np.add.reduceat(rule.probabilities, start[:-1]))
    return rule


def _parts_of(rule: Rule) -> dict[str, np.ndarray]:
    """A rule's arrays, under the names that the format gives them."""
    if isinstance(rule, Joint):
        return {"start": rule.start, "cells": rule.cells, "probabilities": rule.probabilities}
    return {"weights": rule.weights, "shares": rule.probabilities}


def _require_distributions(probabilities: np.ndarray, sums: np.ndarray) -> None:
    require([probabilities.min() >= 0, np.abs(sums - 1).max() < SUM_TOLERANCE], "probabilities")


def _read_certificate(header: dict[str, Any], arrays: Any, policy: Policy) -> Certificate:
    space = policy.space
    player = int(header["player"])
    ranks = stored(arrays, "attack", np.int32, None, len(space.states))
    require((ranks >= 0) & (ranks < space.counts[:, player]), "attack's actions")
    bounds = {name: header[name] for name in BOUNDS} | {"resumed": header.get("resumed", 0)}
    if "replies" in arrays:
        players = len(space.players)
        replies = stored(arrays, "replies", np.int32, players, *ranks.shape)
        require((replies >= 0) & (replies < space.counts.T[:, None]), "replies' actions")
        bounds["responses"] = tuple(Response(policy, i, own) for i, own in enumerate(replies))
        bounds |= {name: stored(arrays, name, np.float64, players, 2) for name in BOUNDS_BY_PLAYER}
        bounds["needed"] = header["needed"] and int(header["needed"])
    return Certificate(
        **bounds, response=Response(policy, player, ranks), state=space.states[header["state"]]
    )
