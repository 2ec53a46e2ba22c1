"""Metrics in NumPy, for many resamplings at once. What the data cannot define is NaN, never 0.

Every metric takes a column of weights for each resampling, with a row for each group, and gives
one value a column. A column of ones gives the plain figure.
"""

import numpy as np
from scipy import sparse

from acinus.clinical.patterns import CLASSES
from acinus.evaluation.scored import Scored
from acinus.units import Floats, Ints, Mask

CALIBRATION_BINS = 10
SPECIFICITY = 0.9


class Metrics:
    """All the figures of one set of predictions."""

    def __init__(self, scored: Scored) -> None:
        self._scale, classes = scored.scale, len(scored.scale.classes)
        self._present = np.isin(range(classes), scored.truth)
        self._cells = _tally(scored.truth * classes + scored.called, classes**2, scored)
        self._rankings: dict[int, Ranking] = {}
        self._finding = None
        if (scores := scored.scores) is not None:
            self._finding = Ranking(scored.truth > 0, scores, scored)
        self._gaps = self._brier = self._sets = None
        if scored.scale.kind == "groups" and {"set_lowest", "set_highest"} <= set(scored.tallies):
            lowest, highest = scored.tallies["set_lowest"], scored.tallies["set_highest"]
            held = (lowest <= scored.truth) & (scored.truth <= highest)
            self._sets = _by_group(np.column_stack([held, highest - lowest + 1]), scored)
        if (found := scored.probabilities) is not None:
            for index in np.flatnonzero(self._present).tolist():
                self._rankings[index] = Ranking(scored.truth == index, found[:, index], scored)
            confidence, right = found.max(axis=1), found.argmax(axis=1) == scored.truth
            bins = calibration_bins(confidence)
            self._gaps = _tally(bins, CALIBRATION_BINS, scored, right - confidence)
            errors = ((found - np.eye(classes)[scored.truth]) ** 2).sum(axis=1)
            self._brier = _tally(np.zeros_like(bins), 1, scored, errors)

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(self, weights: Floats) -> dict[str, Floats]:
        names, present = self._scale.classes, self._present
        # Truth × call × resampling.
        cells = (self._cells @ weights).reshape(len(names), len(names), -1)
        total, actual, called = cells.sum(axis=(0, 1)), cells.sum(axis=1), cells.sum(axis=0)
        hits = np.einsum("iid->id", cells)
        defined = np.where(actual > 0, 1, np.nan)
        by_class = {
            "recall": hits / actual,
            "precision": hits / called * defined,
            "f1": 2 * hits / (actual + called) * defined,
            "specificity": (total - actual - called + hits) / (total - actual) * defined,
        }
        if self._rankings:
            by_class["auc"], by_class["average_precision"] = np.full((2, *hits.shape), np.nan)
            for index, ranking in self._rankings.items():
                by_class["auc"][index], by_class["average_precision"][index], _ = ranking(weights)

        found = {"accuracy": hits.sum(axis=0) / total}
        found["balanced_accuracy"] = by_class["recall"][present].mean(axis=0)
        # A class that is present and never called must lower the mean, and not drop out of it.
        averaged = by_class | {"precision": np.nan_to_num(by_class["precision"]) * defined}
        found |= {f"macro_{name}": v[present].mean(axis=0) for name, v in averaged.items()}
        distance = np.abs(np.subtract.outer(*[np.arange(len(names))] * 2))
        found["kappa"] = _kappa(cells, distance > 0)
        if self._scale.ordered:
            found["qwk"] = _kappa(cells, distance**2)
        if self._scale.finding:
            found |= _two_by_two(cells, 1)
            found["coarse_accuracy"] = (cells[0, 0] + cells[1:, 1:].sum(axis=(0, 1))) / total
        if self._finding:
            auc = "cancer_auc" if self._scale.finding == "cancer" else "auc"
            kinds = auc, "average_precision", "sensitivity_at_90"
            found.update(zip(kinds, self._finding(weights), strict=True))
        if self._scale.kind == "groups":
            found |= {f"{name}_group2": v for name, v in _two_by_two(cells, 2).items()}
        if self._gaps is not None and self._brier is not None:
            found["calibration_error"] = np.abs(self._gaps @ weights).sum(axis=0) / total
            found["brier_score"] = (self._brier @ weights)[0] / total
        if self._sets is not None:
            found["coverage"], found["set_size"] = self._sets @ weights / total
        return found | _of_each_class(by_class, names)


