"""A `Duration` against sums written out."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from markovgames.model.duration import Duration


@given(st.sampled_from([0, 0.3, 0.9, 1 - 1e-12, 1]), st.integers(1, 40), st.integers(0, 40))
def test_the_length_that_is_left(discount, horizon, t):
    t = min(t, horizon)
    expected = sum(discount**k for k in range(horizon - t))
    assert Duration(horizon, np.array([discount])).length_left(t) == approx([expected], rel=1e-13)


@given(st.floats(0.05, 0.99), st.floats(1e-9, 0.9))
def test_the_truncation_horizon_is_the_first_that_leaves_so_little(discount, share):
    endless = Duration(None, np.array([discount / 2, discount]))
    steps = endless.truncation_horizon(share)
    assert discount**steps <= share * (1 + 1e-9)
    assert discount ** (steps - 1) > share * (1 - 1e-9)
    assert endless.with_horizon(3).truncation_horizon(share) == min(steps, 3)
    assert endless.with_horizon(3).steps_to_play(share) == 3
