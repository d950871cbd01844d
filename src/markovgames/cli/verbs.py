"""`learn`, `solve`, `evaluate`, `certify` and `games`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options as o
from markovgames.cli.display import cost_row, number, show, show_json, value_rows, working
from markovgames.cli.specs import game_from, policy_from, usage
from markovgames.errors import GameError, TooLargeError

Rows = list[tuple[str, str]]
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def learn(
    game: o.GameSpec,
    samples: o.Samples = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Learn until a gap this small is proved.")
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            help="default, qftrl, qftrl-paper, qftrl-coupled, plugin, adaptive, nashvi or vlearning."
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
    with working():
        _require_writable(out)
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
        _save(solution, out)
        report = _described(game, model, solution, out)
    _print(*report, as_json)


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
        _require_writable(out)
        model = game_from(game, horizon, discount, start)
        solution = mg.solve(
            model, concept and concept.lower(), select, tolerance=tolerance, workers=workers
        )
        _save(solution, out)
        report = _described(game, model, solution, out)
    _print(*report, as_json)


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
        _require_writable(out)
        model, spec = game_from(game, horizon, discount, start), policy_option or policy
        given, started = policy_from(spec, model), time.perf_counter()
        report = mg.evaluate(model, given, workers=workers)
        seconds = time.perf_counter() - started
        facts, rows = _exact(model, report, with_ce=True)
        attack = report.responses[int(report.gains.max(axis=1).argmax())]
        rows += _attack_rows(
            model, attack, int(model.starts[report.gains.max(axis=0).argmax()]), out
        )
    rows = [("game", f"{game}: {model}"), *rows, cost_row(0, seconds)]
    _print(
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
    with working():
        _require_writable(out)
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
        attack = _attack_rows(model, proof.response, model.states.index(proof.state), out)
    rows = [
        ("game", f"{game}: {model}"),
        *_certificate_rows(proof),
        *attack,
        cost_row(proof.samples, seconds),
    ]
    facts = {"game": game, **_certificate_facts(proof), "seconds": seconds}
    _print(f"Certificate for {spec or 'the uniform policy'}", facts, rows, as_json)


def games(as_json: o.Json = False) -> None:
    """List the built-in games."""
    entries = {
        name: {"usage": usage(build), "summary": (build.__doc__ or "").splitlines()[0]}
        for name, build in mg.games.REGISTRY.items()
    }
    rows = []
    for name, entry in entries.items():
        rows += [(name, entry["summary"])] + [("", entry["usage"])] * (entry["usage"] != name)
    _print("Built-in games. Each takes --horizon and --discount.", entries, rows, as_json)


def _print(title: str, facts: dict[str, Any], rows: Rows, as_json: bool) -> None:
    if as_json:
        show_json(facts)
    else:
        show(title, rows)


def _require_writable(out: Path | None) -> None:
    if out is not None:
        from markovgames.errors import missing_extra
        from markovgames.io.files import require_writable

        require_writable(out)
        if out.suffix.lower() == ".xlsx":
            with missing_extra("excel"):
                import openpyxl  # noqa: F401


def _save(solution: Any, out: Path | None) -> None:
    if out is None:
        return
    if out.suffix.lower() not in TABLE_SUFFIXES:
        return solution.save(out)
    try:
        solution.policy.save(out)
    except GameError as error:  # The run is not lost because its table is too large.
        spare = out.with_name(f"{out.name}.{int(time.time())}.npz")
        solution.save(spare)
        raise GameError(f"{error} The solution is saved as {spare} instead.") from error


def _described(
    spec: str, game: Any, solution: Any, out: Path | None
) -> tuple[str, dict[str, Any], Rows]:
    names = "concept", "method", "exact", "samples", "seconds", "clipped", "unlearnt"
    facts = {"game": spec, **{name: getattr(solution, name) for name in names}}
    rows = [("game", f"{spec}: {game}"), ("method", solution.method)]
    try:
        report = None if type(game) is mg.Simulator else mg.evaluate(game, solution)
    except TooLargeError:
        report = None
    if report is not None:
        exact, more = _exact(game, report, with_ce=solution.concept == "ce")
        facts, rows = facts | exact, rows + more
    else:
        facts |= {
            **_starts(game),
            "values": solution.values,
            "values_are_exact": solution.exact,
            "gap": None,
        }
        rows += value_rows(
            game, solution.values, "values" if solution.exact else "values (estimated)"
        )
        if solution.certificate is None:
            rows.append(("gap", "not known: bound it with `markovgames certify`, or use --epsilon"))
    if solution.certificate is not None:
        facts |= {
            "certificate": _certificate_facts(solution.certificate),
            "proved": solution.proved,
        }
        verdict = "is proved" if solution.proved else "is NOT proved: the budget ran out"
        rows += [
            _certificate_rows(solution.certificate)[0],
            ("target", f"a gap of at most {solution.epsilon:g} {verdict}"),
        ]
    if solution.clipped is not None:
        rows.append(("clipped", f"{solution.clipped:,} of {solution.step_values.size:,} values"))
    if solution.unlearnt:
        rows.append(
            ("unlearnt", f"{solution.unlearnt:,} (step, state) pairs came too late for the budget")
        )
    rows.append(cost_row(solution.samples, solution.seconds))
    return solution.headline, facts, rows + [("saved", str(out))] * (out is not None)


def _starts(game: Any) -> dict[str, Any]:
    return {
        "players": game.players.texts(),
        "starts": [game.states.text(s) for s in game.starts.tolist()],
    }


def _exact(game: Any, report: Any, with_ce: bool) -> tuple[dict[str, Any], Rows]:
    uniform, scale = mg.evaluate(game, mg.Policy.uniform(game)).gap, abs(game.reward_range).max()
    facts = {
        **_starts(game),
        "values": report.values,
        "values_are_exact": True,
        "gains": report.gains,
    }
    facts |= {"gap": report.gap, "uniform_gap": uniform, "nash_conv": report.nash_conv}
    correlated = report.responses[0].against.correlated
    gap = f"{number(report.gap, scale)}  (exact; the uniform policy has {number(uniform, scale)})"
    rows = [*value_rows(game, report.values, "values"), ("CCE gap" if correlated else "gap", gap)]
    if report.gap < -1e-9 * scale:
        rows.append(("", "below 0: every player would lose by ignoring the shared signal"))
    if with_ce:
        facts["ce_gap"] = report.ce_gap
        rows += [("CE gap", number(report.ce_gap, scale))] * correlated
    return facts, rows


def _certificate_facts(proof: Any) -> dict[str, Any]:
    return {
        name: getattr(proof, name)
        for name in ("lower", "estimate", "upper", "confidence", "samples", "attacker")
    }


def _certificate_rows(proof: Any) -> Rows:
    bounds = (
        f"{proof.lower:.4g} <= gap <= {proof.upper:.4g}, at {100 * proof.confidence:g}% confidence"
    )
    return [("bounds", bounds), ("estimate", f"{proof.estimate:.4g}")]


def _attack_rows(game: Any, attack: Any, start: int, out: Path | None) -> Rows:
    first = attack.action(0, game.states[start])
    rows = [
        (
            "best attack",
            f"player {game.players.text(attack.player)}, opening with {first} in state {game.states.text(start)}",
        )
    ]
    if out is not None:
        attack.policy.save(out)
        rows.append(("saved", str(out)))
    return rows


COMMANDS = [learn, solve, evaluate, certify, games]
