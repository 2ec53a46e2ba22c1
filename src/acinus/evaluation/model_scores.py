"""A model's predictions beside the labels: choosing what to score."""

from pathlib import Path
from typing import get_args

from acinus.datasets.bag_tables import holds_features, read_bag_manifest
from acinus.datasets.manifest import Manifest
from acinus.datasets.read import read_manifest
from acinus.datasets.tiling import find_annotations, is_slide
from acinus.errors import TableError, UsageError
from acinus.evaluation.choices import Choices, Target, chosen_part
from acinus.evaluation.cribriform_scores import score_cribriform
from acinus.evaluation.labels import labelled, read_labels
from acinus.evaluation.mask_scores import score_masks
from acinus.evaluation.scored import Scored
from acinus.evaluation.slide_scores import score_features, score_slides
from acinus.evaluation.tile_scores import score_tiles
from acinus.models.folder import Model
from acinus.progress import Progress


def score_model(
    model: Model, data: Path, choices: Choices, progress: Progress
) -> tuple[Scored, Scored | None, Manifest]:
    """The second result is the grader's, where the first is the pattern map's."""
    if choices.prediction or choices.key:
        raise UsageError("--prediction and --key are for tables of predictions, not for a model.")
    targets = get_args(Target.__value__)
    if choices.on not in (None, *targets):
        raise UsageError(f"--on is one of {', '.join(targets)}, not {choices.on!r}.")
    if embedded := bool(choices.features or holds_features(data)):
        if choices.label:
            raise UsageError("With features, the grades are in gleason_score or grade_group.")
        manifest = read_bag_manifest(data, choices.features, choices.class_map)
    elif choices.label:
        manifest = labelled(read_labels(data, choices), choices)
    else:
        try:
            manifest = read_manifest(data, mpp=choices.mpp, class_map=choices.class_map)
        except TableError as error:
            if model.card.grader and "no 'path' column" in str(error):
                raise TableError(f"{error} For a table of slide ids, add --features.") from error
            raise
    manifest = chosen_part(manifest, choices)
    embedded = embedded or all(sample.features for sample in manifest.samples)
    target = choices.on or ("grader" if embedded else _target(model, manifest))
    if target != "tiles" and (choices.scale or choices.classes):
        raise UsageError(
            "--scale and --classes are for tiles: rescore the result's folder instead."
        )
    if target == "slides" or (target == "grader" and not embedded):
        return score_slides(model, manifest, choices, progress)
    others = {"tiles": score_tiles, "masks": score_masks, "cribriform": score_cribriform}
    scored, manifest = others.get(target, score_features)(model, manifest, choices, progress)
    return scored, None, manifest


def _target(model: Model, manifest: Manifest) -> Target:
    """What the model's highest part was trained for, as far as the data can tell it."""
    card, samples = model.card, find_annotations(manifest).samples
    graded = any(sample.grade_group is not None for sample in samples)
    marked = any(sample.mask or sample.annotations for sample in samples)
    if not card.patterns:
        return "slides" if card.grader else "cribriform" if card.cribriform else "tiles"
    only_grades = not marked and all(not s.label and is_slide(s) for s in samples)
    if graded and (card.grader or only_grades) and not any(s.square for s in samples):
        return "slides"
    return "masks" if marked and card.patterns.network.decoder else "tiles"
