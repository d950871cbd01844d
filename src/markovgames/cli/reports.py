"""What the solving verbs print."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import markovgames as mg
from markovgames.cli.display import cost_rows, number, short_label, show, show_json, value_rows
from markovgames.cli.rounding import Stakes
from markovgames.errors import GameError

LabelledRows = list[tuple[str, str]]


def print_result(title: str, facts: dict[str, Any], rows: LabelledRows, as_json: bool) -> None:
    if as_json:
        show_json(facts)
    else:
        show(title, rows)


def game_facts(spec: str, game: mg.Game) -> dict[str, Any]:
    if not isinstance(game, mg.EstimatedGame):
        return {"game": spec}
    return {"game": spec, "exact": False, "coverage": game.coverage, "model_samples": game.samples}


def game_rows(spec: str, game: mg.Game) -> LabelledRows:
    if not isinstance(game, mg.EstimatedGame):
        return [("game", f"{spec}: {game}")]
    return [("game", f"{spec}: {mg.Game.__str__(game)}"), ("estimated from", game.evidence)]


def estimate_facts(gap: mg.EstimatedGap | None) -> dict[str, float | None] | None:
    """JSON has no NaN or infinity, so a number that the samples do not give is null."""
    if gap is None:
        return None
    numbers = {x: getattr(gap, x) for x in ("value", "high", "error", "uniform", "confidence")}
    return {name: x if math.isfinite(x) else None for name, x in numbers.items()}


def shock_facts(shocks: mg.Logit | mg.Probit | None) -> dict[str, Any]:
    return {} if shocks is None else {"shocks": {"kind": shocks.name, "scale": shocks.scale}}


def shock_rows(shocks: mg.Logit | mg.Probit | None) -> LabelledRows:
    return [] if shocks is None else [("including", str(shocks))]


def estimate_rows(gap: mg.EstimatedGap | None) -> LabelledRows:
    return [] if gap is None else [("estimated gap", str(gap))]


def described(
    spec: str, game: mg.Game, solution: mg.Solution
) -> tuple[dict[str, Any], LabelledRows]:
    names = "concept", "method", "exact", "samples", "resumed", "seconds", "clipped", "unlearnt"
    facts = game_facts(spec, game) | {name: getattr(solution, name) for name in names}
    facts |= shock_facts(solution.shocks)
    rows = [*game_rows(spec, game), ("method", solution.method)]
    summary = None
    if type(game) is not mg.Simulator and not isinstance(game, mg.EstimatedGame):
        # The result is printed even if its evaluation fails or is stopped.
        with contextlib.suppress(GameError, MemoryError, KeyboardInterrupt):
            report = mg.evaluate(game, solution)
            summary = exact_summary(game, report, Stakes(game, report), solution.concept == "ce")
    exact, more = summary or _own_summary(game, solution)
    facts |= exact
    facts["estimated_gap"] = estimate_facts(solution.estimated_gap)
    rows += more + estimate_rows(solution.estimated_gap)
    if solution.certificate is not None:
        facts["certificate"] = certificate_facts(solution.certificate)
    if solution.epsilon is not None:
        facts["proved"] = solution.proved
        facts["likely_reached"] = solution.likely_reached
        rows += proof_rows(solution)
    if solution.hint:
        rows.append(("", solution.hint))
    if solution.clipped is not None:
        rows.append(("clipped", f"{solution.clipped:,} of {solution.step_values.size:,} values"))
    if solution.unlearnt:
        is_estimate = isinstance(game, mg.EstimatedGame)
        why = "have no samples" if is_estimate else "came too late for the budget"
        rows.append(("unlearnt", f"{solution.unlearnt:,} (step, state) pairs {why}"))
    return facts, rows + cost_rows(solution.samples, solution.seconds, solution.resumed)


def _own_summary(game: mg.Game, solution: mg.Solution) -> tuple[dict[str, Any], LabelledRows]:
    """The values that came with a solution, where the gap is not known."""
    facts: dict[str, Any] = {
        **_starts(game),
        "values": solution.values,
        "values_are_exact": solution.exact,
        "gap": None,
    }
    rows = value_rows(game, solution.values, "values" if solution.exact else "values (estimated)")
    if solution.certificate is None and solution.estimated_gap is None:
        rows.append(("gap", "not known: bound it with `markovgames certify`, or use --epsilon"))
    return facts, rows


def _starts(game: mg.Game) -> dict[str, Any]:
    return {
        "players": game.players.texts(),
        "starts": [game.states.text(s) for s in game.starts.tolist()],
    }


def exact_summary(
    game: mg.Game, report: mg.Report, stakes: Stakes, with_ce: bool
) -> tuple[dict[str, Any], LabelledRows]:
    """JSON gets the numbers as they were computed, and the text gets 0 for a rounding error."""
    uniform = mg.evaluate(
        game, mg.Policy.uniform(game), shocks=report.shocks, workers=stakes.workers
    )
    facts: dict[str, Any] = {
        **_starts(game),
        "values": report.values,
        "values_are_exact": True,
        "gains": report.gains,
        "gap": report.gap,
        "uniform_gap": uniform.gap,
        "nash_conv": report.nash_conv,
    }
    correlated = report.responses[0].against.correlated
    gap = stakes.rounded(report.gains).max()
    uniform_gap = Stakes(game, uniform, stakes.workers).rounded(uniform.gains).max()
    rows = value_rows(game, stakes.rounded(report.values), "values")
    text = f"{number(gap)}  (exact; the uniform policy has {number(uniform_gap)})"
    rows.append(("CCE gap" if correlated else "gap", text))
    if gap < 0 and correlated:
        rows.append(("", "below 0: every player would lose by ignoring the shared signal"))
    if with_ce:
        facts["ce_gap"] = report.ce_gap
    if with_ce and correlated:
        rows.append(("CE gap", number(stakes.rounded(report.ce_gains).max())))
    return facts, rows


def estimated_summary(game: mg.Game, report: mg.Report) -> tuple[dict[str, Any], LabelledRows]:
    """The gap within the model flatters a policy that was made from it, so it is not the `gap`."""
    facts = {
        **_starts(game),
        "values": report.values,
        "values_are_exact": False,
        "gap": None,
        "estimated_gap": estimate_facts(report.estimated_gap),
        "gains_in_model": report.gains,
    }
    rows = value_rows(game, report.values, "values (estimated)")
    return facts, rows + estimate_rows(report.estimated_gap)


def certificate_facts(proof: mg.Certificate) -> dict[str, Any]:
    names = "lower", "estimate", "upper", "confidence", "samples", "resumed", "attacker", "unknown"
    details = "gain_bounds", "value_bounds", "needed"
    return {name: getattr(proof, name) for name in (*names, *details)}


def certificate_rows(proof: mg.Certificate, in_full: bool = True) -> LabelledRows:
    confidence = f"{100 * proof.confidence:.14g}% confidence"
    bounds = f"{proof.lower:.4g} <= gap <= {proof.upper:.4g}, at {confidence}"
    unknown = f"the policy lacks {proof.unknown:,} (step, state) pairs, which count as uniform play"
    rows = [("bounds", bounds)]
    if proof.needed is not None:
        rows.append(("", proof.warning))
    if in_full:
        rows += [("estimate", f"{proof.estimate:.4g}"), *_player_rows(proof)]
    if in_full and proof.unknown > 0:
        rows.append(("unknown", unknown))
    return rows


def _player_rows(proof: mg.Certificate) -> LabelledRows:
    assert proof.value_bounds is not None and proof.gain_bounds is not None
    names = proof.response.against.space.players.texts()
    return [
        (f"player {name}", f"earns {low:.4g} to {high:.4g}, and can gain {least:.4g} to {most:.4g}")
        for name, (low, high), (least, most) in zip(
            names, proof.value_bounds, proof.gain_bounds, strict=True
        )
    ]


def proof_rows(solution: mg.Solution) -> LabelledRows:
    """What a run with a target did prove, or make likely."""
    if solution.epsilon is None:
        return []
    if solution.prove:
        verdict = "is proved" if solution.proved else "is NOT proved: the budget ran out"
    else:
        verdict = "is likely, but not proved" if solution.likely_reached else "was NOT reached"
    target = "target", f"a gap of at most {solution.epsilon:g} {verdict}"
    bounds = [] if solution.certificate is None else certificate_rows(solution.certificate, False)
    return [*bounds, target]


def attack_row(game: mg.Game, attack: mg.Response, start: int, gains: bool) -> tuple[str, str]:
    from markovgames.model.spelling import readable_text

    name = "estimated attack" if isinstance(game, mg.EstimatedGame) else "best attack"
    if not gains:
        return name, "none was shown to gain anything"
    player = game.players.text(attack.player)
    first = readable_text(attack.action(0, game.states[start]))
    return name, f"player {player}, opening with {first} in state {short_label(game, start)}"
