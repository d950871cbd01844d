"""A checkpoint whose simulator has been edited gives the new result, or is refused."""

import functools
import json
import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pandas as pd
import pytest
from test_checkpoints import same

import markovgames as mg
from markovgames.execution import backends, checkpoint, store
from markovgames.sampling.reach import digests
from markovgames.sampling.sampler import ReusingSource

SHAPE = {"states": 50, "actions": (2, 2), "horizon": 2, "reward_range": (0, 1)}
REWARDS = np.random.default_rng(0).random((50, 2, 2, 2))
ONE_CELL = REWARDS.copy()
ONE_CELL[47, 1, 0, 1] = 0

VERBS = {
    "learn": lambda game, **more: mg.learn(game, 20_000, seed=0, workers=1, **more),
    "qftrl": lambda game, **more: mg.learn(game, 20_000, method="qftrl", seed=0, workers=1, **more),
    "certify": lambda game, **more: mg.certify(
        game, mg.Policy.uniform(game), 20_000, seed=0, workers=1, **more
    ),
    "compare": lambda game, **more: mg.compare(
        game, "plugin", 8_000, 2, certify_samples=1_000, workers=1, **more
    ),
}


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    monkeypatch.setattr(backends.Inline, "slice_seconds", 0.002)


def game_of(rewards, calls=None, crash_after=None, kind="plain", odds=0.5, **options):
    calls = [] if calls is None else calls

    def step(t, state, actions, rng):
        if crash_after is not None and len(calls) >= crash_after:
            raise OSError("the licence server is down")
        calls.append(1)
        return (state + (rng.random() < odds)) % 50, rewards[state][actions]

    def at_once(t, states, actions, rng):
        if crash_after is not None and len(calls) >= crash_after:
            raise OSError("the licence server is down")
        calls.extend([1] * len(states))
        # With a mask, which random numbers a row gets depends on the other rows of its call.
        moving = (actions[:, 0] == 1) | (kind != "masked")
        steps = np.zeros(len(states), int)
        steps[moving] = rng.random(moving.sum()) < odds
        return (states + steps) % 50, rewards[states, *actions.T]

    if kind != "plain":
        return mg.Simulator.vectorized(at_once, **SHAPE | options)
    return mg.Simulator(step, **SHAPE | options)


def agree(one, other):
    if isinstance(one, pd.DataFrame):
        return one.drop(columns="seconds").equals(other.drop(columns="seconds"))
    if isinstance(one, mg.Certificate):
        return same(one, other)
    return np.array_equal(one.step_values, other.step_values) and one.samples == other.samples


@pytest.mark.parametrize("verb", VERBS)
def test_an_edit_that_no_call_would_show_is_refused_once_the_run_has_finished(tmp_path, verb):
    calls = []
    first = VERBS[verb](game_of(REWARDS, calls), checkpoint=tmp_path)
    with pytest.raises(mg.GameError, match="`odds` changed"):
        VERBS[verb](game_of(REWARDS, calls, odds=0.5 + 1e-9), checkpoint=tmp_path)
    calls.clear()
    assert agree(VERBS[verb](game_of(REWARDS.copy(), calls), checkpoint=tmp_path), first)
    assert len(calls) < 3_000


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("kind", ["plain", "masked"])
def test_an_edit_to_one_cell_of_a_file_is_refused(tmp_path, verb, kind):
    class InFile:
        def __getitem__(self, index):
            return np.frombuffer((tmp_path / "rewards").read_bytes()).reshape(50, 2, 2, 2)[index]

    game = game_of(InFile(), kind=kind)
    (tmp_path / "rewards").write_bytes(REWARDS.tobytes())
    VERBS[verb](game, checkpoint=tmp_path)
    (tmp_path / "rewards").write_bytes(ONE_CELL.tobytes())
    with pytest.raises(mg.GameError, match=r"differently at step \d, state 47, actions \(1, 0\)"):
        VERBS[verb](game, checkpoint=tmp_path)


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("kind", ["plain", "masked"])
def test_a_mended_crash_goes_on_unless_paid_answers_change(tmp_path, verb, kind):
    run, calls = VERBS[verb], []
    with pytest.raises(mg.SimulatorError, match="licence"):
        run(game_of(REWARDS, crash_after=12_000, kind=kind), checkpoint=tmp_path)
    with pytest.raises(mg.GameError, match="answers the same calls differently"):
        run(game_of(ONE_CELL, kind=kind), checkpoint=tmp_path)
    resumed = run(game_of(REWARDS, calls, kind=kind), checkpoint=tmp_path)
    assert agree(resumed, run(game_of(REWARDS, kind=kind)))
    assert kind == "masked" or len(calls) < 13_000


