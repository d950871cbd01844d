"""Gambit's `.nfg` files: games with one state and one step."""

import math
import re
from typing import NoReturn

import numpy as np

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.io.files import AnyPath, atomic_write
from markovgames.io.tables import cells
from markovgames.io.text_files import read_text
from markovgames.model import limits
from markovgames.model.labels import Labels
from markovgames.model.space import Space
from markovgames.model.table import Table, checked_rewards
from markovgames.model.tabular import TabularGame

# Commas only ever separate, so they are skipped like spaces. A lone quote is never closed.
# As in Gambit, a backslash escapes a quote and nothing else.
_TOKEN = re.compile(r'"(?:[^"]|(?<=\\)")*+"|[{}"]|[^\s{},"]+')

# Version 0.1 doubled each backslash. Its files are told by their layout, which has no comment.
_DOUBLED_LABELS = r'\{(?: "(?:[^"\\]|\\["\\])*+")++ \}'
_DOUBLED_FILE = re.compile(
    rf'NFG 1 R "" {_DOUBLED_LABELS}\n\{{(?: {_DOUBLED_LABELS}| \d+)++ \}}\n\n(?=[-\d])'
)
_DOUBLED_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}"]|[^\s{},"]+', re.DOTALL)


class _Tokens:
    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        self.at = 0
        doubled = _DOUBLED_FILE.match(text)
        self._token = _DOUBLED_TOKEN if doubled else _TOKEN
        self._escape = r'\\(["\\])' if doubled else r'\\(")'
        self._advance()

    def _advance(self) -> None:
        found = self._token.search(self.text, self.at)
        self.next, self.start = (found[0], found.start()) if found else ("", len(self.text))
        self.at = found.end() if found else len(self.text)

    def fail(self, wanted: str) -> NoReturn:
        line = self.text.count("\n", 0, self.start) + 1
        found = repr(self.next[:40]) if self.next else "the end of the file"
        raise GameError(f"{self.name}, line {line}: expected {wanted}, but found {found}.")

    def skip(self, *tokens: str) -> bool:
        if found := self.next.upper() in tokens:
            self._advance()
        return found

    def expect(self, *tokens: str) -> None:
        if not self.skip(*tokens):
            self.fail(" or ".join(map(repr, tokens)))

    def string(self) -> str:
        token = self.next
        if len(token) < 2 or token[0] != '"':
            self.fail("text in closed quotes")
        self._advance()
        return re.sub(self._escape, r"\1", token[1:-1])

    def strings(self) -> list[str]:
        self.expect("{")
        found = [self.string()]
        while not self.skip("}"):
            found.append(self.string())
        return found

    def number(self) -> float:
        if not math.isfinite(number := cells.number_of(self.next)):
            self.fail("a finite number")
        self._advance()
        return number

    def numbers(self) -> np.ndarray:
        """All that remains."""
        words = self.text[self.start :].replace(",", " ").split()
        numbers = cells.numbers_of(np.array(words, object), ".")
        while self.next and not np.isfinite(numbers).all():
            self.number()  # Walk to the fault, to name its line.
        return numbers


def read_nfg(path: AnyPath) -> TabularGame:
    tokens = _Tokens(read_text(path), str(path))
    for allowed in (["NFG"], ["1"], ["R", "D"]):
        tokens.expect(*allowed)
    tokens.string()
    players = _named(tokens.strings(), "player", limits.MAX_PLAYERS)
    actions = _actions(tokens)
    if len(actions) != len(players):
        raise GameError(f"{path} has {len(players)} players, but actions for {len(actions)}.")
    if tokens.next.startswith('"'):
        tokens.string()
    shape = [len(own) for own in actions]
    payoffs = _payoffs(tokens, shape)
    space = Space.of(1, actions, players)
    # In the file the first player's action changes fastest, and in a table the last player's.
    rewards = payoffs[np.arange(len(payoffs)).reshape(shape, order="F").ravel()]
    ends = np.zeros(len(rewards) + 1, np.int64), np.zeros(0, np.int32), np.zeros(0)
    table = Table(space.cell_start, checked_rewards(space, None, rewards), *ends)
    return TabularGame.from_tables(space, [table], horizon=1, stationary=False)


