"""`learn`, `solve`, `evaluate`, `certify` and `games`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import cost_row, working
from markovgames.cli.reports import (
    attack_rows,
    certificate_facts,
    certificate_rows,
    check_out,
    described,
    exact_summary,
    print_result,
    save,
)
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
    with working(checkpoint):
        check_out(out)
        model = game_from(game, horizon, discount, start)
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
        save(solution, out)
        report = described(game, model, solution, out)
    print_result(*report, as_json)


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
    workers: o.Threads = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Solve a known game exactly."""
    with working():
        check_out(out)
        model = game_from(game, horizon, discount, start)
        solution = mg.solve(
            model, concept and concept.lower(), select, tolerance=tolerance, workers=workers
        )
        save(solution, out)
        report = described(game, model, solution, out)
    print_result(*report, as_json)


def evaluate(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    workers: o.Threads = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the best attack as a table (.csv, .xlsx).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compute a policy's exact values and gap in a known game."""
    with working():
        check_out(out, TABLE_SUFFIXES)
        model, spec = game_from(game, horizon, discount, start), policy_option or policy
        given, started = policy_from(spec, model), time.perf_counter()
        report = mg.evaluate(model, given, workers=workers)
        seconds = time.perf_counter() - started
        facts, rows = exact_summary(model, report, with_ce=True)
        attack = report.responses[int(report.gains.max(axis=1).argmax())]
        origin = int(model.starts[report.gains.max(axis=0).argmax()])
        gains = report.gap > 1e-9 * abs(model.reward_range).max()
        rows += attack_rows(model, attack, origin, gains, out)
    rows = [("game", f"{game}: {model}"), *rows, cost_row(0, seconds)]
    print_result(
        f"Exact evaluation of {spec or 'the uniform policy'}",
        {"game": game, **facts, "seconds": seconds},
        rows,
        as_json,
    )


def certify(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    samples: o.Samples = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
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
    with working(checkpoint):
        check_out(out, TABLE_SUFFIXES)
        model, spec = game_from(game, horizon, discount, start), policy_option or policy
        given, started = policy_from(spec, model), time.perf_counter()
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
        attack = attack_rows(
            model, proof.response, model.states.index(proof.state), proof.lower > 0, out
        )
    rows = [
        ("game", f"{game}: {model}"),
        *certificate_rows(proof),
        *attack,
        cost_row(proof.samples, seconds),
    ]
    facts = {"game": game, **certificate_facts(proof), "seconds": seconds}
    print_result(f"Certificate for {spec or 'the uniform policy'}", facts, rows, as_json)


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
