"""Games from other libraries pass the spot checks, and resume only their own checkpoints."""

import numpy as np
import pytest

import markovgames as mg

pyspiel = pytest.importorskip("pyspiel")
pytest.importorskip("pettingzoo")
from own_spiel_games import python_game, repeated  # noqa: E402
from test_pettingzoo import Race, wrapped  # noqa: E402


def race(prize):
    env = Race()
    env.prize = prize
    return wrapped(env)


def repeated_matrix(prize):
    payoffs = np.eye(3)
    payoffs[2, 1] = prize / 2
    return mg.openspiel_simulator(repeated(pyspiel.create_matrix_game(payoffs, -payoffs), 2))


BUILDERS = {
    "environment": race,
    "environment's maker": lambda prize: wrapped(lambda: Race("numpy", max_cycles=int(prize * 4))),
    "matrix": repeated_matrix,
    "python": lambda prize: mg.openspiel_simulator(python_game(prize)),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_a_checkpoint_serves_the_same_game_only(name, tmp_path):
    def learnt(game):
        return mg.learn(game, 3000, seed=0, workers=1, checkpoint=tmp_path)

    first = learnt(BUILDERS[name](1.5))
    used = BUILDERS[name](1.5)
    mg.learn(used, 2000, seed=1, workers=1)
    assert np.array_equal(learnt(used).step_values, first.step_values)
    with pytest.raises(mg.GameError, match="checkpoint"):
        learnt(BUILDERS[name](1.75))
