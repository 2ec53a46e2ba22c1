"""`acinus compare`: paired differences between runs that were scored on the same samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acinus.datasets.groups import grouping
from acinus.errors import TableError, UsageError
from acinus.evaluation.choices import Choices
from acinus.evaluation.comparison import Comparison, Run, paired_difference
from acinus.evaluation.intervals import estimate, resample
from acinus.evaluation.joining import shared_key
from acinus.evaluation.outputs import check_only_ours, load_scored
from acinus.evaluation.report.page import render_comparison
from acinus.evaluation.result import METRICS_FILE
from acinus.evaluation.scored import Scored
from acinus.evaluation.table_scores import score_table
from acinus.files import printable, write_text
from acinus.wording import count, some

FIGURES_FILE, PAGE_FILE = "comparison.json", "comparison.html"


def compare(
    runs: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    class_map: Mapping[str, str] | None = None,
    scale: str | None = None,
    shared: bool = False,
    seed: int = 0,
) -> Comparison:
    """Each later run against the first. A run is a training run, an evaluation or a table.

    Tables take their labels from `data`. With `shared`, runs that were scored on different samples
    are compared on those that all of them have.
    """
    if isinstance(runs, str | Path) or len(runs) < 2 or seed < 0:
        raise UsageError("A comparison needs two runs or more, and a seed of 0 or more.")
    if out:
        check_only_ours(Path(out), Comparison, (FIGURES_FILE, PAGE_FILE))
    paths = [Path(run) for run in runs]
    cautions: dict[str, list[str]] = {}
    names, sets = _names(paths), []
    for name, path in zip(names, paths, strict=True):
        if (path / METRICS_FILE).exists():
            scored, stored = load_scored(path, scale)
            notes = [
                *stored.protocol.cautions,
                *[stored.protocol.split] * ("LEAK" in stored.protocol.split),
            ]
        elif path.is_file():
            choices = Choices(class_map=class_map or {}, scale=scale)
            scored, manifest, *_ = score_table(path, Path(data) if data else None, choices)
            notes = list(manifest.notes)
        else:
            raise UsageError(
                f"{path} is neither a table nor a folder with {METRICS_FILE}: "
                "score a model with acinus evaluate, and compare its --out."
            )
        sets.append(scored)
        for note in notes:
            cautions.setdefault(note, []).append(name)
    aligned = _aligned(sets, names, shared)
    notes = [
        note if len(own) == len(sets) else f"{', '.join(own)}: {note}"
        for note, own in cautions.items()
    ]
    if dropped := max(len(scored.samples) for scored in sets) - len(aligned[0].samples):
        notes.append(f"Left out, since not every run has them: up to {count(dropped, 'sample')}.")

    groups, draws = aligned[0].group_count, resample(aligned, seed)
    metrics = [name for name in draws[0] if all(name in own for own in draws)]
    comparison = Comparison(
        scale_kind=aligned[0].scale.kind,
        classes=aligned[0].scale.classes,
        samples=len(aligned[0].samples),
        groups=groups,
        grouping=grouping(aligned[0].samples),
        seed=seed,
        cautions=tuple(notes),
        runs=tuple(
            Run(
                name=name,
                metrics={metric: estimate(own[metric], groups) for metric in metrics},
                differences={
                    metric: paired_difference(own[metric] - draws[0][metric], groups)
                    for metric in (metrics if own is not draws[0] else ())
                },
            )
            for name, own in zip(names, draws, strict=True)
        ),
    )
    if out:
        write_text(Path(out, FIGURES_FILE), comparison.model_dump_json(indent=2) + "\n")
        write_text(Path(out, PAGE_FILE), render_comparison(comparison))
    return comparison


def _aligned(sets: Sequence[Scored], names: Sequence[str], shared: bool) -> list[Scored]:
    """The same samples in the same order, grouped as in the run that has the fewest groups."""
    if not (key_of := shared_key(*(scored.samples for scored in sets))):
        firsts = some(scored.samples[0].path for scored in sets)
        raise TableError(f"The runs share no sample: their first ones are {firsts}.")
    rows = [{key_of(s): row for row, s in enumerate(scored.samples)} for scored in sets]
    keys = [key for key in rows[0] if all(key in own for own in rows)]
    if not shared and any(len(own) > len(keys) for own in rows):
        sizes = ", ".join(f"{len(own):,}" for own in rows)
        raise TableError(
            f"The runs were scored on {sizes} samples and share {len(keys):,}. "
            "Score them on one set, or compare them on those alone with --shared."
        )
    aligned = [
        s.among(np.array([own[key] for key in keys])) for s, own in zip(sets, rows, strict=True)
    ]
    for name, scored in zip(names, aligned, strict=True):
        if scored.scale != aligned[0].scale:
            raise TableError(f"{name} has other classes than {names[0]}: choose one --scale.")
        for row in np.flatnonzero(scored.truth != aligned[0].truth).tolist():
            raise TableError(
                f"{names[0]} and {name} disagree on the label of {scored.samples[row].path}."
            )
    samples = min(aligned, key=lambda scored: scored.group_count).samples
    return [replace(scored, samples=samples) for scored in aligned]


def _names(paths: Sequence[Path]) -> list[str]:
    """As few of the paths' last parts as tell them apart."""
    for parts in (1, 2, 3):
        names = [printable("/".join(path.absolute().parts[-parts:])) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{number}: {printable(path.name)}" for number, path in enumerate(paths, 1)]
