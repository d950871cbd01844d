"""`learn`, `solve`, `evaluate`, `certify` and `games`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import cost_rows, working
from markovgames.cli.outputs import SOLUTION_SUFFIXES, Outputs, is_same_file
from markovgames.cli.reports import (
    attack_row,
    certificate_facts,
    certificate_rows,
    described,
    estimated_summary,
    exact_summary,
    game_facts,
    game_rows,
    print_result,
    shock_facts,
    shock_rows,
)
from markovgames.cli.rounding import Stakes
from markovgames.cli.samples import LogOptions, holds_solution, model_from, model_of_solution
from markovgames.cli.saving import save_attack, save_solution
from markovgames.cli.specs import game_from, policy_from, real_game_from, symmetry_from, usage
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES


def learn(
    game: o.GameSpec,
    samples: o.Samples = None,
    concept: Annotated[
        str | None,
        typer.Option(help="nash, cce or ce. By default nash in a zero-sum game, and else cce."),
    ] = None,
    select: o.Select = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Learn until a gap this small is proved.")
    ] = None,
    no_proof: Annotated[
        bool,
        typer.Option(
            "--no-proof",
            help="Stop once the gap is likely under --epsilon. It takes far fewer calls.",
        ),
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Start from the samples of a saved solution or model, or of a log."
        ),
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
    column: o.Columns = None,
    stationary: o.Stationary = None,
    confidence: o.Confidence = 0.95,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    out: o.Out = None,
    checkpoint: o.Checkpoint = None,
    as_json: o.Json = False,
) -> None:
    """Learn an equilibrium from simulator calls."""
    log = LogOptions(column, stationary)
    outputs = Outputs()
    with working(checkpoint):
        outputs.declare(out, SOLUTION_SUFFIXES)
        replaced = _model_in_place(model, out, log)
        with outputs.reading(game, None if replaced else model, checkpoint=checkpoint):
            # With --model, the options for a log are about that file.
            own_log = LogOptions() if model else log
            built = real_game_from("learn", game, horizon, discount, start, may_end, own_log)
            _require_goal(samples, epsilon, no_proof)
            earlier = replaced or (None if model is None else model_from(model, built, log))
        outputs.require_saveable(built)
        work = partial(
            mg.learn,
            built,
            samples,
            concept=concept and concept.lower(),
            select=select,
            epsilon=epsilon,
            prove=not no_proof,
            model=earlier,
            method=method,
            seed=seed,
            workers=o.workers_of(workers),
            confidence=confidence,
            checkpoint=checkpoint,
            progress=True,
        )
        solution = _best_of(work, outputs)
        save_solution(outputs, solution, out, replaced)
        facts, rows = described(game, built, solution)
    if solution.model is not None:
        facts |= {"coverage": solution.model.coverage, "model_samples": solution.model.samples}
    if earlier is not None:
        rows.append(("started from", f"{model}: {earlier.evidence}"))
    print_result(solution.headline, facts, rows + outputs.rows, as_json)
    outputs.finish()


def _best_of(work: Callable[[], "mg.Solution"], outputs: Outputs) -> "mg.Solution":
    """If a search fails, its best policy is still shown and saved, before the command fails."""
    try:
        return work()
    except mg.NotConvergedError as error:
        outputs.fail(str(error))
        return error.solution


def _require_goal(samples: int | None, epsilon: float | None, no_proof: bool) -> None:
    if samples is None and epsilon is None:
        raise GameError(
            "Say when to stop.\n"
            "  --epsilon E --no-proof  once the gap is likely under E\n"
            "  --samples N             after N simulator calls\n"
            "  --epsilon E             once a gap of E is proved, which takes far more calls"
        )
    if no_proof and epsilon is None:
        raise GameError("--no-proof needs --epsilon E, the gap at which to stop.")


def _model_in_place(
    model: Path | None, out: Path | None, log: LogOptions
) -> "mg.EstimatedGame | None":
    """The model of a saved solution that is to be carried on in its own file, or else None."""
    if model is None or out is None or not (is_same_file(model, out) and holds_solution(model)):
        return None
    log.require_unused(model)
    return model_of_solution(model)


def solve(
    game: o.GameSpec,
    concept: Annotated[
        str | None,
        typer.Option(
            help="nash, cce or ce. By default nash, but cce in a general-sum game that has a "
            "horizon, or in which a modest search finds no Nash equilibrium."
        ),
    ] = None,
    select: o.Select = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The gap allowed in a game with no horizon.")
    ] = None,
    guess: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="Look for a Nash equilibrium near this policy."),
    ] = None,
    symmetric: o.Symmetric = False,
    swap: o.Swap = None,
    shocks: o.Shocks = None,
    effort: o.Effort = 1.0,
    seed: o.Seed = 0,
    cautious: Annotated[
        bool | None,
        typer.Option(
            "--cautious/--no-cautious",
            help="In an estimated game, avoid relying on moves with few samples. It is the default "
            "for a log, and for a model that lacks some moves.",
            show_default=False,
        ),
    ] = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    workers: o.Threads = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Solve a known game exactly, or a game that is estimated from a log or other samples."""
    outputs = Outputs()
    with working():
        outputs.declare(out, SOLUTION_SUFFIXES)
        with outputs.reading(game, guess, swap):
            model = game_from(
                game, horizon, discount, start, may_end, LogOptions(column, stationary)
            )
            near = None if guess is None else policy_from(guess, model)
            symmetry = symmetry_from(symmetric, swap)
        outputs.require_saveable(model)
        work = partial(
            mg.solve,
            model,
            concept and concept.lower(),
            select,
            tolerance=tolerance,
            guess=near,
            symmetric=symmetry,
            shocks=o.shocks_of(shocks),
            effort=effort,
            seed=seed,
            cautious=cautious,
            workers=workers,
        )
        solution = _best_of(work, outputs)
        save_solution(outputs, solution, out)
        facts, rows = described(game, model, solution)
    title = solution.headline if solution.exact else f"{solution.headline}, estimated from samples"
    print_result(title, facts, rows + outputs.rows, as_json)
    outputs.finish()


