"""Our games as PettingZoo environments."""

from typing import TYPE_CHECKING

from markovgames.errors import missing_extra
from markovgames.model.game import Game, require_game

if TYPE_CHECKING:
    from markovgames.adapters.pettingzoo_env import GameEnv


def to_pettingzoo(game: Game, *, max_cycles: int | None = None, strict: bool = False) -> "GameEnv":
    """Any game as a `ParallelEnv`, on which to train agents. Its `policy` hands them to `evaluate`.

    Args:
        max_cycles: Where a game with no horizon is truncated. By default once at most 1e-3 of the
            discounted weight is left.
        strict: Refuse an illegal action. By default it counts as the first legal one, because
            PettingZoo's seed test and many trainers ignore the masks.
    """
    with missing_extra("pettingzoo"):
        from markovgames.adapters.pettingzoo_env import GameEnv
    return GameEnv(require_game(game), max_cycles, strict)
