"""The least budgets that the docs give are enough for a simulator too, despite spot checks."""

import pytest
from truth import as_simulator

import markovgames as mg

TABLE = mg.games.random(40, (3, 4), horizon=3, successors=1)


@pytest.mark.parametrize("kind", ["plain", "vectorized"])
def test_one_call_to_each_joint_action_solves_a_deterministic_game(kind):
    for spare in (0, 2):
        solution = mg.learn(as_simulator(TABLE, kind), 40 * 12 + spare, seed=0)
        assert mg.evaluate(TABLE, solution).gap < 1e-9


def test_one_round_of_qftrl_is_enough_and_less_is_not():
    game = as_simulator(TABLE, "plain")
    assert mg.learn(game, 3 * 40 * 7, method="qftrl").samples == 840
    with pytest.raises(mg.BudgetError, match="839 calls .* 840") as refusal:
        mg.learn(game, 839, method="qftrl")
    assert refusal.value.least == 840
