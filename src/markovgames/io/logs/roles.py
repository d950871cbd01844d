"""Which column of a log holds what."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markovgames.errors import GameError
from markovgames.io.tables.sheet import key_of

ColumnNames = Mapping[str, Hashable | Sequence[Hashable]]
"""The user's heading, or several, for each of the usual names. Or the other way round."""

USUAL_NAMES = {
    "episode": ("episode", "episode_id", "trajectory", "trajectory_id"),
    "step": ("step", "timestep", "t"),
    "state": ("state", "observation", "obs"),
    "next_state": ("next_state", "next_observation", "next_obs", "new_state", "new_obs"),
    "ended": ("ended", "terminated", "terminal"),
    "done": ("done",),
    "truncated": ("truncated", "timeout"),
}
"""The headings that need no mapping, the likeliest first. Each may also be a plural."""

ONLY_PLAYER = "0"
"""The name of the player whose columns are plain `action` and `reward`, as in any game."""

_BY_PLAYER = re.compile(r"(?is)(?:(a|u|action|reward|cost)[_\s-](.+)|(action|reward|cost)s?)")
_KINDS = {"a": "action", "u": "reward"}
_SHOWN_HEADINGS = 20


class Role(NamedTuple):
    """What a column holds, and for which player if its name says so."""

    kind: str
    player: str = ""


@dataclass(frozen=True)
class Roles:
    """The positions of a log's columns. A state or an action may take several."""

    episode: list[int]
    step: int | None
    state: list[int]
    next_state: list[int]
    ended: int | None
    done: int | None
    truncated: int | None
    players: list[str]
    actions: list[list[int]]
    rewards: list[dict[int, float]]  # For each player, the sign of each column that adds to it.

    @property
    def reward_columns(self) -> list[int]:
        return sorted({column for own in self.rewards for column in own})

    @property
    def number_columns(self) -> list[int]:
        return self.reward_columns + ([] if self.step is None else [self.step])

    @property
    def label_columns(self) -> list[int]:
        flags = [k for k in (self.ended, self.done, self.truncated) if k is not None]
        actions = [column for own in self.actions for column in own]
        return sorted({*self.episode, *self.state, *self.next_state, *actions, *flags})


def roles_of(headings: Sequence[str], columns: ColumnNames | None, name: str) -> Roles:
    """Read the header of the log that is called `name`."""
    header = _Header(headings, columns or {}, name)
    state = header.usual("state")
    if not state:
        raise header.lacks("state")
    following = header.usual("next_state") or header.following(state)
    if following and len(following) != len(state):
        raise GameError("In `columns`, `next_state` needs as many columns as `state` has.")
    actions = header.actions()
    rewards = [header.rewards(player, len(actions) == 1) for player in actions]
    header.require_actions_for_rewards(rewards)
    return Roles(
        episode=header.usual("episode"),
        step=header.single("step"),
        state=state,
        next_state=following,
        ended=header.single("ended"),
        done=header.single("done"),
        truncated=header.single("truncated"),
        players=[player or header.player_of(rewards[0]) for player in actions],
        actions=list(actions.values()),
        rewards=rewards,
    )


def role_of(heading: object) -> Role | None:
    """What a heading says that its column holds."""
    key = _squeezed(heading)
    for kind, names in USUAL_NAMES.items():
        if any(key in (_squeezed(name), _squeezed(name) + "s") for name in names):
            return Role(kind)
    if match := _BY_PLAYER.fullmatch(str(heading).strip()):
        kind = (match[1] or match[3]).casefold()
        return Role(_KINDS.get(kind, kind), (match[2] or "").strip())
    return None


def _squeezed(heading: object) -> str:
    return key_of(heading).replace("_", "")


