"""`acinus evaluate`: a model or a table of predictions against labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from acinus.datasets.groups import grouping
from acinus.errors import UsageError
from acinus.evaluation.chance import Shuffle
from acinus.evaluation.choices import Choices, Target
from acinus.evaluation.model_scores import score_model
from acinus.evaluation.outputs import (
    GRADER_FOLDER,
    check_folder,
    load_scored,
    remove_evaluation,
    write_evaluation,
)
from acinus.evaluation.result import METRICS_FILE, Evaluation, Protocol, measure
from acinus.evaluation.scored import Scored
from acinus.evaluation.table_scores import score_table
from acinus.files import printable
from acinus.models.folder import Model, load_model
from acinus.progress import Progress, silent

UNCHECKED = "A table does not tell what its source learnt from, so overlap was not checked."


def evaluate(
    source: str | Path | Model,
    data: str | Path | None = None,
    out: str | Path | None = None,
    *,
    label: str | None = None,
    prediction: str | None = None,
    key: str | None = None,
    class_map: Mapping[str, str] | None = None,
    scale: str | None = None,
    classes: Sequence[str] = (),
    split: str | None = None,
    fold: int | None = None,
    mpp: float | None = None,
    exhaustive: bool = False,
    allow_overlap: bool = False,
    skip_seen: bool = False,
    skip_faulty: bool = False,
    on: Target | None = None,
    features: Sequence[str | Path] = (),
    shuffle: Shuffle = "groups",
    seed: int = 0,
    progress: Progress = silent,
) -> Evaluation:
    """Score a model on `data`, or a table against the labels in `data` or in itself.

    A run without `data` is scored on its own held-out predictions. The options are the command's.
    Where a model grades slides both by its pattern map and by its grader, the result is the
    former's, and the latter's is written to `out/grader`.
    """
    if shuffle not in ("groups", "tiles") or seed < 0:
        raise UsageError("--shuffle is groups or tiles, and --seed is 0 or more.")
    choices = Choices(
        label=label,
        prediction=prediction,
        key=key,
        class_map=class_map or {},
        scale=scale,
        classes=tuple(classes),
        split=split,
        fold=fold,
        mpp=mpp,
        exhaustive=exhaustive,
        allow_overlap=allow_overlap,
        skip_seen=skip_seen,
        skip_faulty=skip_faulty,
        on=on,
        features=tuple(map(Path, features)),
    )
    path = source.folder if isinstance(source, Model) else Path(source)
    labels = Path(data) if data else None
    if out:
        check_folder(Path(out), inputs=[path, labels or path])
    run: Path | None = path
    second = None
    if labels is None and (path / METRICS_FILE).exists():
        scored, protocol = _of_run(path, choices)
    elif isinstance(source, Model) or path.is_dir() or not (path.suffix or path.exists()):
        model = load_model(source)
        if out and model.card.grader:
            check_folder(Path(out, GRADER_FOLDER), inputs=[path, labels or path])
        (scored, second, protocol), run = _of_model(model, labels, choices, progress), model.folder
    else:
        (scored, protocol), run = _of_table(path, labels, choices), None
    protocol = protocol.model_copy(update={"seed": seed})
    evaluation = measure(scored, protocol, shuffle)
    if out and second:
        own = protocol.model_copy(update={"predictions": f"{protocol.predictions}, its grader"})
        write_evaluation(Path(out, GRADER_FOLDER), measure(second, own, shuffle), second, run)
    elif out:
        remove_evaluation(Path(out, GRADER_FOLDER))
    if out:
        write_evaluation(Path(out), evaluation, scored, run)
    return evaluation


def _of_run(run: Path, choices: Choices) -> tuple[Scored, Protocol]:
    if replace(choices, scale=None) != Choices():
        raise UsageError("Without DATA, a run takes only --scale, --shuffle and --seed.")
    scored, stored = load_scored(run, choices.scale)
    return scored, stored.protocol


def _of_model(
    model: Model, data: Path | None, choices: Choices, progress: Progress
) -> tuple[Scored, Scored | None, Protocol]:
    about, training = model.card.about, model.card.training
    if data is None:
        raise UsageError(f"Name the labelled data to score {about.name} on.")
    scored, second, manifest = score_model(model, data, choices, progress)
    by_grader = scored.scale.kind == "groups" and scored.probabilities is not None
    protocol = Protocol(
        predictions=about.name + ", by its grader" * bool(by_grader and model.card.patterns),
        model_sha256=model.sha256,
        data=_name(data, choices.label),
        label_hashes=manifest.table_hashes,
        split=_part(scored, choices),
        recipe=training.settings if training else None,
        cautions=(*manifest.notes, *about.cautions),
    )
    return scored, second, protocol


def _of_table(table: Path, data: Path | None, choices: Choices) -> tuple[Scored, Protocol]:
    if choices.on or choices.features:
        raise UsageError("--on and --features are for a model, not for a table of predictions.")
    scored, manifest, prediction, label = score_table(table, data, choices)
    return scored, Protocol(
        predictions=_name(table, prediction),
        data=_name(data or table, label),
        label_hashes=manifest.table_hashes,
        split=_part(scored, choices),
        cautions=(*manifest.notes, UNCHECKED),
    )


def _part(scored: Scored, choices: Choices) -> str:
    named = [f"the {choices.split} side"] * bool(choices.split)
    named += [f"fold {choices.fold}"] * (choices.fold is not None)
    return "; ".join([*named, grouping(scored.samples)])


def _name(path: Path, column: str | None) -> str:
    """A report travels, so it names files and never the folders above them."""
    return printable(path.resolve().name) + f" ({column})" * bool(column)
