"""`check`: find a simulator's usual mistakes before a long run."""

from markovgames.checking.checkup import Checkup, full_check
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.simulator import Simulator
from markovgames.verbs.options import require_real


def check(game: Game, samples: float = 20_000, *, seed: int = 0) -> Checkup:
    """Test a simulator for the usual mistakes, before you spend a long run on it.

    The check makes random moves, and then makes them again in another order with the same random
    numbers. If the game is declared stationary, it makes some moves at several steps. If the step
    function is vectorised, it makes some many times in one batch. If there is a `return_range`, it
    plays whole episodes. It cannot see a mistake in a move that it never tries.

    Args:
        game: The simulator to test. A known model passes at once: it was checked when it was built.
        samples: The most calls to make to the simulator, at least 50. Raise it for a large game.
        seed: The seed for the random moves.

    Returns:
        The first problem of each kind, with a remedy. It counts as true if there is none. A mistake
        in the simulator is reported here, and is not raised.

    Raises:
        GameError: If an argument is invalid.

    Example:
        >>> def step(t, state, actions, rng):
        ...     return state, [np.random.random()]  # A mistake: it should draw from `rng`.
        >>> game = mg.Simulator(step, states=1, actions=[2], reward_range=(0, 1), horizon=3)
        >>> [problem.kind for problem in mg.check(game).problems]
        ['randomness']
    """
    budget = limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=50)
    seed = limits.whole_number(seed, "The seed", 2**128, least=0)
    require_real(game, "check")
    if not isinstance(game, Simulator):
        return Checkup(problems=(), calls=0)
    return full_check(game, budget, seed)
