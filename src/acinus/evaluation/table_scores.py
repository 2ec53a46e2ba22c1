"""A table of predictions beside its labels."""

from pathlib import Path

from acinus.datasets.faults import (
    check_labelled,
    check_repeats,
)
from acinus.datasets.manifest import Manifest
from acinus.errors import UsageError
from acinus.evaluation.choices import Choices, chosen_part
from acinus.evaluation.joining import join
from acinus.evaluation.labels import labelled, read_labels
from acinus.evaluation.scales import choose_scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.tables import GRADES, AnswerTable


def score_table(
    table: Path, data: Path | None, choices: Choices
) -> tuple[Scored, Manifest, str, str]:
    """Also gives the labels' manifest, and the columns of the predictions and of the labels."""
    own = AnswerTable(table, choices, alone=data is None)
    predictions, labels = own.predictions(), read_labels(data, choices) if data else own.labels()
    if data is None and labels.column == predictions.column:
        raise UsageError(f"The labels and the predictions are both the column {labels.column!r}.")
    manifest = check_labelled(check_repeats(chosen_part(labelled(labels, choices), choices)))
    if "squared_error" in predictions.tallies and not choices.classes:
        raise UsageError(f"{table} scores masks: name its folder, and give no --scale.")
    predicted = set(filter(None, predictions.values))
    scale = choose_scale(
        {sample.label for sample in manifest.sound if sample.label},
        predicted | set(predictions.classes if len(predictions.classes) > 1 else ()),
        choices.scale,
        choices.classes,
        graded=labels.column in GRADES or predictions.column in GRADES,
    )
    return (
        *join(manifest, predictions, scale, choices.skip_faulty),
        predictions.column,
        labels.column,
    )
