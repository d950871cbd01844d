"""`check`, `simulate` and `plot`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import number, show, show_json, working
from markovgames.cli.outputs import Outputs
from markovgames.cli.reports import game_facts, game_rows, print_result
from markovgames.cli.samples import LogOptions
from markovgames.cli.saving import save_figure, save_moves, with_texts
from markovgames.cli.specs import game_from, policy_from, real_game_from, solution_from
from markovgames.cli.states import listed_state
from markovgames.errors import GameError
from markovgames.io import IMAGE_SUFFIXES, TABLE_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd


PLOTS = ("strategy", "values", "exploitability")
MOVES_SHOWN = 20
"""The most moves that `simulate` prints. Chosen by judgement, to fit a screen."""


def check(
    game: o.GameSpec,
    samples: o.Samples = 20_000,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Look for the usual mistakes in a simulator. Exits with 1 if there are any."""
    with working():
        model = real_game_from("check", game, horizon, discount, start, may_end)
        report = mg.check(model, samples, seed=seed)
    if as_json:
        show_json({"game": game, "ok": report.ok, **asdict(report)})
    else:
        rows = [row for p in report.problems for row in ((p.kind, p.finding), ("", p.remedy))]
        show(report.headline, rows)
    raise typer.Exit(0 if report.ok else 1)


def simulate(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    episodes: Annotated[int, typer.Option(parser=o.count, metavar="N", help="Plays to make.")] = 1,
    steps: Annotated[int | None, typer.Option(help="The most moves an episode.")] = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    out: Annotated[Path | None, typer.Option(help="Save every move (.csv, .xlsx).")] = None,
    as_json: o.Json = False,
) -> None:
    """Play a policy, and show the first moves and the mean returns."""
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working():
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec):
            model = game_from(
                game, horizon, discount, start, may_end, LogOptions(column, stationary)
            )
            given = None if spec in (None, "uniform") else policy_from(spec, model)
        outputs.require_saveable(model)
        options = {"steps": steps, "seed": seed, "workers": o.workers_of(workers)}
        moves = mg.simulate(model, given, episodes, **options)
        save_moves(outputs, moves, out)
    facts = {**game_facts(game, model), "episodes": episodes, **_summary(model, moves)}
    if out is None and not as_json:
        _show_moves(moves)
    title = f"{episodes:,} episode{'s' * (episodes > 1)} of {spec or 'the uniform policy'}"
    rows = _summary_rows(facts) + outputs.rows
    if isinstance(model, mg.EstimatedGame):
        title += ", in an estimated game"
        rows = game_rows(game, model) + rows
    print_result(title, facts, rows, as_json)
    outputs.finish()


def _summary(game: "mg.Game", moves: "pd.DataFrame") -> dict[str, Any]:
    names = game.players.texts()
    paid = moves[[f"u_{name}" for name in names]] * game.discounts ** moves[["step"]].to_numpy()
    returns = paid.groupby(moves["episode"]).sum()
    return {
        "moves": len(moves),
        "unknown_moves": int((~moves["known"]).sum()),
        "players": names,
        "mean_returns": returns.mean().tolist(),
        "standard_errors": returns.sem().tolist() if len(returns) > 1 else None,
    }


def _summary_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("moves", f"{facts['moves']:,}")]
    errors = facts["standard_errors"]
    for i, (name, mean) in enumerate(zip(facts["players"], facts["mean_returns"], strict=True)):
        error = f" (standard error {errors[i]:.2g})" if errors else ""
        rows.append(("mean return" * (i == 0), f"player {name}: {number(mean)}{error}"))
    if unknown := facts["unknown_moves"]:
        rows.append(("unknown", f"{unknown:,} moves were uniform: the policy lacks their states"))
    return rows


def _show_moves(moves: "pd.DataFrame") -> None:
    from markovgames.model.labels import printable

    def text(cell: Any) -> str:
        return number(cell) if isinstance(cell, float) else printable(str(cell))

    first = with_texts(moves.head(MOVES_SHOWN), str).drop(columns=["next_state", "known"])
    typer.echo(first.map(text).rename(columns=text).to_string(index=False))
    if len(moves) > MOVES_SHOWN:
        typer.echo(f"and {len(moves) - MOVES_SHOWN:,} more moves, which --out FILE.csv saves")


def plot(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    kind: Annotated[str, typer.Option(help=f"One of {', '.join(PLOTS)}.")] = "strategy",
    state: Annotated[str | None, typer.Option(help="Show this state alone.")] = None,
    step: Annotated[int | None, typer.Option(help="Show the strategy at this step.")] = None,
    player: Annotated[str | None, typer.Option(help="Show this player alone.")] = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    out: Annotated[
        Path | None, typer.Option(help="The image (.png, .svg, .pdf); by default KIND.png.")
    ] = None,
) -> None:
    """Draw a policy's strategy, its values or where it is exploitable."""
    out = out or Path(f"{kind}.png")
    if kind not in PLOTS:
        raise GameError(f"Unknown plot {kind!r}. The plots are {', '.join(PLOTS)}.")
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working():
        outputs.declare(out, IMAGE_SUFFIXES)
        with outputs.reading(game, spec):
            model = game_from(
                game, horizon, discount, start, may_end, LogOptions(column, stationary)
            )
            result, states = _subject(kind, model, spec)
        label = None if state is None else listed_state(state, states)
        options: dict[str, Any] = {"players": None if player is None else [player]}
        if kind == "strategy":
            options |= {"state": label, "t": step}
        elif state is not None:
            options["states"] = [label]
        save_figure(getattr(mg.plots, kind)(result, **options), out)
    show(f"Saved {out}", game_rows(game, model) if isinstance(model, mg.EstimatedGame) else [])


def _subject(kind: str, game: "mg.Game", spec: str | None) -> tuple[Any, Any]:
    """What to draw, and its states. Values are exact wherever the model is known."""
    from markovgames.policies.policy import policy_for

    if kind == "values" and type(game) is mg.Simulator and (spec or "").endswith(".npz"):
        solution = solution_from(str(spec))
        return solution, solution.policy.space.states
    given = policy_from(spec, game)
    if kind != "strategy":
        return mg.evaluate(game, given), game.states
    checked = policy_for(game, given)
    policy = given if game.discovers_states and isinstance(given, mg.Policy) else checked
    return policy, policy.space.states


COMMANDS = [check, simulate, plot]
