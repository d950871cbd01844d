"""What the solving verbs save and print."""

import time
from pathlib import Path
from typing import Any

import markovgames as mg
from markovgames.cli.display import cost_row, number, short_label, show, show_json, value_rows
from markovgames.errors import GameError, TooLargeError, missing_extra
from markovgames.io import TABLE_SUFFIXES

Rows = list[tuple[str, str]]


def print_result(title: str, facts: dict[str, Any], rows: Rows, as_json: bool) -> None:
    if as_json:
        show_json(facts)
    else:
        show(title, rows)


def check_out(out: Path | None, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse, before the work starts, an output that could not be written after it."""
    if out is not None:
        from markovgames.io.files import require_writable

        if suffixes and out.suffix.lower() not in suffixes:
            raise GameError(f"The name {out} must end in one of {', '.join(suffixes)}.")
        require_writable(out)
        if out.suffix.lower() == ".xlsx":
            with missing_extra("excel"):
                import openpyxl  # noqa: F401


def save(solution: Any, out: Path | None) -> None:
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


def described(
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
        exact, more = exact_summary(game, report, with_ce=solution.concept == "ce")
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
            "certificate": certificate_facts(solution.certificate),
            "proved": solution.proved,
        }
        rows += proof_rows(solution)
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


def exact_summary(game: Any, report: Any, with_ce: bool) -> tuple[dict[str, Any], Rows]:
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


def certificate_facts(proof: Any) -> dict[str, Any]:
    return {
        name: getattr(proof, name)
        for name in ("lower", "estimate", "upper", "confidence", "samples", "attacker", "unknown")
    }


def certificate_rows(proof: Any) -> Rows:
    bounds = (
        f"{proof.lower:.4g} <= gap <= {proof.upper:.4g}, at {100 * proof.confidence:g}% confidence"
    )
    unknown = f"the policy lacks {proof.unknown:,} (step, state) pairs, which count as uniform play"
    rows = [("bounds", bounds), ("estimate", f"{proof.estimate:.4g}")]
    return rows + [("unknown", unknown)] * (proof.unknown > 0)


def proof_rows(solution: Any) -> Rows:
    """What a run with a target did prove."""
    if solution.certificate is None:
        return []
    verdict = "is proved" if solution.proved else "is NOT proved: the budget ran out"
    target = "target", f"a gap of at most {solution.epsilon:g} {verdict}"
    return [certificate_rows(solution.certificate)[0], target]


def attack_rows(game: Any, attack: Any, start: int, gains: bool, out: Path | None) -> Rows:
    first = attack.action(0, game.states[start])
    rows = [
        (
            "best attack",
            f"player {game.players.text(attack.player)}, opening with {first} "
            f"in state {short_label(game, start)}",
        )
    ]
    if not gains:
        rows = [("best attack", "none was shown to gain anything")]
    if out is not None:
        attack.policy.save(out)
        rows.append(("saved", str(out)))
    return rows
