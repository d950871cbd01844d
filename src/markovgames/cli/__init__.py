"""The command: parse, call one verb, print. Commands import what they need when they run."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from markovgames.errors import GameError

app = typer.Typer(
    help="Learn, solve and check equilibria of Markov games.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in ("verbs", "play", "files", "research", "claims"):
    if find_spec(f"{__name__}.{_name}"):
        for _command in import_module(f"{__name__}.{_name}").COMMANDS:
            app.command()(_command)


def main() -> None:
    try:
        app(prog_name="markovgames")
    except (GameError, MemoryError) as error:
        from markovgames.model.labels import printable

        typer.echo("Error: " + printable(str(error) or "Out of memory.", keep="\n"), err=True)
        sys.exit(1)
