"""The equilibrium that a learner is asked for."""

from typing import NamedTuple

from markovgames.model.game import Game


class Aim(NamedTuple):
    """`concept` and `select` are as for `solve`. `epsilon` is the gap to reach, if there is one."""

    concept: str
    select: str | None = None
    epsilon: float | None = None

    def needs_model(self, game: Game) -> bool:
        """Whether it is more than any CCE, or than minimax play, which every learner finds."""
        return not game.has_minimax_value and (self.concept != "cce" or self.select is not None)
