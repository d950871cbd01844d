"""Estimated games in files and tables. The truth is the simulator's own record of its calls."""

import json
import math
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markovgames as mg
from markovgames.results.estimated_gap import UNKNOWN_GAP

SAVED = Path(__file__).parent / "saved"


def step(t, state, actions, rng):
    pay = rng.random() * [[3, -1], [-2, 1]][actions[0]][actions[1]] + state[0] / 4
    onward = (min(state[0] + (rng.random() < 0.4) * actions[0], 3), actions[1])
    return None if rng.random() < 0.1 else onward, (pay, -pay)


def walk(step=step, **duration):
    return mg.Simulator(
        step,
        start=(0, 0),
        players=["up", "down"],
        actions=(2, 2),
        reward_range=(-4, 4),
        zero_sum=True,
        **duration,
    )


DURATIONS = {
    "by step": {"horizon": 4},
    "stationary": {"discount": 0.7, "stationary": True},
    "last step repeats": {"horizon": 20, "discount": 0.3},
    "endless by step": {"discount": 0.3},
}


def learnt(kind):
    return mg.learn(walk(**DURATIONS[kind]), 3000, method="adaptive", seed=0, workers=1)


@pytest.fixture(scope="module")
def solution():
    return learnt("by step")


def assert_same_bits(one, other):
    assert np.array_equal(one.step_values, other.step_values)
    assert one.estimated_gap == other.estimated_gap


@pytest.mark.parametrize("kind", DURATIONS)
def test_a_saved_model_gives_the_same_results_bit_for_bit(kind, tmp_path):
    saved = learnt(kind)
    saved.save(tmp_path / "run.npz")
    mg.save(saved.model, tmp_path / "model.npz")
    loaded = mg.Solution.load(tmp_path / "run.npz")
    assert_same_bits(loaded, saved)

    def carried_on(model):
        return mg.learn(walk(**DURATIONS[kind]), 1000, model=model, seed=1, workers=1)

    for model in (loaded.model, mg.load(tmp_path / "model.npz")):
        assert (repr(model), model.origin) == (repr(saved.model), saved.model.origin)
        assert_same_bits(mg.solve(model), mg.solve(saved.model))
    assert_same_bits(carried_on(loaded.model), carried_on(saved.model))


def test_a_file_holds_one_space_and_only_sampled_cells(solution, tmp_path):
    solution.save(tmp_path / "run.npz")
    arrays = np.load(tmp_path / "run.npz")
    assert arrays["format_version"] == 2
    assert "model_slot_start" not in arrays
    assert arrays["model_calls"].min() > 0
    assert arrays["model_calls"].sum() == solution.model.samples


def test_a_model_may_have_other_states_than_the_policy(solution, tmp_path):
    other = mg.learn(mg.games.big_match(horizon=2), 400, method="plugin", seed=0).model
    replace(solution, model=other).save(tmp_path / "run.npz")
    assert_same_bits(mg.solve(mg.Solution.load(tmp_path / "run.npz").model), mg.solve(other))


def test_an_unknown_gap_and_an_unproved_target_are_saved(solution, tmp_path):
    changed = replace(solution, estimated_gap=UNKNOWN_GAP, model=None, epsilon=0.1, prove=False)
    changed.save(tmp_path / "run.npz")
    json.loads(np.load(tmp_path / "run.npz")["header"].tobytes(), parse_constant=pytest.fail)
    loaded = mg.Solution.load(tmp_path / "run.npz")
    assert math.isnan(loaded.estimated_gap.value)
    assert (loaded.model, loaded.prove, loaded.likely_reached) == (None, False, False)


def test_a_known_game_stays_at_version_1(tmp_path):
    mg.save(mg.games.big_match(), tmp_path / "game.npz")
    assert np.load(tmp_path / "game.npz")["format_version"] == 1


def test_files_of_both_versions_open():
    old = mg.Solution.load(SAVED / "solution_certificate.npz")
    assert (old.estimated_gap, old.model, old.prove) == (None, None, True)
    new = mg.Solution.load(SAVED / "solution_with_model.npz")
    assert (new.prove, new.likely_reached, new.estimated_gap.confidence) == (False, True, 0.9)
    truth = mg.solve(mg.games.intrusion(horizon=3)).values
    for model in (new.model, mg.load(SAVED / "estimate.npz"), mg.load(SAVED / "estimate.csv")):
        assert (model.samples, model.coverage) == (new.model.samples, 1)
        np.testing.assert_allclose(mg.solve(model, cautious=False).values, truth, atol=0.2)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rows", lambda x: x + 10**6),
        ("rows", lambda x: x[::-1]),
        ("calls", lambda x: x // 2),
        ("calls", lambda x: x.astype(float)),
        ("late_calls", lambda x: x + 10**6),
        ("means", lambda x: x * np.nan),
        ("late_means", lambda x: x[1:]),
        ("squares", lambda x: -x),
        ("row_start", lambda x: x[::-1]),
        ("successors", lambda x: -x),
        ("times", lambda x: x * 2),
        ("late_times", lambda x: -x),
        ("starts", lambda x: x + 99),
        ("reward_scales", lambda x: x * 0),
        ("reward_range", lambda x: -x),
    ],
)
def test_damaged_samples_are_refused(solution, tmp_path, name, change):
    path = tmp_path / "run.npz"
    solution.save(path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {f"model_{name}": change(arrays[f"model_{name}"])})
    with pytest.raises(mg.GameError, match="run.npz is damaged"):
        mg.Solution.load(path)


