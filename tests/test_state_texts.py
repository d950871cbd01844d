"""A saved policy finds its states again, in any process and among any equal values."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from awkward_states import Phase, Site, chain, earned, fixed_states, random_states

import markovgames as mg
from markovgames.model.spelling import canonical_text

SAVED = Path(__file__).parent / "saved"
SEEDS = range(3)
WRITER = f"""
from awkward_states import *
from markovgames.model.labels import canonical_text
for seed in {SEEDS}:
    states = random_states(seed, variant=0)
    solution = mg.learn(chain(states), 2000, seed=0, workers=1, progress=False)
    solution.save(f"{{seed}}.npz")
    solution.policy.save(f"{{seed}}.csv")
    solution.policy.save(f"{{seed}}.xlsx")
    print(*map(canonical_text, states), sep="\\n")
"""


def load(path, game):
    if path.suffix == ".xlsx":
        pytest.importorskip("openpyxl")
    return mg.Solution.load(path) if path.suffix == ".npz" else mg.Policy.load(path, game)


def learnt(game):
    return mg.learn(game, 500, seed=0, workers=1, progress=False)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """A folder of results from a process with another hash seed, and the texts that it printed."""
    pytest.importorskip("openpyxl")
    folder = tmp_path_factory.mktemp("elsewhere")
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"PYTHONHASHSEED": "4321", "PYTHONPATH": paths}
    line = [sys.executable, "-c", WRITER]
    texts = subprocess.check_output(line, cwd=folder, env=environment, text=True)
    return folder, texts.splitlines()


def test_equal_values_have_one_text_in_every_process(elsewhere):
    here = [canonical_text(state) for seed in SEEDS for state in random_states(seed, variant=1)]
    assert here == elsewhere[1]
    assert len(set(here[:37])) == len(set(random_states(0, variant=1))) == 37


@pytest.mark.parametrize("suffix", ["npz", "csv", "xlsx"])
@pytest.mark.parametrize("listed", [False, True])
def test_a_saved_result_works_in_another_process(elsewhere, suffix, listed):
    for seed in SEEDS:
        game = chain(random_states(seed, variant=1), listed)
        assert earned(game, load(elsewhere[0] / f"{seed}.{suffix}", game)) == 1


@pytest.mark.parametrize("name", ["solution.npz", "policy.csv", "policy.xlsx"])
@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_files_with_sets_in_any_order_and_numpy_types_still_match(name, numpy, listed):
    game = chain(fixed_states(numpy), listed)
    assert earned(game, load(SAVED / f"awkward_{name}", game)) == 1


def test_a_table_that_tells_states_apart_by_position_still_matches():
    arrays = np.eye(2)[..., None], np.full((2, 2, 2), 0.5)
    game = mg.TabularGame(*arrays, horizon=1, states=[1, "1"])
    assert mg.evaluate(game, mg.Policy.load(SAVED / "alike_policy.csv", game)).gap == 0


def test_a_table_shows_plain_values_and_sets_in_order():
    state = Site(frozenset({"b", "a", np.int64(10), 9}), (Phase.DAY, np.True_, np.float64(2)))
    frame = mg.Policy.uniform(chain([state])).to_frame()
    assert (
        frame.state[0] == "Site(owned=frozenset({'a', 'b', 9, 10}), phase=(Phase.DAY, True, 2.0))"
    )


@pytest.mark.parametrize(
    ("known", "other"), [(("X  ", 0), (" X ", 0)), (("1", 0), (1, 0)), (1, "1"), ("1", 1)]
)
@pytest.mark.parametrize("name", ["p.csv", "s.npz"])
def test_a_new_state_never_gets_the_play_of_one_that_prints_like_it(tmp_path, known, other, name):
    solution = learnt(chain([known, "end"]))
    (solution.policy if name == "p.csv" else solution).save(tmp_path / name)
    game = chain([known, other])
    try:
        moves = mg.simulate(game, load(tmp_path / name, game), seed=0, workers=1)
    except mg.GameError as error:
        assert "print alike" in str(error)
    else:
        assert moves.known.tolist() == [True, False]


class Bare:
    pass


class Blurred:
    def __repr__(self):
        return "room"


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([Bare(), Bare()], "Bare a `__repr__`"),
        ([(0, "x"), (1, frozenset({Bare()}))], "Bare a `__repr__`"),
        ([Blurred(), Blurred()], "both print as room"),
    ],
)
def test_states_with_no_lasting_text_are_not_saved(tmp_path, states, message):
    game = chain(states, listed=True)
    solution = learnt(game)
    for save, name in ((solution.save, "s.npz"), (solution.policy.save, "p.csv")):
        with pytest.raises(mg.GameError, match=message):
            save(tmp_path / name)
    assert list(tmp_path.iterdir()) == []
    assert earned(game, solution) == 1


def test_states_that_only_look_unsaveable_are_saved(tmp_path):
    @dataclass(frozen=True)
    class Room:
        floor: int

        def __repr__(self):
            return "room"

    game = chain(["fault at 0x7f00", Room(1), Room(2)])
    learnt(game).policy.save(tmp_path / "p.csv")
    assert earned(game, mg.Policy.load(tmp_path / "p.csv", game)) == 1


def test_a_cell_is_never_run(tmp_path):
    cell = f"frozenset({{open({str(tmp_path / 'ran')!r}, 'w')}})"
    frame = pd.DataFrame({"state": [cell], "player": 0, "action": "a"})
    for listed in (False, True):
        with pytest.raises(mg.GameError, match="state"):
            mg.Policy.from_frame(frame, chain([frozenset("ab")], listed))
    assert list(tmp_path.iterdir()) == []


def test_one_state_in_two_spellings_is_refused():
    frame = pd.DataFrame({"state": ["(0, 1)", "(0,1)"], "player": 0, "action": ["a", "b"]})
    with pytest.raises(mg.GameError, match="two entries"):
        mg.Policy.from_frame(frame, chain([(0, 1)]))


def test_a_large_table_finds_states_that_print_alike_and_equal_ones():
    states = [1, "1", *((k, 0) for k in range(10_001))]
    frame = mg.Policy.uniform(chain(states, listed=True)).to_frame()
    table = mg.Policy.from_frame(frame, chain(states)).space.states
    assert [table[table.index(x)] for x in (1, "1", (7.0, False))] == ["1", "'1'", "(7, 0)"]