@pytest.mark.parametrize("room", [0, checkpoint.FIRST_ROOM])
def test_a_compiled_step_is_tied_to_its_checkpoint(tmp_path, monkeypatch, room):
    monkeypatch.setattr(checkpoint, "FIRST_ROOM", room)
    monkeypatch.setattr(checkpoint, "SECONDS_PER_KEPT_CALL", np.inf)
    for verb in ("qftrl", "certify"):
        options = {"checkpoint": tmp_path / verb}
        assert agree(*(VERBS[verb](compiled(False), **options) for _ in range(2)))
        with pytest.raises(mg.GameError, match="answers the same calls differently"):
            VERBS[verb](compiled(True), **options)


@functools.cache
def compiled(edited):
    @numba.njit
    def step(t, state, actions, rng):
        return rng.integers(0, 50), (rng.random(), 1.0 * (edited and state >= 40))

    return mg.Simulator(step, **SHAPE)


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("outline", [{}, {"kind": "vectorized"}, {"states": None, "start": 0}])
def test_a_wider_range_keeps_the_paid_calls(tmp_path, verb, outline):
    class Jackpot:
        """Out of range once the run is well under way, on a call that it had not made."""

        def __getitem__(self, index):
            return REWARDS[index] + 5 * (narrow and len(calls) > 12_000)

    run, calls, narrow = VERBS[verb], [], True
    with pytest.raises(mg.SimulatorError, match="outside its reward_range"):
        run(game_of(Jackpot(), calls, **outline), checkpoint=tmp_path)
    narrow = False
    wide = game_of(Jackpot(), calls, reward_range=(-1, 7), **outline)
    calls.clear()
    resumed = run(wide, checkpoint=tmp_path)
    paid_again = len(calls)
    calls.clear()
    fresh = run(wide)
    if verb == "learn" and "kind" in outline:
        # The range shapes the plan, so a row that was called alone may now have company. It would
        # then be dealt other stratified draws, and its kept answer is as good a sample as those.
        assert resumed.step_values == pytest.approx(fresh.step_values, abs=0.01)
    else:
        assert agree(resumed, fresh)
    assert (resumed.attrs["resumed"] if verb == "compare" else resumed.resumed) > 4_000
    assert paid_again < len(calls) - (4_000 if outline else 8_000)


def test_no_random_number_serves_a_resumed_proof_twice(tmp_path, monkeypatch):
    def step(t, states, actions, rng):
        luck = rng.random(len(states))[::-1]  # Each row gets another row's number.
        return (luck * 1e6).astype(int) % 50, np.column_stack([luck, luck])

    def draw(source, batch):
        reuse(source, batch)
        rewards.extend(batch.rewards[:, 0].ravel())

    reuse = ReusingSource.draw
    monkeypatch.setattr(ReusingSource, "draw", draw)
    for high in 1, 3, 9:
        rewards = []
        game = mg.Simulator.vectorized(step, **SHAPE | {"reward_range": (0, high), "horizon": 3})
        proof = VERBS["certify"](game, checkpoint=tmp_path)
        assert len(set(rewards)) == len(rewards)
    assert len(rewards) > 15_000 and proof.resumed > 4_000


def test_a_wider_range_does_not_excuse_other_answers(tmp_path):
    with pytest.raises(mg.SimulatorError):
        VERBS["certify"](game_of(REWARDS, crash_after=12_000), checkpoint=tmp_path)
    with pytest.raises(mg.GameError, match="state 47"):
        VERBS["certify"](game_of(ONE_CELL, reward_range=(0, 2)), checkpoint=tmp_path)