def test_a_table_shows_the_samples_that_were_drawn():
    calls = []

    def recorded(t, state, actions, rng):
        onward, rewards = step(t, state, actions, rng)
        calls.append((t, str(state), *actions, rewards[0]))
        return onward, rewards

    game = walk(recorded, horizon=2)
    table = mg.to_frame(mg.learn(game, 4000, method="plugin", seed=0, workers=1).model)
    keys = ["step", "state", "a_up", "a_down"]
    # Spot checks replay some calls, and play a few of their own.
    drawn = pd.DataFrame(calls, columns=[*keys, "pay"]).drop_duplicates()
    truth = drawn.groupby(keys).pay.agg(["count", "mean", "std"])
    table = table.astype({"a_up": int, "a_down": int}).set_index(keys)
    assert (table.samples.drop(truth.index) == 0).all()
    table = table[table.samples > 0]
    truth = truth.loc[table.index]
    np.testing.assert_allclose(table.samples, truth["count"], rtol=0.05)
    np.testing.assert_allclose(table.u_up, truth["mean"], atol=0.03)
    np.testing.assert_allclose(table.sd_down, truth["std"], rtol=0.05)


@pytest.mark.parametrize(
    ("kind", "suffix"), [("by step", "csv"), ("stationary", "xlsx"), ("last step repeats", "tsv")]
)
def test_a_table_comes_back_as_an_estimate(kind, suffix, tmp_path):
    model = learnt(kind).model
    path = tmp_path / f"model.{suffix}"
    mg.save(model, path)
    loaded = mg.load(path)
    assert repr(loaded) == repr(model)
    pd.testing.assert_frame_equal(
        mg.to_frame(loaded).drop(columns="to_state"), mg.to_frame(model).drop(columns="to_state")
    )
    result = mg.solve(loaded)
    assert not result.exact
    assert result.estimated_gap == mg.solve(mg.load(path)).estimated_gap
    np.testing.assert_allclose(result.values, mg.solve(model).values)

    known = mg.solve(mg.load(mg.to_frame(model).drop(columns="samples")))
    assert known.exact
    np.testing.assert_allclose(known.values, result.values)


def coins(rows=400, **changes):
    """One choice among fair coins that pay their mean, and go on half of the time."""
    columns = {"state": "s", "a_me": range(rows), "u_me": 0.5, "to_state": "s: 0.5, : 0.5"}
    return pd.DataFrame(columns | {"samples": 100, "sd_me": 2.0} | changes)


def test_the_dealt_halves_differ_as_real_ones_would():
    counts = mg.load(coins(), horizon=2).counts
    assert counts.late.calls.mean() == pytest.approx(50, abs=1)
    # Half of 100 samples differs from all of them by a tenth of one sample's deviation.
    assert (counts.late.means - 0.5).std() == pytest.approx(2 / 10, rel=0.15)
    assert (counts.late.times / counts.late.calls).std() == pytest.approx(0.5 / 10, rel=0.15)


def test_a_row_with_no_samples_is_unseen_whatever_it_says():
    model = mg.load(coins(3, samples=[2, 0, 100], u_me=[1, 99, 3]), horizon=1)
    assert model.sample_counts(0, "s").tolist() == [2, 0, 100]
    assert model.coverage == pytest.approx(2 / 3)
    assert mg.to_frame(model).u_me.tolist() == [1, 2, 3]
    assert mg.to_frame(model).sampled_from[0] == "log"


def test_a_deviation_among_blanks_keeps_its_decimal_point(tmp_path):
    table = coins(2, u_me=1, to_state="s", samples=[5, 1], sd_me=[1.125, None])
    mg.save(mg.load(table, horizon=1), tmp_path / "coins.xlsx")
    assert mg.to_frame(mg.load(tmp_path / "coins.xlsx")).sd_me[0] == pytest.approx(1.125)


