"""`compare`."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import number, show, show_json, working
from markovgames.cli.reports import check_out
from markovgames.cli.specs import blamed_on, game_from, is_python, users_object
from markovgames.errors import GameError
from markovgames.io import IMAGE_SUFFIXES, TABLE_SUFFIXES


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
    with working(checkpoint):
        check_out(out, TABLE_SUFFIXES)
        check_out(plot, IMAGE_SUFFIXES)
        built = game_from(game, horizon, discount, start)
        frame = mg.compare(
            built,
            [_method_from(spec) for spec in _parts(method or ["default,qftrl,plugin"])],
            _budgets(samples),
            [o.count(seed) for seed in _parts([seeds])] if "," in seeds else o.count(seeds),
            model=model and game_from(model, horizon, discount, start),
            certify_samples=certify_samples,
            workers=o.workers_of(workers),
            checkpoint=checkpoint,
            progress=True,
        )
        _save_table(frame, out)
    if as_json:
        facts = {name: None if value != value else value for name, value in frame.attrs.items()}
        rows = json.loads(frame.to_json(orient="records", double_precision=15))
        show_json({"game": game, **facts, "rows": rows})
    else:
        kind = "Exact gaps" if frame.attrs["exact"] else "Gaps estimated from samples"
        show(f"{kind}, as medians over seeds", [("game", f"{game}: {built}"), *_summary(frame)])
    _save_plot(frame, game, plot)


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


def _save_table(frame: Any, path: Path | None) -> None:
    if path is not None:
        from markovgames.io.spreadsheets import write_sheet

        write_sheet(frame, path)


def _save_plot(frame: Any, title: str, path: Path | None) -> None:
    if path is not None:
        from markovgames.io.files import atomic_write
        from markovgames.plots.curves import gap_curves

        with atomic_write(path) as file:
            gap_curves(frame, title=title).savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _summary(frame: Any) -> list[tuple[str, str]]:
    def scores(of: Any) -> str:
        if frame.attrs["exact"]:
            return f"gap {number(of('gap'))}"
        lower, estimate, upper = (of(f"gap_{name}") for name in ("lower", "estimate", "upper"))
        return f"about {estimate:.3g} (bounds {lower:.3g} to {upper:.3g})"

    rows = [("uniform policy", scores(lambda name: frame.attrs[f"uniform_{name}"]))]
    width = len(f"{frame.budget.max():,}")
    for (method, budget), runs in frame.groupby(["method", "budget"], sort=False):
        ran, failed = runs[runs.note == ""], runs[runs.note != ""]
        parts = [f"{budget:>{width},} calls"]
        if len(ran):
            medians = ran.median(numeric_only=True)
            parts.append(f"{scores(medians.get):<16}  {medians.seconds:.2g} s")
        if len(failed):
            parts.append(f"{len(failed)} of {len(runs)} did not run: {failed.note.iloc[0]}")
        rows.append((method, "  ".join(parts)))
    return rows


COMMANDS = [compare]
