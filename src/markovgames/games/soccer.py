"""Grid soccer, after Littman (1994)."""

import itertools
from typing import NamedTuple

import numpy as np

from markovgames.games.classics import duration, opposed
from markovgames.model.game import END
from markovgames.model.tabular import TabularGame

ROWS = 4
COLUMNS = 5
GOAL_ROWS = (1, 2)
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "stand": (0, 0)}
Square = tuple[int, int]


class Pitch(NamedTuple):
    a: Square
    b: Square
    ball: str


def _move(pitch: Pitch, player: str, move: Square) -> Pitch | int:
    """The pitch after one player's move, or A's reward if it is a goal."""
    row, column = pitch.a if player == "A" else pitch.b
    other = pitch.b if player == "A" else pitch.a
    goal_column = COLUMNS if player == "A" else -1
    target = row + move[0], column + move[1]
    if pitch.ball == player and row in GOAL_ROWS and target[1] == goal_column:
        return 1 if player == "A" else -1
    if target == other:
        return Pitch(pitch.a, pitch.b, "B" if player == "A" else "A")
    if not (0 <= target[0] < ROWS and 0 <= target[1] < COLUMNS):
        return pitch
    return Pitch(target, other, pitch.ball) if player == "A" else Pitch(other, target, pitch.ball)


def soccer(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """Two players on a 4×5 grid race to carry the ball into the other's goal.

    The game is after Littman (1994). Each player goes up, down, left or right, or stands, and the
    two moves run in a random order. A move into the opponent fails, and leaves the ball with the
    opponent. A goal earns the scorer 1, costs the other player 1, and ends play.

    Args:
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.

    Returns:
        A zero-sum game with 760 states and 5 actions per player. A state is a named tuple
        `(a, b, ball)`: the `(row, column)` of player "A", that of player "B", and who has the ball.

    Raises:
        GameError: If `horizon` or `discount` is out of range.

    Example:
        >>> game = mg.games.soccer(discount=0.9)
        >>> game.states[game.starts[0]]
        Pitch(a=(2, 1), b=(1, 3), ball='A')
    """
    squares = itertools.product(range(ROWS), range(COLUMNS))
    pitches = [Pitch(a, b, ball) for a, b in itertools.permutations(squares, 2) for ball in "AB"]
    # Two more positions stand for the goals, and stay as they are.
    count = len(pitches)
    position: dict[Pitch | int, int] = {pitch: k for k, pitch in enumerate(pitches)}
    position[1] = count
    position[-1] = count + 1
    by_a, by_b = (
        np.array(
            [[position[_move(pitch, player, move)] for move in MOVES.values()] for pitch in pitches]
            + [[count] * len(MOVES), [count + 1] * len(MOVES)]
        )
        for player in "AB"
    )
    # (S, 5, 5, 2): the position after both moves, if A moves first and if B does.
    after = np.stack([by_b[by_a[:count]], by_a[by_b[:count]].transpose(0, 2, 1)], axis=-1)
    return TabularGame(
        opposed((after == count).mean(axis=-1) - (after == count + 1).mean(axis=-1)),
        (np.where(after < count, after, END), np.full(after.shape, 0.5)),
        players=["A", "B"],
        states=pitches,
        actions=[list(MOVES)] * 2,
        start=Pitch((2, 1), (1, 3), "A"),
        **duration(horizon, discount),
    )
