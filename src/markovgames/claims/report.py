"""Run the experiments, and write their tables and figures."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from markovgames.claims.findings import Finding, markdown
from markovgames.claims.players import players
from markovgames.claims.rate import constants, rate, rate_short
from markovgames.claims.regret import regret
from markovgames.claims.scaling import scaling
from markovgames.errors import GameError
from markovgames.execution.threads import worker_count

EXPERIMENTS = {run.__name__: run for run in (rate, rate_short, constants, scaling, players, regret)}
BEGIN = "<!-- claims: begin -->\n"
END = "<!-- claims: end -->"


def check_claims(
    out: Path, quick: bool = False, workers: int | None = None, say: Callable[[str], None] = print
) -> list[Finding]:
    """Fill `out` with claims.md, claims.json, and a figure and a CSV for each experiment."""
    cores = worker_count(workers)
    findings = []
    with _writing(out):
        out.mkdir(parents=True, exist_ok=True)
        (out / "claims.md").touch()
    for number, (name, experiment) in enumerate(EXPERIMENTS.items(), 1):
        say(f"Experiment {number} of {len(EXPERIMENTS)}: {name}")
        outcome = experiment(quick, cores)
        findings += outcome.findings
        with _writing(out):
            outcome.runs.to_csv(out / f"{name}.csv", index=False)
            outcome.figure.savefig(out / f"{name}.png", dpi=90)
    facts = {"quick": quick, "findings": [finding.facts() for finding in findings]}
    with _writing(out):
        (out / "claims.md").write_text(markdown(findings), "utf-8")
        (out / "claims.json").write_text(json.dumps(facts, indent=1) + "\n")
    return findings


def around_table(page: Path) -> tuple[str, str]:
    """A page's text up to its table of findings, and from there on."""
    with _writing(page):
        before, _, rest = page.read_text("utf-8", "replace").partition(BEGIN)
    if END not in rest:
        raise GameError(f"{page} has no place for the table. Add {BEGIN.strip()}, then {END}.")
    return before + BEGIN, rest[rest.index(END) :]


def refresh_page(page: Path, out: Path) -> None:
    """Put the table from `out` into a Markdown page, and the figures in figures/ beside it."""
    before, after = around_table(page)
    with _writing(page):
        page.write_text(before + (out / "claims.md").read_text("utf-8") + after, "utf-8")
        (folder := page.parent / "figures").mkdir(exist_ok=True)
        if not folder.samefile(out):
            for name in EXPERIMENTS:
                shutil.copy(out / f"{name}.png", folder)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GameError(f"Cannot write to {path}: {error.strerror}. Give another path.") from None
