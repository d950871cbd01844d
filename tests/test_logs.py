"""`from_log` recovers the game that was played, from every layout and format."""

import numpy as np
import pandas as pd
import pytest

import markovgames as mg
from markovgames.io.logs import is_log

CHANCE_OF_ENDING = 0.2


def shop(horizon=4, bonus=0.0, may_end=False):
    """Selling lowers the stock. `bonus` is paid for what is left at the last step."""

    def outcomes(t, stock, actions):
        paid = (2.0 if actions[0] == "sell" else -0.5) * min(stock, 1)
        paid += bonus * stock * (t == horizon - 1)
        moved = max(stock - 1, 0) if actions[0] == "sell" else min(stock + 1, 2)
        goes_on = 1 - CHANCE_OF_ENDING * may_end
        yield 0.7 * goes_on, moved, [paid]
        yield 0.3 * goes_on, stock, [paid]
        yield 1 - goes_on, None, [paid]

    return mg.TabularGame.from_outcomes(
        outcomes,
        actions=[["sell", "order"]],
        states=3,
        start=1,
        horizon=horizon,
        players=["shop"],
        stationary=not bonus,
    )


def played(game, episodes=3000, seed=0, **options):
    return mg.simulate(game, episodes=episodes, seed=seed, workers=1, **options)


def value(game, policy=None):
    return mg.evaluate(game, policy or mg.Policy.uniform(game), workers=1).values[0, 0]


def assert_same(first, second):
    assert first.states == second.states
    assert first.actions == second.actions
    assert first.stationary == second.stationary
    np.testing.assert_allclose(first.start_weights, second.start_weights)
    for one, two in zip(first.tables, second.tables, strict=True):
        np.testing.assert_allclose(one.rewards, two.rewards)
        np.testing.assert_array_equal(one.successors, two.successors)
        np.testing.assert_allclose(one.probabilities, two.probabilities)


def refusal(moves, **options):
    with pytest.raises(mg.GameError) as caught:
        mg.from_log(moves, **({"horizon": 4} | options))
    return str(caught.value)


@pytest.fixture(scope="module")
def moves():
    return played(shop(may_end=True))


@pytest.fixture(scope="module")
def model(moves):
    return mg.from_log(moves, horizon=4)


def test_the_model_holds_the_logs_averages(moves, model):
    assert model.samples == len(moves)
    assert model.stationary
    for (state, action), rows in moves.groupby(["state", "a_shop"]):
        position = model.actions[0].index(action)
        assert model.sample_counts(0, state)[position] == len(rows)
        table = model.table(0)
        cell = table.cell_start[model.states.index(state)] + position
        assert table.rewards[cell, 0] == pytest.approx(rows.u_shop.mean())
        goes_on = table.probabilities[slice(*table.row_start[cell : cell + 2])].sum()
        assert goes_on == pytest.approx(rows.next_state.notna().mean())


def test_the_order_of_rows_and_the_first_step_do_not_matter(moves, model):
    shuffled = moves.sample(frac=1, random_state=0).assign(step=lambda rows: rows.step + 1)
    assert_same(mg.from_log(shuffled, horizon=4), model)


@pytest.mark.parametrize("absent", [["episode"], ["step"], ["episode", "step"]])
def test_columns_that_the_rest_implies_may_be_absent(moves, model, absent):
    other = mg.from_log(moves.drop(columns=absent), horizon=4, start=1 if absent[1:] else None)
    assert list(other.starts) == list(model.starts)
    assert value(other) == pytest.approx(value(model))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx", "a.parquet", "semicolons.csv"])
def test_every_format_gives_the_same_model(moves, tmp_path, name):
    moves = moves[:300].assign(u_shop=lambda rows: rows.u_shop * 1.234)
    path = tmp_path / name
    if name == "semicolons.csv":
        body = moves.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
        path.write_text(f"Sales in May\n\n{body};;;\n\n", encoding="utf-8-sig")
    elif name == "a.xlsx":
        pytest.importorskip("openpyxl")
        moves.to_excel(path)
    elif name == "a.parquet":
        pytest.importorskip("pyarrow")
        moves.to_parquet(path)
    else:
        moves.to_csv(path, sep="," if name == "a.csv" else "\t")
    assert is_log(path)
    assert_same(mg.from_log(path, horizon=4), mg.from_log(moves, horizon=4))


