"""Joining a table of predictions to the labels."""

import posixpath
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from acinus.clinical.patterns import CANCER
from acinus.datasets.faults import CONFLICT, DUPLICATE, settle
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import TableError
from acinus.evaluation.scales import Scale
from acinus.evaluation.scored import Scored, on_scale, positions
from acinus.evaluation.tables import Answers
from acinus.wording import count

_Key = tuple[object, ...]


def join(
    labels: Manifest, predictions: Answers, scale: Scale, skip_faulty: bool
) -> tuple[Scored, Manifest]:
    """Every label needs a prediction: a tool must not gain by passing over the hard cases."""
    answers, found = predictions.manifest.samples, predictions.probabilities
    values = predictions.values
    if not (key := shared_key(labels.samples, answers)):
        raise TableError(
            f"No prediction can be matched to one label: the first are for {answers[0].path!r} and "
            f"{labels.samples[0].path!r}. Name the column that the tables share with --key."
        )
    by_key: dict[_Key, list[int]] = {}
    for index, answer in enumerate(answers):
        by_key.setdefault(key(answer), []).append(index)
    faults = []
    for sample in labels.sound:
        own = by_key.get(key(sample), [])
        same = len({values[index] for index in own}) <= 1
        if len(own) > 1 and not (same and (found is None or (found[own] == found[own[0]]).all())):
            places = " and in ".join(answers[index].origin for index in own[:2])
            cause = f"{sample.path} is predicted in {places}"
            faults.append(Fault(DUPLICATE if same else CONFLICT, sample, cause))
        elif not own or not values[own[0]]:
            faults.append(Fault("No prediction", sample, f"{sample.path} has no prediction"))
        elif found is not None and np.isnan(found[own[0]]).any():
            faults.append(Fault("No probabilities", sample, f"{sample.path} lacks a probability"))
    spare = len(by_key.keys() - set(map(key, labels.samples)))
    notes = (
        [f"Not scored: {count(spare, 'prediction')} for samples outside the labels."]
        if spare
        else []
    )
    labels = settle(labels.changed(faults=faults, notes=notes), skip_faulty)

    rows = [by_key[key(sample)][0] for sample in labels.samples]
    truth = positions(scale, [str(sample.label) for sample in labels.samples])
    called = positions(scale, [str(values[row]) for row in rows])
    probabilities = scores = None
    if found is not None and len(predictions.classes) > 1:
        probabilities = on_scale(scale, predictions.classes, found[rows])
    elif found is not None and len(scale.classes) == 2:
        if (own_class := scale.index(predictions.classes[0])) is not None:
            probabilities = np.where(np.arange(2) == own_class, found[rows], 1 - found[rows])
    elif found is not None and scale.finding == predictions.classes[0] == CANCER:
        scores = found[rows, 0]
    tallies = {name: own[rows] for name, own in predictions.tallies.items()}
    return Scored(labels.samples, scale, truth, called, probabilities, scores, tallies), labels


def _path_key(sample: Sample, parts: int = 0) -> _Key:
    """The path, or as many of its last parts, and the place of a tile in it."""
    path = posixpath.normpath(sample.path.replace("\\", "/"))
    return *path.split("/")[-parts:], sample.square


def _stem_key(sample: Sample) -> _Key:
    """Only an image's extension is dropped, since ids hold full stops too."""
    name, place = _path_key(sample, 1)
    stem, _, suffix = str(name).rpartition(".")
    return stem if stem and suffix[:1].isalpha() and 2 < len(suffix) < 5 else name, place


def shared_key(*sides: Sequence[Sample]) -> Callable[[Sample], _Key] | None:
    """Tables may start from different folders. A shorter key serves only where it is as unique."""
    shorter: list[Callable[[Sample], _Key]] = [partial(_path_key, parts=n) for n in (3, 2, 1)]
    sizes = None
    for key in (_path_key, *shorter, _stem_key):
        keys = [set(map(key, side)) for side in sides]
        sizes = sizes or list(map(len, keys))
        if list(map(len, keys)) == sizes and set.intersection(*keys):
            return key
    return None
