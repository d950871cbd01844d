"""What ties a checkpoint to one game, without calling it."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np

from markovgames.execution.store import Store
from markovgames.model.game import Game
from markovgames.model.labels import Labels
from markovgames.model.simulator import Simulator
from markovgames.model.spelling import canonical_text
from markovgames.sampling.inputs import inputs
from markovgames.sampling.reach import digests_of, digests_of_entries


def digest_of(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]


def digest_of_ranges(game: Game) -> str:
    """The declared ranges steer a run's calls, but do not change what they return."""
    return digest_of(own for own in (game.reward_range, game.return_range) if own is not None)


def _digest_of_labels(*lists: Labels) -> str:
    texts = [len(own) if own.numbered else list(map(canonical_text, own)) for own in lists]
    return digest_of([np.frombuffer(ascii(texts).encode(), np.uint8)])


def identity_of(game: Game) -> dict[str, Any]:
    """What a resumed run must share with the saved one. A simulator's reward range may change.

    Each key completes the message "The checkpoint is from another ...".
    """
    tables = [part for table in getattr(game, "tables", ()) for part in table]
    kind = getattr(game, "kind", "table")
    return {
        "version of markovgames": version("markovgames"),
        "game": f"{game}, {kind}{', stationary' * game.stationary}",
        "discount": game.discounts.tolist(),
        "list of players or actions": _digest_of_labels(game.players, *game.actions),
        "list of states": _digest_of_labels(game.states),
        "start": digest_of([game.starts, game.start_weights]),
        "rule for legal actions": digest_of(game.space.layout[1:]),
        "game's tables": digest_of(tables),
    }


def code_of(game: Game) -> list[tuple[str, Any]]:
    """The user's functions that make up a game, by name."""
    return [("step", game.function), ("legal", game.legal)] if isinstance(game, Simulator) else []


class Provenance:
    """Digests of the user's code and of the data that it reaches, as saved and as they are now.

    A variable that changes while the step is called, such as a counter, a cache or a log, is the
    step's own business, and is left out from then on. But the entries of a dictionary that only
    grows still count, one by one.
    """

    def __init__(self, store: Store, roots: list[tuple[str, Any]]) -> None:
        self.store = store
        self.roots = roots
        self.digests, self.entries = _snapshot(roots)
        self._latest_entries = self.entries
        saved = store.get_json("code") or {"digests": self.digests, "moving": [], "finished": False}
        self.moving = set(saved["moving"])
        self.was_finished: bool = saved["finished"]
        self._changed = _differences(saved["digests"], self.digests)
        self._grown: dict[str, Any] = saved.get("grown", {})
        self._edited = {name for name in self._grown if self._other_entries(name)}

    def _other_entries(self, name: str) -> set[str]:
        """The keys that this run or the saved one began with, and whose values now differ."""
        saved = self._grown[name]["last"]
        keys = self.entries.get(name, {}).keys() | self._grown[name]["given"]
        now = self._latest_entries.get(name, {})
        return {key for key in keys & saved.keys() if now.get(key) != saved[key]}

    def _has_only_grown(self, name: str) -> bool:
        return self.entries.get(name, {}).items() <= self._latest_entries.get(name, {}).items()

    @property
    def changes(self) -> list[str]:
        """The names whose digests differed from the saved ones when this run began."""
        # The parts of a variable are named by its own name, and then a field or a key.
        owners = tuple(name + mark for name in self.moving for mark in ".[")
        still = {name for name in self._changed - self.moving if not name.startswith(owners)}
        return sorted(still | self._edited)

    def note_moving(self) -> None:
        """Add to `moving` the variables that have changed since this run began."""
        digests, self._latest_entries = _snapshot(self.roots)
        self.moving |= _differences(self.digests, digests)
        # A cache may have been emptied, so only the entries that are back can show an edit.
        self._edited = {
            name
            for name in self._edited
            if self._has_only_grown(name)
            and self._other_entries(name) & self._latest_entries.get(name, {}).keys()
        }

    def require_unchanged_if_finished(self) -> None:
        """Only an unfinished run goes on with other code, since that is how a crash is mended.

        Repeated calls cannot show every edit, so a finished run does not rely on them alone.
        """
        if self.was_finished and self.changes:
            self.note_moving()
        if self.was_finished and self.changes:
            names = ", ".join(f"`{name}`" for name in self.changes[:3])
            raise self.store.refusal(f"another game: {names} changed after that run had finished")

    def save(self, finished: bool) -> None:
        """Tie the checkpoint to the present code, once its calls have been repeated."""
        if finished:
            self.note_moving()
        if finished and not self.was_finished:
            self._grown = {
                name: {"given": list(self.entries.get(name, ())), "last": entries}
                for name, entries in self._latest_entries.items()
                if name in self.moving and self._has_only_grown(name)
            }
        record = {"digests": self.digests, "moving": sorted(self.moving), "finished": finished}
        self.store.put_json("code", record | {"grown": self._grown})


def _snapshot(roots: list[tuple[str, Any]]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The digests of the code's inputs, and of the entries of those that are dictionaries."""
    values = inputs(*roots)
    tables = {name: value for name, value in values.items() if isinstance(value, dict)}
    return digests_of(values), {name: digests_of_entries(table) for name, table in tables.items()}


def _differences(one: dict[str, str], other: dict[str, str]) -> set[str]:
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}