def test_digits_that_are_no_number_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("state,action,reward,next_state\n011,1,0,11\n11,1,0,011\n")
    assert list(mg.from_log(tmp_path / "a.csv", horizon=2).states) == ["011", 11]


def test_a_game_table_is_no_log(tmp_path):
    mg.save(shop(), tmp_path / "game.csv")
    assert not is_log(tmp_path / "game.csv")
    assert not is_log(tmp_path / "absent.csv")


def test_parquet_holds_tuples_as_lists(tmp_path):
    pytest.importorskip("pyarrow")
    states = [(0, 1), (1, 0), (1,), (0, 1)]
    moves = pd.DataFrame({"state": states, "action": 0, "reward": [1, 2, 3, 4]})
    moves["next_state"] = [*states[1:], None]
    moves.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pd.read_parquet(tmp_path / "a.parquet")):
        assert_same(mg.from_log(source, horizon=9), mg.from_log(moves, horizon=9))


def test_own_column_names(moves, model):
    names = {"state": "stock", "a_shop": "order", "u_shop": "profit", "step": "day"}
    own = moves.rename(columns=names | {"next_state": "next stock"})
    assert_same(mg.from_log(own, horizon=4, columns=names), model)
    assert_same(mg.from_log(own, horizon=4, columns={b: a for a, b in names.items()}), model)
    assert 'columns={"state": "your heading"}' in refusal(own)
    assert "no column 'stok'" in refusal(own, columns=names | {"state": "stok"})
    costs = moves.drop(columns="u_shop").assign(spent=-moves.u_shop)
    assert_same(mg.from_log(costs, horizon=4, columns={"cost_shop": "spent"}), model)


