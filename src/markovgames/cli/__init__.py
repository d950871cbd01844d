"""The command: parse, call one verb, print. Commands import what they need when they run."""

import io
import sys
from typing import Any

import typer

from markovgames.cli import claims, compare, files, nash, play, verbs
from markovgames.errors import GameError

app = typer.Typer(
    help="Learn, solve and check equilibria of Markov games.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_modules: tuple[Any, ...] = verbs, nash, play, files, compare, claims
for _module in _modules:
    for _command in _module.COMMANDS:
        app.command()(_command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Standard error does this by itself.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="markovgames")
    except (GameError, MemoryError) as error:
        from markovgames.model.labels import printable

        typer.echo("Error: " + printable(str(error) or "Out of memory.", keep="\n"), err=True)
        sys.exit(1)
