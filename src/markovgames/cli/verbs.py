"""`learn`, `solve`, `evaluate`, `certify` and `games`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import cost_rows, working
from markovgames.cli.outputs import SOLUTION_SUFFIXES, Outputs
from markovgames.cli.reports import (
    attack_row,
    certificate_facts,
    certificate_rows,
    described,
    exact_summary,
    print_result,
)
from markovgames.cli.rounding import Stakes
from markovgames.cli.saving import save_attack, save_solution
from markovgames.cli.specs import game_from, policy_from, usage
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES


def learn(
    game: o.GameSpec,
    samples: o.Samples = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Learn until a gap this small is proved.")
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            help="default, qftrl, qftrl-paper, qftrl-coupled, plugin, adaptive, "
            "nashvi or vlearning."
        ),
    ] = "default",
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    confidence: o.Confidence = 0.95,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    out: o.Out = None,
    checkpoint: o.Checkpoint = None,
    as_json: o.Json = False,
) -> None:
    """Learn an equilibrium from simulator calls."""
    if samples is None and epsilon is None:
        raise GameError(
            "Give --samples N, a budget of simulator calls, or --epsilon E, a gap to prove."
        )
    outputs = Outputs()
    with working(checkpoint):
        outputs.declare(out, SOLUTION_SUFFIXES)
        with outputs.reading(game, checkpoint=checkpoint):
            model = game_from(game, horizon, discount, start, may_end)
        outputs.require_saveable(model)
        solution = mg.learn(
            model,
            samples,
            epsilon=epsilon,
            method=method,
            seed=seed,
            workers=o.workers_of(workers),
            confidence=confidence,
            checkpoint=checkpoint,
            progress=True,
        )
        save_solution(outputs, solution, out)
        facts, rows = described(game, model, solution)
    print_result(solution.headline, facts, rows + outputs.rows, as_json)
    outputs.finish()


def solve(
    game: o.GameSpec,
    concept: Annotated[
        str | None, typer.Option(help="nash, cce or ce. By default nash where it can be computed.")
    ] = None,
    select: Annotated[
        str | None, typer.Option(help="welfare or worst: which CCE or CE to take.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The gap allowed in a game with no horizon.")
    ] = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    workers: o.Threads = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Solve a known game exactly."""
    outputs = Outputs()
    with working():
        outputs.declare(out, SOLUTION_SUFFIXES)
        with outputs.reading(game):
            model = game_from(game, horizon, discount, start, may_end)
        outputs.require_saveable(model)
        solution = mg.solve(
            model, concept and concept.lower(), select, tolerance=tolerance, workers=workers
        )
        save_solution(outputs, solution, out)
        facts, rows = described(game, model, solution)
    print_result(solution.headline, facts, rows + outputs.rows, as_json)
    outputs.finish()


def evaluate(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    workers: o.Threads = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the best attack as a table (.csv, .xlsx).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compute a policy's exact values and gap in a known game."""
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working():
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec):
            model = game_from(game, horizon, discount, start, may_end)
            given = policy_from(spec, model)
        outputs.require_saveable(model)
        started = time.perf_counter()
        report = mg.evaluate(model, given, workers=workers)
        seconds = time.perf_counter() - started
        stakes = Stakes(model, report, workers)
        gains = stakes.rounded(report.gains)
        player, origin = divmod(int(gains.argmax()), len(model.starts))
        attack = report.responses[player]
        save_attack(outputs, attack, out)
        facts, summary = exact_summary(model, report, stakes, with_ce=True)
    rows = [
        ("game", f"{game}: {model}"),
        *summary,
        attack_row(model, attack, int(model.starts[origin]), gains.max() > 0),
        *cost_rows(0, seconds),
        *outputs.rows,
    ]
    facts = {"game": game, **facts, "seconds": seconds}
    print_result(f"Exact evaluation of {spec or 'the uniform policy'}", facts, rows, as_json)
    outputs.finish()


def certify(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    samples: o.Samples = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    confidence: o.Confidence = 0.95,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the best attack as a table (.csv, .xlsx).")
    ] = None,
    checkpoint: o.Checkpoint = None,
    as_json: o.Json = False,
) -> None:
    """Bound a policy's gap from simulator calls alone."""
    if samples is None:
        raise GameError("Give --samples N, a budget of simulator calls.")
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working(checkpoint):
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec, checkpoint=checkpoint):
            model = game_from(game, horizon, discount, start, may_end)
            given = policy_from(spec, model)
        outputs.require_saveable(model)
        started = time.perf_counter()
        proof = mg.certify(
            model,
            given,
            samples,
            confidence=confidence,
            seed=seed,
            workers=o.workers_of(workers),
            checkpoint=checkpoint,
            progress=True,
        )
        seconds = time.perf_counter() - started
        save_attack(outputs, proof.response, out)
    rows = [
        ("game", f"{game}: {model}"),
        *certificate_rows(proof),
        attack_row(model, proof.response, model.states.index(proof.state), proof.lower > 0),
        *cost_rows(proof.samples, seconds, proof.resumed),
        *outputs.rows,
    ]
    facts = {"game": game, **certificate_facts(proof), "seconds": seconds}
    print_result(f"Certificate for {spec or 'the uniform policy'}", facts, rows, as_json)
    outputs.finish()


def games(as_json: o.Json = False) -> None:
    """List the built-in games."""
    entries = {
        name: {"usage": usage(build), "summary": (build.__doc__ or "").splitlines()[0]}
        for name, build in mg.games.REGISTRY.items()
    }
    rows = []
    for name, entry in entries.items():
        rows += [(name, entry["summary"])] + [("", entry["usage"])] * (entry["usage"] != name)
    print_result("Built-in games. Each takes --horizon and --discount.", entries, rows, as_json)


COMMANDS = [learn, solve, evaluate, certify, games]
