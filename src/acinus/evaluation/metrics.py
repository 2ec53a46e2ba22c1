"""Metrics in NumPy. A figure that the data cannot define is None, never 0."""

import numpy as np

from acinus.units import Floats, Mask


def auc(positive: Mask, scores: Floats) -> float | None:
    """Area under the ROC curve: how often a positive outscores a negative, ties counting half."""
    positive, scores = np.asarray(positive, bool), np.asarray(scores)
    if not np.isfinite(scores).all():
        raise ValueError("scores must be finite")
    hits, misses = scores[positive], np.sort(scores[~positive])
    if not len(hits) or not len(misses):
        return None
    twice_below = np.searchsorted(misses, hits, "left") + np.searchsorted(misses, hits, "right")
    return float(twice_below.sum() / (2 * len(hits) * len(misses)))


def recall(actual: Mask, called: Mask) -> float | None:
    """The share of the actual cases that were called."""
    return float(called[actual].mean()) if actual.any() else None
