"""`claims`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from markovgames.cli import options as o
from markovgames.cli.display import working


def claims(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the tables and figures.")
    ] = Path("claims"),
    quick: Annotated[
        bool, typer.Option("--quick", help="A trial of a few seconds, too small to judge by.")
    ] = False,
    page: Annotated[
        Path | None, typer.Option(help="A Markdown page whose table and figures to refresh.")
    ] = None,
    workers: o.Threads = None,
    as_json: o.Json = False,
) -> None:
    """Test the paper's claims by experiment, in a few minutes."""
    from markovgames.claims.report import around_table, check_claims, refresh_page

    if page:
        around_table(page)  # Fail before the long part.
    with working():
        check_claims(out, quick, workers, partial(typer.echo, err=True))
    if page:
        refresh_page(page, out)
    typer.echo((out / ("claims.json" if as_json else "claims.md")).read_text("utf-8"), nl=False)


COMMANDS = [claims]
