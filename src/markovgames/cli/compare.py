"""`compare`."""

import json
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import number, resumed_rows, show, show_json, working
from markovgames.cli.outputs import Outputs
from markovgames.cli.saving import save_figure, save_table
from markovgames.cli.specs import blamed_on, is_python, real_game_from, users_object
from markovgames.errors import GameError
from markovgames.io import IMAGE_SUFFIXES, TABLE_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd


def compare(
    game: o.GameSpec,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "--methods",
            help="A name as for `learn`, or FILE.py:NAME for your own learner. Repeat it or use "
            "commas. By default: default, qftrl, plugin.",
        ),
    ] = None,
    samples: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="The budgets, as in 1e4,1e5,1M.")
    ] = None,
    seeds: Annotated[str, typer.Option(help="A count, or a list such as 4,7 or `7,`.")] = "3",
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    model: Annotated[
        str | None, typer.Option(metavar="GAME", help="A known model to score a simulator against.")
    ] = None,
    certify_samples: Annotated[
        int | None,
        typer.Option(
            parser=o.count, metavar="N", help="With no model: calls for each certificate."
        ),
    ] = None,
    workers: o.Workers = None,
    out: Annotated[Path | None, typer.Option(help="Save one row a run (.csv, .xlsx).")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a plot (.png, .pdf, .svg).")] = None,
    checkpoint: o.Checkpoint = None,
    as_json: o.Json = False,
) -> None:
    """Run methods over budgets and seeds, and score them side by side."""
    if not samples:
        raise GameError("Give the budgets of simulator calls, as in --samples 1e4,1e5,1M.")
    methods = _parts(method or ["default,qftrl,plugin"])
    outputs = Outputs()
    with working(checkpoint):
        outputs.declare(out, TABLE_SUFFIXES)
        outputs.declare(plot, IMAGE_SUFFIXES)
        with outputs.reading(game, model, *methods, checkpoint=checkpoint):
            built = real_game_from("compare", game, horizon, discount, start, may_end)
            known = model and real_game_from("compare", model, horizon, discount, start, may_end)
            learners = list(map(_method_from, methods))
        frame = mg.compare(
            built,
            learners,
            _budgets(samples),
            [o.count(seed) for seed in _parts([seeds])] if "," in seeds else o.count(seeds),
            model=known,
            certify_samples=certify_samples,
            workers=o.workers_of(workers),
            checkpoint=checkpoint,
            progress=True,
        )
        save_table(outputs, frame, out)
        outputs.save(plot, partial(_save_plot, frame, game))
    if as_json:
        facts = {name: None if value != value else value for name, value in frame.attrs.items()}
        rows = json.loads(frame.to_json(orient="records", double_precision=15))
        show_json({"game": game, **facts, "rows": rows})
    else:
        kind = "Exact gaps" if frame.attrs["exact"] else "Gaps estimated from samples"
        rows = [("game", f"{game}: {built}"), *_summary(frame)]
        rows += resumed_rows(frame.attrs["resumed"])
        show(f"{kind}, as medians over seeds", rows + outputs.rows)
    outputs.finish()


def _parts(given: list[str]) -> list[str]:
    return [part.strip() for text in given for part in text.split(",") if part.strip()]


def _budgets(given: list[str]) -> list[int]:
    """In 10,000,20,000 a comma before a group that starts with 0 cannot begin a new budget."""
    return [o.count(text) for text in _parts([re.sub(r",(?=0\d\d\b)", "", t) for t in given])]


def _method_from(spec: str) -> Any:
    if not is_python(spec):
        return spec
    found = users_object(spec)
    with blamed_on(spec.rpartition(":")[0]):
        return found() if isinstance(found, type) else found


def _save_plot(frame: "pd.DataFrame", title: str, path: Path) -> None:
    save_figure(mg.plots.gap_curves(frame, title=title), path, dpi=150)


def _summary(frame: "pd.DataFrame") -> list[tuple[str, str]]:
    def scores(of: Any) -> str:
        if frame.attrs["exact"]:
            return f"gap {number(of('gap'))}"
        lower, estimate, upper = (of(f"gap_{name}") for name in ("lower", "estimate", "upper"))
        return f"about {estimate:.3g} (bounds {lower:.3g} to {upper:.3g})"

    rows = [("uniform policy", scores(lambda name: frame.attrs[f"uniform_{name}"]))]
    width = len(f"{frame.budget.max():,}")
    for (method, budget), runs in frame.groupby(["method", "budget"], sort=False):
        ran = runs[runs.note == ""]
        failed = runs[runs.note != ""]
        parts = [f"{budget:>{width},} calls"]
        if len(ran):
            medians = ran.median(numeric_only=True)
            parts.append(f"{scores(medians.get):<16}  {medians.seconds:.2g} s")
        if len(failed):
            parts.append(f"{len(failed)} of {len(runs)} did not run: {failed.note.iloc[0]}")
        rows.append((method, "  ".join(parts)))
    return rows


COMMANDS = [compare]
