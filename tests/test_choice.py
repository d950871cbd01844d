"""The default's choice of method, as a table."""

from dataclasses import replace

import pytest

from markovgames.learners.auto.choice import Choice, Sizes, choose

LISTED = Sizes(
    budget=100_000,
    calls_left=100_000,
    least_for_adaptive=1_000,
    least_for_qftrl=500,
    cells=1_000,
    estimate_bytes=1e6,
    refinements=8,
    joint_actions=100,
    qftrl_calls_per_state=20,
    discovers_states=False,
    has_few_starts=False,
    has_minimax_value=False,
)
FOUND = {"discovers_states": True, "has_few_starts": True}
LARGE = {"cells": 1e6, "has_few_starts": True}
ROUGH = {"cells": 90_000}

TABLE = {
    "ample calls": ({}, Choice.ADAPTIVE_IF_COVERED),
    "too few for an estimate": ({"budget": 999}, Choice.QFTRL),
    "too few for Q-FTRL": ({"least_for_qftrl": 100_001}, Choice.ADAPTIVE),
    "too much memory": ({"estimate_bytes": 5e9}, Choice.QFTRL),
    "too many cells, all of them reached": ({"cells": 100_001}, Choice.QFTRL),
    "too many cells, but few starts": (LARGE, Choice.LOOK),
    "few are reached": (LARGE | {"reachable_cells": 5e3}, Choice.ADAPTIVE_IF_COVERED),
    "the look took too much": (LARGE | {"reachable_cells": 5e4, "calls_left": 4e4}, Choice.QFTRL),
    "found states, few joint actions": (FOUND | {"joint_actions": 80}, Choice.ADAPTIVE),
    "found states, many joint actions": (FOUND, Choice.LOOK),
    "found states, few seen": (FOUND | {"reachable_cells": 9e4}, Choice.ADAPTIVE_IF_COVERED),
    "found states, many seen": (FOUND | {"reachable_cells": 2e5}, Choice.QFTRL),
    "barely covered": (ROUGH, Choice.PROBE),
    "just well covered": ({"cells": 80_000}, Choice.ADAPTIVE_IF_COVERED),
    "hardly refined": ({"refinements": 1}, Choice.PROBE),
    "rough and noisy": (ROUGH | {"is_noisy": True}, Choice.QFTRL),
    "rough and deterministic": (ROUGH | {"is_noisy": False}, Choice.ADAPTIVE_IF_COVERED),
    "rough and zero-sum": (ROUGH | {"has_minimax_value": True}, Choice.ADAPTIVE_IF_COVERED),
    "rough, but few rounds": (ROUGH | {"least_for_qftrl": 1_001}, Choice.ADAPTIVE_IF_COVERED),
    "no calls to spare for a probe": ({"cells": 99_950}, Choice.ADAPTIVE_IF_COVERED),
}


@pytest.mark.parametrize("case", TABLE)
def test_the_choice(case):
    changes, expected = TABLE[case]
    assert choose(replace(LISTED, **changes)) is expected
