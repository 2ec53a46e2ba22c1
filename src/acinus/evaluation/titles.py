"""What each metric is called where people read it."""

import re

from acinus.clinical.patterns import CRIBRIFORM
from acinus.evaluation.scales import Scale

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "qwk": "quadratic weighted kappa",
    "kappa": "Cohen's kappa",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "macro_f1": "macro F1",
    "macro_specificity": "macro specificity",
    "macro_auc": "macro AUC, one against the rest",
    "macro_average_precision": "macro average precision",
    "calibration_error": "calibration error",
    "brier_score": "Brier score",
    "coverage": "share of grade sets that hold the label",
    "set_size": "mean size of a grade set",
    "mean_dice": "mean Dice",
    "pattern_dice": "mean Dice of the patterns",
    "mse": "mean squared error",
    "pixel_accuracy": "pixel accuracy",
    "cancer_auc": "cancer AUC",
    "auc": "AUC for {finding}",
    "average_precision": "average precision for {finding}",
    "coarse_accuracy": "accuracy for {finding}",
    "sensitivity": "sensitivity for {finding}",
    "specificity": "specificity for {finding}",
    "sensitivity_at_90": "sensitivity for {finding} at 90% specificity",
    "sensitivity_group2": "sensitivity for group ≥ 2",
    "specificity_group2": "specificity for group ≥ 2",
}
COARSE = (
    *("cancer_auc", "auc", "average_precision", "coarse_accuracy", "sensitivity", "specificity"),
    *("sensitivity_at_90", "sensitivity_group2", "specificity_group2"),
)
FINE = tuple(name for name in _TITLES if name not in COARSE)
HEADLINE = ("cancer_auc", "auc", "sensitivity", "specificity", "accuracy", "balanced_accuracy")
BY_CLASS = {
    "dice": "Dice",
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
    "specificity": "specificity",
    "auc": "AUC",
    "average_precision": "average precision",
}


def title(metric: str, scale: Scale) -> str:
    if of_class := re.fullmatch(r"(\w+)\[(.*)\]", metric, re.DOTALL):
        return f"{BY_CLASS[of_class[1]]} of {class_title(of_class[2], scale)}"
    return _TITLES[metric].format(finding="group ≥ 1" if scale.kind == "groups" else scale.finding)


def class_title(name: str, scale: Scale) -> str:
    if not name.isdecimal():
        return name
    return {"groups": "group", "scores": "score"}.get(scale.kind, "class") + f" {name}"


def all_overall(scale: Scale) -> list[str]:
    return [*COARSE, *FINE, *_of_classes(scale)]


def headline(scale: Scale) -> list[str]:
    """The figures that are shown first. Kappa never goes without each class's recall."""
    overall = "qwk" if scale.ordered else "macro_auc"
    if scale.kind == "groups":
        triage = ["sensitivity_group2", "specificity_group2"]
        return [overall, *HEADLINE, *triage, "coverage", "set_size", *_of_classes(scale)]
    own = [f"f1[{scale.finding}]"] * (scale.finding == CRIBRIFORM)
    return ["mean_dice", "pattern_dice", "mse", *HEADLINE, *own, overall, *_of_classes(scale)]


def _of_classes(scale: Scale) -> list[str]:
    return [f"{kind}[{name}]" for kind in ("recall", "dice") for name in scale.classes]
