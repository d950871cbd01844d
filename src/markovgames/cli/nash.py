"""`equilibria` and `long-run`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import cost_rows, number, short_label, value_rows, working
from markovgames.cli.outputs import SOLUTION_SUFFIXES, Outputs
from markovgames.cli.reports import (
    estimate_facts,
    estimate_rows,
    game_facts,
    game_rows,
    print_result,
    shock_facts,
)
from markovgames.cli.samples import LogOptions
from markovgames.cli.saving import save_solution, save_table
from markovgames.cli.specs import game_from, policy_from, symmetry_from
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd

STATES_SHOWN = 12
"""The likeliest states that `long-run` prints. Chosen by judgement."""


def equilibria(
    game: o.GameSpec,
    tries: Annotated[int, typer.Option(help="The number of searches, from random play.")] = 100,
    symmetric: o.Symmetric = False,
    swap: o.Swap = None,
    shocks: o.Shocks = None,
    effort: o.Effort = 1.0,
    seed: o.Seed = 0,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    workers: o.Threads = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Save each one: NAME.npz gives NAME-1.npz, NAME-2.npz and so on."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Find several Nash equilibria of a known game. The list may be incomplete."""
    from markovgames.results.equilibria import INCOMPLETE, Equilibria

    outputs = Outputs()
    with working():
        _require_no_earlier_list(out)
        outputs.declare(_numbered(out, 1), SOLUTION_SUFFIXES)
        with outputs.reading(game, swap):
            log = LogOptions(column, stationary)
            model = game_from(game, horizon, discount, start, may_end, log)
            symmetry = symmetry_from(symmetric, swap)
        outputs.require_saveable(model)
        started = time.perf_counter()
        found = mg.equilibria(
            model,
            tries,
            seed=seed,
            symmetric=symmetry,
            shocks=o.shocks_of(shocks),
            effort=effort,
            workers=workers,
        )
        seconds = time.perf_counter() - started
        rows = game_rows(game, model)
        name = "values" if found[0].exact else "estimated values"
        for place, solution in enumerate(found, 1):
            save_solution(outputs, solution, _numbered(out, place))
            rows += value_rows(model, solution.values, f"{name} of {place}")
            rows += estimate_rows(solution.estimated_gap)
    listed = [
        {"values": own.values, "gap": own.gap, "estimated_gap": estimate_facts(own.estimated_gap)}
        for own in found
    ]
    facts = {
        **game_facts(game, model),
        **shock_facts(found[0].shocks),
        "equilibria": listed,
        "may_be_incomplete": True,
        "seconds": seconds,
    }
    rows += [("", INCOMPLETE), *cost_rows(0, seconds), *outputs.rows]
    print_result(Equilibria(found).headline, facts, rows, as_json)
    outputs.finish()


def _numbered(path: Path | None, place: int) -> Path | None:
    return path and path.with_stem(f"{path.stem}-{place}")


def _require_no_earlier_list(out: Path | None) -> None:
    """The user named none of these files, and what was left of a longer list would mislead."""
    if out is None or not out.parent.is_dir():
        return
    for path in sorted(out.parent.iterdir()):
        stem, _, place = path.stem.rpartition("-")
        if (stem, path.suffix) == (out.stem, out.suffix) and place.isdigit():
            raise GameError(f"{path} exists. Remove that list, or give --out another name.")


def long_run(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    out: Annotated[
        Path | None, typer.Option(help="Save every state's share as a table (.csv, .xlsx).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compute the share of time that a policy spends in each state, in the long run."""
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working():
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec):
            model = game_from(game, None, discount, start, may_end, LogOptions(column, stationary))
            given = policy_from(spec, model)
        outputs.require_saveable(model)
        shares = mg.long_run(model, given)
        model = model.tabular()
        if out is not None:
            save_table(outputs, _shares_table(model, shares.tolist()), out)
    likeliest = [s for s in (-shares).argsort(kind="stable")[:STATES_SHOWN].tolist() if shares[s]]
    rows = game_rows(game, model) + [(short_label(model, s), number(shares[s])) for s in likeliest]
    if others := int((shares > 0).sum()) - len(likeliest):
        rows.append((f"{others:,} others", number(shares.sum() - shares[likeliest].sum())))
    if model.can_end:
        rows.append(("play has ended", number(max(round(1 - shares.sum(), 12), 0))))
    facts = {**game_facts(game, model), "states": model.states.texts(), "shares": shares}
    kind = "Estimated long-run" if isinstance(model, mg.EstimatedGame) else "Long-run"
    title = f"{kind} shares of time under {spec or 'the uniform policy'}"
    print_result(title, facts, rows + outputs.rows, as_json)
    outputs.finish()


def _shares_table(game: "mg.Game", shares: list[float]) -> "pd.DataFrame":
    import pandas as pd

    from markovgames.io.tables.cells import cell_of

    return pd.DataFrame({"state": list(map(cell_of, game.states.texts())), "share": shares})


COMMANDS = [equilibria, long_run]
