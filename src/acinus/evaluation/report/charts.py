"""Line charts as data for the page's SVG: ROC, precision-recall, calibration and learning."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acinus.errors import TableError
from acinus.evaluation.metrics import CALIBRATION_BINS, calibration_bins
from acinus.evaluation.result import Evaluation
from acinus.evaluation.scored import Scored
from acinus.evaluation.titles import class_title
from acinus.models.folder import HISTORY_FILE
from acinus.tables import Row, read_table
from acinus.units import Floats, Mask

SIDE = 300
"""Of the plotting area, in the SVG's units."""
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#777777")
BLACK = "#111111"
_LEARNT = {
    "validation_qwk": "quadratic weighted kappa",
    "validation_mean_dice": "mean Dice",
    "validation_auc": "AUC",
    "validation_cancer_auc": "cancer AUC",
    "validation_balanced_accuracy": "balanced accuracy",
}


@dataclass(frozen=True)
class Line:
    name: str
    x: Floats
    y: Floats
    colour: str
    dashed: bool = False
    dots: Sequence[float] = ()
    """Each point's radius, where points are drawn."""


@dataclass(frozen=True)
class Chart:
    title: str
    across: str
    up: str
    lines: Sequence[Line]
    x_end: float = 1
    y_end: float = 1
    diagonal: bool = False
    caption: str = ""

    def places(self, line: Line) -> list[tuple[float, float]]:
        """Without points that would be drawn on the one before."""
        across, down = SIDE * line.x / self.x_end, SIDE * (1 - line.y / self.y_end).clip(-0.03)
        points = (np.column_stack([across, down]) * 2).round() / 2
        moved = np.append(True, np.diff(points, axis=0).any(axis=1)) | bool(line.dots)
        return list(map(tuple, points[moved].tolist()))

    @staticmethod
    def ticks(end: float) -> list[tuple[float, str]]:
        step = _round_step(end)
        return [(SIDE * step * i / end, f"{step * i:.4g}") for i in range(round(end / step) + 1)]