def test_a_state_in_several_columns(moves, model):
    split = moves.assign(x=moves.state // 2, y=moves.state % 2)
    split = split.assign(next_x=moves.next_state // 2, next_y=moves.next_state % 2)
    split = split.drop(columns=["state", "next_state"])
    other = mg.from_log(split, horizon=4, columns={"state": ["x", "y"]})
    assert other.states == [(0, 0), (0, 1), (1, 0)]
    assert value(other) == pytest.approx(value(model))


def test_a_nameless_players_policy_table_fits_the_game(moves):
    plain = moves.rename(columns={"a_shop": "action", "u_shop": "reward"})
    table = mg.solve(mg.from_log(plain, horizon=4)).policy.to_frame()
    game = shop(may_end=True)
    assert mg.evaluate(game, mg.Policy.from_frame(table, game)).gap < 0.1


def test_the_spaces_in_a_drawn_board_count(tmp_path):
    (tmp_path / "a.csv").write_text("state,action,reward,next_state\nx  ,1,0, x \n")
    assert list(mg.from_log(tmp_path / "a.csv", horizon=2).states) == [" x ", "x  "]


def test_gyms_layout(moves, model):
    gym = moves.rename(columns={"state": "obs", "a_shop": "action", "u_shop": "reward"})
    gym["terminated"] = moves.next_state.isna()
    gym["truncated"] = (moves.step == 3) & ~gym.terminated
    gym["next_obs"] = gym.pop("next_state").fillna(99)
    assert_same(mg.from_log(gym.assign(action_probability=0.5), horizon=4), model)


@pytest.mark.parametrize("layout", ["cut off", "no next state", "blank last step", "truncated"])
@pytest.mark.parametrize("may_end", [False, True])
def test_the_end_of_a_record_is_no_ending(layout, may_end):
    game = shop(12, may_end=may_end)
    moves = played(game, 8000, steps=3)
    ended = moves.next_state.isna()
    if layout == "no next state":
        moves = moves.drop(columns="next_state").assign(done=ended)
    elif layout != "cut off":
        moves.loc[moves.step == 2, "next_state"] = None
    if layout == "truncated":
        moves["truncated"] = (moves.step == 2) & ~ended
    model = mg.from_log(moves, horizon=12)
    assert model.stationary
    assert model.samples == len(moves)
    assert model.can_end == may_end
    assert value(model) == pytest.approx(value(game), rel=0.04)


def test_a_state_that_is_seen_only_last_stays():
    moves = pd.DataFrame({"episode": 0, "state": ["a", "b"], "action": "go", "reward": [0, 1]})
    assert value(mg.from_log(moves, discount=0.5)) == pytest.approx(1)
    assert value(mg.from_log(moves.assign(done=[0, 1]), discount=0.5)) == pytest.approx(0.5)


def test_a_terminal_bonus_is_noticed():
    game = shop(bonus=3.0)
    model = mg.from_log(played(game, 500), horizon=4)
    assert not model.stationary
    assert value(model) == pytest.approx(value(game), rel=0.1)
    with pytest.raises(mg.GameError, match="says nothing about later"):
        model.replace(horizon=5)


def seasonal(episodes, steps, is_busy):
    rng = np.random.default_rng(0)
    step = np.tile(np.arange(steps), episodes)
    columns = {
        "episode": np.repeat(np.arange(episodes), steps),
        "step": step,
        "state": rng.integers(3, size=len(step)),
        "action": rng.integers(2, size=len(step)),
        "reward": rng.poisson(2 + is_busy(step), len(step)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("is_busy", [lambda t: t % 2, lambda t: t % 5 == 3, lambda t: t == 17])
def test_seasons_are_noticed(is_busy):
    assert not mg.from_log(seasonal(800, 30, is_busy), horizon=30).stationary


def test_one_long_play():
    model = mg.from_log(seasonal(1, 30_000, lambda t: 0), discount=0.9)
    assert model.stationary
    assert value(model) == pytest.approx(20, rel=0.03)
    assert "depend on the step" in refusal(seasonal(1, 5000, lambda t: t % 2))


def test_zero_sum_is_recognised():
    moves = seasonal(50, 4, lambda t: 0).rename(columns={"action": "a_x", "reward": "u_x"})
    moves = moves.assign(a_y=0, u_x=moves.u_x / 3)

    def is_zero_sum(rewards, **more):
        return mg.from_log(moves.assign(u_y=rewards, **more), horizon=4).zero_sum

    assert is_zero_sum(-moves.u_x.round(6))
    assert is_zero_sum(1 - moves.u_x)
    assert not is_zero_sum(-0.99 * moves.u_x)
    assert not is_zero_sum(1 - moves.u_x, step=0, episode=moves.index, done=moves.index % 2)


def test_bad_rows_are_reported_together(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "episode,step,state,a_shop,u_shop,next_state\n"
        "1,0,1,sell,two,0\n"
        "1,1,2,sell,2,\n"
        "1,2,0,,0,0\n"
        "2,0,1,sell,2,0\n"
        "2,0,1,steal,2,7\n"
        ",,Total,,8,\n"
    )
    message = refusal(path, game=shop())
    for fault in (
        "row 2, column u_shop: 'two' is not a finite number",
        "row 2, column next_state: it says 0, but the episode goes on in row 3 from 2",
        "row 4, column step: this episode has ended in row 3",
        "row 4, column a_shop: it is blank",
        "row 6, column step: row 5 has the same episode and step",
        "row 6, column a_shop: unknown action 'steal'",
        "row 6, column next_state: unknown state 7",
    ):
        assert fault in message
    assert "row 7, column state: 'Total' looks like a row of totals" in refusal(path)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "no rows"),
        ("0,go,1,0\n0,go,1", "row 3: the file stops in the middle"),
        ("0,go,1,5,0\n", "row 2: it has more cells"),
        ("0,go,1,5,0,0,0\n", "Cannot split"),
        ('0,go,"1,234",0\n', "decimal mark"),
        ("0,,1,0\n", "row 2, column action: it is blank"),
        (",go,1,\n", "row 2, column state: it is blank"),
        ("0,wait,1,0\n0,wait,1,0\n0,Wait,1,0\n", "row 4, column action: 'Wait' differs"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, body, cause):
    (tmp_path / "log.csv").write_text("state,action,reward,next_state\n" + body)
    assert cause in refusal(tmp_path / "log.csv")


def test_actions_and_legal_without_a_game(moves):
    def legal(stock):
        return [["order", "sell", "burn"] if stock else ["order"]]

    actions = {"shop": ["sell", "order", "burn"]}
    assert "'sell' is not legal in state 0" in refusal(moves, actions=actions, legal=legal)
    moves = moves[(moves.state > 0) | (moves.a_shop == "order")]
    model = mg.from_log(moves, horizon=4, actions=actions, legal=legal)
    assert model.actions[0] == actions["shop"]
    assert model.coverage == 5 / 7


def test_a_model_that_would_not_fit_is_refused(moves):
    late = moves.assign(step=moves.step * 10**12)
    with pytest.raises(mg.TooLargeError, match="stationary=True"):
        mg.from_log(late, discount=0.9, stationary=False)
