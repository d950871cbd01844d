"""What an experiment hands back, and its form as a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from markovgames.claims.fits import Fit

COLUMNS = ("Quantity", "Of", "Measured", "95% interval", "Theory", "Interval against theory")


@dataclass(frozen=True)
class Finding:
    quantity: str
    subject: str
    fit: Fit
    theory: float | None = None

    @property
    def verdict(self) -> str:
        if self.theory is None or math.isnan(self.fit.low):
            return ""
        if self.fit.low > self.theory:
            return "above"
        return "below" if self.fit.high < self.theory else "agrees"

    def cells(self) -> list[str]:
        value, low, high = map(_text, self.fit)
        interval = "" if math.isnan(self.fit.low) or value == low == high else f"{low} to {high}"
        theory = "" if self.theory is None else f"{self.theory:g}"
        return [self.quantity, self.subject, value, interval, theory, self.verdict]

    def facts(self) -> dict[str, Any]:
        """For JSON, which has no infinity and no NaN."""
        numbers = {
            name: x if math.isfinite(x) else None if math.isnan(x) else _text(x)
            for name, x in self.fit._asdict().items()
        }
        names = {"quantity": self.quantity, "subject": self.subject}
        return names | numbers | {"theory": self.theory, "verdict": self.verdict or None}


class Outcome(NamedTuple):
    findings: list[Finding]
    runs: pd.DataFrame
    figure: Figure


def markdown(findings: Sequence[Finding]) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS), *(finding.cells() for finding in findings)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _text(number: float) -> str:
    if math.isnan(number):
        return "no result"
    if math.isinf(number):
        return "not in range" if number > 0 else "from the start"
    return f"{float(f'{number:.3g}'):,.0f}" if abs(number) >= 100 else f"{number:#.3g}"
