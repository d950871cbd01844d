"""Save each kind of result, with a form to fall back on that any result can take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markovgames.cli.outputs import Outputs
from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    import markovgames as mg
    from markovgames.model.labels import Labels
    from markovgames.model.space import Space


def save_solution(
    outputs: Outputs,
    solution: mg.Solution,
    path: Path | None,
    replaced: mg.EstimatedGame | None = None,
) -> None:
    """`replaced` is the model that the file holds now, if the run carries on in place."""

    def write(target: Path) -> None:
        if replaced is not None:
            _require_samples_kept(replaced, solution.model)
        is_table = target.suffix.lower() in TABLE_SUFFIXES
        (solution.policy if is_table else solution).save(target)

    def rescue(spare: Path) -> None:
        policy = _described_policy(solution.policy)
        proof = solution.certificate
        if proof is not None:
            start = solution.policy.space.states.index(proof.state)
            proof = replace(proof, state=policy.space.states[start])
        model = solution.model and _described_model(solution.model)
        replace(solution, policy=policy, certificate=proof, model=model).save(spare)

    outputs.save(path, write, rescue, ".npz")


def _require_samples_kept(old: mg.EstimatedGame, new: mg.EstimatedGame | None) -> None:
    """A run drops the samples of steps that its game lacks, and of states that it cannot find."""
    from markovgames.policies.matching import find_all

    if new is not None:
        has_all_steps = new.stationary or new.kept.layers >= old.kept.layers
        has_all_states = set(find_all(old.states, new.states)) >= set(range(len(old.states)))
        if has_all_steps and has_all_states and new.samples >= old.samples:
            return
    raise GameError("It holds samples that this run could not use, which would be lost.")


def save_attack(outputs: Outputs, attack: mg.Response, path: Path | None) -> None:
    outputs.save(
        path,
        lambda target: attack.policy.save(target),
        lambda spare: _described_policy(attack.policy).save(spare),
        ".csv",
    )


def save_table(outputs: Outputs, frame: pd.DataFrame, path: Path | None) -> None:
    if path is not None:
        from markovgames.io.tables.spreadsheets import write_sheet

        outputs.save(path, partial(write_sheet, frame), suffix=".csv")


def save_moves(outputs: Outputs, moves: pd.DataFrame, path: Path | None) -> None:
    if path is not None:
        from markovgames.io.tables.cells import cell_of

        save_table(outputs, with_texts(moves, cell_of), path)


def with_texts(moves: pd.DataFrame, spell: Callable[[str], str]) -> pd.DataFrame:
    """The frame of `simulate`, with `spell(text)` for each label, and a blank where play ends."""
    from markovgames.model.labels import Labels

    groups = [["state", "next_state"], *([name] for name in moves if name.startswith("a_"))]
    columns = {}
    for names in groups:
        if all(moves[name].dtype != object and name != "next_state" for name in names):
            continue
        labels = {name: moves[name].to_numpy(object, na_value=None) for name in names}
        seen = [
            x for x in dict.fromkeys(x for own in labels.values() for x in own) if x is not None
        ]
        texts = _described(Labels(seen, "label")).texts()
        spelled = {None: "", **dict(zip(seen, map(spell, texts), strict=True))}
        for name in names:
            if moves[name].dtype == object or name == "next_state":
                columns[name] = [spelled[label] for label in labels[name]]
    return moves.assign(**columns)


def save_figure(figure: Figure, path: Path, **options: Any) -> None:
    from markovgames.io.files import atomic_write

    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), **options)


def _described_policy(policy: mg.Policy) -> mg.Policy:
    return replace(policy, space=_described_space(policy.space))


def _described_model(model: mg.EstimatedGame) -> mg.EstimatedGame:
    counts = replace(model.kept, space=_described_space(model.space))
    return type(model)(model, counts, model.origin)


def _described_space(old: Space) -> Space:
    return replace(
        old,
        players=_described(old.players),
        states=_described(old.states),
        actions=tuple(map(_described, old.actions)),
    )


def _described(labels: Labels) -> Labels:
    """These labels if a file can hold them, or else texts that list each object's fields."""
    from markovgames.io.tables.cells import distinct_texts
    from markovgames.model.labels import Labels

    try:
        labels.lasting_texts()
    except GameError:
        texts = distinct_texts(Labels(list(map(_description, labels)), labels.kind))
        return Labels(texts, labels.kind)
    return labels


def _description(label: Any) -> str:
    """The label's text, with `Board(x=1)` for each `<Board object at 0x...>`."""
    from markovgames.model.spelling import canonical_text, is_plain, parts_of, readable_text
    from markovgames.sampling.watch import attributes

    text = readable_text(label)
    for part in parts_of(label):
        if not is_plain(part) and len(list(parts_of(part))) == 1:
            fields = (f"{name}={canonical_text(x)}" for name, x in attributes(part).items())
            text = text.replace(readable_text(part), f"{type(part).__name__}({', '.join(fields)})")
    return text
