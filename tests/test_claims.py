import json
import math

import numpy as np
import pytest

import markovgames as mg
from markovgames.claims import check_claims, refresh_page
from markovgames.claims.findings import Finding
from markovgames.claims.fits import Fit, crossing, exponent, geometric_mean, mean_crossing
from markovgames.claims.report import BEGIN, END, EXPERIMENTS
from markovgames.claims.scaling import GAP, game_with
from markovgames.claims.search import calls_needed


def test_intervals_cover_the_truth_19_times_in_20():
    x, noises = np.array([1, 2, 4, 8, 16]), np.random.default_rng(0).lognormal(size=(600, 5))
    for fits, truth in (
        ([exponent(x, 3 * x**-0.5 * noise) for noise in noises], -0.5),
        ([geometric_mean(7 * noise) for noise in noises], 7),
    ):
        assert np.mean([f.low < truth < f.high for f in fits]) == pytest.approx(0.95, abs=0.025)


def test_a_missing_run_is_never_left_out_of_a_fit():
    assert math.isnan(exponent([1, 2, 4, 8], [1, 2, 4, math.nan]).value)
    assert math.isnan(mean_crossing([1, 2], np.array([[1, -1], [1, math.nan]])).value)


def test_the_crossing_is_the_last_one():
    assert crossing([2, 3, 4, 6], [1, -1, 1, -3]) == 4.5
    assert (crossing([2, 3], [1, 2]), crossing([2, 3], [-1, -2])) == (math.inf, -math.inf)
    assert mean_crossing([0, 4], np.array([[1, -3], [3, -1]])) == (2, 1, 3)


@pytest.mark.parametrize(("theory", "verdict"), [(0.5, "above"), (1.9, "agrees"), (4, "below")])
def test_a_finding_says_when_it_disagrees(theory, verdict):
    assert Finding("slope", "method", Fit(2, 1, 3), theory).cells()[-1] == verdict


def test_the_calls_needed_are_where_the_gap_is_reached():
    game = mg.games.random(horizon=3)
    calls = calls_needed(game, "qftrl", 0.02, seed=0)
    few, many = (mg.learn(game, round(n * calls), method="qftrl", seed=1) for n in (0.25, 4))
    assert mg.evaluate(game, many).gap < 0.02 < mg.evaluate(game, few).gap
    assert math.isnan(calls_needed(game, "qftrl", 0.02, seed=0, most=calls / 2))
    assert calls_needed(game, "plugin", 100, seed=0) == 20 * 5 * 5


@pytest.mark.parametrize("horizon", [6, 24])
def test_the_target_gap_cannot_be_reached_without_the_hidden_actions(horizon):
    assert mg.evaluate(game_with("H", horizon, 0), lambda t, state: (0, 0)).gap > 2 * GAP


def test_a_quick_run_fills_the_folder_and_the_page(command, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n{BEGIN}stale\n{END}\nAfter\n")
    shown = command("claims", "--quick", "--out", "out", "--page", page, "--json").stdout
    assert shown == (tmp_path / "out/claims.json").read_text()
    found = {(f["quantity"], f["subject"]): f for f in json.loads(shown)["findings"]}
    assert all(finding["value"] is not None for finding in found.values())
    assert -0.7 < found["Slope of gap in calls, H = 10", "plug-in"]["value"] < -0.3
    assert 3 < found["Exponent of calls in H", "Q-FTRL"]["value"] < 6
    assert found["Largest regret / Theorem 3's bound", "6 runs"]["value"] < 1
    table = (tmp_path / "out/claims.md").read_text("utf-8")
    assert table.count("\n") == len(found) + 2
    refresh_page(page, tmp_path / "out")
    assert page.read_text("utf-8") == f"Before\n{BEGIN}{table}{END}\nAfter\n"
    for name in EXPERIMENTS:
        assert (tmp_path / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"out/{name}.csv").read_text("utf-8").count("\n") > 5


def test_bad_paths_fail_before_any_experiment(command, tmp_path):
    (tmp_path / "page.md").write_text("No markers.")
    assert "no place for the table" in command("claims", "--page", "page.md", ok=False).stderr
    with pytest.raises(mg.GameError, match="Cannot write"):
        check_claims(tmp_path / "page.md/out", say=pytest.fail)
