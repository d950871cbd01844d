"""`show` and `convert`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import display
from markovgames.cli import options as o
from markovgames.cli.outputs import Outputs
from markovgames.cli.reports import estimate_facts, estimate_rows, game_rows, proof_rows
from markovgames.cli.samples import LogOptions
from markovgames.cli.specs import game_from, solution_from
from markovgames.cli.states import listed_state
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES

if TYPE_CHECKING:
    import numpy as np

    from markovgames.model.space import Space


STATES_SHOWN = 5
"""The most states that `show` prints. Chosen by judgement, as are the next three."""

CHOICES_SHOWN = 12
"""The most actions, or joint actions, that it prints for one state."""

JOINT_ACTIONS_LISTED = 100_000
"""In a state with more joint actions than this, it gives only the marginals."""

NEVER_PLAYED = 1e-9
"""It leaves out an action whose probability is no more than this."""


def show(
    solution: Annotated[Path, typer.Argument(metavar="SOLUTION", help="A saved solution (.npz).")],
    state: Annotated[str | None, typer.Option(help="A state. By default a few starts.")] = None,
    step: Annotated[int, typer.Option(help="The step, counted from 0.")] = 0,
    player: Annotated[str | None, typer.Option(help="Show only this player.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Export the whole policy as a table (.csv, .xlsx).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Print what to play in a state, by label."""
    if solution.suffix.lower() in TABLE_SUFFIXES:
        raise GameError(f"{solution} is a table: open it in a spreadsheet. `show` reads an .npz.")
    outputs = Outputs()
    outputs.declare(out, TABLE_SUFFIXES)
    with outputs.reading(solution):
        saved = solution_from(solution)
    space = saved.policy.space
    saved.policy.rule(step)
    players = range(len(space.players)) if player is None else [space.players.index(player)]
    states = _states(saved, step) if state is None else [_state(saved, step, state)]
    plays = [_play(saved, step, s, players) for s in states[:STATES_SHOWN]]
    more = len(states) - len(plays)
    if out is not None:
        saved.policy.save(out)
    if as_json:
        facts = {
            "concept": saved.concept,
            "exact": saved.exact,
            "estimated_gap": estimate_facts(saved.estimated_gap),
        }
        return display.show_json(facts | {"step": step, "states": plays, "more": more})
    rows = estimate_rows(saved.estimated_gap) + proof_rows(saved)
    display.show(f"{saved.headline}, by {saved.method}", rows)
    for play in plays:
        display.show(f"Step {step}, state {play['state']}", _rows(play, saved))
    if more:
        typer.echo(f"{more:,} more states: pick one with --state, or export all with --out.")
    if out is not None:
        display.show(f"Wrote {out}", [])


def convert(
    game: o.GameSpec,
    out: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .xlsx, .nfg or .npz file.")],
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
) -> None:
    """Write a known or estimated game in another format."""
    outputs = Outputs()
    with display.working():
        outputs.declare(out, (*TABLE_SUFFIXES, ".nfg", ".npz"))
        with outputs.reading(game):
            model = game_from(
                game, horizon, discount, start, may_end, LogOptions(column, stationary)
            )
        outputs.require_saveable(model)
        mg.save(model, out)
    display.show(f"Wrote {out}", game_rows(game, model))


def _states(saved: "mg.Solution", t: int) -> list[int]:
    """The likeliest starts or, at a later step, the states that the policy was made for."""
    if t == 0:
        return saved.starts[(-saved.start_weights).argsort(kind="stable")].tolist()
    known = saved.policy.known
    if known is None:
        return list(range(len(saved.policy.space.states)))
    return known[min(t, len(known) - 1)].nonzero()[0].tolist()


def _state(saved: "mg.Solution", t: int, text: str) -> int:
    states = saved.policy.space.states
    s = states.index(listed_state(text, states))
    if not saved.policy.knows(t, states[s]):
        raise GameError(
            f"Play was not seen to reach state {text!r} at step {t}. Try another --step."
        )
    return s


def _play(saved: "mg.Solution", t: int, s: int, players: Iterable[int]) -> dict[str, Any]:
    from markovgames.io.tables.cells import distinct_texts

    space = saved.policy.space
    rule = saved.policy.rule(t)
    values = saved.value(t, space.states[s])
    own = {}
    for i in players:
        names = distinct_texts(space.actions[i])
        probabilities = zip(space.legal(s, i), rule.marginal(space, s, i).tolist(), strict=True)
        own[space.players.text(i)] = {
            "actions": {names[k]: probability for k, probability in probabilities},
            "value": float(values[i]),
        }
    play = {"state": space.states.text(s), "players": own, "correlated": rule.correlated}
    if rule.correlated and len(own) > 1 and space.cell_counts[s] <= JOINT_ACTIONS_LISTED:
        play["joint"] = _joint_actions(space, s, rule.joint(space, s))
    return play


def _joint_actions(space: "Space", s: int, probabilities: "np.ndarray") -> list[dict[str, Any]]:
    """Those that are played, likeliest first."""
    import numpy as np

    cells = (-probabilities).argsort(kind="stable")[: np.count_nonzero(probabilities)]
    states = np.full(len(cells), s)
    positions = space.positions(states, space.ranks(states, cells)).tolist()
    return [
        {
            "actions": [own.text(k) for own, k in zip(space.actions, joint, strict=True)],
            "probability": probability,
        }
        for joint, probability in zip(positions, probabilities[cells].tolist(), strict=True)
    ]


def _rows(play: dict[str, Any], saved: "mg.Solution") -> list[tuple[str, str]]:
    numbered = saved.policy.space.players.numbered
    kind = "value" if saved.exact else "estimated value"
    rows = []
    for name, own in play["players"].items():
        choices = ",  ".join(_likeliest(own["actions"]))
        value = display.number(own["value"])
        rows.append((f"player {name}" if numbered else name, f"{choices}  ({kind} {value})"))
    if play["correlated"]:
        rows.append(("correlated", "the above are marginals: play follows one shared draw"))
    joint = {f"({', '.join(x['actions'])})": x["probability"] for x in play.get("joint", ())}
    return rows + [("", line) for line in _likeliest(joint)]


def _likeliest(probabilities: dict[str, float]) -> list[str]:
    played = sorted(
        (x for x in probabilities if probabilities[x] > NEVER_PLAYED),
        key=lambda x: -probabilities[x],
    )
    shown = [f"{name}: {100 * probabilities[name]:.4g}%" for name in played[:CHOICES_SHOWN]]
    more = len(played) - len(shown)
    return [*shown, f"and {more:,} more"] if more else shown


COMMANDS = [show, convert]
