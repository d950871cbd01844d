"""Our games as PettingZoo environments."""

from typing import TYPE_CHECKING

from markovgames.errors import missing_extra
from markovgames.model.game import Game, require_game

if TYPE_CHECKING:
    from markovgames.adapters.pettingzoo_env import GameEnv


def to_pettingzoo(game: Game, *, max_cycles: int | None = None, strict: bool = False) -> "GameEnv":
    """Turn a game into a parallel PettingZoo environment, in which to train agents.

    Args:
        game: A simulator or a known model.
        max_cycles: The number of steps after which a game with no horizon is truncated. By default,
            that is when at most 1e-3 of the discounted weight is left.
        strict: Whether to refuse an illegal action. By default it counts as the first legal action,
            because PettingZoo's seed test and many trainers ignore the action masks.

    Returns:
        A `ParallelEnv`, whose rewards are undiscounted. Its method `policy` turns trained agents
        into a policy that `evaluate` and `certify` can score.

    Raises:
        GameError: If PettingZoo is not installed, or if `max_cycles` is not a whole number above 0.

    Example:
        >>> env = mg.to_pettingzoo(mg.games.intrusion(horizon=5))
        >>> observations, infos = env.reset(seed=0)
        >>> env.decode(observations["defender"])
        (0, 'healthy')
    """
    with missing_extra("pettingzoo"):
        from markovgames.adapters.pettingzoo_env import GameEnv
    return GameEnv(require_game(game), max_cycles, strict)
