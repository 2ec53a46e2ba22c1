"""The figures that a tile classifier's card reports."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from acinus.datasets.manifest import Sample
from acinus.datasets.splits import groups_of
from acinus.evaluation.intervals import with_interval
from acinus.evaluation.metrics import auc, recall
from acinus.models.card import Figure
from acinus.units import Floats, Ints, Mask


def cancer_auc(samples: Sequence[Sample], probabilities: Floats) -> float | None:
    """Benign is the first class."""
    return auc(np.array([sample.label != "benign" for sample in samples]), 1 - probabilities[:, 0])


def tile_figures(
    samples: Sequence[Sample], probabilities: Floats, classes: Sequence[str]
) -> tuple[Figure, ...]:
    labels = np.array([sample.label for sample in samples])
    centres = np.array([sample.centre or "" for sample in samples])
    cancer, score = labels != "benign", 1 - probabilities[:, 0]
    called = np.array(classes)[probabilities.argmax(axis=1)]

    def auc_among(chosen: Mask, rows: Ints) -> float | None:
        rows = rows[chosen[rows]]
        return auc(cancer[rows], score[rows])

    def recall_of(actual: Mask, found: Mask, rows: Ints) -> float | None:
        return recall(actual[rows], found[rows])

    metrics: dict[str, Callable[[Ints], float | None]] = {
        "cancer AUC": partial(auc_among, np.ones(len(samples), bool))
    }
    if len(set(centres)) > 1:
        for centre in sorted(set(centres) - {""}):
            metrics[f"cancer AUC, {centre} alone"] = partial(auc_among, centres == centre)
    metrics["sensitivity at 0.5"] = partial(recall_of, cancer, score >= 0.5)
    metrics["specificity at 0.5"] = partial(recall_of, ~cancer, score < 0.5)
    for name in classes:
        title = f"recall of {name} ({(labels == name).sum()} tiles)"
        metrics[title] = partial(recall_of, labels == name, called == name)
    groups = groups_of(samples)
    return tuple(with_interval(name, metric, groups) for name, metric in metrics.items())