class _Header:
    """A log's headings. Those that the user has mapped come before the usual names."""

    def __init__(self, headings: Sequence[str], columns: ColumnNames, name: str) -> None:
        self.headings = [heading.strip() for heading in headings]
        self.name = name
        self.mapped: dict[Role, list[int]] = {}
        for role, heading in self._pairs(columns):
            self.mapped.setdefault(role, []).append(self._position(heading))
        taken = {column for own in self.mapped.values() for column in own}
        roles = {k: role_of(heading) for k, heading in enumerate(self.headings) if k not in taken}
        self.unmapped = {k: role for k, role in roles.items() if role is not None}

    def _pairs(self, columns: ColumnNames) -> list[tuple[Role, object]]:
        """Each role with its heading, whichever way round they were given."""
        if not isinstance(columns, Mapping):
            raise GameError(
                f'`columns` must be a dict such as {{"state": "stock"}}, not {columns!r}.'
            )
        given = [
            (key, value)
            for key, values in columns.items()
            for value in (values if isinstance(values, list | tuple) else [values])
        ]
        readings = [
            [(role, heading) for name, heading in pairs if (role := role_of(name))]
            for pairs in (given, [pair[::-1] for pair in given])
        ]
        readings = [pairs for pairs in readings if len(pairs) == len(given)]
        if not readings:
            unknown = next(key for key, _ in given if role_of(key) is None)
            raise GameError(
                f"`columns` has the key {unknown!r}. The keys are {', '.join(USUAL_NAMES)}, "
                "a_<player>, u_<player> and cost_<player>, and the values are your headings."
            )
        return max(readings, key=lambda pairs: all(self._find(heading) for _, heading in pairs))

    def _find(self, heading: object) -> list[int]:
        exact = [k for k, own in enumerate(self.headings) if own == str(heading).strip()]
        key = _squeezed(heading)
        return exact or [k for k, own in enumerate(self.headings) if _squeezed(own) == key]

    def _position(self, heading: object) -> int:
        found = self._find(heading)
        if not found:
            raise GameError(f"{self.name} has no column {heading!r}; {self._listed()}")
        if len(found) > 1:
            raise GameError(f"{self.name} has the column {heading!r} twice. Remove one.")
        return found[0]

    def _listed(self) -> str:
        return f"it has {self.headings[:_SHOWN_HEADINGS]}."

    def lacks(self, name: str) -> GameError:
        return GameError(
            f"{self.name} needs a column {name!r}; {self._listed()} To say which one that is, "
            f'pass columns={{"{name}": "your heading"}}.'
        )

    def usual(self, kind: str) -> list[int]:
        if Role(kind) in self.mapped:
            return self.mapped[Role(kind)]
        for name in USUAL_NAMES[kind]:
            # `steps` and `episodes` are more likely totals, but `observations` is a usual name.
            plural = [] if kind in ("step", "episode") else self._find(name + "s")
            if found := [k for k in self._find(name) or plural if k in self.unmapped]:
                return [self._position(self.headings[found[0]])]
        return []

    def single(self, kind: str) -> int | None:
        found = self.usual(kind)
        if len(found) > 1:
            raise GameError(f"In `columns`, {kind!r} takes one column.")
        return found[0] if found else None

    def following(self, state: list[int]) -> list[int]:
        """The columns such as `next_stock`, if each of the state's columns has one."""
        found = [self._find(f"next_{self.headings[column]}") for column in state]
        return [own[0] for own in found] if all(found) else []

    def actions(self) -> dict[str, list[int]]:
        """The columns of each player's action, in the order of the header."""
        mapped = {role.player: own for role, own in self.mapped.items() if role.kind == "action"}
        named = {k: role.player for k, role in self.unmapped.items() if role.kind == "action"}
        short = {k: player for k, player in named.items() if self._is_short(k)}
        plain = {k: player for k, player in named.items() if not player}
        # Beside `action`, a column such as `action_probability` names no player.
        chosen = {} if "" in mapped else short if short or mapped else plain or named
        found = {player: [self._position(self.headings[k])] for k, player in chosen.items()}
        if not (actions := found | mapped):
            raise self.lacks("a_<player>")
        return dict(sorted(actions.items(), key=lambda item: item[1]))

    def _is_short(self, column: int) -> bool:
        return key_of(self.headings[column]).startswith(("a_", "u_"))

    def rewards(self, player: str, is_alone: bool) -> dict[int, float]:
        signs = {"reward": 1.0, "cost": -1.0}
        mapped = {
            column: signs[role.kind]
            for role, columns in self.mapped.items()
            for column in columns
            if role.kind in signs and (is_alone or key_of(role.player) == key_of(player))
        }
        if mapped:
            return mapped
        # An unmapped cost may be part of the reward already, so it counts only without one.
        for kind, sign in signs.items():
            own = {k: key_of(role.player) for k, role in self.unmapped.items() if role.kind == kind}
            found = [k for k in own if own[k] == key_of(player)]
            if is_alone and not found:
                found = [k for k in own if not own[k] or (not player and self._is_short(k))]
            if found:
                return {self._position(self.headings[max(found, key=self._is_short)]): sign}
        raise self.lacks(f"u_{player}" if player else "reward")

    def require_actions_for_rewards(self, rewards: list[dict[int, float]]) -> None:
        """A `u_` column that no player has would drop that player unseen."""
        named = [(k, role) for k, role in self.unmapped.items() if self._is_short(k)]
        named += [(k, role) for role, own in self.mapped.items() for k in own]
        paid = {key_of(role.player) for k, role in named if any(k in own for own in rewards)}
        for _, role in named:
            if role.kind in ("reward", "cost") and key_of(role.player) not in paid:
                raise self.lacks(f"a_{role.player}")

    def player_of(self, rewards: dict[int, float]) -> str:
        """The only player's name, if its reward's column gives one."""
        roles = self.unmapped | {k: role for role, own in self.mapped.items() for k in own}
        return roles[next(iter(rewards))].player or ONLY_PLAYER