def test_a_column_of_notes_may_still_be_called_samples():
    notes = coins(2, samples="ask the lab").drop(columns="sd_me")
    assert mg.solve(mg.load(notes, horizon=1)).exact


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (coins(2, samples=[4, -1]), "row 1, column samples: -1 is not a whole number"),
        (coins(2, samples=[4, None]), "row 1, column samples: it is blank"),
        (coins(2, samples="many"), "'many' is not a finite number"),
        (coins(2, samples=[4, 1]), "row 1, column samples: 1 samples cannot give"),
        (coins(2, samples=0), "0 in every row"),
        (coins(2, sd_me=[1, -1]), "row 1, column sd_me: a standard deviation"),
        (coins(2, sd_me=[1, None]), "row 1, column sd_me: it is blank"),
        (coins(2, sampled_from="lab"), "write `log` or `simulator`"),
        (coins(2, to_state="nowhere"), "unknown state 'nowhere'"),
        (coins(2).rename(columns={"to_state": "next_state"}), "recorded play with `from_log`"),
        (coins(2).drop(columns="sd_me"), "needs a column `sd_me`"),
        (coins(2, a_me=0, step=[None, 1]), "row 0, column step: its samples would count at"),
    ],
)
def test_faults_in_the_samples_are_named(table, message):
    with pytest.raises(mg.GameError, match=message):
        mg.load(table, horizon=3)


def test_formats_that_cannot_hold_an_estimate_refuse_it(tmp_path):
    with pytest.raises(mg.GameError, match="by step and has no horizon"):
        mg.to_frame(learnt("endless by step").model)
    with pytest.raises(mg.GameError, match="cannot hold samples"):
        mg.save(mg.load(coins(2), horizon=1), tmp_path / "coins.nfg")
    assert not list(tmp_path.iterdir())


def test_an_estimate_does_what_a_known_game_does(solution):
    model = pickle.loads(pickle.dumps(solution.model))
    assert_same_bits(mg.solve(model), mg.solve(solution.model))
    shorter = model.replace(horizon=2, discount=0.5, start=(0, 1))
    assert mg.simulate(shorter, episodes=9, seed=0).step.max() == 1
    for shown in (shorter, mg.solve(shorter), mg.evaluate(model, solution)):
        for text in (repr(shown).lower(), shown._repr_html_().lower()):
            assert "estimated" in text
            assert "exact" not in text


RUN = """
import dataclasses, enum, json, sys, typing
import markovgames as mg

class Named(typing.NamedTuple):
    level: int
    mode: str

@dataclasses.dataclass(frozen=True)
class Frozen:
    level: int
    mode: str

class Mode(enum.Enum):
    calm = "calm"
    alert = "alert"

class Opaque:
    def __init__(self, level, mode):
        self.key = f"{mode}/{level}"
    def __eq__(self, other):
        return isinstance(other, Opaque) and self.key == other.key
    def __hash__(self):
        return hash(self.key)
    def __repr__(self):
        return f"<{self.key}>"

KINDS = {
    "named": (Named, lambda s: s.level),
    "frozen": (Frozen, lambda s: s.level),
    "enum": (lambda level, mode: (level, Mode[mode]), lambda s: s[0]),
    "opaque": (Opaque, lambda s: int(s.key[-1])),
}

def game(make, level_of):
    def step(t, state, actions, rng):
        assert repr(state) in (repr(make(level_of(state), mode.name)) for mode in Mode)
        level = level_of(state)
        pay = level / 4 + rng.random() * (actions[0] == actions[1])
        onward = make(min(level + (rng.random() < 0.5), 4), ["calm", "alert"][actions[1]])
        return onward, (pay, -pay)

    return mg.Simulator(
        step, start=make(0, "calm"), actions=(2, 2), horizon=6, stationary=True,
        reward_range=(-2, 2), zero_sum=True,
    )

for name, kind in KINDS.items():
    earlier = mg.Solution.load(f"{name}.npz") if sys.argv[1] == "on" else None
    solution = mg.learn(game(*kind), 3000, model=earlier, seed=0, workers=1)
    solution.save(f"{name}.npz")
    model = solution.model
    counts = {repr(s): model.sample_counts(0, s).tolist() for s in model.states}
    print(json.dumps(counts))
"""


def test_another_process_carries_on_with_states_that_were_found(tmp_path):
    def run(mode, hash_seed):
        result = subprocess.run(
            [sys.executable, "-c", RUN, mode],
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return list(map(json.loads, result.stdout.splitlines()))

    for first, second in zip(run("new", "1"), run("on", "2"), strict=True):
        assert len(first) == 10
        assert first.keys() == second.keys()
        before, after = (np.array([counts[s] for s in first]) for counts in (first, second))
        assert (after >= before).all()
        assert 2000 < after.sum() - before.sum() <= 3000