def test_other_labels_or_legal_actions_are_refused(tmp_path):
    def game(there="b", allowed=0, **options):
        def legal(state):
            return [[0] if state == "a" else [allowed]]

        shape = {"actions": [2], "horizon": 3, "reward_range": (0, 1), "start": "a"}
        return mg.Simulator(lambda t, s, a, rng: (there, 0), legal=legal, **shape | options)

    mg.learn(game(), 100, checkpoint=tmp_path / "found")
    with pytest.raises(mg.GameError, match="another rule for legal actions"):
        mg.learn(game(allowed=1), 100, checkpoint=tmp_path / "found")
    mg.learn(game(states=["a", "b", "c"]), 100, checkpoint=tmp_path / "listed")
    with pytest.raises(mg.GameError, match="another list of states"):
        mg.learn(game(states=["a", "b", "d"]), 100, checkpoint=tmp_path / "listed")


def test_a_users_learner_is_vouched_for_too(tmp_path):
    class Idle:
        name = "idle"

        def learn(self, game, samples, seed):
            return mg.Policy.uniform(game)

    def step(t, state, actions, rng):
        return state, (float((tmp_path / "prize").read_text()), 0)

    game = mg.Simulator(step, **SHAPE | {"states": 2})
    (tmp_path / "prize").write_text("1")
    mg.compare(game, [Idle()], 10, 1, checkpoint=tmp_path)
    (tmp_path / "prize").write_text("0")
    with pytest.raises(mg.GameError, match="answers the same calls differently"):
        mg.compare(game, [Idle()], 10, 1, checkpoint=tmp_path)


MODEL = """
import dataclasses, enum, functools
import numba, numpy as np, pandas as pd
PRICES = pd.DataFrame({"price": [1.5, 2.5]}, index=["tea", "rice"])
TAGS = {frozenset(["x", "y", "z"]): [np.arange(3)], "p": {"u", "v", "w"}}
Mood = enum.Enum("Mood", "calm wild")
@numba.njit
def fast(x):
    return x + 11
@functools.lru_cache
def helper(x):
    return x in {"a", "b", "c"} or fast(13)
@dataclasses.dataclass
class World:
    tax: float
    def rate(self):
        return self.tax * 17
    def step(self, scale, t, state, actions, rng):
        return Mood.calm, [PRICES, TAGS, helper(state), self.rate(), scale]
step = functools.partial(World(0.25).step, 19)
"""


def digests_of(source):
    exec(source, module := {"__name__": "__main__"})
    return digests(("step", module["step"]))


@pytest.mark.parametrize("old", ["2.5", "rice", '"w"', "arange(3", "11", "13", "17", "0.25", "19"])
def test_the_digest_follows_all_that_a_step_reaches(old):
    new = old.replace("rice", "oats").replace("w", "q") if old[1].isalpha() else old + "1"
    assert digests_of(MODEL.replace(old, old + "1" if new == old else new)) != digests_of(MODEL)


def test_the_digest_ignores_a_global_that_only_shares_a_fields_name():
    assert digests_of(MODEL + "tax = rate = 3") == digests_of(MODEL)


def test_the_digest_ignores_comments_lines_and_the_hash_seed():
    moved = MODEL.replace(
        "        return Mood", '        "Text."\n\n        # Why\n        return Mood'
    )
    show = (
        "import json, markovgames.sampling.reach as r; print(json.dumps(r.digests(('step', step))))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", moved + show], env=environment)
    assert json.loads(printed) == digests_of(MODEL)


def test_of_two_runs_that_start_together_exactly_one_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LOCK_SECONDS", 0.2)
    game = mg.games.random(2, (2, 2), 2)

    def run(folder, together, refused, outcomes):
        together.wait()
        try:
            mg.learn(game, 100, checkpoint=folder, progress=lambda _: refused.wait(5))
            outcomes.append("done")
        except mg.GameError as error:
            outcomes.append("refused" if "in use by another run" in str(error) else str(error))
            refused.set()

    for attempt in range(4):
        shared = tmp_path / str(attempt), threading.Barrier(2), threading.Event(), (outcomes := [])
        threads = [threading.Thread(target=run, args=shared) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert outcomes == ["refused", "done"]


def test_an_older_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    game = mg.games.random(2, (2, 2), 2)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 1)
        mg.learn(game, 100, checkpoint=tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(mg.GameError, match="another release.*format 1"):
        mg.learn(game, 100, checkpoint=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
