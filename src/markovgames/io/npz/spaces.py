"""A `Space` as JSON and arrays, with no pickle."""

from typing import Any

import numpy as np

from markovgames.io.files import require, stored
from markovgames.model import limits
from markovgames.model.labels import Labels, RecordedLabels
from markovgames.model.space import Layout, Space
from markovgames.model.spelling import canonical_text, portable, readable_text
from markovgames.model.texts import tidy


def _encode(label: Any) -> Any:
    if isinstance(label, tuple):
        return [_encode(part) for part in label]
    if isinstance(label, frozenset):
        return {"set": [_encode(part) for part in sorted(label, key=canonical_text)]}
    return {"bytes": label.hex()} if isinstance(label, bytes) else label


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_decode, data))
    if isinstance(data, dict):
        return (
            frozenset(map(_decode, data["set"])) if "set" in data else bytes.fromhex(data["bytes"])
        )
    return data


def _encode_labels(labels: Labels) -> Any:
    if labels.numbered:
        return len(labels)
    texts = labels.lasting_texts()
    plain = list(map(portable, labels))
    if len(set(plain)) < len(plain):  # These stay apart by position, and are found by their texts.
        plain = [(label, k) for k, label in enumerate(plain)]
    return {
        "labels": list(map(_encode, plain)),
        "texts": None if texts == list(map(readable_text, plain)) else texts,
        **({"recorded": True} if isinstance(labels, RecordedLabels) else {}),
    }


def _decode_labels(data: Any, kind: str, most: int) -> Labels:
    if isinstance(data, int):
        return Labels.of(data, kind, most)
    items = Labels.of(list(map(_decode, data["labels"])), kind, most).items
    require(data["texts"] is None or len(data["texts"]) == len(items), f"{kind} labels")
    labels = RecordedLabels if data.get("recorded") else Labels
    return labels(items, kind, data["texts"] and [tidy(str(text)) for text in data["texts"]])


def require_lasting(space: Space) -> None:
    """Refuse labels that another process could not find again by their texts."""
    for labels in (space.players, *space.actions, space.states):
        if not labels.numbered:
            labels.lasting_texts()


def encode_space(space: Space) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A part of the header, and arrays."""
    header = {
        "players": _encode_labels(space.players),
        "states": _encode_labels(space.states),
        "actions": [_encode_labels(own) for own in space.actions],
    }
    return header, {"slot_start": space.layout.slot_start, "slot_action": space.layout.slot_action}


def decode_space(header: dict[str, Any], arrays: Any) -> Space:
    players = _decode_labels(header["players"], "player", limits.MAX_PLAYERS)
    states = _decode_labels(header["states"], "state", limits.MAX_STATES)
    actions = tuple(_decode_labels(own, "action", limits.MAX_ACTIONS) for own in header["actions"])
    start = stored(arrays, "slot_start", np.int64, len(states) * len(players) + 1)
    slots = stored(arrays, "slot_action", np.int32, int(start[-1]))
    require(
        [len(actions) == len(players), start[0] == 0, (np.diff(start) > 0).all()], "legal actions"
    )
    space = Space(players, states, actions, Layout(len(players), start, slots))
    rising = np.diff(slots, prepend=-1) > 0
    rising[start[:-1]] = slots[start[:-1]] >= 0
    require(
        [rising.all(), (slots[start[1:] - 1].reshape(-1, len(players)) < space.shape).all()],
        "legal actions",
    )
    return space
