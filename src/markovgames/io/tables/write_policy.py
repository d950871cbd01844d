"""Write a policy as a tidy table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from markovgames.io.files import AnyPath
from markovgames.io.npz.spaces import require_lasting
from markovgames.io.tables.cells import cells_of
from markovgames.io.tables.spreadsheets import write_sheet
from markovgames.model import limits
from markovgames.model.space import Space, runs
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Joint, Mixture

Columns = dict[str, np.ndarray]


def policy_to_frame(policy: Policy) -> pd.DataFrame:
    """One row for each player and action, or for each joint action that is played."""
    policy.require_listed()
    space = policy.space
    known = policy.known
    varies = len(policy.rules) > 1 or (known is not None and (known != known[0]).any())
    listed = max(len(policy.rules), 0 if known is None else len(known))
    steps = range(policy.horizon or listed if varies else 1)
    size = 20.0 * sum(policy.rule(t).nbytes for t in steps)
    limits.require_memory(size, "This policy's table", "Save the solution as .npz.")
    parts = []
    for t in steps:
        rule = policy.rule(t)
        states = known_states(policy, t)
        part = (
            _joint_rows(space, rule, states)
            if isinstance(rule, Joint)
            else _own_rows(space, rule, states)
        )
        parts.append({"step": np.full(len(part["state"]), t), **part} if varies else part)
    frame = _labelled(space, parts)
    if policy.partial or (known is not None and not known.all()):
        frame["otherwise"] = np.where(np.arange(len(frame)) == 0, "uniform", "")
    if varies and policy.horizon is not None and not len(parts[-1]["state"]):
        frame["horizon"] = policy.horizon  # Play ends early, so the steps do not show it.
    return frame


def known_states(policy: Policy, t: int) -> np.ndarray:
    if policy.known is None:
        return np.arange(len(policy.space.states))
    return np.flatnonzero(policy.known[min(t, len(policy.known) - 1)])


def _own_rows(space: Space, rule: Mixture, states: np.ndarray) -> Columns:
    """Actions count on from one player to the next."""
    players = len(space.players)
    at, component = np.nonzero(rule.weights[:, states].T)
    owners = (states[at, None] * players + np.arange(players)).ravel()
    counts = space.counts.ravel()[owners]
    slots = runs(space.layout.slot_start[owners], counts)
    state, player = np.divmod(np.repeat(owners, counts), players)
    component = np.repeat(np.repeat(component, players), counts)
    mixed = {"component": component, "weight": rule.weights[component, state]}
    return {
        "state": state,
        **(mixed if rule.correlated else {}),
        "player": player,
        "action": np.cumsum([0, *space.shape])[player] + space.layout.slot_action[slots],
        "probability": rule.probabilities[component, slots],
    }


def _joint_rows(space: Space, rule: Joint, states: np.ndarray) -> Columns:
    entries = runs(rule.start[states], np.diff(rule.start)[states])
    entries = entries[rule.probabilities[entries] > 0]
    listed = pd.Series(rule.probabilities[entries])
    merged = listed.groupby([rule.states[entries], rule.cells[entries]]).sum()
    state, cell = (merged.index.get_level_values(k).to_numpy() for k in (0, 1))
    positions = space.positions(state, space.ranks(state, cell))
    names = [f"a_{player}" for player in cells_of(space.players)]
    actions = dict(zip(names, positions.T, strict=True))
    return {"state": state, **actions, "probability": merged.to_numpy()}


def _labelled(space: Space, parts: Sequence[Columns]) -> pd.DataFrame:
    """The steps one under another, with labels for positions and blanks for absent columns."""
    own = [cells_of(labels) for labels in space.actions]
    if len({labels.dtype for labels in own}) > 1:
        own = [_as_text(labels) for labels in own]
    players = cells_of(space.players)
    labels = {"state": cells_of(space.states), "player": players, "action": np.concatenate(own)}
    labels |= {f"a_{player}": actions for player, actions in zip(players, own, strict=True)}
    order = ["step", "state", "component", "weight", *list(labels)[1:], "probability"]
    columns = {}
    for name in (name for name in order if any(name in part for part in parts)):
        values = np.concatenate([part.get(name, np.full(len(part["state"]), -1)) for part in parts])
        blank = values == -1
        if name in labels:
            values = labels[name][values]
        columns[name] = np.where(blank, "", _as_text(values)) if blank.any() else values
    return pd.DataFrame(columns)


def _as_text(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == object else values.astype(str).astype(object)


def save_policy(policy: Policy, path: AnyPath) -> None:
    require_lasting(policy.space)
    write_sheet(policy_to_frame(policy), path)
