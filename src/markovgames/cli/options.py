"""Arguments and options that several commands share."""

import contextlib
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg


def count(text: str) -> int:
    """A whole number as people type it: 2000000, 2e6, 2_000_000, 2,000,000 or 2M."""
    digits = str(text).strip().lower().replace(",", "")
    power = {"k": 3, "m": 6, "g": 9, "b": 9}.get(digits[-1:], 0)
    groups = str(text).split(",")[1:]
    try:
        number = Decimal(digits[:-1] if power else digits).scaleb(power)
        if 0 <= number < 10**30 and number == int(number) and all(len(g) == 3 for g in groups):
            return int(number)
    except (InvalidOperation, ArithmeticError):
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number such as 50000, 2e6 or 2M.")


def policy_of(argument: str | None, option: str | None) -> str | None:
    if argument is not None and option not in (None, argument):
        raise typer.BadParameter(f"Give one policy, not both {argument} and --policy {option}.")
    return option or argument


def shocks_of(text: str | None) -> "mg.Logit | mg.Probit | None":
    """Shocks as people type them: logit, logit(0.5), Probit:2 or "logit 0.5"."""
    from markovgames.model.shocks import SHOCKS_BY_NAME

    if text is None:
        return None
    name, *scale = re.split(r"[\s:=()]+", text.lower().strip(" )("))
    if name in SHOCKS_BY_NAME and len(scale) <= 1:
        with contextlib.suppress(ValueError):
            return SHOCKS_BY_NAME[name](*map(float, scale))
    raise typer.BadParameter(
        f"--shocks takes logit or probit, with a positive scale as in logit:0.5, not {text!r}."
    )


def workers_of(text: str | None) -> Any:
    return text if text in (None, "ray") else count(str(text))


GameSpec = Annotated[
    str,
    typer.Argument(
        metavar="GAME",
        help="A built-in name (see `games`), a game file, a log, a saved model or solution, "
        "FILE.py:NAME or openspiel:SPEC.",
    ),
]
PolicySpec = Annotated[
    str | None,
    typer.Argument(
        metavar="[POLICY]",
        help="A saved solution, a policy table, FILE.py:NAME, or `uniform` (the default).",
    ),
]
PolicyOption = Annotated[str | None, typer.Option("--policy", help="POLICY, as an option.")]
Horizon = Annotated[int | None, typer.Option(help="The number of steps.")]
Discount = Annotated[float | None, typer.Option(help="The discount, from 0 to 1.")]
Start = Annotated[str | None, typer.Option(help="The start state.")]
MayEnd = Annotated[
    bool,
    typer.Option(
        "--may-end", help="In a game file, probability that a row leaves out ends the play."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=HEADING",
        help="A log's own heading for a column, as in next_state=After. Repeat it for each.",
    ),
]
Stationary = Annotated[
    bool | None,
    typer.Option(
        "--stationary/--by-step",
        help="Whether all steps of a log share their samples.",
        show_default=False,
    ),
]
Samples = Annotated[
    int | None,
    typer.Option(parser=count, metavar="N", help="The most simulator calls, as 2e6 or 2M."),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Workers = Annotated[
    str | None, typer.Option(metavar="N|ray", help="Cores to use (default: all), or a Ray cluster.")
]
Threads = Annotated[int | None, typer.Option("--workers", help="Cores to use (default: all).")]
Confidence = Annotated[float, typer.Option(help="The probability that a bound on the gap holds.")]
Out = Annotated[
    Path | None, typer.Option(help="Save the solution (.npz) or its policy table (.csv, .xlsx).")
]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Save progress here, and carry on from it.")
]
Select = Annotated[str | None, typer.Option(help="welfare or worst: which CCE or CE to take.")]
Shocks = Annotated[
    str | None,
    typer.Option(
        metavar="KIND:SCALE", help="Private shocks to the rewards, as logit:1 or probit:1."
    ),
]
Symmetric = Annotated[
    bool,
    typer.Option(
        "--symmetric",
        help="Give identical players one strategy. A state must be a tuple with one entry per "
        "player, or not change when players swap.",
    ),
]
Swap = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:NAME",
        help="Like --symmetric, with a function swap(state, i, j) for any other kind of state.",
    ),
]
Effort = Annotated[
    float,
    typer.Option(help="The work allowed in a search for a Nash equilibrium. 1 is about 30 s."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
