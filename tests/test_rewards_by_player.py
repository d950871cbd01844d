from collections import Counter, OrderedDict, defaultdict, namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import markovgames as mg
from markovgames.model.labels import Labels
from markovgames.model.rewards import rewards_by_player

PLAYERS = Labels(["guard", "thief"], "player")


@pytest.mark.parametrize(
    "given",
    [
        (0.5, 0),
        np.array([0.5, 0], np.float32),
        [Fraction(1, 2), False],
        {"thief": 0, "guard": 0.5},
        OrderedDict(thief=0, guard=0.5),
        defaultdict(float, {1: 0, 0: 0.5}),
        defaultdict(float, guard=0.5),
        Counter(guard=0.5),
        pd.Series({"thief": 0, "guard": 0.5}),
        pd.Series([0.5, 0]),
        namedtuple("Paid", "thief guard")(0, 0.5),
    ],
)
def test_rewards_are_put_in_the_order_of_the_players(given):
    assert rewards_by_player(given, PLAYERS) == [0.5, 0]


@pytest.mark.parametrize("given", [2, np.float32(2), np.array(2.0), [2], {0: 2}])
def test_one_player_may_be_paid_a_lone_number(given):
    assert rewards_by_player(given, Labels(range(1), "player")) == [2]


@pytest.mark.parametrize(
    "given",
    [
        *({0.5, 1}, "12", b"12", ("1", "2"), (1, None), 1, None, (1, 2, 3), (1j, 0)),
        *({"guard": 1}, {"guard": 1, 0: 1}, Counter(gaurd=1), pd.Series({"a": 1, "b": 2})),
    ],
)
def test_what_is_not_one_number_for_each_player_is_refused(given):
    with pytest.raises(mg.GameError, match="player"):
        rewards_by_player(given, PLAYERS)