def curve(positive: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """Hits and false alarms at each distinct threshold, from the highest."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.diff(scores[order]) != 0, True)
    return np.cumsum(positive[order])[ends] * 1.0, np.cumsum(~positive[order])[ends] * 1.0


def ranking_charts(evaluation: Evaluation, scored: Scored) -> list[Chart]:
    rocs, precisions = [], []
    for name, colour, positive, scores, auc, precision in _rankings(evaluation, scored):
        if positive.any() and not positive.all():
            hits, alarms = curve(positive, scores)
            recall = np.append(0, hits / hits[-1])
            found = evaluation.metrics[auc].value, evaluation.metrics[precision].value
            rocs.append(
                Line(f"{name}: {found[0]:.3f}", np.append(0, alarms / alarms[-1]), recall, colour)
            )
            steps = recall.repeat(2)[1:-1], (hits / (hits + alarms)).repeat(2)
            precisions.append(Line(f"{name}: {found[1]:.3f}", *steps, colour))
    if not rocs:
        return []
    rest = "Each class against the rest, with its"
    return [
        Chart("ROC", "1 − specificity", "Sensitivity", rocs, diagonal=True, caption=f"{rest} AUC."),
        Chart(
            "Precision and recall",
            "Recall",
            "Precision",
            precisions,
            caption=f"{rest} average precision.",
        ),
    ]


def calibration_charts(scored: Scored) -> list[Chart]:
    lines = []
    if (found := scored.probabilities) is not None:
        right = found.argmax(axis=1) == scored.truth
        lines.append(_reliability("most probable class", found.max(axis=1), right, COLOURS[0]))
    if (scores := scored.scores) is not None:
        lines.append(_reliability(str(scored.scale.finding), scores, scored.truth > 0, BLACK))
    caption = "Larger dots hold more samples. Below the diagonal, the probability is too high."
    chart = Chart(
        "Calibration",
        "Probability given",
        "Share that is so",
        lines,
        diagonal=True,
        caption=caption,
    )
    return [chart] if lines else []


def learning_charts(run: Path | None) -> list[Chart]:
    """Of each fold where there are folds, else of the run."""
    files = sorted(run.glob(f"fold-*/{HISTORY_FILE}")) or [run / HISTORY_FILE] if run else []
    losses, gains, measured = [], [], ""
    for index, file in enumerate(files):
        try:
            rows = read_table(file, "epoch")
        except TableError:  # a shipped model has none
            continue
        name = file.parent.name.replace("-", " ") if len(files) > 1 else ""
        colour = COLOURS[index % len(COLOURS)]
        losses += _history(rows, "loss", name or "training", colour)
        losses += _history(
            rows, "validation_loss", "" if name else "validation", colour, dashed=True
        )
        measured = measured or next((column for column in _LEARNT if rows[0].text(column)), "")
        gains += _history(rows, measured, name or "validation", colour)
    if not losses:
        return []
    epochs = _round_end(max(5, *(float(line.x.max()) for line in losses)))
    # One wild early epoch must not flatten the rest; the plot is clipped.
    values = np.concatenate([line.y for line in losses])
    highest = _round_end(max(1e-3, min(values.max(), 3 * float(np.percentile(values, 90)))))
    caption = "Solid on the training side, and dashed on the validation side."
    charts = [Chart("Loss", "Epoch", "", losses, epochs, highest, caption=caption)]
    if gains:
        caption = "Validation samples come from the training side, and are never those scored."
        charts.append(
            Chart(f"Validation {_LEARNT[measured]}", "Epoch", "", gains, epochs, caption=caption)
        )
    return charts


def pretraining_charts(history: Sequence[Mapping[str, float | None]], outputs: int) -> list[Chart]:
    def lines(**names: str) -> list[Line]:
        return [
            line
            for (column, name), colour in zip(names.items(), COLOURS, strict=False)
            for line in _curve([[row["epoch"], row.get(column)] for row in history], name, colour)
        ]

    epochs, uniform = _round_end(max(5, len(history))), math.log(outputs)
    losses = lines(loss="loss", teacher_entropy="teacher's entropy")
    losses += _curve([[0, uniform], [epochs, uniform]], f"ln {outputs:,}", BLACK, dashed=True)
    told = lines(teacher_information="")
    scores = lines(knn_accuracy="accuracy", knn_balanced_accuracy="balanced accuracy")
    charts = [
        Chart(title, "Epoch", "Nats", own, epochs, _round_end(highest), caption=caption)
        for title, own, caption in (
            ("Loss and entropy", losses, "Staying on the dashed line, or at zero, is collapse."),
            ("What the teacher's output tells of a tile", told, "Zero under either collapse."),
        )
        for highest in [max(0.1, *(float(line.y.max()) for line in own))]
    ]
    caption = "Each tile by tiles of other patients or slides, pretrained on or not."
    return charts + [Chart("k-NN monitor", "Epoch", "", scores, epochs, caption=caption)] * bool(
        scores
    )


def _history(
    rows: Sequence[Row], column: str, name: str, colour: str, dashed: bool = False
) -> list[Line]:
    return _curve([[row.number("epoch"), row.number(column)] for row in rows], name, colour, dashed)


def _curve(
    points: Sequence[Sequence[float | None]], name: str, colour: str, dashed: bool = False
) -> list[Line]:
    """No line where all values are missing, and a dot for a single epoch."""
    found = np.array(points, float)
    x, y = found[np.isfinite(found[:, 1])].T
    return [Line(name, x, y, colour, dashed, [2.5] * (len(x) == 1))] if len(x) else []


def _rankings(
    evaluation: Evaluation, scored: Scored
) -> Iterator[tuple[str, str, Mask, Floats, str, str]]:
    """Name, colour, truth, scores, and the names of the two areas in the metrics."""
    scale, shown = scored.scale, range(len(scored.scale.classes))
    if (scores := scored.scores) is not None:
        auc = "cancer_auc" if "cancer_auc" in evaluation.metrics else "auc"
        yield str(scale.finding), BLACK, scored.truth > 0, scores, auc, "average_precision"
        shown = shown[1:] if len(shown) > 2 else range(0)
    if scored.probabilities is not None:
        for turn, index in enumerate(shown):
            name, found = scale.classes[index], scored.probabilities[:, index]
            areas = f"auc[{name}]", f"average_precision[{name}]"
            yield (
                class_title(name, scale),
                COLOURS[turn % len(COLOURS)],
                scored.truth == index,
                found,
                *areas,
            )


def _reliability(name: str, given: Floats, happened: Mask, colour: str) -> Line:
    bins = calibration_bins(given)
    sizes = np.bincount(bins, minlength=CALIBRATION_BINS)
    x, y = (
        np.bincount(bins, v, CALIBRATION_BINS)[sizes > 0] / sizes[sizes > 0]
        for v in (given, happened)
    )
    radii = 2 + 6 * np.sqrt(sizes[sizes > 0] / sizes.sum())
    return Line(name, x, y, colour, dots=radii.round(1).tolist())


def _round_step(end: float) -> float:
    unit = 10 ** math.floor(math.log10(end / 5))
    return next(step * unit for step in (1, 2, 5, 10) if step * unit * 5 >= end * 0.999)


def _round_end(value: float) -> float:
    return math.ceil(value / _round_step(value) - 1e-9) * _round_step(value)
