"""A finished checkpoint is tied to all that the step's answers may depend on, and to no more."""

import sys

import pytest

import markovgames as mg

PRELUDE = """
import argparse, collections, dataclasses, itertools
from collections import defaultdict
args = argparse.Namespace(risk=0.0, out="a.csv")
table = defaultdict(float)
nested = defaultdict(lambda: defaultdict(lambda: 0.0))
given = defaultdict(float, {3: 1e-9})
memo = {3: 1e-9}
events = collections.Counter()
log = []
count = 0

@dataclasses.dataclass
class Model:
    risk: float = 0.0
    name: str = "peak"
    overflows: int = 0

    @property
    def twice(self):
        return 2 * self.risk

    def overflow(self):
        self.overflows += 1

model = Model()
rare = lambda s: s < 0
"""
STEP = """
def step(t, s, a, rng):
    global count
    {}
    return int(rng.integers(5)), float(rng.random() < p)
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "params.py").write_text("P = 0.0\nOUT = 'a.csv'\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("shop", "shop.params"):
        sys.modules.pop(name, None)


def learn_after_edit(folder, body, edit, setup=""):
    exec(PRELUDE + setup + STEP.format(body), module := {"__name__": "__main__"})
    game = mg.Simulator(module["step"], states=5, actions=[2], horizon=2, reward_range=(0, 1))
    mg.learn(game, 300, seed=0, workers=1, checkpoint=folder)
    exec(edit, module)
    return mg.learn(game, 300, seed=0, workers=1, checkpoint=folder)


EDIT_PACKAGE = "import shop.params; shop.params.P = 1e-9"


@pytest.mark.parametrize(
    ("body", "edit", "setup"),
    [
        ("p = table[s]", "table[3] = 1e-9", ""),
        ("p = table[s]", "table.default_factory = lambda: 1e-9", ""),
        ("p = nested[s][a]", "nested[3][0,] = 1e-9", ""),
        ("p = by_step[t][s]", "by_step[1][3] = 1e-9", "by_step = [table, defaultdict(int)]"),
        ("p = given[s]", "given.clear()", ""),
        ("p = memo.setdefault(s, 0.0)", "memo[3] = 2e-9", ""),
        ("p = memo.setdefault(s, 0.0)", "memo[2] = 2e-9", ""),
        ("p = memo.setdefault(s, 0.0)", "memo.clear()", ""),
        ("p = shop.params.P", EDIT_PACKAGE, "import shop.params"),
        ("p = getattr(shop.params, 'P')", EDIT_PACKAGE, "import shop.params"),
        ("p = model.source.P", EDIT_PACKAGE, "import shop.params; model.source = shop.params"),
        ("from shop.params import OUT, P as p", EDIT_PACKAGE, ""),
        ("import shop.params as own; p = own.P", EDIT_PACKAGE, ""),
        ("import shop.params; p = shop.params.P", EDIT_PACKAGE, ""),
        ("p = args.risk", "args.risk = 1e-9", ""),
        ("p = getattr(args, 'ri' + 'sk')", "args.risk = 1e-9", ""),
        ("p = args.__dict__['risk']", "args.risk = 1e-9", ""),
        ("p = model.twice", "model.risk = 1e-9", ""),
        ("p = 1e-9 * (model == Model())", "model.name = 'night'", ""),
        ("p = 1e-9 * count; count += rare(s)", "count = 1", ""),
        ("model.last = s; p = model.risk + 0 * model.last", "model.risk = 1e-9", ""),
    ],
)
def test_an_edit_to_what_the_step_reads_is_refused(tmp_path, body, edit, setup):
    with pytest.raises(mg.GameError, match="changed after that run had finished"):
        learn_after_edit(tmp_path, body, edit, setup)


@pytest.mark.parametrize(
    ("body", "edit"),
    [
        ("p = table[s]", "table[77]"),
        ("p = nested[s][a]", "nested.clear()"),
        ("p = memo.setdefault(s, 0.0)", "del memo[2]; memo[77] = 0.0"),
        ("p = 0.5; events[s] = events.get(s, 0) + 1", "events[2] += 5"),
        ("p = args.risk", "args.out = 'b.csv'"),
        ("p = model.twice", "model.result = 1; model.name = 'night'"),
        ("from shop.params import P as p", "import shop.params; shop.params.OUT = 'b.csv'"),
        ("p = 0.5\n    if rare(s): events['overflow'] += 1", "events['overflow'] += 1"),
        ("p = 0.5\n    if rare(s): count += 1", "count += 1"),
        ("p = 0.5\n    if rare(s): log.append(s)", "log.append(1)"),
        ("p = model.risk\n    if rare(s): model.overflow()", "model.overflow()"),
    ],
)
def test_a_change_that_no_answer_depends_on_is_accepted(tmp_path, body, edit):
    assert learn_after_edit(tmp_path, body, edit).resumed > 250


def test_a_default_that_counts_is_not_called_for_its_digest(tmp_path):
    setup = "ids = defaultdict(itertools.count().__next__)"
    learn_after_edit(tmp_path, "p = ids[s] / 5", "assert max(ids.values()) == 4", setup)


def test_a_folder_without_paid_work_takes_any_run(tmp_path):
    def game(**options):
        shape = {"states": 5, "actions": [2], "horizon": 3, "reward_range": (0, 1)}
        return mg.Simulator(lambda t, s, a, rng: (s, t / 5), **shape, **options)

    with pytest.raises(mg.SimulatorError, match="stationary"):
        mg.learn(game(stationary=True), 10_000, seed=0, workers=1, checkpoint=tmp_path)
    options = {"method": "qftrl", "seed": 0, "workers": 1, "checkpoint": tmp_path}
    with pytest.raises(mg.BudgetError) as refusal:
        mg.learn(game(), 10, **options)
    assert mg.learn(game(), refusal.value.least, **options).resumed == 0
    with pytest.raises(mg.GameError, match="another budget"):
        mg.learn(game(), 10_000, **options)
