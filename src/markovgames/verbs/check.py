"""`check`: find a simulator's usual mistakes before a long run."""

from markovgames.checking.checkup import Checkup, full_check
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.simulator import Simulator


def check(game: Game, samples: float = 20_000, *, seed: int = 0) -> Checkup:
    """Test a simulator's promises, in at most `samples` calls.

    Random moves are made once, and again in another order with the same random numbers. Others are
    made at several steps if the game is stationary, and many times in one call if the step is
    vectorised. A fault in a move that is never tried goes unseen.
    """
    cap = limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=50)
    seed = limits.whole_number(seed, "The seed", 2**128, least=0)
    require_game(game)
    return full_check(game, cap, seed) if isinstance(game, Simulator) else Checkup((), 0)
