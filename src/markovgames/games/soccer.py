"""Grid soccer, after Littman (1994)."""

import itertools
from typing import NamedTuple

import numpy as np

from markovgames.games.classics import duration, opposed
from markovgames.model.game import END
from markovgames.model.tabular import TabularGame

ROWS, COLUMNS, GOAL_ROWS = 4, 5, (1, 2)
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "stand": (0, 0)}
Square = tuple[int, int]


class Pitch(NamedTuple):
    a: Square
    b: Square
    ball: str


def _move(pitch: Pitch, player: str, move: Square) -> Pitch | int:
    """The pitch after one player's move, or A's reward if it is a goal."""
    (row, column), other = (pitch.a, pitch.b) if player == "A" else (pitch.b, pitch.a)
    target = row + move[0], column + move[1]
    if (
        pitch.ball == player
        and row in GOAL_ROWS
        and target[1] == (COLUMNS if player == "A" else -1)
    ):
        return 1 if player == "A" else -1
    if target == other:
        return Pitch(pitch.a, pitch.b, "B" if player == "A" else "A")
    if not (0 <= target[0] < ROWS and 0 <= target[1] < COLUMNS):
        return pitch
    return Pitch(target, other, pitch.ball) if player == "A" else Pitch(other, target, pitch.ball)


def soccer(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """Two players on a 4×5 grid race to carry the ball into the other's goal.

    Their moves run in a random order. A move into the opponent fails and hands over the ball.
    """
    squares = itertools.product(range(ROWS), range(COLUMNS))
    pitches = [Pitch(a, b, ball) for a, b in itertools.permutations(squares, 2) for ball in "AB"]
    # Two more positions stand for the goals, and stay as they are.
    count = len(pitches)
    position: dict[Pitch | int, int] = {pitch: k for k, pitch in enumerate(pitches)} | {
        1: count,
        -1: count + 1,
    }
    by_a, by_b = (
        np.array(
            [[position[_move(pitch, player, move)] for move in MOVES.values()] for pitch in pitches]
            + [[count] * len(MOVES), [count + 1] * len(MOVES)]
        )
        for player in "AB"
    )
    after = np.stack([by_b[by_a[:count]], by_a[by_b[:count]].transpose(0, 2, 1)], axis=-1)
    return TabularGame(
        opposed((after == count).mean(axis=-1) - (after == count + 1).mean(axis=-1)),
        (np.where(after < count, after, END), np.full(after.shape, 0.5)),
        players=["A", "B"],
        states=pitches,
        actions=[list(MOVES)] * 2,
        start=Pitch((2, 1), (1, 3), "A"),
        **duration(horizon, discount, 10),
    )