class MaskMetrics:
    """The figures of masks. Pixels are pooled over the samples, so a large slide weighs more."""

    def __init__(self, scored: Scored, pixels: Floats) -> None:
        self._names, self._present = scored.scale.classes, pixels.any(axis=(0, 2))
        self._cells = _by_group(pixels.reshape(len(pixels), -1), scored)
        self._errors = _by_group(scored.tallies["squared_error"][:, None], scored)

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(self, weights: Floats) -> dict[str, Floats]:
        names = self._names
        cells = (self._cells @ weights).reshape(len(names), len(names), -1)
        total, actual, called = cells.sum(axis=(0, 1)), cells.sum(axis=1), cells.sum(axis=0)
        hits, defined = np.einsum("iid->id", cells), np.where(actual > 0, 1, np.nan)
        dice = 2 * hits / (actual + called) * defined
        found = {"mean_dice": dice[self._present].mean(axis=0)}
        if (patterns := self._present & np.isin(names, CLASSES[1:])).any():
            found["pattern_dice"] = dice[patterns].mean(axis=0)
        found["mse"] = (self._errors @ weights)[0] / total
        found["pixel_accuracy"] = hits.sum(axis=0) / total
        return found | _of_each_class({"dice": dice, "precision": hits / called * defined}, names)


def metrics_of(scored: Scored) -> Metrics | MaskMetrics:
    return Metrics(scored) if scored.pixels is None else MaskMetrics(scored, scored.pixels)


def _of_each_class(by_class: dict[str, Floats], names: tuple[str, ...]) -> dict[str, Floats]:
    return {
        f"{kind}[{name}]": own
        for kind, values in by_class.items()
        for name, own in zip(names, values, strict=True)
    }


def _by_group(values: Floats, scored: Scored) -> Floats:
    """Samples × columns -> columns × groups."""
    rows = np.arange(len(values))
    return values.T.astype(float) @ _tally(rows, len(rows), scored)


class Ranking:
    """Area under the ROC curve, average precision, and the best sensitivity at 90% specificity.

    All need only how many negatives outscore, or tie with, each positive. So the samples are
    sorted once, and tallied by group at the positives' scores.
    """

    def __init__(self, positive: Mask, scores: Floats, scored: Scored) -> None:
        levels = np.unique(-scores[positive])
        count = len(levels)
        level = np.searchsorted(levels, -scores)
        tied = np.append(levels, np.nan)[level] == -scores
        self._hits = _tally(level, count + 1, scored, positive)
        self._misses = _tally(level, count + 1, scored, ~positive)
        self._ties = _tally(level, count + 1, scored, ~positive & tied)

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        hits = self._hits @ weights
        hits_so_far, misses_so_far = _running(hits.copy()), _running(self._misses @ weights)
        positives, negatives = hits_so_far[-1].copy(), misses_so_far[-1].copy()
        outscored = _dot(hits, misses_so_far)
        if self._ties.nnz:
            outscored -= _dot(hits, self._ties @ weights) / 2
        specific = _dot(hits, misses_so_far <= (1 - SPECIFICITY + 1e-9) * negatives)
        misses_so_far += hits_so_far
        hits_so_far /= np.maximum(misses_so_far, 1, out=misses_so_far)
        auc, both = 1 - outscored / (positives * negatives), np.where(negatives > 0, 1, np.nan)
        return auc, _dot(hits, hits_so_far) / positives * both, specific / positives * both


def calibration_bins(confidence: Floats) -> Ints:
    """Bins of equal width, each closed at its upper edge."""
    return np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)


def _tally(
    rows: Ints, count: int, scored: Scored, values: Floats | Mask | None = None
) -> sparse.csr_array:
    """Rows × groups: the sum of `values`, or the number of samples, in each."""
    sums = np.ones(len(rows)) if values is None else values.astype(float)
    tally = sparse.csr_array((sums, (rows, scored.groups)), (count, scored.group_count))
    tally.eliminate_zeros()
    return tally


def _running(values: Floats) -> Floats:
    return np.cumsum(values, axis=0, out=values)


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ld,ld->d", first, second)


def _kappa(cells: Floats, costs: Ints | Mask) -> Floats:
    by_chance = np.einsum("id,ij,jd->d", cells.sum(axis=1), costs, cells.sum(axis=0))
    return 1 - np.einsum("ijd,ij->d", cells, costs) * cells.sum(axis=(0, 1)) / by_chance


def _two_by_two(cells: Floats, first: int) -> dict[str, Floats]:
    """With the classes from `first` on as the positive ones."""
    positive, negative = cells[first:].sum(axis=0), cells[:first].sum(axis=0)
    return {
        "sensitivity": positive[first:].sum(axis=0) / positive.sum(axis=0),
        "specificity": negative[:first].sum(axis=0) / negative.sum(axis=0),
    }