def evaluate(
    game: o.GameSpec,
    policy: o.PolicySpec = None,
    policy_option: o.PolicyOption = None,
    shocks: o.Shocks = None,
    horizon: o.Horizon = None,
    discount: o.Discount = None,
    start: o.Start = None,
    may_end: o.MayEnd = False,
    column: o.Columns = None,
    stationary: o.Stationary = None,
    workers: o.Threads = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the best attack as a table (.csv, .xlsx).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compute a policy's values and gap: exactly in a known game, or as estimates from samples."""
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working():
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec):
            model = game_from(
                game, horizon, discount, start, may_end, LogOptions(column, stationary)
            )
            given = policy_from(spec, model)
        outputs.require_saveable(model)
        started = time.perf_counter()
        report = mg.evaluate(model, given, shocks=o.shocks_of(shocks), workers=workers)
        seconds = time.perf_counter() - started
        stakes = Stakes(model, report, workers)
        gains = stakes.rounded(report.gains)
        player, origin = divmod(int(gains.argmax()), len(model.starts))
        attack = report.responses[player]
        save_attack(outputs, attack, out)
        if report.exact:
            facts, summary = exact_summary(model, report, stakes, with_ce=True)
        else:
            facts, summary = estimated_summary(model, report)
    rows = [
        *game_rows(game, model),
        *shock_rows(report.shocks),
        *summary,
        attack_row(model, attack, int(model.starts[origin]), gains.max() > 0),
        *cost_rows(0, seconds),
        *outputs.rows,
    ]
    facts = {
        **game_facts(game, model),
        "exact": report.exact,
        **shock_facts(report.shocks),
        **facts,
        "seconds": seconds,
    }
    kind = "Exact" if report.exact else "Estimated"
    print_result(f"{kind} evaluation of {spec or 'the uniform policy'}", facts, rows, as_json)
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
    column: o.Columns = None,
    stationary: o.Stationary = None,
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
    spec = o.policy_of(policy, policy_option)
    outputs = Outputs()
    with working(checkpoint):
        outputs.declare(out, TABLE_SUFFIXES)
        with outputs.reading(game, spec, checkpoint=checkpoint):
            log = LogOptions(column, stationary)
            model = real_game_from("certify", game, horizon, discount, start, may_end, log)
            if samples is None:
                raise GameError("Give --samples N, a budget of simulator calls.")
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