def _named(names: list[str], kind: str, most: int) -> Labels:
    """Gambit's labels may be empty or repeated, and ours are distinct."""
    distinct = cells.distinct_texts(Labels(names, kind))
    return Labels.of(distinct if any(names) else len(names), kind, most)


def _actions(tokens: _Tokens) -> list[Labels]:
    tokens.expect("{")
    actions = []
    while not tokens.skip("}"):
        if tokens.next == "{":
            actions.append(_named(tokens.strings(), "action", limits.MAX_ACTIONS))
        else:
            actions.append(Labels.of(tokens.number(), "action", limits.MAX_ACTIONS))  # type: ignore[arg-type]
    return actions


def _payoffs(tokens: _Tokens, shape: list[int]) -> np.ndarray:
    """(profiles, m), in the order of the file. Nothing is sized by the counts it declares."""
    players = len(shape)
    profiles = math.prod(shape)
    outcomes = _outcomes(tokens, players) if tokens.skip("{") else None
    numbers = tokens.numbers()
    wanted, what = (profiles * players, "payoffs") if outcomes is None else (profiles, "outcomes")
    if len(numbers) != wanted:
        raise GameError(
            f"{tokens.name} lists {len(numbers):,} {what}, "
            f"but a {'×'.join(map(str, shape))} game needs {wanted:,}."
        )
    if outcomes is None:
        return numbers.reshape(profiles, players)
    if not (valid := np.isin(numbers, np.arange(len(outcomes)))).all():
        raise GameError(
            f"{tokens.name}: profile {valid.argmin() + 1} has the outcome "
            f"{numbers[valid.argmin()]:g}, but the outcomes are 0 to {len(outcomes) - 1}."
        )
    return outcomes[numbers.astype(np.int64)]


def _outcomes(tokens: _Tokens, players: int) -> np.ndarray:
    outcomes = [[0.0] * players]
    while not tokens.skip("}"):
        tokens.expect("{")
        tokens.string()
        outcomes.append([tokens.number() for _ in range(players)])
        tokens.expect("}")
    return np.array(outcomes)


def write_nfg(game: TabularGame, path: AnyPath) -> None:
    if isinstance(game, EstimatedGame):
        raise GameError(
            "An .nfg file cannot hold samples, so this estimate would pass for a known game. Save "
            "it as .npz or as a table. Without its `samples` column, the table is a known game."
        )
    space = game.space
    table = game.table(0)
    if len(space.states) > 1 or (not game.duration.is_last(0) and len(table.successors)):
        raise GameError(
            f"An .nfg file holds one state and one step, and this game has {game}. "
            "Save it as .csv, .xlsx or .npz."
        )
    legal = [
        np.array(own.texts(), object)[space.legal(0, i)] for i, own in enumerate(space.actions)
    ]
    numbered = space.all_legal and all(own.numbered for own in space.actions)
    actions = [str(len(own)) if numbered else _braced(list(own)) for own in legal]
    players = [""] * len(legal) if space.players.numbered else space.players.texts()
    order = np.arange(len(table.rewards)).reshape(space.counts[0]).ravel(order="F")
    payoffs = [" ".join(map(repr, row)).replace("e+", "e") for row in table.rewards[order].tolist()]
    lines = [f'NFG 1 R "" {_braced(players)}', f"{{ {' '.join(actions)} }}", '""', "", *payoffs, ""]
    with atomic_write(path) as file:
        file.write("\n".join(lines).encode(errors="backslashreplace"))


def _braced(labels: list[str]) -> str:
    if unclosed := [label for label in labels if label.endswith("\\")]:
        raise GameError(
            f"An .nfg file cannot hold the label {unclosed[0]!r}, which ends in a backslash. "
            "Rename it, or save the game as .csv, .xlsx or .npz."
        )
    escaped = (label.replace('"', '\\"') for label in labels)
    return "{ " + " ".join(f'"{label}"' for label in escaped) + " }"
